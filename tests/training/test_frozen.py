"""The linear heads, the teacher, the label curve and the batches of target images."""

import pytest
import torch

from shapebias.data.loading.batches import NO_LABEL, Example, Subset
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.batch_augment import reorient
from shapebias.evaluation.label_curve import label_curve
from shapebias.spec.registry.model_sources import is_clip
from shapebias.spec.specs import AugmentationSpec
from shapebias.training.frozen.adapted import Problem, Target
from shapebias.training.frozen.head import Labelled, fit_head
from shapebias.training.frozen.ridge import Ridge, Rows
from shapebias.training.frozen.teacher import consistency, teach

CENTRES = torch.eye(4, 32)


def drawn(counts, seed, noise=0.1):
    labels = torch.arange(4).repeat_interleave(torch.tensor(counts))
    jitter = torch.randn(len(labels), 32, generator=torch.Generator().manual_seed(seed))
    return Labelled(CENTRES[labels] + noise * jitter + 0.2, labels)


TRAIN, VAL = drawn([30] * 4, 0), drawn([20] * 4, 1)


def test_the_head_is_accurate_confident_and_independent_of_the_features_scale():
    head = fit_head(TRAIN, VAL, 4)
    scores = head.scores(VAL)
    assert (scores.summary()["top1"], head.penalty) == (100, 10)
    assert 0.95 < scores.confidence.mean() < 1
    scaled = fit_head(*(s._replace(features=50 * s.features) for s in (TRAIN, VAL)), 4)
    assert torch.allclose(scaled(50 * VAL.features), head(VAL.features), atol=0.05)


def test_the_names_are_used_unless_they_cost_accuracy():
    assert fit_head(TRAIN, VAL, 4, 0.1 * CENTRES).from_names
    few = drawn([2] * 4, 0)
    nonsense = 3 * torch.randn(4, 32, generator=torch.Generator().manual_seed(0))
    assert not fit_head(few, VAL, 4, nonsense).from_names


def site(counts, seed, labelled=0, offset=0):
    """Return target images of which the first `labelled` keep their labels, and all the labels."""
    features, labels = drawn(counts, seed, noise=0.15)
    mixed = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    features, labels = features[mixed] + offset, labels[mixed]
    known = labels.masked_fill(torch.arange(len(labels)) >= labelled, NO_LABEL)
    return Target(features, known, torch.zeros_like(labels), torch.arange(len(labels))), labels


def problem_for(target):
    return Problem(TRAIN, VAL, target.features, 4, [32])


def accuracy(head, features, labels):
    return head.scores(Labelled(features, labels)).summary()["top1"]


def test_leave_one_out_in_closed_form_equals_fitting_again():
    inputs, outputs = torch.randn(12, 7, generator=torch.Generator().manual_seed(0)).split(5, 1)
    weights, start = torch.linspace(0.5, 2, 12), torch.ones(5, 2)
    rows = Rows(inputs, outputs, weights)
    ridge = Ridge([(1, rows)], 0.3)
    rest = Ridge([(1, Rows(inputs[1:], outputs[1:], weights[1:]))], 0.3).weights(start)
    errors = ridge.left_out_errors(rows, ridge.weights(start))
    assert torch.allclose(errors[0], inputs[0] @ rest - outputs[0], atol=1e-4)


def test_one_head_undoes_the_shifts_of_two_sites_without_labels():
    away = torch.eye(32)[30:]
    (first, labels), (second, _) = (
        site([25] * 4, n, offset=1.5 * CENTRES[n] + 3 * away[n]) for n in range(2)
    )
    both = Target(*map(torch.cat, zip(first, second._replace(sites=first.sites + 1), strict=True)))
    assert accuracy(fit_head(TRAIN, VAL, 4), first.features, labels) < 40
    head = problem_for(both).adapt(both).head
    assert accuracy(head, both.features, labels.repeat(2)) > 95
    assert accuracy(head, *VAL) == 100


@pytest.mark.parametrize("counts", [[70, 10, 10, 10], [50, 50, 0, 0]])
def test_the_labels_may_be_uneven_and_may_lack_a_class(counts):
    target, labels = site(counts, 2, labelled=30)
    adapted = problem_for(target).adapt(target)
    assert accuracy(adapted.head, target.features, labels) > 97


def test_labels_teach_what_the_source_cannot_and_the_source_is_kept():
    target, labels = site([25] * 4, 2, labelled=30)
    target = target._replace(features=target.features.roll(8, dims=1))
    head = problem_for(target).adapt(target).head
    assert accuracy(head, target.features[30:], labels[30:]) > 90
    assert accuracy(head, *VAL) == 100


def test_fewer_images_than_features_give_the_same_head_by_a_shorter_way():
    train, (target, _) = drawn([3] * 4, 0), site([3] * 4, 2, labelled=6)
    short, full = (
        Problem(train, VAL, others, 4, [20, 12], CENTRES)
        for others in (target.features, VAL.features)
    )
    assert (short.basis is None, full.basis is None) == (False, True)
    assert torch.allclose(*(p.fit(target)[0](VAL.features) for p in (short, full)), atol=1e-3)


def with_copies_under_random_labels():
    """Return 20 images in 3 copies each, whose labels can be memorised but not learnt."""
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(20, 32, generator=generator).repeat(3, 1)
    labels = torch.randint(4, (20,), generator=generator).repeat(3)
    return Target(features, labels, torch.zeros_like(labels), torch.arange(20).repeat(3))


def test_cross_validation_holds_out_whole_groups_and_sets_the_teachers_trust():
    leaky, (easy, _) = with_copies_under_random_labels(), site([25] * 4, 2, labelled=30)
    leaky.labels[-1] = NO_LABEL
    adapted = problem_for(leaky).adapt(leaky)
    assert accuracy(adapted.head, leaky.features[:20], leaky.labels[:20]) == 100
    assert (adapted.held_out.argmax(dim=1) == leaky.labels[:-1]).float().mean() < 0.45
    assert teach(adapted, TRAIN.features, leaky).trust[-1] < 0.3
    assert teach(problem_for(easy).adapt(easy), TRAIN.features, easy).trust[-1] > 0.9


def test_the_label_curve_rises_only_where_labels_can_be_learnt():
    target, _ = site([12] * 4, 2, labelled=48)
    target = target._replace(features=target.features.roll(8, dims=1))
    curve = dict(label_curve(problem_for(target), target, 0))
    assert list(curve) == [0, 10, 30]
    assert curve[0].high < 0.6 < 0.8 < curve[30].low
    leaky = with_copies_under_random_labels()
    assert dict(label_curve(problem_for(leaky), leaky, 0))[30].value < 0.45


def test_consistency_tells_right_pseudo_labels_from_random_ones():
    features, labels = drawn([70, 20, 8, 2], 2, noise=0.05)
    features = torch.nn.functional.normalize(features - features.mean(dim=0))
    shuffled = labels[torch.randperm(100, generator=torch.Generator().manual_seed(0))]
    assert consistency(features, labels).min() == 1
    assert consistency(features, shuffled).mean() < 0.35


def test_each_batch_is_half_unlabelled_and_all_target_images_take_turns():
    def samples(prefix, count):
        return [Sample(f"{prefix}{n}", "", "a", "", "", "") for n in range(count)]

    source = Subset([Example("base", s) for s in samples("s", 10)], ["a"], {"base": None}, None)
    both = source.with_target([Example("unlabelled", s) for s in samples("t", 20)], None)
    first, second = both.epoch(0, 1, 4), both.epoch(0, 2, 4)
    assert [batch[: len(batch) // 2] for batch in first] == source.epoch(0, 1, 4)
    target = [e for batch in first + second for e in batch[len(batch) // 2 :]]
    assert (len(set(target)), set(map(both.label, target))) == (20, {-100})
    every = both.with_target([Example("labelled", s) for s in samples("l", 3)], None)
    domains = [example.domain for example in every.epoch(0, 1, 4)[0]]
    assert domains == ["base"] * 4 + ["unlabelled"] * 2 + ["labelled"] * 2


@pytest.mark.parametrize(("key", "count"), [("vertical_flip", 4), ("right_angle_turns", 8)])
def test_flips_and_turns_give_every_orientation(key, count):
    torch.manual_seed(0)
    image = torch.rand(1, 3, 2, 2)
    recipe = AugmentationSpec(
        color_jitter=0, rotation=0, min_crop=1, plain_crop=False, **{key: True}
    )
    turned = reorient(torch.cat([image, image.flip(3)] * 50), recipe)
    assert len(turned.unique(dim=0)) == count


def test_only_a_clip_without_a_class_head_counts_as_clip():
    assert is_clip("vit_base_patch32_clip_quickgelu_224.openai")
    assert not is_clip("vit_base_patch32_clip_224.openai_ft_in1k")


def test_the_confidence_is_calibrated_on_target_labels_that_were_held_out():
    leaky = with_copies_under_random_labels()
    adapted = problem_for(leaky).adapt(leaky)
    assert adapted.calibration[1:] == ("labelled", 60)
    confidence = (adapted.held_out / adapted.calibration.temperature).softmax(dim=1).amax(dim=1)
    assert confidence.mean() < 0.35  # Chance is 0.25, though the head has memorised every label.
    few, _ = site([25] * 4, 2, labelled=6)
    assert problem_for(few).adapt(few).calibration == (1, "pooled", 86)
