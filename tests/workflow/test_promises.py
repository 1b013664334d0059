"""These tests check that studies from earlier releases still work, without needless retraining."""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from itertools import product

import numpy as np
import pytest
from damaging import every_damage, named_by_verify
from formats import save_dicom
from PIL import Image
from support import ROOT, frames, job_counts, make_photos, picture, read_csv, save

from shapebias.common.errors import UserError
from shapebias.driver import launch
from shapebias.spec import records
from shapebias.study.repeats import repeat_notes

# This maps each release's commit to its names for the errors module and for a graph's cells.
RELEASES = {"7c87ce8": ("errors", "courses"), "ad9e4eb": ("common.errors", "cell_jobs")}
# This script runs on the release's code. It interrupts the first DANN run in the middle of an
# epoch, which leaves a checkpoint.
MAKE_A_STUDY = """
import pathlib, yaml
from support import JobFailed, StudyFolder
from shapebias.{0} import Interrupted
from shapebias.training.stopping import StopRequest
study = StudyFolder(pathlib.Path.cwd(), yaml.safe_load(open("study.yaml")))
study.work(lambda graph: [*graph.{1}[0].goals(), *graph.downloads])
checks = iter(range(99))
def check(_):
    if next(checks) == 10:
        raise Interrupted("time limit")
StopRequest.check = check
try:
    study.work(lambda graph: graph.{1}[1].runs)
except JobFailed:
    print(__import__("shapebias").__file__)
"""
# Release 0.2.0 smoothed images with a filter from opencv-contrib, which is not installed here.
PUBLISH = """
import cv2, pathlib, support, types
cv2.ximgproc = types.SimpleNamespace(jointBilateralFilter=lambda guide, *_: guide)
support.identify.__globals__["check_weights"] = lambda *_: None  # It only costs time here.
support.StudyFolder.at(pathlib.Path.cwd()).publish()
"""


def run_release(release, study, *arguments):
    environment = os.environ | {"PYTHONPATH": f"{release / 'src'}:{release / 'tests'}"}
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=study.folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def unpacked(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("commit", RELEASES)
def test_a_paused_study_resumes_and_a_finished_one_trains_nothing(commit, new_study, cli, tmp_path):
    release, script = unpacked(commit, tmp_path / "release"), MAKE_A_STUDY.format(*RELEASES[commit])
    study = new_study().change(
        grid={"weight_decay": [1e-4, 1e-3], "seeds": [0]},
        search={"rounds": 1},
        probes=["corruptions"],
    )
    assert str(release) in run_release(release, study, "-c", script)
    (checkpoint,) = study.folder.glob("results/runs/*/*/dann/*/*/checkpoint.pt")

    # With only `base`, the study can finish. Run it with the release's Snakemake workflow, so that
    # the folder also holds that workflow's metadata.
    study.change(grid={"regimes": ["base"]})
    shutil.rmtree(study.runs()[0].parent)
    run_release(release, study, "-m", "shapebias", "run", "--cores=2", "--set-threads=train=1")
    before = study.table("tables/summary.csv")
    tested = [*study.folder.rglob("selection.json"), *study.folder.rglob("probes.json")]
    assert named_by_verify(study, cli) == []
    assert all(path.exists() for path in tested)  # The release might still be running the study.
    if commit == "7c87ce8":  # Its test results have been copied to other names.
        for path in tested:
            shutil.rmtree(path.parent)
    for name, _ in every_damage(study):
        assert name in named_by_verify(study, cli)
    stored = {
        path: (path.stat().st_mtime_ns, path.read_bytes())
        for pattern in ("runs/*/*/base", "search", "selected", "probes", "../cache")
        for path in study.folder.glob(f"results/{pattern}/**/*")
        if path.is_file() and path.suffix != ".lock"
    }
    (cell,) = json.loads(cli("status", "--json", cwd=study.folder).stdout)["cells"]
    assert (cell["done"], cell["test"]) == (3, "done")
    planned = job_counts(study.snakemake("-n", "--profile", release / "profiles/slurm"))
    assert planned.keys() <= {
        "predict",  # It adds the probabilities of all classes.
        "probe",
        "finish_cell",
        "write_manifest",
        "draw_examples",
        "write_tables",
        "all",
    }

    study.change(grid={"regimes": ["base", "dann"]})
    resumed = next(
        run for run in study.graph().all_runs if study.folder / run.folder == checkpoint.parent
    )
    output = study.snakemake(resumed.output, "--cores=1")
    assert job_counts(output) == {"train": 1}
    assert "1 epochs and 2 steps" in output
    study.work()
    study.snakemake("--cores=1")
    assert stored == {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in stored}
    assert study.table("tables/summary.csv")[before.columns][:1].equals(before)
    assert "p_cat" in study.table("predictions/pets/squeezenet1_1/base/seed0.csv")

    unbroken = new_study("unbroken").change(**study.config)
    unbroken.work(lambda graph: [graph.task(resumed.output)])
    models = [(s.folder / resumed.folder / records.MODEL).read_bytes() for s in (study, unbroken)]
    assert models[0] == models[1]


@pytest.mark.long
def test_an_upgrade_repeats_only_the_runs_whose_split_leaked(study, cli, tmp_path):
    for label in ("cat", "dog"):
        for video in range(3):
            for number, image in enumerate(frames((label, video), 12)):
                save(study.folder / f"videos/{label}/take{video}_{number}.jpg", image)
    study.change(
        datasets={"videos": {"path": "videos"}, "dvc": study.config["datasets"]["pets"]},
        grid={"datasets": ["pets", "dvc", "videos"], "regimes": ["base"]},
        styles={"test": False},
        probes=["corruptions"],
    )
    release = unpacked("ad9e4eb", tmp_path / "release")
    run_release(
        release,
        study,
        "-c",
        "import pathlib, support as s; s.StudyFolder.at(pathlib.Path.cwd()).work()",
    )
    run_release(release, study, "-m", "shapebias", "run", "--cores=2")
    before, runs = study.table("tables/summary.csv"), {p: p.read_bytes() for p in study.runs()}
    leaked = before.run[2]

    cli("tables", cwd=study.folder)  # This opens the study as that release froze it.
    after = study.table("tables/summary.csv")
    assert after[before.columns].equals(before)
    assert set(study.table("tables/probes.csv").state) == {"final"}
    assert "inflates accuracy" in (study.folder / "results/tables/summary.md").read_text()
    assert cli("predict", leaked, "videos/cat", cwd=study.folder).stdout.count("\n") == 37
    run_release(release, study, "-m", "shapebias", "export", leaked, "exported")
    assert cli("export", leaked, "exported_again", cwd=study.folder).exit_code == 0
    models = (leaked, "exported", "exported_again")
    said = (cli("predict", model, "videos/cat", cwd=study.folder).stdout for model in models)
    of_run, old, new = (read_csv(io.StringIO(text)) for text in said)
    assert of_run.equals(new)
    assert of_run.predicted.equals(old.predicted)  # The old export is not calibrated.
    assert (study.folder / leaked / "calibration.json").exists()

    output = study.snakemake("--cores=2")
    assert (job_counts(output)["train"], "pack" in job_counts(output)) == (1, False)
    assert f"`datasets.videos.split: grouped`.\n  {leaked}\n" in output
    assert list(study.table("tables/summary.csv").run == before.run) == [True, True, False]
    assert "inflates" not in (study.folder / "results/report.html").read_text()
    assert runs == {path: path.read_bytes() for path in runs}

    study.change(datasets={"videos": {"split": "grouped"}})
    assert "train" not in job_counts(study.snakemake("--cores=2"))
    assert study.table("tables/summary.csv")[before.columns].equals(before)
    assert "inflates accuracy" in (study.folder / "results/report.html").read_text()


def test_a_study_with_the_removed_probe_opens_and_keeps_its_files(study, cli, tmp_path):
    study.change(grid={"regimes": ["base"]}, probes=["cue_conflict", "corruptions"])
    run_release(unpacked("ad9e4eb", tmp_path / "release"), study, "-c", PUBLISH)
    (frozen,) = study.folder.glob(".shapebias/studies/*.json")
    (study.folder / launch.LAST_STARTED).write_text(json.dumps({"study": str(frozen)}))
    before = study.table("tables/probes.csv").query("probe == 'corruptions'")
    files = {path: path.read_bytes() for path in study.folder.glob("results/probes/**/*.*[nv]")}

    cli("tables", cwd=study.folder)
    after = study.table("tables/probes.csv")
    assert list(after.probe + after.state) == list(before.probe + before.state)
    with pytest.raises(UserError, match="`cues`"):
        study.graph()
    study.change(probes=["corruptions"]).work()
    assert len(study.runs()) == 1
    assert set(study.folder.glob("results/probes/**/answers/*")) < files.keys()
    assert files == {path: path.read_bytes() for path in files}


def test_a_study_of_0_3_opens_whole_and_repeats_only_its_wrong_runs(study, cli, tmp_path):
    rows = ["file,case_id,label"]
    for label, number in product(("cat", "dog"), range(12)):
        save(study.folder / f"field/{label}/f{number}.jpg", picture(("field", label, number)))
        save(study.folder / f"cases/{label}{number}.jpg", picture(("case", label, number)))
        rows.append(f"{label}{number}.jpg,{label}{number // 2},{label}")
        grey, bits = np.asarray(picture((label, number)).convert("L"), "u2"), (12, 16)[number % 2]
        save_dicom(study.folder / f"scans/{label}/{number}.dcm", grey << bits - 8, bits=bits)
    (study.folder / "cases/labels.csv").write_text("\n".join(rows))
    copies = make_photos(study.folder / "copies")
    save(copies / "cat/turned.png", Image.open(copies / "cat/0.jpg").rotate(180))
    datasets = {
        "pets": {"extra_tests": {"field": "field"}, "validation": {"field": 4}},
        "copies": {"path": "copies", "split": "copies"},
        "cases": {"path": "cases"},
        "scans": {"path": "scans", "value_range": [0, 65535]},
    }
    grid = {"datasets": list(datasets), "regimes": ["base"]}
    study.change(datasets=datasets, grid=grid, styles={"test": False})
    run_release(unpacked("3d52eb3", tmp_path / "release"), study, "-c", PUBLISH)
    (frozen,) = study.folder.glob(".shapebias/studies/*.json")
    (study.folder / launch.LAST_STARTED).write_text(json.dumps({"study": str(frozen)}))
    before = study.table("tables/summary.csv")

    cli("tables", cwd=study.folder)
    assert study.table("tables/summary.csv")[before.columns].equals(before)
    assert "earlier release leaks" in (study.folder / "results/tables/summary.md").read_text()

    shutil.rmtree(study.folder / "cache/pack")
    graph = study.graph()
    with contextlib.chdir(study.folder):
        assert [run.is_done() for run in graph.all_runs] == [True, True, False, False]
        leak, first, depth, second = repeat_notes(graph)
    assert re.match("cases: .*patient", leak)
    assert re.match("scans: .* bit", depth)
    assert [first.strip(), second.strip()] == list(before.run[2:])
    study.change(grid={"datasets": ["pets", "copies"]}).work(lambda graph: graph.packs.values())
    study.publish()
    after = study.table("tables/summary.csv")
    assert after[["run", "field_n_test"]].equals(before[["run", "field_n_test"]][:2])
