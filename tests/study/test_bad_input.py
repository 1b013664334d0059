"""These tests check that bad input fails before any costly job, with advice on what to do."""

import pytest
from support import make_photos

from shapebias.common.errors import UserError
from shapebias.models import classifier
from shapebias.spec.registry.judges import JUDGE, PARTNER, SECOND_JUDGE, SECOND_PARTNER


def test_missing_folders_and_small_classes(study, tmp_path):
    with pytest.raises(UserError, match=r"styles\.path: .*nowhere does not exist"):
        study.change(styles={"path": "nowhere"}).graph()
    study.change(styles={"path": str(make_photos(tmp_path / "paintings"))})
    make_photos(make_photos(tmp_path / "few"), ["bird"], 3)
    with pytest.raises(UserError, match=r"datasets\.pets: .* too small .* 'bird' has 3"):
        study.change(datasets={"pets": {"path": str(tmp_path / "few")}}).graph()


def test_top5_of_two_classes_is_refused(study):
    with pytest.raises(UserError, match="always 100%"):
        study.change(datasets={"pets": {"metric": "top5"}}).graph()


def test_an_unknown_model_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean 'resnet34'"):
        classifier.check_name("resnet-34")


def test_a_judge_must_have_feature_maps_of_every_scale(study):
    with pytest.raises(UserError, match=r"judge\.architecture: resnet34 cannot synthesise"):
        study.change(probes=["cues"], judge={"architecture": "resnet34"}).graph()
    with pytest.raises(UserError, match=r"partner\.architecture: resnet34 cannot synthesise"):
        study.change(judge={"architecture": JUDGE}, partner={"architecture": "resnet34"}).graph()


def test_studying_the_synthesis_networks_selects_the_fallback_networks(study):
    study.change(probes=["cues"], grid={"models": [JUDGE, PARTNER]})
    assert study.graph().study.partner.spec.architecture == SECOND_PARTNER
    assert study.graph().study.judge.spec.architecture == SECOND_JUDGE


def test_the_partner_differs_from_the_judge_and_changes_the_probe_images_folder(study):
    def cue_images(**keys):
        return study.change(probes=["cues"], **keys).graph().probe_images["pets"]["cues"]

    first = cue_images(judge={"architecture": PARTNER})
    assert first.partner.spec.architecture == SECOND_PARTNER
    assert cue_images(partner={"architecture": JUDGE}).folder != first.folder
    with pytest.raises(UserError, match="is the judge already"):
        cue_images(partner={"architecture": PARTNER})
