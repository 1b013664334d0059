"""The regimes beyond the paper's, and the recipes."""

import shutil

import pytest
import torch
from support import JobFailed

from shapebias.common.errors import Interrupted, UserError
from shapebias.models import classifier
from shapebias.models.weight_files import read_state
from shapebias.spec import records
from shapebias.spec.specs import RunSpec
from shapebias.training.loop import Trainer
from shapebias.training.regimes import mixstyle
from shapebias.training.regimes.online import Online
from shapebias.training.stopping import StopRequest


def runs(graph):
    return graph.all_runs


OWN_REGIME = """
import torch
import shapebias

class Noisy(shapebias.Regime):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(()))

    def transform(self, images):
        return images + 0.1 * torch.randn_like(images)

    def loss(self, features, labels):
        return (self.scale * features).square().mean()
"""
REGIMES = ("online", "online_dann", "mixstyle", "shape", "greyscale", "trivial_augment")
ROWS = {name: {"regime": name} for name in (*REGIMES, "randconv", "outline")}
ROWS["painted"] = {"regime": "shape", "train": {"views": {"stylized": 1, "outline": 1}}}
ROWS |= {
    str(keys): {"regime": "base", "train": keys}
    for keys in (
        {"optimizer": "adamw"},
        {"optimizer": "sgd", "schedule": "cosine"},
        {"frozen_stages": 1, "class_weights": True, "select_by": "balanced"},
        {"pretrained": False, "validate_on": "shifted"},
    )
}


@pytest.mark.parametrize("row", [*ROWS, "own"])
def test_it_needs_no_stylized_shards_differs_from_base_and_resumes_exactly(study, monkeypatch, row):
    if row == "own":
        (study.folder / "mine.py").write_text(OWN_REGIME)
        study.change(regimes={"mine": {"class": "mine.py:Noisy"}})
    study.change(grid={"regimes": ["base"]}, variants={"other": ROWS.get(row, {"regime": "mine"})})
    study.work(runs)
    assert not (study.folder / "cache/stylize").exists()
    base, whole = (path.with_name(records.MODEL).read_bytes() for path in study.runs())
    assert base != whole
    shutil.rmtree(study.runs()[1].parent)
    calls = iter(range(99))

    def check(_):
        if next(calls) == 5:
            raise Interrupted("stop")

    monkeypatch.setattr(StopRequest, "check", check)
    with pytest.raises(JobFailed, match="Epoch 1 of"):
        study.work(runs)
    study.work(runs)
    assert study.runs()[1].with_name(records.MODEL).read_bytes() == whole


def test_online_stylizes_its_share_and_tells_the_domain_head_which(study, monkeypatch):
    seen, prepare, step = [], Online.prepare, Trainer._step
    monkeypatch.setattr(
        Online, "prepare", lambda o, b, d: seen.append(b.images.clone()) or prepare(o, b, d)
    )
    monkeypatch.setattr(Trainer, "_step", lambda t, b: seen.append(b) or step(t, b))
    study.change(grid={"regimes": ["online_dann"]}, train={"batch_size": 8, "online_share": 0.25})
    study.work(runs)
    assert len(seen) == 8
    for before, after in zip(seen[::2], seen[1::2], strict=True):
        changed = (before != after.images).flatten(1).any(dim=1)
        assert changed.int().tolist() == after.domains.tolist() == [1, 1, 0, 0, 0, 0, 0, 0]


def test_mixstyle_sits_after_the_first_two_stages(inputs):
    model = classifier.pretrained("resnet18", read_state(inputs / "resnet18.pth"), 2, seed=0)
    assert mixstyle.early_stages(model, 224) == [model.net.layer1, model.net.layer2]


def test_mixstyle_moves_statistics_between_images_and_keeps_their_patterns(monkeypatch):
    monkeypatch.setattr(mixstyle, "PROBABILITY", 1)
    torch.manual_seed(0)
    features = torch.randn(16, 4, 8, 8) + 10 * torch.arange(16)[:, None, None, None]
    mixed, normalise = mixstyle.mix(features), torch.nn.functional.instance_norm
    assert torch.allclose(normalise(mixed), normalise(features), atol=1e-3)
    assert (mixed.mean((1, 2, 3)) - features.mean((1, 2, 3))).abs().max() > 10
    assert -1 < mixed.mean((1, 2, 3)).min() < mixed.mean((1, 2, 3)).max() < 151


def test_the_content_of_a_users_file_names_the_run_and_a_fault_shows_before_any_job(study):
    def spec(text):
        (study.folder / "mine.py").write_text(text)
        return study.graph().all_runs[0].spec

    study.change(regimes={"mine": {"class": "mine.py:Noisy"}}, grid={"regimes": ["mine"]})
    first = spec(OWN_REGIME)
    edited = first.own_regime.model_copy(update={"source": OWN_REGIME.replace("0.1", "0.2")})
    assert RunSpec(**first.model_dump() | {"own_regime": edited}).folder != first.folder
    with pytest.raises(UserError, match=r"regimes\.mine: .* no subclass of shapebias\.Regime"):
        spec("class Noisy: ...")
