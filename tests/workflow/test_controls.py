"""These tests check the probes on datasets whose classes differ in shape, in texture or in both."""

import contextlib
import json

import cues
import pandas as pd
import pytest
import torch

from shapebias.evaluation.predictions import predict_stimuli
from shapebias.evaluation.probes.probe import measures_of, probe_named
from shapebias.evaluation.probes.stimuli import read_checks
from shapebias.models.trained import load_trained


@pytest.fixture
def controls(study, tmp_path):
    """Return a study with one run for each of the three datasets. It downloads ResNet-18."""
    recipe = {"plain_crop": False, "min_crop": 0.9}
    datasets = {
        cue: {
            "path": str(cues.render(tmp_path / cue, cue, 100 if cue == "both" else 75)),
            "augmentation": recipe,
        }
        for cue in ("shape", "texture", "both")
    }
    return study.change(
        datasets=datasets,
        grid={
            "datasets": list(datasets),
            "models": ["resnet18.a1_in1k"],
            "regimes": ["base"],
            "learning_rates": [[1e-2, 1e-3]],
        },
        train={"image_size": 64, "batch_size": 16, "max_epochs": 4},
        probe_images_for={"cues": 40},
    )


def probed(controls, probe):
    """Train one model per dataset, and probe each on the dataset where shape and texture agree.

    Return the table of measures and the verdicts, each by the dataset that the model learned.
    """
    graph = controls.change(probes=[probe]).work(
        lambda graph: [*graph.all_runs, graph.probe_images["both"][probe]]
    )
    found, verdicts, images = {}, {}, graph.probe_images["both"][probe].folder
    with contextlib.chdir(controls.folder):
        for cue, run in zip(controls.config["grid"]["datasets"], graph.all_runs, strict=True):
            model = load_trained(run.folder)
            table = predict_stimuli(model, cues.CLASSES, images, torch.device("cpu"))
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


@pytest.mark.long
def test_cues_tell_a_shape_model_from_a_texture_model(controls):
    found, verdicts = probed(controls, "cues")
    assert [verdicts[cue] for cue in ("shape", "texture")] == ["shape", "texture"]
    bias = found.loc["conflict", "shape_bias"]
    assert bias["shape"] > bias["texture"] + 0.5
    for cue, other in (("shape", "texture"), ("texture", "shape")):
        alone = found.loc[f"{cue} alone", "kept"]
        assert alone[cue] > alone[other] + 0.3


@pytest.mark.long
@pytest.mark.parametrize("cue", ["shape", "texture"])
def test_an_audit_names_the_cue_that_a_model_learned(controls, cue, tmp_path, cli):
    (run,) = controls.change(grid={"datasets": [cue]}).work(lambda graph: graph.all_runs).all_runs
    # An audit skips the images that a run has seen, so render new ones.
    new = cues.render(tmp_path / "new", cue, 20, seed=1)
    result = cli("audit", run.folder, new, "--json", "--conflicts=32", cwd=controls.folder)
    assert json.loads(result.stdout)["verdict"] == cue
