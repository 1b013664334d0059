"""Datasets whose classes show in one cue alone, which the probes must tell apart."""

import contextlib
import json

import cues
import pandas as pd
import torch

from shapebias.evaluation.probes import separability
from shapebias.evaluation.probes.measures import measures_of
from shapebias.evaluation.probes.stimuli import read_checks
from shapebias.models.trained import load_trained


def test_the_controls(study, tmp_path, cli):
    """Three models meet the probes of the dataset in which both cues agree. Downloads ResNet-18."""
    recipe = {"plain_crop": False, "min_crop": 0.9}
    datasets = {
        cue: {"path": str(cues.render(tmp_path / cue, cue, 75)), "augmentation": recipe}
        for cue in ("shape", "texture", "both")
    }
    graph = study.change(
        datasets=datasets,
        styles={"engine": "compact", "encoder": None, "decoder": None},
        grid={
            "datasets": list(datasets),
            "models": ["resnet18.a1_in1k"],
            "regimes": ["base"],
            "learning_rates": [[1e-2, 1e-3]],
        },
        train={"image_size": 64, "batch_size": 16, "max_epochs": 4},
        probe_images_for={"cue_conflict": 16},
        probes=["cue_conflict", "suppression"],
    ).work(lambda graph: [*graph.all_runs, *graph.probe_images["both"].values()])
    found, verdicts = {}, {}
    with contextlib.chdir(study.folder):
        for cue, run in zip(datasets, graph.all_runs, strict=True):
            found[cue], model = {}, load_trained(run.folder)
            for probe, task in graph.probe_images["both"].items():
                table = separability.answer(model, cues.CLASSES, task.folder, torch.device("cpu"))
                measures = measures_of(probe, {0: table}, read_checks(task.folder))
                found[cue] |= {key: measure.estimate().value for key, measure in measures.items()}
    for cue, run in zip(("shape", "texture"), graph.all_runs, strict=False):
        for data in (cue, "both"):
            arguments = [run.folder, tmp_path / data, "--images=40", "--json"]
            result = json.loads(cli("audit", *arguments, cwd=study.folder).stdout)
            verdicts[cue, data] = result["verdict"]
    assert verdicts == {(cue, data): cue for cue, data in verdicts}
    found = pd.DataFrame(found)
    assert found.loc["clean", "accuracy"].min() > 0.9
    assert found.loc["gram control", "accuracy"].min() > 0.8
    hits, kept = found.loc["gram", "shape_hits"], found.loc["patch shuffle 4x4", "kept"]
    assert hits["shape"] > hits["texture"] + 0.5
    assert hits["shape"] >= hits["both"] >= hits["texture"]
    assert kept["shape"] < kept["texture"] - 0.5
    smoothed = found.loc["smoothing 4%", "kept"]
    assert smoothed["texture"] < smoothed["shape"] - 0.3
