"""These tests check the training loop, and that it avoids the five bugs in the paper's code."""

import contextlib
import dataclasses
import math
import types

import pandas as pd
import pytest
import torch
import torchvision
from safetensors.torch import load_file
from support import make_weights
from torch.nn.functional import cross_entropy

from shapebias.common.errors import UserError
from shapebias.data.loading.batches import Batch, Subset
from shapebias.data.transforms.framing import Framing
from shapebias.jobs import inputs as job_inputs
from shapebias.models import classifier
from shapebias.models.libraries import library_of
from shapebias.models.trained import load_trained
from shapebias.models.weight_files import read_state
from shapebias.spec import records
from shapebias.spec.registry.regimes import REGIMES
from shapebias.spec.specs import RunSpec
from shapebias.study.grid import Cell
from shapebias.training.checkpoints import Checkpoints
from shapebias.training.loop import Trainer
from shapebias.training.regimes.dann import ReverseGradient
from shapebias.training.run import train_run
from shapebias.training.scores import score, score_batch
from shapebias.training.stopping import StopRequest

CPU = torch.device("cpu")


@pytest.fixture
def parts(finished_once, inputs):
    """Return a function that builds a `Trainer`'s arguments for a regime of the finished study."""
    graph = finished_once.graph()

    def make(regime, architecture="resnet18", setting=(), **changes):
        (task,) = graph.jobs_of(Cell("pets", "squeezenet1_1", regime)).runs
        spec = task.spec.model_dump() | changes
        spec = RunSpec(**spec | {"setting": spec["setting"] | dict(setting)})
        with contextlib.chdir(finished_once.folder):
            shards = job_inputs.open_domains(task, REGIMES[regime].domains)
            table = task.photos.table()
        train, val = (Subset.of(table, s, shards, Framing(32)) for s in ("train", "val"))
        state = read_state(inputs / f"{architecture}.pth")
        return spec, classifier.pretrained(architecture, state, 2, spec.seed), train, val, CPU

    return make


def fit(trainer, folder):
    return trainer.fit(Checkpoints(folder), StopRequest())


def test_reversal_passes_features_on_and_negates_and_scales_the_gradient():
    features, upstream = torch.randn(4, 3, requires_grad=True), torch.randn(4, 3)
    passed = ReverseGradient.apply(features, 0.25)
    passed.backward(upstream)
    assert torch.equal(passed, features)
    assert torch.equal(features.grad, -0.25 * upstream)


def test_lambda_scales_what_reaches_the_backbone_and_not_the_domain_head(parts):
    adversary = Trainer(*parts("dann", setting={"dann_lambda": 1e-5})).regime
    batch = types.SimpleNamespace(domains=(domains := torch.tensor([0, 1, 0, 1])))
    features = torch.randn(4, 512, requires_grad=True)
    wanted = [features, adversary.head[0].weight]
    plain = torch.autograd.grad(cross_entropy(adversary.head(features), domains), wanted)
    ours = torch.autograd.grad(adversary.batch_loss(batch, None, features)[0], wanted)
    assert torch.allclose(ours[0], -1e-5 * plain[0], atol=1e-12)
    assert torch.equal(ours[1], plain[1])


def test_bug_1_the_domain_head_learns(parts, tmp_path):
    trainer = Trainer(*parts("dann", max_epochs=1, setting={"weight_decay": 0}))
    before = trainer.regime.head[0].weight.clone()
    fit(trainer, tmp_path)
    assert (trainer.regime.head[0].weight - before).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("architecture", "head"), [("resnet18", "fc."), ("squeezenet1_1", "classifier.1.")]
)
def test_bug_2_the_classifier_has_its_own_learning_rate(parts, tmp_path, architecture, head):
    """Check each layer's learning rate, which is how far Adam's first step moves a weight."""
    rates = {"classifier_rate": 1e-2, "backbone_rate": 1e-4}
    trainer = Trainer(*parts("base", architecture, rates, max_epochs=1, max_batches=1))
    before = {name: p.clone() for name, p in trainer.model.net.named_parameters()}
    fit(trainer, tmp_path)
    for name, parameter in trainer.model.net.named_parameters():
        if name.endswith("weight"):
            moved = (parameter - before[name]).abs().max().item()
            assert moved == pytest.approx(1e-2 if name.startswith(head) else 1e-4, rel=0.05), name


def script_validation(monkeypatch, accuracies):
    """Fake the validation accuracies, and return a list that collects each epoch's weights."""
    seen = []

    def validate(trainer, _):
        seen.append({k: v.clone() for k, v in trainer.model.net.state_dict().items()})
        return {"val_top1": accuracies[len(seen) - 1], "val_top5": 100, "val_loss": 1.0}

    monkeypatch.setattr(Trainer, "_validate", validate)
    return seen


def test_bug_3_the_best_epoch_is_kept_at_the_epoch_limit(parts, tmp_path, monkeypatch):
    seen = script_validation(monkeypatch, [50, 90, 60])
    train_run(*parts("base", max_epochs=3), tmp_path)
    kept = load_file(tmp_path / records.MODEL)
    assert records.read_record(tmp_path / records.RUN)["best_epoch"] == 2
    assert all(torch.equal(kept[key], value) for key, value in seen[1].items())
    assert not torch.equal(kept["fc.weight"], seen[2]["fc.weight"])


def test_bug_4_accuracy_counts_images_and_not_batches():
    class AlwaysFirst(torch.nn.Module):
        def forward(self, images):
            return torch.tensor([[1.0, 0.0]]).expand(len(images), 2), None

    batches = [
        Batch(torch.zeros(n, 3, 2, 2, dtype=torch.uint8), torch.full((n,), label), torch.zeros(n))
        for n, label in ((9, 0), (1, 1))
    ]
    assert score(AlwaysFirst(), batches, CPU).summary()["top1"] == 90


@pytest.mark.parametrize("architecture", ["resnet34", "squeezenet1_1"])
def test_bug_5_inputs_are_normalised_as_the_weights_expect(architecture, tmp_path):
    state = read_state(make_weights(tmp_path, architecture))
    model = classifier.pretrained(architecture, state, 1000, seed=0).eval()
    reference = torchvision.models.get_model(architecture).eval()
    reference.load_state_dict(state | model.head.state_dict(prefix=f"{model.head_name}."))
    images = torch.rand(2, 3, 64, 64)
    scaled = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(images)
    logits, features = model(images)
    assert torch.allclose(logits, reference(scaled), atol=1e-4)
    assert not torch.allclose(logits, reference(images), atol=1e-2)
    assert features.shape == (2, 512)


def test_timm_models_bring_their_own_normalisation():
    assert library_of("inception_v3.tf_in1k").normalisation().mean == (0.5, 0.5, 0.5)


def test_patience_stops_a_run_and_milestones_decay_learning_rates(parts, tmp_path, monkeypatch):
    script_validation(monkeypatch, [50, 90, 60, 90, 99])
    arguments = parts("base", "squeezenet1_1", max_epochs=9, patience=2, milestones=(1, 3))
    history = pd.DataFrame(fit(Trainer(*arguments), tmp_path).history)
    assert history.classifier_rate.tolist() == [1e-3, 5e-4, 5e-4, 2.5e-4]
    assert history.backbone_rate.tolist() == [1e-4, 5e-5, 5e-5, 2.5e-5]


def test_a_seeded_run_repeats_exactly_and_another_seed_differs(parts, tmp_path):
    for name, seed in (("first", 0), ("again", 0), ("other", 1)):
        torch.seed()
        train_run(*parts("dann", "squeezenet1_1", seed=seed), tmp_path / name)
    for file in (records.MODEL, records.HISTORY):
        first, again, other = (
            (tmp_path / n / file).read_bytes() for n in ("first", "again", "other")
        )
        assert first == again != other


def test_a_run_learns_classes_that_differ_in_colour(parts, tmp_path):
    progress = fit(Trainer(*parts("base", max_epochs=8)), tmp_path)
    assert progress.history[progress.best_epoch - 1]["val_top1"] == 100


def test_mixed_and_dann_are_paired(parts):
    seen = []
    for regime in ("mixed", "dann"):
        spec, model, train, *_ = parts(regime)
        batches = train.augmented(train.epoch(0, 1, 6), spec.augmentation, 0, 1, CPU)
        seen.append([model.head.weight, *(batch.images for batch in batches)])
        assert sum(map(len, seen[-1][1:])) == 2 * 16
    assert all(torch.equal(*pair) for pair in zip(*seen, strict=True))


def test_a_stylized_image_stays_in_its_originals_split(parts, finished_once):
    manifest = finished_once.table("data/pets/manifest.csv")
    _, _, train, val, _ = parts("mixed")
    predictions = finished_once.table("predictions/pets/squeezenet1_1/mixed/seed0.csv")
    for domain in ("base", "stylized"):
        used = {
            "train": [e.sample.path for e in train.examples if e.domain == domain],
            "val": [e.sample.path for e in val.examples if e.domain == domain],
            "test": list(predictions.path[predictions.test_set == domain]),
        }
        assert used == {s: list(manifest.path[manifest.split == s]) for s in used}


def test_equal_logits_are_not_correct_for_every_class():
    labels = torch.arange(10)
    ranks = score_batch(torch.zeros(10, 10), Batch(None, labels, labels)).rank
    assert ranks.tolist() == list(range(1, 11))


def test_weights_of_another_network_are_refused(inputs):
    with pytest.raises(UserError, match=r"resnet34.* lack layer1"):
        classifier.pretrained("resnet34", read_state(inputs / "resnet18.pth"), 2, seed=0)


def test_a_plateau_decays_learning_rates_and_survives_a_restart(parts, tmp_path, monkeypatch):
    script_validation(monkeypatch, [50, 60, 60, 55, 70, 70])
    for until in (3, 6):
        trainer = Trainer(
            *parts("base", "squeezenet1_1", max_epochs=6, schedule="plateau", plateau_epochs=2)
        )
        history = pd.DataFrame(trainer.fit(Checkpoints(tmp_path), StopRequest(), until).history)
    assert history.classifier_rate.tolist() == [1e-3] * 4 + [5e-4] * 2


def test_lambda_ramps_by_ganins_schedule(parts):
    adversary = Trainer(*parts("dann", dann_ramp=True)).regime
    for done in (0, 0.1, 1):
        adversary.prepare_batch(None, done)
        assert adversary.strength == pytest.approx(0.1 * (2 / (1 + math.exp(-10 * done)) - 1))


def test_two_shortened_epochs_show_every_image_once(parts):
    train = parts("mixed")[2]
    halves = [[e for group in train.epoch(0, n, 6, shorten=True) for e in group] for n in (3, 4)]
    assert list(map(len, halves)) == [16, 16]
    assert sorted(halves[0] + halves[1]) == sorted(train.examples)


def test_bfloat16_is_a_recorded_setting_that_repeats(parts, tmp_path):
    for name, precision in (("a", "bfloat16"), ("b", "bfloat16"), ("c", "float32")):
        train_run(*parts("dann", "squeezenet1_1", precision=precision), tmp_path / name)
    a, b, c = ((tmp_path / name / records.MODEL).read_bytes() for name in "abc")
    assert a == b != c
    assert records.read_record(tmp_path / "a" / records.RUN)["spec"]["precision"] == "bfloat16"


def test_cosine_learning_rates_warm_up_and_then_fall(parts, tmp_path):
    arguments = parts(
        "base", "squeezenet1_1", max_epochs=4, schedule="cosine", milestones=(), warmup_epochs=2
    )
    history = pd.DataFrame(fit(Trainer(*arguments), tmp_path).history)
    # An epoch has three steps, and the history holds the learning rate of the last one.
    falling = [(1 + math.cos(math.pi * step / 6)) / 2 for step in (2, 5)]
    assert list(1e3 * history.classifier_rate) == pytest.approx([0.34, 0.835, *falling])


def test_frozen_stages_keep_their_weights_and_batch_norms(parts, tmp_path):
    trainer = Trainer(*parts("base", max_epochs=1, max_batches=1, frozen_stages=2))
    before = {key: value.clone() for key, value in trainer.model.net.state_dict().items()}
    after = fit(trainer, tmp_path).best_weights
    moved = {key.partition(".")[0] for key in before if not torch.equal(before[key], after[key])}
    assert moved == {"layer3", "layer4", "fc"}


def test_the_average_of_the_weights_is_what_is_kept(parts, tmp_path, monkeypatch):
    trainer = Trainer(*parts("base", "squeezenet1_1", max_epochs=1, average_weights=True))
    seen, step = [], Trainer._step
    monkeypatch.setattr(
        Trainer, "_step", lambda t, b: step(t, b) or seen.append(t.model.head.bias.detach().clone())
    )
    kept = fit(trainer, tmp_path).best_weights["classifier.1.bias"]
    assert torch.allclose(kept, seen[0].lerp(seen[1], 5 / 6).lerp(seen[2], 5 / 7), atol=1e-7)


def test_class_weights_and_balanced_accuracy_count_each_class_alike(parts):
    spec, model, train, *rest = parts("base", "squeezenet1_1", class_weights=True)
    uneven = dataclasses.replace(train, examples=train.examples[:10])
    assert Trainer(spec, model, uneven, *rest).class_weights.tolist() == [1 / 8, 1 / 2]
    labels = torch.tensor([0, 0, 0, 1])
    assert score_batch(torch.zeros(4, 2), Batch(None, labels, labels)).balanced() == 50
    plain = {"state": records.FINISHED, "val_loss": 1}
    runs = {"a": {"val_top1": 90, "val_balanced": 50}, "b": {"val_top1": 80, "val_balanced": 80}}
    assert records.ranked({name: plain | run for name, run in runs.items()}, str) == ["b", "a"]


def test_each_view_is_anchored_to_the_pretrained_features_of_its_own_image(parts):
    spec, model, train, *rest = parts("base", anchor=5, views=(("photo", 1),))
    trainer = Trainer(RunSpec(**spec.model_dump() | {"regime": "shape"}), model, train, *rest)
    group = train.epoch(0, 1, 6)[0]
    (batch,) = train.augmented([group], spec.augmentation, 0, 1, CPU)
    (originals,) = dataclasses.replace(train, examples=group).in_order(6, CPU)
    features = model.eval()(originals.to(CPU).images)[1]
    own, swapped = (
        trainer.regime.batch_loss(batch, None, f)[0] for f in (features, features.flip(0))
    )
    assert own < 1e-4 < swapped


def test_a_transformer_trains_and_opens_again_at_another_size(parts, tmp_path):
    name = "test_vit.r160_in1k"
    spec, _, *rest = parts("base", max_epochs=1, model={"architecture": name, "source": "random"})
    model = classifier.pretrained(name, None, 2, seed=0).resized(32)
    train_run(spec, model, *rest, tmp_path)
    images = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(load_trained(tmp_path)(images)[0], model.eval()(images)[0])
