"""These tests take scientific image files through a study, and through the other commands."""

import contextlib

import numpy as np
import pytest
from formats import cell, save_dicom, save_parquet, save_tiff
from PIL import Image
from support import make_photos, picture, save

import shapebias
from shapebias.common.errors import UserError
from shapebias.report.results import Results
from shapebias.report.text.methods import methods


def test_each_patient_is_in_one_split_and_no_tag_is_stored(study):
    for n in range(40):
        values = 16 * np.asarray(picture(n).convert("L"), "u2")
        tags = {"PatientID": f"SECRET{n % 10}", "PatientName": "Secret^Name"}
        save_dicom(study.folder / f"scans/{'ab'[n % 2]}/{n}.dcm", values, **tags)
    for n in range(10):
        values = 16 * np.asarray(picture(("later", n)).convert("L"), "u2")
        save_dicom(study.folder / f"later/{'ab'[n % 2]}/{n}.dcm", values, PatientID=f"SECRET{n}")
    study.change(
        datasets={"pets": {"path": "scans", "extra_tests": {"later": "later"}}},
        grid={"regimes": ["base"]},
        styles={"test": False},
    )
    with pytest.raises(UserError, match=r" 10 ids.*PatientID") as error:
        study.graph()
    assert "SECRET" not in str(error.value).upper()
    study.change(datasets={"pets": {"shared_ids": True}}).publish()
    manifest = study.table("data/pets/manifest.csv")
    splits = manifest.groupby(manifest.path.str[-5]).split.nunique()
    assert (len(manifest), list(splits)) == (40, [1] * 10)
    seen = set(manifest.path.str[-5][manifest.split != "test"])
    assert set(study.table("data/pets/left_out.csv").path.str[-5]) == seen
    for folder in ("results", "cache", "logs", ".shapebias"):
        files = filter(lambda path: path.is_file(), (study.folder / folder).rglob("*"))
        assert not [path for path in files if b"secret" in path.read_bytes().lower()]


def test_a_run_keeps_its_range_and_pages_for_new_images(study, cli, inputs):
    def stack(image, scale):
        planes = np.asarray(image, "f4").transpose(2, 0, 1)
        return scale * np.concatenate([planes[:1] * 0, planes, planes[:1] * 0])

    for tint, label in enumerate(("cat", "dog")):
        for n in range(8):
            save_tiff(
                study.folder / f"stacks/{label}/{n}.tif", stack(picture((label, n), tint=tint), 1)
            )
    dark = picture(0, tint=0).point(lambda value: value // 4)
    save_tiff(study.folder / "new/cat/a.tif", stack(dark, 1))
    save(study.folder / "new/dog/a.png", dark)
    save_parquet(study.folder / "rows.parquet", [{"image": cell(dark), "label": "cat"}])
    pets = {
        "path": "stacks",
        "pages": [2, 3, 4],
        "extra_tests": {"rows": "rows.parquet", "new": "new"},
    }
    study.change(datasets={"pets": pets}, grid={"regimes": ["base"]}, styles={"test": False})
    graph = study.work()
    with contextlib.chdir(study.folder):
        text = methods(Results(graph)).text
    assert "from 0 to 255" in text
    assert "read page 2," in text
    assert graph.study.extra_tests["pets"]["new"].source.value_range == (0, 255)
    cli("export", run := graph.all_runs[0].folder, "exported", cwd=study.folder)
    for model in (run, "exported"):
        _, *lines = cli(
            "predict", model, "new", "rows.parquet", cwd=study.folder
        ).stdout.splitlines()
        paths, results = zip(*(line.split(",", 1) for line in lines), strict=True)
        assert paths == ("new/cat/a.tif", "new/dog/a.png", "rows.parquet/000000")
        assert len(set(results)) == 1
    weights = [f"--{part}={study.config['styles'][part]}" for part in ("encoder", "decoder")]
    flags = [
        f"--styles={inputs / 'paintings'}",
        "--size=32",
        "--pages=2,3,4",
        "--value-range",
        0,
        255,
    ]
    cli("stylize", "new", "styled", *flags, *weights, cwd=study.folder)
    assert Image.open(study.folder / "styled/cat/a.png").size == (32, 32)


def test_an_audit_stops_when_too_many_images_are_unreadable(tmp_path):
    photos = make_photos(tmp_path, count=6)
    for n in range(6):
        (photos / f"cat/bad{n}.jpg").write_text("no image")
    with pytest.raises(UserError, match=r"6 of 18.*33\.3%.*--max-rejected"):
        shapebias.audit(lambda images: images.mean(dim=(2, 3))[:, :2], photos)
