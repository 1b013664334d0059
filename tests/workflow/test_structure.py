"""These tests check the import layers, and that a new stage, regime, table or probe is easy to add.

Each test edits a copy of the repository. A new stage must need changes to only three files.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, job_counts, picture, read_csv, save

DECLARATION = """

class CountWeights(FollowUp[specs.SelectionSpec]):
    rule = "count_weights"
    function = "counting:count_weights"
    inputs = ("selection",)
    machine = Machine.GPU
    output_pattern = "results/counts/{job}.json"

    @classmethod
    def after(cls, selection, probe_images):
        return cls(
            study=selection.study, spec=selection.spec, cell=selection.cell, selection=selection
        )
"""
FUNCTION = """
def count_weights(task):
    model = task.selection.winner().folder / "model.safetensors"
    task.write_record({"bytes": model.stat().st_size})
"""
RULE = """

rule count_weights:
    input:
        selection=made_by("predict"),
    output:
        "results/counts/{dataset}/{model}/{regime}/{key}.json",
    resources:
        gpu=1,
    shell:
        JOB
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = tmp_path / "checkout"
    for name in ("src", "workflow", "config"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("Snakefile", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    monkeypatch.setenv("PYTHONPATH", str(folder / "src"))
    return folder


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_an_upward_import_and_torch_in_the_graph_fail_the_lint(checkout):
    append(
        checkout / "src/shapebias/data/splits/stratified.py",
        "def f():\n    import shapebias.study.grid\n",
    )
    append(
        checkout / "src/shapebias/study/inputs/scan.py",
        "import shapebias.common.hardware.devices\n",
    )
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    environment = os.environ | {"COLUMNS": "200"}
    result = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    broken = re.findall(r"(?m)^(\S+) .*not allowed.* (\S+):$", result.stdout)
    assert {("shapebias.data", "shapebias.study"), ("shapebias.study", "torch")} <= set(broken)


def test_a_new_gpu_stage_runs_and_gets_its_gpu_from_a_released_profile(checkout, finished):
    append(checkout / "src/shapebias/study/stages/evaluate.py", DECLARATION)
    append(checkout / "src/shapebias/jobs/stages/counting.py", FUNCTION)
    append(checkout / "workflow/rules/evaluate.smk", RULE)
    released = subprocess.check_output(
        ["git", "show", "7c87ce8:profiles/slurm/config.yaml"], cwd=ROOT, text=True
    )
    (finished.folder / "profile").mkdir()
    append(
        finished.folder / "profile/config.yaml",
        released.replace("# slurm_partition: gpu", "slurm_partition: our_gpus"),
    )
    finished.change(grid={"regimes": ["base"]})

    def run(*arguments):
        command = [sys.executable, "-m", "shapebias", "run", *arguments]
        return subprocess.check_output(command, cwd=finished.folder, text=True)

    preview = run("-n", "--profile=profile")
    assert job_counts(preview)["count_weights"] == 1
    resources = re.search(r"rule count_weights:.*?resources: ([^\n]*)", preview, re.DOTALL)[1]
    assert {"gpu=1", "slurm_partition=our_gpus"} <= set(resources.split(", "))
    run("--cores=1")
    assert len(list(finished.folder.glob("results/counts/pets/squeezenet1_1/base/*.json"))) == 1
    assert len(list(finished.folder.glob("logs/count_weights/**/*.log"))) == 1


def test_regimes_a_table_and_a_probe_are_added_as_the_manual_says(checkout, study):
    manual = (ROOT / "docs/extending.md").read_text()
    files = re.findall(r"```python\n# (\S+)\n(.*?)```", manual, re.DOTALL)
    lines = re.findall(r"line to `(\w+)` in `(\S+)`:\s+```python\n(.*)\n```", manual)
    assert len(files) == len(lines) == 3
    for name, code in files:
        append(checkout / "src/shapebias" / name, code)
    for table, name, line in lines:
        path, start = checkout / "src/shapebias" / name, f"\n{table} = {{\n"
        path.write_text(path.read_text().replace(start, f"{start}    {line}\n"))
    own_regime, keys = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)[:2]
    (study.folder / "align.py").write_text(own_regime)
    for number in range(4):
        save(study.folder / f"new/{number}.png", picture(("new", number)))

    study.change(**yaml.safe_load(keys)).change(
        datasets={"pets": {"unlabelled": "new"}},
        grid={"regimes": [*study.config["grid"]["regimes"], "smooth"]},
        probes=["upside_down"],
        styles={"test": False},
    )
    script = "import pathlib, support; support.StudyFolder.at(pathlib.Path.cwd()).publish()"
    environment = os.environ | {"PYTHONPATH": f"{checkout / 'src'}:{ROOT / 'tests'}"}
    subprocess.run([sys.executable, "-c", script], cwd=study.folder, env=environment, check=True)
    probes = study.table("tables/probes.csv").set_index("regime")
    assert dict(probes.condition) == dict.fromkeys(["base", "align", "smooth"], "upside down")
    assert probes.minus_base["smooth"]
    align, _, smooth = (read_csv(run.with_name("history.csv")) for run in study.runs())
    assert align.gap.astype(float).min() > 0
    assert smooth.uniform_loss.astype(float).min() > 0
    recalls = study.table("tables/per_class.csv").astype({"top1": float})
    worst = study.table("tables/worst_class.csv").set_index("regime").recall.astype(float)
    assert dict(worst) == pytest.approx(dict(recalls.groupby("regime").top1.min()), abs=0.01)
    page = (study.folder / "results/report.html").read_text()
    for text in ("label smoothing", "turned each image", "probe-upside_down", "lowest recall"):
        assert text in page
