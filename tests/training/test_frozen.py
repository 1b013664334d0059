"""These tests cover the linear head, the pseudo-labels and the batches of target images."""

import pytest
import torch

from shapebias.data.loading.batches import Example, Subset
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.batch_augment import reorient
from shapebias.spec.registry.model_sources import is_clip
from shapebias.spec.specs import AugmentationSpec
from shapebias.training.frozen.head import Labelled, fit_head
from shapebias.training.frozen.teacher import consistency, pseudo_labels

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


@pytest.mark.parametrize("counts", [[25] * 4, [70, 10, 10, 10], [50, 50, 0, 0]])
def test_pseudo_labels_survive_uneven_classes(counts):
    target = drawn(counts, 2, noise=0.15)
    guesses = pseudo_labels(fit_head(TRAIN, VAL, 4), TRAIN, target.features).argmax(dim=1)
    assert (guesses == target.labels).float().mean() > 0.95


def test_pseudo_labels_undo_a_shift_towards_one_class():
    head, target = fit_head(TRAIN, VAL, 4), drawn([25] * 4, 2)
    shifted = target.features + 1.5 * CENTRES[0]
    assert (head(shifted).argmax(dim=1) == 0).float().mean() > 0.9
    assert (
        pseudo_labels(head, TRAIN, shifted).argmax(dim=1) == target.labels
    ).float().mean() > 0.95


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
    both = source.with_unlabelled(samples("t", 20), None)
    first, second = both.epoch(0, 1, 4), both.epoch(0, 2, 4)
    assert [batch[: len(batch) // 2] for batch in first] == source.epoch(0, 1, 4)
    target = [e for batch in first + second for e in batch[len(batch) // 2 :]]
    assert (len(set(target)), set(map(both.label, target))) == (20, {-100})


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
