"""Bad input fails before any costly job, and says what to do."""

import functools
import hashlib
import http.server
import shutil
import threading

import pytest
import yaml
from support import ROOT, JobFailed, make_photos

from shapebias.errors import UserError
from shapebias.jobs import downloads
from shapebias.study import catalogue
from shapebias.study.config import Config
from shapebias.study.fields import Section
from shapebias.study.validation import read_study_file, validate
from shapebias.training import models


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gird: {}", "Unknown key 'gird'. Did you mean 'grid'"),
        ("batch_size: 3", "Did you mean 'train.batch_size'"),
        ("datasets: {x: {pth: a}}", "Did you mean 'path'"),
        ("grid: {regimes: [dan]}", "Did you mean 'dann'"),
        ("grid: {datasets: [food]}", "Did you mean 'food101'"),
        ("grid: {gamma: 0.5}", r"should be a list, such as \[0.5\]"),
        ("grid: {gamma: []}", "at least one value"),
        ("grid: {weight_decay: [1e-4, 0.0001]}", "twice"),
        ("grid: {learning_rates: [1e-3, 1e-4]}", r"\(classifier, backbone\) pairs"),
        ("train: {batch_size: many}", "train.batch_size should be a valid integer"),
        ("train: {patience: no}", "YAML reads this as true or false"),
        ("styles: {engine: fast}", "should be 'vgg' or 'compact', not 'fast'"),
        ("styles: {alpha: '0,5'}", "styles.alpha should be a valid number"),
        ("datasets: {x: /data}", r"should be a mapping, \{path"),
        ("datasets: {a b: {path: x}}", "becomes a folder"),
        ("datasets: {dice: {group_pattern: a}}", "needs parentheses"),
        ("datasets: {dice: {group_pattern: (a), split: plain}}", "would ignore"),
        ("datasets: {dice: {skip: [a]}}", "needs a `path:`"),
        ("datasets: {x: {path: a, skip: [010]}}", "datasets.x.skip: put the name in quotes"),
        ("datasets: {x: {path: a, rename: {no: 007}}}", "put the name in quotes"),
        ("styles: {path: 2024_01}", "styles.path: put the name in quotes"),
        ("styles: {path: 2024-13-01}", "Cannot read the study file"),
        ("grid: {}\ntrain: {}\ngrid: {}", "line 3: 'grid' is given twice"),
        ("grid:\n\tgamma: [1]", "Cannot read the study file"),
    ],
)
def test_a_faulty_study_file(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        validate(read_study_file(tmp_path / "study.yaml"))


def test_a_study_file_saved_on_windows_is_the_same_study(tmp_path):
    text = (ROOT / "config/starter.yaml").read_text()
    (tmp_path / "study.yaml").write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode())
    assert validate(read_study_file(tmp_path / "study.yaml")) == validate(yaml.safe_load(text))


def test_the_default_file_holds_the_defaults_and_the_manual_every_key():
    assert validate(read_study_file(ROOT / "config/config.yaml")) == Config()
    manual = (ROOT / "config/README.md").read_text()

    def keys(section):
        return {*section.model_fields, *(k for s in section.__subclasses__() for k in keys(s))}

    assert [key for key in keys(Section) if f"{key}`" not in manual] == []


def test_missing_folders_and_small_classes(study, tmp_path):
    with pytest.raises(UserError, match=r"styles\.path: .*nowhere does not exist"):
        study.change(styles={"path": "nowhere"}).graph()
    make_photos(make_photos(tmp_path / "few"), ["bird"], 3)
    with pytest.raises(UserError, match=r"datasets\.pets: .* too small .* 'bird' has 3"):
        study.change(datasets={"pets": {"path": str(tmp_path / "few")}}).graph()


def test_top5_of_two_classes_is_refused(study):
    with pytest.raises(UserError, match="always 100%"):
        study.change(datasets={"pets": {"metric": "top5"}}).graph()


def test_a_cut_off_weights_file_stops_the_dry_run(study, inputs):
    (study.folder / "cut.pth").write_bytes((inputs / "decoder.pth").read_bytes()[:100_000])
    output = study.change(styles={"decoder": "cut.pth"}).snakemake("-n", fails=True)
    assert "styles.decoder: The weights file cut.pth (100,000 bytes) is cut off" in output
    assert "Traceback" not in output


def test_an_unknown_model_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean 'resnet34'"):
        models.check_name("resnet-34")


def test_weights_that_cannot_be_had_are_an_error(study, monkeypatch):
    def offline(_):
        raise OSError("no network")

    monkeypatch.setattr(models, "published_state", offline)
    with pytest.raises(JobFailed, match=r"resnet34-.*\.pth and set `models\.resnet34\.weights`"):
        study.change(grid={"models": ["resnet34"]}).work()
    assert not study.runs()


def test_many_rejects_stop_the_study_until_they_are_allowed(study, tmp_path):
    photos = make_photos(tmp_path / "photos")
    for number in range(6):
        (photos / f"cat/bad{number}.jpg").write_text("no image")
    study.change(datasets={"pets": {"path": str(photos)}})
    with pytest.raises(JobFailed, match=r"6 of 30 images \(20.0%\) are rejected"):
        study.work()
    assert len(study.table("data/pets/rejected.csv")) == 6
    assert "max_rejected" in study.snakemake("-n", fails=True)
    assert "pack" not in study.change(datasets={"pets": {"max_rejected": 0.25}}).jobs()


@pytest.fixture
def food_101(tmp_path, monkeypatch):
    """Its archive, on a server of our own."""
    make_photos(tmp_path / "food-101/images", "abcdef", 4)
    archive = tmp_path / shutil.make_archive(tmp_path / "food-101", "gztar", tmp_path, "food-101")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
        download = catalogue.Download("Food-101", "url", url, 24, 0, sha256=sha256)
        monkeypatch.setitem(catalogue.DATASETS, "food101", download)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield archive
        server.shutdown()


def packs(graph):
    return graph.packs.values()


def test_a_built_in_dataset_downloads(study, food_101):
    (pack,) = packs(study.change(grid={"datasets": ["food101"]}).work(packs))
    assert "24 images in 6 classes" in (study.folder / pack.log).read_text()


def test_a_cut_off_download_says_what_to_fetch_and_where_to_point(study, food_101):
    food_101.write_bytes(food_101.read_bytes()[:-10])
    with pytest.raises(JobFailed, match=r"Fetch it from http.*`datasets\.food101\.path`"):
        study.change(grid={"datasets": ["food101"]}).work(packs)


def test_a_kaggle_competition_needs_an_account(study, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError("403")

    monkeypatch.setattr(downloads.kagglehub, "competition_download", refuse)
    with pytest.raises(JobFailed, match=r"Fetch train\.zip from .*dogs-vs-cats.* API token"):
        study.change(grid={"datasets": ["dvc"]}).work(packs)
