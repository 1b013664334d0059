"""The probes and the audit, on models that can only have learned shape or only texture.

They download ResNet-18, the judge and its partner.
"""

import contextlib
import json

import cues
import pandas as pd
import pytest
import torch
from support import StudyFolder

from shapebias.evaluation.predictions import predict_stimuli
from shapebias.evaluation.probes.cues import synthesis
from shapebias.evaluation.probes.probe import measures_of, probe_named
from shapebias.evaluation.probes.stimuli import read_checks
from shapebias.models.trained import load_trained

CUES = ("shape", "texture")


@pytest.fixture(scope="module")
def controls(tiny_config, made_once):
    """Return a study with a model of each cue. In its dataset `both`, the cues agree."""

    def train(folder):
        recipe = {"plain_crop": False, "min_crop": 0.9}
        datasets = {
            cue: {"path": str(cues.render(folder / cue, cue, count)), "augmentation": recipe}
            for cue, count in (("shape", 75), ("texture", 75), ("both", 100))
        }
        StudyFolder(folder, tiny_config).change(
            datasets=datasets,
            grid={
                "datasets": list(datasets),
                "models": ["resnet18.a1_in1k"],
                "regimes": ["base"],
                "learning_rates": [[1e-2, 1e-3]],
            },
            styles={"test": False},
            train={"image_size": 64, "batch_size": 16, "max_epochs": 4},
            probes=["suppression", "cues"],
            probe_images_for={"cues": 40},
        ).work(lambda graph: graph.all_runs[: len(CUES)])

    return StudyFolder.at(made_once("controls", train))


def models_of(controls):
    return dict(zip(CUES, (run.parent for run in controls.runs()), strict=True))


@pytest.fixture
def _small_conflicts(monkeypatch):
    """Synthesise textures at a fifth of the cost, where a test needs dozens of conflicts."""
    monkeypatch.setattr(synthesis, "SIZE", 96)


def probed(controls, probe):
    """Probe each model where the cues agree. Return the measures and the verdicts, by model."""
    graph = controls.work(lambda graph: [graph.probe_images["both"][probe]])
    found, verdicts, images = {}, {}, graph.probe_images["both"][probe].folder
    with contextlib.chdir(controls.folder):
        for cue, run in models_of(controls).items():
            table = predict_stimuli(load_trained(run), cues.CLASSES, images, torch.device("cpu"))
            measures = measures_of(probe, {0: table}, read_checks(images))
            verdicts[cue] = probe_named(probe).verdict(measures)
            found[cue] = {key: measure.estimate().value for key, measure in measures.items()}
    return pd.DataFrame(found), verdicts


def test_suppression_tells_a_shape_model_from_a_texture_model(controls):
    found, _ = probed(controls, "suppression")
    assert found.loc["clean", "accuracy"].min() > 0.9
    kept = found.loc["patch shuffle 4x4", "kept"]
    assert kept["shape"] < kept["texture"] - 0.5
    smoothed = found.loc["smoothing 4%", "kept"]
    assert smoothed["texture"] < smoothed["shape"] - 0.3


@pytest.mark.usefixtures("_small_conflicts")
def test_cues_tell_a_shape_model_from_a_texture_model(controls):
    found, verdicts = probed(controls, "cues")
    assert tuple(verdicts.values()) == CUES
    bias = found.loc["conflict", "shape_bias"]
    assert bias["shape"] > bias["texture"] + 0.5
    for cue, other in (CUES, CUES[::-1]):
        alone = found.loc[f"{cue} alone", "kept"]
        assert alone[cue] > alone[other] + 0.3


def test_an_audit_tells_a_shape_model_from_a_texture_model(controls, cli, tmp_path):
    runs, new = models_of(controls), cues.render(tmp_path / "new", "both", 20, seed=1)
    flags = ["--against", runs["texture"], "--conflicts=4", "--json"]
    shape = json.loads(cli("audit", runs["shape"], new, *flags).stdout)
    (texture,) = shape["against"]
    assert (shape["verdict"], texture["verdict"]) == CUES
    assert shape["shape_bias"] > texture["shape_bias"] + 50
    assert shape["reliance"]["shape"] > texture["reliance"]["shape"] + 30
    assert texture["reliance"]["texture"] > shape["reliance"]["texture"] + 30


@pytest.mark.usefixtures("_small_conflicts")
@pytest.mark.parametrize("cue", CUES)
def test_an_audit_names_the_cue_that_a_model_learned(controls, cue, cli, tmp_path):
    # An audit skips the images that a run has seen, so render new ones.
    new = cues.render(tmp_path / "new", cue, 20, seed=1)
    result = cli("audit", models_of(controls)[cue], new, "--conflicts=32", "--json")
    assert json.loads(result.stdout)["verdict"] == cue
