"""This test runs `make demo`, the first command in the README."""

import shutil
import subprocess
import sys
from unittest import mock

import pytest
import yaml
from support import ROOT, StudyFolder, make_paintings, make_photos, read_csv

AWKWARD = ["NA", "None", "007", "=SUM(A1)", "<script>", 'l\'été $HOME {x} $a^$ 50% "q"']


def finish_all_but_mixed(folder, cli, *arguments):
    """Run most of the demo's jobs in this process, which saves an import of torch for each."""
    with mock.patch("subprocess.call", return_value=1):
        cli("demo", *arguments, cwd=folder)
    study = StudyFolder(folder, yaml.safe_load((folder / ".shapebias/demo.yaml").read_text()))
    study.work(lambda graph: [goal for goal in graph.goals if goal.cell.regime != "mixed"])
    (folder / "study.yaml").unlink()


@pytest.mark.parametrize("start", ["nearly done", pytest.param("empty", marks=pytest.mark.long)])
def test_the_demo_handles_special_characters_in_paths_and_class_names(start, tmp_path, cli):
    """This test downloads ResNet-18."""
    folder = tmp_path / "Mes données (2)"
    photos = make_photos(folder / "l'été {1} $x", AWKWARD, 4)
    (photos / "=SUM(A1)/bad.jpg").write_text("no image")
    archive = shutil.make_archive(photos, "zip", photos)
    paintings = make_paintings(folder / "my art", size=(96, 96))
    if start == "nearly done":
        finish_all_but_mixed(folder, cli, f"--data={archive}", f"--styles={paintings}")
    (folder / ".venv").symlink_to(sys.prefix)
    make = [
        "make",
        "--file",
        ROOT / "Makefile",
        "--assume-old=install",
        "--no-print-directory",
        "demo",
    ]
    result = subprocess.run(
        [*make, f"DATA={archive}", f"STYLES={paintings}"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    results = folder / "results"
    assert f"Report:  {results / 'report.html'}" in result.stdout
    assert [line.split()[1] for line in result.stdout.splitlines()[-2:]] == ["init", "run"]
    assert set(read_csv(results / "tables/summary.csv").state) == {"final"}
    assert set(read_csv(results / "data/photos/manifest.csv").label) == set(AWKWARD)
    predictions = read_csv(results / "predictions/photos/resnet18.a1_in1k/mixed/seed0.csv")
    assert set(predictions.label) == set(AWKWARD)
    assert list(read_csv(results / "data/photos/rejected.csv").path) == ["./=SUM(A1)/bad.jpg"]
    page = (results / "data/photos/datasheet.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert r"\{1\} \$x.zip" in (results / "tables/mixed.tex").read_text()
    for path in results.glob("tables/*.csv"):
        assert not any(cell.startswith("=") for cell in read_csv(path).to_numpy().flat)
