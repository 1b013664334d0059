"""These tests check how a study handles leaks, changing test sets, pixel ranges and paintings."""

import contextlib
import errno
import io
import json
import os
import re
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from stored import text_of
from support import JobFailed, make_paintings, make_photos, picture, read_csv, save

import shapebias
from shapebias.common.errors import UserError
from shapebias.data.io.opening import open_tree
from shapebias.data.io.paintings import paintings_in
from shapebias.report.pages.datasheet import write_datasheet
from shapebias.study.inputs.tables import table_of

PETS = ("cat", "dog")
TRANSPOSES = ("FLIP_LEFT_RIGHT", "FLIP_TOP_BOTTOM", "ROTATE_90")


def splits(study, **keys):
    """Pack the dataset with these keys, and return its manifest and its data sheet's warnings."""
    study.change(datasets={"pets": {"path": "photos", **keys}})
    graph = study.work(lambda graph: graph.packs.values())
    with contextlib.chdir(study.folder):
        write_datasheet(graph, "pets")
    facts = json.loads((study.folder / "results/data/pets/datasheet.json").read_text())
    return study.table("data/pets/manifest.csv"), " ".join(facts["warnings"])


def save_flipped_and_rotated(study, name):
    for n in range(20):
        for number, method in enumerate(TRANSPOSES):
            path = study.folder / "photos" / PETS[n % 2] / name.format(n, number)
            save(path, picture(n).transpose(Image.Transpose[method]))


def splits_per_original(manifest):
    return set(manifest.groupby(manifest.path.str.extract(r"(\d+)")[0]).split.nunique())


def test_copies_with_names_of_augmented_files_stay_together(study):
    save_flipped_and_rotated(study, "photo{}_jpg.rf.abc{}.jpg")
    manifest, warnings = splits(study)
    assert splits_per_original(manifest) == {1}
    assert re.search(r"60 images .* copies of 20 ", warnings)


def test_copies_with_other_names_stay_together_too(study):
    save_flipped_and_rotated(study, "{}x{}.jpg")
    assert splits_per_original(splits(study)[0]) == {1}
    assert re.search(r"leaks.*copy in training \([1-9]", splits(study, split="grouped")[1])
    assert splits_per_original(splits(study, split="copies")[0]) == {1}


def test_moved_test_images_cause_a_warning_and_keep_split_restores_them(study):
    for patient in range(30):
        for n in range(3):
            save(study.folder / f"photos/{PETS[patient % 2]}/p{patient:02}_{n}.jpg")
    before, warnings = splits(study, group_pattern=r"(p\d+)_")
    assert "moved" not in warnings
    for name in ("cat/p00_4", "cat/p02_4", "dog/p77_0", "dog/p77_1"):
        save(study.folder / f"photos/{name}.jpg")
    after, warnings = splits(study)
    both = before.merge(after, on="path")
    moved = ((both.split_x == "test") & (both.split_y != "test")).sum()
    assert re.search(rf"\b{moved}\D+18\D+moved", warnings)

    (study.folder / "photos/cat/p04_0.jpg").rename(study.folder / "photos/cat/p04_9.jpg")
    kept, warnings = splits(study, keep_split=re.search(r"`keep_split: (.*)`", warnings)[1])
    both = before.merge(kept, on="sha256")
    assert (len(both), list(both.split_x)) == (90, list(both.split_y))
    assert set(kept.groupby("group").split.nunique()) == {1}
    assert "moved" not in warnings
    with pytest.raises(UserError, match="which this study replaces"):
        splits(study, keep_split="results/data/pets/manifest.csv")


def test_a_run_keeps_its_white_level_for_new_images(study, cli):
    for label in PETS:
        for n in range(6):
            grey = np.asarray(picture((label, n)).convert("L")).astype("u2")
            save(study.folder / f"photos/{label}/{n}.png", Image.fromarray(16 * grey))
    study.change(datasets={"pets": {"path": "photos"}}, grid={"regimes": ["base"]}).publish()
    (run,) = study.runs()
    assert json.loads(run.read_text())["spec"]["photos"]["source"]["white_level"] == 4095
    assert "with 4095 as white" in text_of(study.folder / "results/report.html")
    dim = save(study.folder / "dim.png", Image.fromarray(np.full((40, 40), 1023, "u2")))
    assert shapebias.load(run).read(dim).mean() == pytest.approx(0.25, abs=0.01)
    predictions = read_csv(io.StringIO(cli("predict", run, "photos", cwd=study.folder).stdout))
    tested = study.table("predictions/pets/squeezenet1_1/base/seed0.csv").query(
        "test_set == 'base'"
    )
    confidences = predictions.set_index("path").confidence["photos/" + tested.path].astype(float)
    assert list(confidences) == pytest.approx(list(tested.confidence.astype(float)), abs=1e-4)


def test_one_hot_pixel_does_not_turn_a_dataset_black(study):
    for label in PETS:
        for n in range(6):
            values = 8 * np.asarray(picture((label, n)).convert("L")).astype("u2")
            values[0, 0] = 65535 * (n == 0)
            save(study.folder / f"photos/{label}/{n}.png", Image.fromarray(values))
    with pytest.raises(UserError, match=r"nearly black.*`white_level`"):
        study.change(datasets={"pets": {"path": "photos"}}).graph()
    graph = study.change(datasets={"pets": {"white_level": 2047}}).graph()
    assert graph.packs["pets"].spec.source.white_level == 2047


def test_files_that_were_misread_give_new_run_names(study):
    make_photos(study.folder / "photos")
    study.change(datasets={"pets": {"path": "photos"}})
    assert study.graph().packs["pets"].spec.source.model_dump(exclude_defaults=True).keys() == {
        "kind",
        "id",
    }
    save(study.folder / "photos/cat/new.avif")
    assert study.graph().packs["pets"].spec.source.reader == 2


def test_used_paintings_are_counted_and_too_few_stop_the_study(study):
    folder = make_paintings(study.folder / "paintings", 2)
    for n in range(3):
        save(folder / f"thumb{n}.jpg", picture(n, (24, 24)))
    study.change(styles={"path": "paintings"}, grid={"regimes": ["base"]})
    with pytest.raises(JobFailed, match=r"2 of 5 paintings.*max_rejected"):
        study.work()
    study.change(styles={"max_rejected": 0.6}).publish()
    shutil.rmtree(study.folder / "cache/style_bank")
    study.publish()
    page = text_of(study.folder / "results/report.html")
    assert re.search(r"\b5 paintings\D+2\D+used\D+0 held\D+3 unusable", page)


@pytest.mark.parametrize(
    "archives", [("train", "train_1", "train_2", "test"), ("train_1", "train_2", "test")]
)
def test_kaggles_paintings_count_once(tmp_path, archives):
    numbers = {"train": (1, 2, 3), "train_1": (1,), "train_2": (2, 3), "test": (4,)}
    for name in archives:
        for number in numbers[name]:
            save(tmp_path / name / f"{number}.jpg")
        shutil.make_archive(tmp_path / "kaggle" / name, "zip", tmp_path, name)
    found = paintings_in(open_tree(tmp_path / "kaggle"))
    assert [name.rpartition("/")[2] for name in found] == ["1.jpg", "2.jpg", "3.jpg"]


def test_other_paintings_in_train_and_test_all_count(tmp_path):
    names = ["cover.jpg", "test/2.jpg", "train/1.jpg"]
    for name in names:
        save(tmp_path / name)
    assert paintings_in(open_tree(tmp_path)) == names
    shutil.copytree(tmp_path / "train", tmp_path / "train_1")
    assert paintings_in(open_tree(tmp_path)) == ["cover.jpg", "train/1.jpg"]


def test_an_unknown_column_stops_a_finished_study_and_the_advice_keeps_its_runs(study):
    make_photos(study.folder / "photos")
    manifest, _ = splits(study)
    names = [run.folder for run in study.graph().all_runs]
    rows = (f"{path},{'LR'[n % 2]},56" for n, path in enumerate(manifest.path))
    (study.folder / "photos/about.csv").write_text("\n".join(["file,Auge,width", *rows]))
    with pytest.raises(UserError, match="`layout: folders`"):
        study.graph()
    study.change(datasets={"pets": {"layout": "folders"}})
    assert [run.folder for run in study.graph().all_runs] == names


def test_the_study_file_is_checked_before_any_job(study, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    make_photos(tmp_path / "more")
    (tmp_path / "groups.csv").write_text("file,group\ncat/0.jpg,a\ncat/1.jpg,a\n")
    study.change(datasets={"pets": {"table": "~/groups.csv", "extra_tests": {"more": "~/more"}}})
    (study.folder / "b.yaml").write_text("grid: {regimes: [base], weight_decay: [0, 0.1, 0.2]}")
    plans = [
        cli("plan", "--configfile", "study.yaml", *more, cwd=study.folder).stdout
        for more in (["b.yaml"], ["--configfile", "b.yaml"], [])
    ]
    assert plans[0] == plans[1] != plans[2]
    assert re.search(r"squeezenet1_1\.pth.*replaced", plans[0])
    with pytest.raises(UserError, match="With 2 classes top-5"):
        study.change(datasets={"dvc": {"metric": "top5"}}, grid={"datasets": ["dvc"]}).graph()
    vit = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    with pytest.raises(UserError, match=r"mixstyle.*convolutional"):
        study.change(grid={"datasets": ["pets"], "models": [vit], "regimes": ["mixstyle"]}).graph()


def test_stylize_says_that_it_crops_and_can_keep_the_size(cli, inputs, tmp_path):
    save(tmp_path / "in/a.jpg", picture(0, (75, 41)))
    engine = ("--encoder", inputs / "vgg_normalised.pth", "--decoder", inputs / "decoder.pth")
    options = ("--styles", inputs / "paintings", "--size", 32, *engine)
    assert re.search(r"crop.*32 x 32", cli("stylize", "in", "cut", *options).stdout)
    assert "crop" not in cli("stylize", "in", "whole", *options, "--keep-size").stdout
    assert Image.open(tmp_path / "whole/a.png").size == (75, 41)


@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES])
def test_a_file_that_could_not_be_read_is_tried_again(study, monkeypatch, code):
    """Only that file has 12 bits, so a remembered failure would also give a wrong white level."""
    for label, n in product(PETS, range(6)):
        values = np.asarray(picture((label, n)).convert("L")).astype("u2")
        factor = 16 if (label, n) == ("cat", 0) else 4
        save(study.folder / f"photos/{label}/{n}.png", Image.fromarray(factor * values))
    study.change(datasets={"pets": {"path": "photos"}})
    real_open = Path.open

    def failing(path, *arguments, **options):
        if path.match("photos/cat/0.png"):
            raise OSError(code, os.strerror(code))
        return real_open(path, *arguments, **options)

    def found():
        with contextlib.chdir(study.folder):
            frozen = study.graph().study
            usable = table_of(frozen, "pets").images_of("base")
        return len(usable), frozen.datasets["pets"].source.white_level

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", failing)
        assert found() == (11, 1023)
    assert found() == (12, 4095)
