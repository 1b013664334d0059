"""These tests check what is sent to the hub, and what happens if it never answers."""

import os
import socket
import subprocess
import sys
from unittest import mock

import huggingface_hub
import pytest
import torch
import transformers

from shapebias.common.errors import UserError
from shapebias.models import hub
from shapebias.models.given.sources import open_given
from shapebias.spec.config.given import Given
from shapebias.study.inputs import weights


@pytest.fixture
def silent_hub(monkeypatch, tmp_path):
    """Return a local server that accepts connections and never answers, and make it the hub."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        # The tests' shared fork server has read those variables already.
        monkeypatch.setattr(weights, "_ask_preflight", weights._ask_preflight.__wrapped__)
        server.setblocking(False)
        yield server


@pytest.mark.long
def test_a_downloaded_model_needs_no_answer(study, silent_hub, tmp_path):
    repository, commit = tmp_path / "hub/models--lab--pets", "0" * 40
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8], depths=[1], id2label={0: "cat", 1: "dog"}
    )
    model = transformers.ResNetForImageClassification(config)
    model.classifier[1].weight.data.zero_()
    for part in (model, transformers.ViTImageProcessor(size={"height": 32, "width": 32})):
        part.save_pretrained(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    study.change(
        given={"theirs": {"model": "lab/pets"}}, grid={"regimes": ["base"]}, styles={"test": False}
    )
    graph = study.work(lambda graph: graph.packs.values())
    (selection,) = graph.cell_jobs[-1].selections
    study.snakemake(selection.output, "--cores=1")
    assert (study.folder / selection.folder / "predictions.csv").exists()
    with pytest.raises(BlockingIOError):  # Nothing has connected, not even to send telemetry.
        silent_hub.accept()


def test_a_missing_model_stops_with_the_cause(silent_hub, monkeypatch):
    address = f"http://127.0.0.1:{silent_hub.getsockname()[1]}/"
    monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: address)
    monkeypatch.setattr(hub, "ANSWER_SECONDS", 0.2)
    with pytest.raises(UserError, match=r"lab/new .*downloaded.*no answer"):
        open_given(Given(model="lab/new"), torch.device("cpu"))


def test_the_hub_is_asked_through_its_own_client(silent_hub, monkeypatch):
    address, client = f"http://127.0.0.1:{silent_hub.getsockname()[1]}/", mock.Mock()
    monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: address)
    monkeypatch.setattr("huggingface_hub.get_session", lambda: client)
    monkeypatch.setattr(hub, "ANSWER_SECONDS", 0.2)
    hub.check_answers("lab/new")
    client.head.assert_called_once_with(address, timeout=0.2)


def test_telemetry_is_off_before_the_libraries_are_imported():
    assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY  # This holds for the tests too.
    script = "import os, shapebias; print(*sorted(n for n in os.environ if 'TELEMETRY' in n))"
    without = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    printed = subprocess.check_output([sys.executable, "-c", script], env=without, text=True)
    assert printed.split() == ["HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"]
