"""These tests check that CLIP runs with the activation that its weights were trained with."""

import json

import pytest
import timm
import torch

from shapebias.common.errors import UserError
from shapebias.evaluation import preflight
from shapebias.models import published, timm_folders
from shapebias.models.given.sources import open_given
from shapebias.models.libraries import Timm
from shapebias.spec.config.given import Given
from shapebias.spec.frozen import as_cached, published_weights
from shapebias.study.inputs import weights
from shapebias.study.storage.frozen_files import read_study

USUAL, QUICK = "vit_base_patch32_clip_224", "vit_base_patch32_clip_quickgelu_224"


@pytest.fixture(autouse=True)
def _ask_timm_in_this_process(monkeypatch):
    """Skip the subprocess and the trials of the large networks, to save time."""
    monkeypatch.setattr(
        weights,
        "_ask_preflight",
        lambda trials: preflight.as_trained(*trials[0][2:]) if "as_trained" in trials[0] else {},
    )


def test_exactly_the_weights_that_timm_marks_get_quickgelu():
    names = [name for name in Timm.names() if "_clip_" in name]
    marked = {n for n in names if "QuickGELU" in str(timm.models.get_pretrained_cfg(n).notes)}
    assert f"{USUAL}.metaclip_400m" in marked
    assert {name for name in names if "quickgelu" in Timm(name).as_trained()} == marked


def graph_of(study, tag):
    variants = {"scratch": {"regime": "base", "train": {"pretrained": False}}}
    grid = {"models": [f"{USUAL}.{tag}"], "regimes": ["base", "frozen", "scratch"]}
    return study.change(grid=grid, variants=variants, styles={"test": False}).graph()


@pytest.mark.parametrize(("tag", "network"), [("metaclip_400m", QUICK), ("laion2b", USUAL)])
def test_every_run_from_the_weights_names_their_network(study, tag, network):
    specs = {run.cell.regime: run.spec for run in graph_of(study, tag).all_runs}
    pretrained = {specs["base"].model, specs["frozen"].model, specs["frozen"].features.model}
    assert [model.architecture for model in pretrained] == [f"{network}.{tag}"]
    assert specs["scratch"].model.architecture == f"{USUAL}.{tag}"


def test_a_study_that_release_0_3_saved_still_finds_its_frozen_clip(study, tmp_path):
    current = graph_of(study, "openai").study
    raw = current.model_dump(mode="json")
    for model in raw["models"].values():
        model["spec"] = model.pop("as_named")
    (tmp_path / "old.json").write_text(json.dumps(raw))
    assert read_study(tmp_path / "old.json").models == current.models


@pytest.mark.parametrize(("classes", "network"), [(512, QUICK), (3, USUAL)])
def test_a_saved_clip_gets_quickgelu_unless_fine_tuned(tmp_path, monkeypatch, classes, network):
    monkeypatch.chdir(tmp_path)
    inputs = {"tag": "openai", "mean": [0.5] * 3, "std": [0.5] * 3}
    config = {"architecture": USUAL, "num_classes": classes, "pretrained_cfg": inputs}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").touch()
    found = weights.identify_weights(f"local-dir:{tmp_path}", None, "models.clip.weights")
    assert found.spec.architecture == f"{network}.as_saved"


def test_the_repository_is_the_one_that_timm_names(tmp_path, monkeypatch):
    def refuse(repository, *_):
        raise UserError(f"asked for {repository}")

    monkeypatch.setattr(timm_folders, "download", refuse)
    image_encoder = published_weights(f"{QUICK}.openai", "key")
    for part in (image_encoder, as_cached(image_encoder)):
        with pytest.raises(UserError, match=f"asked for timm/{USUAL}.openai"):
            published.download(part, tmp_path)
    with pytest.raises(UserError, match=f"asked for timm/{USUAL}.openai"):
        open_given(Given(model=f"{QUICK}.openai"), torch.device("cpu"))
    assert Timm("rdnet_tiny.nv_in1k").address().endswith("/naver-ai/rdnet_tiny.nv_in1k")
