"""These tests check the download of datasets and weights that a study refers to by name."""

import base64
import contextlib
import hashlib
import http.server
import shutil
import threading
from dataclasses import replace
from random import Random

import pytest
import timm
import torch
import torchvision
from kagglehub.config import KaggleApiCredentials
from safetensors.torch import load_file
from support import JobFailed, make_photos

from shapebias.common import cache, digests, fetching
from shapebias.jobs.stages import downloads
from shapebias.spec.registry import catalogue


@pytest.fixture
def no_torchvision_server(monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", offline)


def test_resnet34_falls_back_on_timms_copy_under_the_same_run_names(study, no_torchvision_server):
    """This test downloads ResNet-34."""
    study.change(grid={"models": ["resnet34"]})
    (task,) = study.work(lambda graph: graph.all_runs[0].weights).all_runs[0].weights
    assert task.spec.source == "torchvision IMAGENET1K_V1"
    assert "from timm, as resnet34.tv_in1k" in (study.folder / task.log).read_text()
    net = torchvision.models.resnet34()
    net.load_state_dict(load_file(study.folder / task.folder / "weights.safetensors"))
    published = timm.create_model("resnet34.tv_in1k", pretrained=True)
    assert torch.equal(net.fc.weight, published.fc.weight)


def test_weights_that_cannot_be_downloaded_are_an_error(study, no_torchvision_server):
    with pytest.raises(
        JobFailed, match=r"squeezenet1_1-.*\.pth and set `models\.squeezenet1_1\.weights`"
    ):
        study.change(models={"squeezenet1_1": {"weights": None}}).work()
    assert not study.runs()


class Server(http.server.BaseHTTPRequestHandler):
    """This mock server offers one archive, both at a plain URL and through Kaggle's API.

    Each GET request fails in the way given by the next item of `problems`, if there is one.
    """

    def do_POST(self):
        if "Download" in self.path:
            self.respond(302, {"Location": "/train.zip"})
        else:
            self.respond(200, {"Content-Type": "application/json"}, b'{"currentVersionNumber": 1}')

    def do_GET(self):
        archive, start = self.server.archive, int(self.headers.get("Range", "bytes=0-")[6:-1])
        problem = self.server.problems.pop(0) if self.server.problems else None
        self.server.starts.append(start)
        if start == len(archive):
            return self.respond(416, {})
        if isinstance(problem, int):
            return self.respond(problem, {"Retry-After": "0"}, b"<html>Try again</html>")
        headers = {"Accept-Ranges": "bytes", "Content-Type": "application/zip"}
        headers["Last-Modified"] = "Fri, 20 Sep 2013 00:00:00 GMT"
        headers["x-goog-hash"] = f"md5={base64.b64encode(hashlib.md5(archive).digest()).decode()}"
        self.respond(
            206 if start else 200, headers, archive[start:], 1_200_000 if problem else None
        )
        if problem == "stall":
            self.server.over.wait(30)
        return None

    def respond(self, status, headers, body=b"", limit=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body[:limit])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    for file in list(make_photos(tmp_path / "set/nested/dice", "abcdef", 4).glob("*/*")):
        # The dice dataset is split by video, which is read from the file name.
        file.rename(file.with_stem(f"{file.parent.name}{file.stem}_video"))
    (tmp_path / "set/padding.h5").write_bytes(Random(0).randbytes(4_000_000))
    archive = (tmp_path / shutil.make_archive(tmp_path / "a", "zip", tmp_path / "set")).read_bytes()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Server) as served:
        vars(served).update(archive=archive, problems=[], starts=[], over=threading.Event())
        threading.Thread(target=served.serve_forever, args=[0.05], daemon=True).start()
        url, sha256 = f"http://127.0.0.1:{served.server_port}", hashlib.sha256(archive).hexdigest()
        for name, wanted in catalogue.DATASETS.items():
            own = {"handle": f"{url}/train.zip", "sha256": sha256} if wanted.host == "url" else {}
            monkeypatch.setitem(catalogue.DATASETS, name, replace(wanted, gigabytes=0.004, **own))
        monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda _: url)
        monkeypatch.setattr(fetching, "FIRST_PAUSE", 0)
        monkeypatch.setattr(fetching, "STALL_SECONDS", 1)
        for name, value in (("no_proxy", "127.0.0.1"), ("HOME", str(tmp_path))):
            monkeypatch.setenv(name, value)
        token = KaggleApiCredentials(username="test", key="test")
        monkeypatch.setattr("kagglehub.config._kaggle_credentials", token)
        yield served
        served.over.set()
        served.shutdown()


def pack(study, dataset):
    graph = study.change(grid={"datasets": [dataset]}).work(lambda graph: graph.packs.values())
    return (study.folder / graph.packs[dataset].log).read_text()


@pytest.mark.parametrize("dataset", ["food101", "dvc", "dbi", "dice"])
def test_a_download_resumes_after_each_transient_error(study, server, dataset):
    server.problems += [
        503,
        429,
        "stall",
        None if dataset != "food101" else "drop",
        503,
        "drop",
        "drop",
    ]
    assert "24 images in 6 classes" in pack(study, dataset)
    assert server.starts[-1] > 1_000_000
    assert not list(study.folder.glob("cache/download/.*.partial"))


@pytest.mark.parametrize("dataset", ["food101", "dvc"])
def test_a_failed_download_names_its_cause_and_the_next_command_resumes(study, server, dataset):
    server.problems += ["drop", *[503] * fetching.MAX_STALLED_TRIES]
    with pytest.raises(JobFailed, match="503 Service Unavailable") as failure:
        pack(study, dataset)
    assert f"`datasets.{dataset}.path`" in str(failure.value)
    assert "token" not in str(failure.value)
    pack(study, dataset)
    assert server.starts[-1] > 1_000_000


def end_while_reading(study, dataset, monkeypatch):
    def fail(_):
        raise OSError("the job ends here")

    with monkeypatch.context() as patch:
        patch.setattr(digests, "file_digest", fail)
        with pytest.raises(JobFailed, match="the job ends here"):
            pack(study, dataset)


@pytest.mark.parametrize("dataset", ["food101", "dvc"])
def test_an_archive_is_kept_if_the_job_dies_while_hashing_it(study, server, dataset, monkeypatch):
    end_while_reading(study, dataset, monkeypatch)
    server.archive = bytes(len(server.archive))  # A second download would get only zeros.
    assert "24 images in 6 classes" in pack(study, dataset)
    (entry,) = study.folder.glob("cache/download/[!.]*")
    assert list(cache.read_marker(entry)["sha256"]) == ["images/train.zip"]
    assert not cache.problem_in(entry)


def test_a_purge_between_two_attempts_loses_no_unpacked_image(study, server, monkeypatch):
    end_while_reading(study, "dice", monkeypatch)
    for left in study.folder.glob("cache/download/**/dice/a/*"):
        left.unlink()
    assert "24 images in 6 classes" in pack(study, "dice")


def test_a_403_error_mentions_the_token_and_is_not_retried(study, server):
    server.problems += [403, 403]
    with pytest.raises(JobFailed, match=r"403 Forbidden\.\nFetch train\.zip from .* API token"):
        pack(study, "dvc")
    assert server.problems == [403]


def test_a_download_with_the_wrong_checksum_is_rejected(study, server):
    server.archive = server.archive[:-10]
    with pytest.raises(JobFailed, match="published SHA-256"):
        pack(study, "food101")


def test_space_and_token_are_checked_before_the_first_byte(study, server, monkeypatch):
    huge = replace(catalogue.DATASETS["food101"], gigabytes=1e9)
    monkeypatch.setitem(catalogue.DATASETS, "food101", huge)
    monkeypatch.setattr(downloads, "get_kaggle_credentials", lambda: None)
    for dataset, message in (("food101", "1,000,000,000.0 GB"), ("dvc", "no token was found")):
        with pytest.raises(JobFailed, match=message):
            pack(study, dataset)
    assert server.starts == []
