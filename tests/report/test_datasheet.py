"""The duplicates in a data sheet, and the leaks that they cause."""

import contextlib
import json
import shutil
from itertools import product

import pytest
from PIL import Image
from support import make_photos, picture, save

from shapebias.report.pages.datasheet import write_datasheet


@pytest.fixture
def duplicates(tmp_path):
    photos = make_photos(tmp_path / "photos", count=20)
    for number in range(10):
        image = Image.open(photos / f"cat/{number}.jpg")
        save(photos / f"cat/same{number}.png", image)
        save(photos / f"dog/small{number}.png", Image.open(photos / f"dog/{number}.jpg").reduce(2))
    shutil.copy(photos / "cat/19.jpg", photos / "dog/misfiled.jpg")
    return photos


@pytest.mark.parametrize(
    ("split", "leaks"),
    [
        ("plain", {"identical", "near-identical"}),
        ("grouped", {"near-identical"}),
        ("similar", set()),
        (None, set()),
    ],
)
def test_duplicates_are_found_and_leak_only_where_the_split_lets_them(
    study, duplicates, split, leaks, capsys
):
    study.change(datasets={"pets": {"path": str(duplicates), "split": split}})
    graph = study.work(lambda graph: graph.packs.values())
    with contextlib.chdir(study.folder):
        write_datasheet(graph, "pets")
    output = capsys.readouterr().err
    facts = json.loads((study.folder / "results/data/pets/datasheet.json").read_text())
    pairs = study.table("data/pets/duplicates.csv")
    assert facts["pairs"] == {"identical": 11, "near-identical": 10, "flipped or turned": 0}
    assert set(pairs.kind[pairs.split != pairs.twin_split]) == leaks
    for kind, count in facts["with_twin_in_training"]["test"].items():
        crossing = [{r.split, r.twin_split} for r in pairs[pairs.kind == kind].itertuples()]
        assert count == crossing.count({"train", "test"})
    assert bool(facts["leaks"]) == ("inflates accuracy" in output) == bool(leaks)
    assert facts["conflicting_pairs"]["identical"] == 1
    assert "1 (cat/19.jpg and dog/misfiled.jpg)" in output


def test_images_that_the_study_file_sets_aside_get_a_note_and_other_exclusions_a_warning(
    study, capsys
):
    def kinds(**targets):
        study.change(datasets={"pets": {"extra_tests": {"field": "field"}, **targets}})
        graph = study.work(lambda graph: graph.packs.values())
        with contextlib.chdir(study.folder):
            write_datasheet(graph, "pets")
        lines = capsys.readouterr().err.splitlines()
        return [line.partition(":")[0] for line in lines if "images of field" in line]

    for label, number in product(("cat", "dog"), range(8)):
        save(study.folder / f"field/{label}/{number}.png", picture(("field", label, number)))
    assert kinds(unlabelled=["field"]) == ["note"]
    for label in ("cat", "dog"):
        image = Image.open(study.folder / f"field/{label}/0.png")
        save(study.folder / f"few/{label}/copy.jpg", image)
    assert kinds(unlabelled=None, labelled="few") == ["warning"]
