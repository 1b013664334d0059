import gc
import logging
import os
import shutil
from unittest import mock

import pytest
import torch
from filelock import FileLock
from hypothesis import settings
from support import StudyFolder, four_regimes, make_paintings, make_photos, make_vgg, make_weights
from typer.testing import CliRunner

from shapebias.cli import app
from shapebias.common import forkserver
from shapebias.evaluation.audit import conflict_cache
from shapebias.study.inputs import weights

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection of garbage walks all the imported libraries.
    # Autograd counts the devices on first use. After a test with fake tensors it would find a GPU,
    # start a thread for it, and then refuse to run in any fork.
    torch.ones((), requires_grad=True).backward()


@pytest.fixture(scope="session", autouse=True)
def _one_server_for_all_trials():
    """Fork each trial of a study's weights from one server, as a driver does. Jobs stay here."""
    with mock.patch.dict(os.environ):
        forkserver.start("shapebias.evaluation.preflight")
        address = os.environ.get(forkserver.ADDRESS, "")
    with_server = mock.patch.dict(os.environ, {forkserver.ADDRESS: address})
    with mock.patch.object(weights, "_ask_preflight", with_server(weights._ask_preflight)):
        yield


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Return a function that fills a named folder only once, for all of pytest's workers."""
    root = tmp_path_factory.getbasetemp()
    root = root if worker_id == "master" else root.parent

    def get(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.made").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                make(root / name)
                (root / f"{name}.made").touch()
        return root / name

    return get


@pytest.fixture(scope="session")
def inputs(made_once):
    def make(folder):
        make_photos(folder / "photos")
        make_paintings(folder / "paintings")
        make_vgg(folder)
        for architecture in ("squeezenet1_1", "resnet18"):
            make_weights(folder, architecture)

    return made_once("inputs", make)


@pytest.fixture(scope="session")
def tiny_config(inputs):
    """Return the config of a tiny study that runs offline, on seeded random weights."""
    return {
        "datasets": {"pets": {"path": str(inputs / "photos")}},
        "models": {"squeezenet1_1": {"weights": str(inputs / "squeezenet1_1.pth")}},
        "styles": {
            "path": str(inputs / "paintings"),
            "encoder": str(inputs / "vgg_normalised.pth"),
            "decoder": str(inputs / "decoder.pth"),
        },
        "grid": {
            "datasets": ["pets"],
            "models": ["squeezenet1_1"],
            "regimes": ["base", "dann"],
            "learning_rates": [[1e-3, 1e-4]],
            "weight_decay": [1e-4],
            "gamma": [0.5],
            "dann_lambda": [0.1],
        },
        "search": {"rounds": 0},
        "train": {"image_size": 32, "batch_size": 6, "max_epochs": 2, "device": "cpu"},
    }


@pytest.fixture(scope="session")
def checked(tiny_config, made_once):
    """Return a state folder in which the tiny study's weights are already checked, to save time."""
    return made_once("checked", lambda f: StudyFolder(f, tiny_config).graph()) / ".shapebias"


@pytest.fixture
def new_study(tiny_config, checked, tmp_path):
    def make(name="study"):
        shutil.copytree(checked, tmp_path / name / ".shapebias")
        return StudyFolder(tmp_path / name, tiny_config)

    return make


@pytest.fixture
def study(new_study):
    return new_study()


@pytest.fixture(scope="session")
def published(tiny_config, inputs, checked, made_once):
    """Return the study of four regimes as the tests' own scheduler finishes it."""

    def run(folder):
        shutil.copytree(checked, folder / ".shapebias")
        four_regimes(folder, tiny_config, inputs).publish()

    return StudyFolder.at(made_once("finished", run))


@pytest.fixture(scope="session")
def finished_once(published):
    """Return a finished study that no test may change. `workflow/` has one by Snakemake."""
    return published


@pytest.fixture
def finished(finished_once, tmp_path):
    """Return a copy of the finished study with four regimes, which a test may change."""
    return finished_once.copied_to(tmp_path / "copy")


@pytest.fixture
def cli(monkeypatch, tmp_path):
    """Return a function that runs a command in this process, and lets a `UserError` propagate."""

    def run(*arguments, cwd=tmp_path):
        monkeypatch.chdir(cwd)
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run


@pytest.fixture(autouse=True)
def _no_random_state_of_an_earlier_test():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_log_of_an_earlier_job():
    logging.getLogger("shapebias").handlers = []


@pytest.fixture(autouse=True)
def _no_conflicts_of_an_earlier_test_run(monkeypatch, tmp_path_factory):
    """Cache an audit's conflicts in a temporary folder, and leave downloads in the user's cache."""
    folder = tmp_path_factory.getbasetemp() / "conflicts"
    monkeypatch.setattr(conflict_cache, "cache_folder", lambda: folder)
