"""These tests check the regimes that are not in the paper, and the optional training settings."""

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
from shapebias.training.regimes.own import Own
from shapebias.training.regimes.regime import Regime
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


class Watched:
    """This class records each training batch before and after the regime has transformed it."""

    def __init__(self, monkeypatch):
        self.before, self.after, self.mixes = [], [], 0
        run_epoch, step, mix = Trainer._run_epoch, Trainer._step, mixstyle.mix

        def watched_epoch(trainer, stop):
            self.trainer, prepare = trainer, type(trainer.regime).prepare_batch
            trainer.regime.prepare_batch = lambda batch, progress: (
                self.before.append(batch.images.clone()) or prepare(trainer.regime, batch, progress)
            )
            run_epoch(trainer, stop)

        def counted_mix(features):
            self.mixes += 1
            return mix(features)

        monkeypatch.setattr(Trainer, "_run_epoch", watched_epoch)
        monkeypatch.setattr(Trainer, "_step", lambda t, b: self.after.append(b) or step(t, b))
        monkeypatch.setattr(mixstyle, "mix", counted_mix)

    def facts(self):
        """Return what the watched run did. Each share is a fraction of all its training images."""
        before, after = torch.cat(self.before), torch.cat([batch.images for batch in self.after])
        changed = (before != after).flatten(1).any(dim=1)
        grey = (after - after[:, :1]).abs().flatten(1).amax(dim=1) < 1e-6
        white = after.flatten(1).quantile(0.9, dim=1) > 0.95
        marked = torch.cat([batch.domains for batch in self.after]).bool()
        trainer, first = self.trainer, self.trainer.progress.history[0]
        return {
            "changed": changed.float().mean().item(),
            "grey": grey.float().mean().item(),
            "line_drawings": (grey & white).float().mean().item(),
            "marked_as_stylized": (marked & changed).float().mean().item(),
            "mixes_in_a_step": self.mixes / len(self.after),
            "extra_losses": {
                k for k in ("domain_loss", "anchor_distance", "regime_loss") if first.get(k)
            },
            "averages": trainer.average is not None,
            "optimizer": type(trainer.optimizer).__name__,
            "schedule": type(trainer.scheduler).__name__,
            "frozen": bool(trainer.frozen),
            "balanced": trainer.class_weights is not None and "val_balanced" in first,
        }


def share(value):
    """Return an approximate share, since a batch of six images can only match it to one image."""
    return pytest.approx(value, abs=0.1)


LIKE_BASE = dict.fromkeys(("changed", "grey", "line_drawings", "marked_as_stylized"), 0) | {
    "mixes_in_a_step": 0,
    "extra_losses": set(),
    **dict.fromkeys(("averages", "frozen", "balanced"), False),
    "optimizer": "Adam",
    "schedule": "Milestones",
}
ONLINE = {"changed": 0.5, "marked_as_stylized": 0.5}
OUTLINES = {"grey": 0.5, "line_drawings": share(0.5)}
SHAPE = {"extra_losses": {"anchor_distance"}, "averages": True}
# Each row has a regime, its `train:` keys, and every way in which it must differ from `base`.
ROWS = {
    "online": ("online", {}, ONLINE),
    "online_dann": ("online_dann", {}, ONLINE | {"extra_losses": {"domain_loss"}}),
    "mixstyle": ("mixstyle", {}, {"mixes_in_a_step": 2}),
    "shape": (
        "shape",
        {},
        SHAPE | {"changed": share(0.65), "grey": share(0.25), "line_drawings": share(0.25)},
    ),
    "greyscale": ("greyscale", {}, {"changed": 0.5, "grey": 0.5}),
    "trivial_augment": ("trivial_augment", {}, {"changed": share(1), "grey": share(0)}),
    "randconv": ("randconv", {}, {"changed": 0.5}),
    "outline": ("outline", {}, OUTLINES | {"changed": 0.5}),
    "painted": (
        "shape",
        {"views": {"stylized": 1, "outline": 1}},
        SHAPE | OUTLINES | {"changed": 1},
    ),
    "own": ("mine", {}, {"changed": 1, "extra_losses": {"regime_loss"}}),
    "adamw": ("base", {"optimizer": "adamw"}, {"optimizer": "AdamW"}),
    "sgd": (
        "base",
        {"optimizer": "sgd", "schedule": "cosine"},
        {"optimizer": "SGD", "schedule": "Cosine"},
    ),
    "balanced": (
        "base",
        {"frozen_stages": 1, "class_weights": True, "select_by": "balanced"},
        {"frozen": True, "balanced": True},
    ),
    "from_scratch": ("base", {"pretrained": False, "validate_on": "shifted"}, {}),
}


@pytest.mark.parametrize("row", ROWS)
def test_a_regime_does_what_it_says_and_resumes_exactly(study, monkeypatch, row):
    regime, keys, differences = ROWS[row]
    if row == "own":
        (study.folder / "mine.py").write_text(OWN_REGIME)
        study.change(regimes={"mine": {"class": "mine.py:Noisy"}})
    study.change(grid={"regimes": ["base"]}).work(runs)
    with monkeypatch.context() as patches:
        watched = Watched(patches)
        study.change(variants={"other": {"regime": regime, "train": keys}}).work(runs)
    assert watched.facts() == LIKE_BASE | differences
    assert not (study.folder / "cache/stylize").exists()
    base, uninterrupted = (path.with_name(records.MODEL).read_bytes() for path in study.runs())
    assert base != uninterrupted
    shutil.rmtree(study.runs()[1].parent)
    calls = iter(range(99))

    def check(_):
        if next(calls) == 5:
            raise Interrupted("stop")

    monkeypatch.setattr(StopRequest, "check", check)
    with pytest.raises(JobFailed, match="Epoch 1 of"):
        study.work(runs)
    study.work(runs)
    assert study.runs()[1].with_name(records.MODEL).read_bytes() == uninterrupted


def test_online_stylizes_its_share_and_tells_the_domain_head_which(study, monkeypatch):
    seen, prepare, step = [], Online.prepare_batch, Trainer._step
    monkeypatch.setattr(
        Online, "prepare_batch", lambda o, b, d: seen.append(b.images.clone()) or prepare(o, b, d)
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


def test_the_content_of_a_users_file_names_the_run_and_an_error_shows_before_any_job(study):
    def spec(text):
        (study.folder / "mine.py").write_text(text)
        return study.graph().all_runs[0].spec

    study.change(regimes={"mine": {"class": "mine.py:Noisy"}}, grid={"regimes": ["mine"]})
    first = spec(OWN_REGIME)
    edited = first.own_regime.model_copy(update={"source": OWN_REGIME.replace("0.1", "0.2")})
    assert RunSpec(**first.model_dump() | {"own_regime": edited}).folder != first.folder
    with pytest.raises(UserError, match=r"regimes\.mine: .* no subclass"):
        spec("class Noisy: ...")


def own_losses(returned):
    """Return what the training loop gets from a user's `batch_loss` that returns this."""
    regime = Own()
    regime.regime = Regime()
    regime.regime.batch_loss = lambda batch, logits, features: returned
    return regime.batch_loss(None, None, torch.ones(4, 2))


def test_an_own_regime_may_return_plain_numbers():
    loss, means = own_losses((0, {"share": 0.5}))
    assert loss.ndim == 0
    assert {name: mean.item() for name, mean in means.items()} == {"regime_loss": 0, "share": 0.5}


def test_the_term_of_an_own_regime_keeps_its_gradient():
    weight = torch.ones(1, requires_grad=True)
    own_losses((3 * weight, {}))[0].backward()
    assert weight.grad == 3


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (torch.ones(()), "a term and a dict"),
        ((torch.ones(()), torch.ones(())), "a term and a dict"),
        ((torch.ones(4), {}), r"one number for its term.*\(4,\)"),
        ((torch.ones(()), {"gap": torch.ones(4)}), "one number for 'gap'"),
    ],
)
def test_an_own_regime_is_told_what_batch_loss_must_return(returned, message):
    with pytest.raises(UserError, match=message):
        own_losses(returned)
