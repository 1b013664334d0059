"""Bad input fails before any costly job, and says what to do."""

import pytest
from support import make_photos

from shapebias.common.errors import UserError
from shapebias.spec.catalogue import JUDGE, SECOND_JUDGE
from shapebias.training import models


def test_missing_folders_and_small_classes(study, tmp_path):
    with pytest.raises(UserError, match=r"styles\.path: .*nowhere does not exist"):
        study.change(styles={"path": "nowhere"}).graph()
    make_photos(make_photos(tmp_path / "few"), ["bird"], 3)
    with pytest.raises(UserError, match=r"datasets\.pets: .* too small .* 'bird' has 3"):
        study.change(datasets={"pets": {"path": str(tmp_path / "few")}}).graph()


def test_top5_of_two_classes_is_refused(study):
    with pytest.raises(UserError, match="always 100%"):
        study.change(datasets={"pets": {"metric": "top5"}}).graph()


def test_an_unknown_model_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean 'resnet34'"):
        models.check_name("resnet-34")


def test_a_judge_must_have_feature_maps_of_every_scale(study):
    with pytest.raises(UserError, match=r"judge\.architecture: resnet34 cannot judge"):
        study.change(probes=["cues"], judge={"architecture": "resnet34"}).graph()
    stylized = study.change(probes=["cue_conflict"]).graph()  # there the judge grows nothing
    assert stylized.study.judge.spec.architecture == "resnet34"


def test_a_study_of_the_judges_architecture_gets_the_second_judge(study):
    study.change(probes=["cues"], grid={"models": [JUDGE]})
    assert study.graph().study.judge.spec.architecture == SECOND_JUDGE
