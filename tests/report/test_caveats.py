"""The report's caveats."""

import contextlib

import timm
import torch

from shapebias.report.results import Results
from shapebias.report.text.caveats import caveats as caveats_of
from shapebias.spec.registry.judges import JUDGE, PARTNER, SECOND_PARTNER


def caveats(study):
    with contextlib.chdir(study.folder):
        return " ".join(caveats_of(Results(study.graph())))


def test_a_model_of_the_judges_family_gets_a_warning_with_local_weights_too(study, tmp_path):
    torch.save(timm.create_model(JUDGE).state_dict(), tmp_path / "judge.pt")
    study.change(probes=["cues"], judge={"weights": str(tmp_path / "judge.pt")})
    assert JUDGE not in caveats(study)
    assert f"related to {JUDGE}" in caveats(study.change(grid={"models": ["mobilenet_v3_small"]}))


def test_a_model_of_the_partners_family_gets_a_warning(study):
    study.change(probes=["cues"], grid={"models": ["resnet34", PARTNER]})
    assert f"related to {SECOND_PARTNER}" in caveats(study)
