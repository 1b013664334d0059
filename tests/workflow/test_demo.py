"""This test runs `make demo`, the first command in the README."""

import shutil
import subprocess
import sys

from support import ROOT, make_paintings, make_photos, read_csv

AWKWARD = ["NA", "None", "007", "=SUM(A1)", "<script>", 'l\'été $HOME {x} $a^$ 50% "q"']


def test_the_demo_handles_special_characters_in_paths_and_class_names(tmp_path):
    """This test downloads ResNet-18."""
    folder = tmp_path / "Mes données (2)"
    photos = make_photos(folder / "l'été {1} $x", AWKWARD, 4)
    (photos / "=SUM(A1)/bad.jpg").write_text("no image")
    archive = shutil.make_archive(photos, "zip", photos)
    paintings = make_paintings(folder / "my art", size=(96, 96))
    (folder / ".venv").symlink_to(sys.prefix)
    make = ["make", "--file", ROOT / "Makefile", "--assume-old=install", "demo"]
    result = subprocess.run(
        [*make, f"DATA={archive}", f"STYLES={paintings}"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    results = folder / "results"
    assert f"Report:  {results / 'report.html'}" in result.stdout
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
