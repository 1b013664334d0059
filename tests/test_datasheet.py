"""Data sheets, and names that must stay text all the way to the tables."""

import json
import shutil

import pytest
from PIL import Image
from support import make_photos, read_csv, save

AWKWARD = ["NA", "None", "007", "=SUM(A1)", "<script>", 'l\'été $HOME {x} $a^$ 50% "q"']


@pytest.fixture
def twins(tmp_path):
    photos = make_photos(tmp_path / "photos", count=20)
    for number in range(10):
        image = Image.open(photos / f"cat/{number}.jpg")
        save(photos / f"cat/same{number}.png", image)
        save(photos / f"dog/small{number}.png", Image.open(photos / f"dog/{number}.jpg").reduce(2))
    shutil.copy(photos / "cat/19.jpg", photos / "dog/misfiled.jpg")
    return photos


@pytest.mark.parametrize(
    ("split", "leaks"),
    [("plain", {"identical", "near-identical"}), (None, {"near-identical"}), ("similar", set())],
)
def test_twins_are_found_and_leak_only_where_the_split_lets_them(study, twins, split, leaks):
    study.change(datasets={"pets": {"path": str(twins), "split": split}})
    output = study.snakemake("--cores=1", "splits")
    facts = json.loads((study.folder / "results/data/pets/datasheet.json").read_text())
    pairs = study.table("data/pets/duplicates.csv")
    assert facts["pairs"] == {"identical": 11, "near-identical": 10}
    assert set(pairs.kind[pairs.split != pairs.twin_split]) == leaks
    for kind, count in facts["with_twin_in_training"]["test"].items():
        crossing = [{r.split, r.twin_split} for r in pairs[pairs.kind == kind].itertuples()]
        assert count == crossing.count({"train", "test"})
    assert ("have a twin in training" in output) == bool(leaks)
    assert "Twins with different labels: 1 (cat/19.jpg and dog/misfiled.jpg)" in output


def test_a_study_runs_from_an_awkward_folder_with_awkward_classes(new_study):
    study = new_study("Mes données (2)")
    photos = make_photos(study.folder / "l'été {1} $x", AWKWARD, 5)
    (photos / "=SUM(A1)/bad.jpg").write_text("no image")
    archive = shutil.make_archive(photos, "zip", photos)
    study.change(datasets={"pets": {"path": archive}}, grid={"regimes": ["mixed"]})
    study.snakemake("--cores=2")
    results = study.folder / "results"
    assert set(study.table("data/pets/manifest.csv").label) == set(AWKWARD)
    predictions = study.table("predictions/pets/squeezenet1_1/mixed/seed0.csv")
    assert set(predictions.label) == set(AWKWARD)
    assert list(study.table("data/pets/rejected.csv").path) == ["./=SUM(A1)/bad.jpg"]
    page = (results / "data/pets/datasheet.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert r"\{1\} \$x.zip" in (results / "tables/mixed.tex").read_text()
    for path in results.glob("tables/*.csv"):
        assert not any(cell.startswith("=") for cell in read_csv(path).to_numpy().flat)
