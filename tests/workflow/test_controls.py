"""This test checks the probes on datasets whose classes differ in shape, in texture or in both."""

import contextlib
import json

import cues
import pandas as pd
import torch

from shapebias.evaluation.predictions import predict_stimuli
from shapebias.evaluation.probes.probe import measures_of, probe_named
from shapebias.evaluation.probes.stimuli import read_checks
from shapebias.models.trained import load_trained


def test_probes_tell_a_shape_model_from_a_texture_model(study, tmp_path, cli):
    """Train one model per dataset, and probe each on the dataset where shape and texture agree.

    This test downloads ResNet-18.
    """
    recipe = {"plain_crop": False, "min_crop": 0.9}
    datasets = {
        cue: {
            "path": str(cues.render(tmp_path / cue, cue, 100 if cue == "both" else 75)),
            "augmentation": recipe,
        }
        for cue in ("shape", "texture", "both")
    }
    graph = study.change(
        datasets=datasets,
        grid={
            "datasets": list(datasets),
            "models": ["resnet18.a1_in1k"],
            "regimes": ["base"],
            "learning_rates": [[1e-2, 1e-3]],
        },
        train={"image_size": 64, "batch_size": 16, "max_epochs": 4},
        probe_images_for={"cues": 40},
        probes=["cues", "suppression"],
    ).work(lambda graph: [*graph.all_runs, *graph.probe_images["both"].values()])
    found, verdicts = {}, {}
    with contextlib.chdir(study.folder):
        for cue, run in zip(datasets, graph.all_runs, strict=True):
            found[cue], model = {}, load_trained(run.folder)
            for probe, task in graph.probe_images["both"].items():
                table = predict_stimuli(model, cues.CLASSES, task.folder, torch.device("cpu"))
                measures = measures_of(probe, {0: table}, read_checks(task.folder))
                verdicts[cue, probe] = probe_named(probe).verdict(measures)
                found[cue] |= {key: measure.estimate().value for key, measure in measures.items()}
    # An audit skips the images that a run has seen, so render new ones.
    for cue, run in zip(("shape", "texture"), graph.all_runs, strict=False):
        new = cues.render(tmp_path / f"new_{cue}", cue, 20, seed=1)
        result = cli(
            "audit", run.folder, new, "--json", f"--out={cue}", "--conflicts=32", cwd=study.folder
        )
        assert json.loads(result.stdout)["verdict"] == cue
    assert [verdicts[cue, "cues"] for cue in ("shape", "texture")] == ["shape", "texture"]
    found = pd.DataFrame(found)
    assert found.loc["clean", "accuracy"].min() > 0.9
    bias, kept = found.loc["conflict", "shape_bias"], found.loc["patch shuffle 4x4", "kept"]
    assert bias["shape"] > bias["texture"] + 0.5
    for cue, other in (("shape", "texture"), ("texture", "shape")):
        alone = found.loc[f"{cue} alone", "kept"]
        assert alone[cue] > alone[other] + 0.3
    assert kept["shape"] < kept["texture"] - 0.5
    smoothed = found.loc["smoothing 4%", "kept"]
    assert smoothed["texture"] < smoothed["shape"] - 0.3
