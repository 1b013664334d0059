"""How images are assigned to the training, validation and test splits."""

from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapebias.common.errors import UserError
from shapebias.data.splits.partition import Sample, group_of, partition
from shapebias.data.splits.stratified import split_images
from shapebias.spec.specs import SplitSpec


def spec(mode="grouped", seed=0, pattern=None):
    return SplitSpec(seed=seed, mode=mode, group_pattern=pattern)


def sample(name, label, group="", official="", pixels=None):
    return Sample(name, name, label, group, official, sha256=name, pixels=pixels or name)


def plain(sizes):
    return [sample(f"{c}/{n}.jpg", f"{c}") for c, size in enumerate(sizes) for n in range(size)]


class_sizes = st.lists(st.integers(4, 60), min_size=2, max_size=5)


@given(class_sizes, st.integers(0, 9), st.randoms())
def test_every_class_is_split_64_16_20_whatever_the_listing_order(sizes, seed, random):
    samples = plain(sizes)
    splits = partition(samples, spec("plain", seed)).splits
    assert sorted(splits) == sorted(p.id for p in samples)
    counts = Counter((p.label, splits[p.id]) for p in samples)
    for label, size in enumerate(sizes):
        for split, share in (("train", 0.64), ("val", 0.16), ("test", 0.2)):
            assert counts[str(label), split] > 0
            assert abs(counts[str(label), split] - share * size) < 1
    random.shuffle(samples)
    assert partition(samples, spec("plain", seed)).splits == splits
    assert partition(samples, spec("grouped", seed)).splits == splits


def test_the_split_is_pinned_and_moves_with_the_seed():
    def held_out(seed):
        splits = partition(plain([10, 10]), spec("plain", seed)).splits
        return sorted(key for key, split in splits.items() if split == "test")

    assert held_out(0) == ["0/0.jpg", "0/3.jpg", "1/0.jpg", "1/3.jpg"] != held_out(1)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30)), min_size=1, max_size=90),
    st.integers(0, 9),
    st.randoms(),
)
def test_groups_stay_together_and_every_image_is_assigned_once(rows, seed, random):
    labels = {f"{n}.jpg": label for n, (label, _) in enumerate(rows)}
    group_ids = {f"{n}.jpg": f"group{group}" for n, (_, group) in enumerate(rows)}
    splits = split_images(labels, seed, group_ids)
    assert splits.keys() == labels.keys()
    assert len({(group_ids[key], split) for key, split in splits.items()}) == len(
        set(group_ids.values())
    )
    shuffled = random.sample(list(labels.items()), len(labels))
    assert split_images(dict(shuffled), seed, group_ids) == splits


@given(
    st.lists(st.lists(st.integers(1, 40), min_size=3, max_size=9), min_size=2), st.integers(0, 9)
)
def test_three_groups_in_a_class_reach_all_three_splits(classes, seed):
    group_ids = {
        f"{c}/{g}/{n}": f"{c}/{g}"
        for c, groups in enumerate(classes)
        for g, size in enumerate(groups)
        for n in range(size)
    }
    labels = {key: key.partition("/")[0] for key in group_ids}
    splits = split_images(labels, seed, group_ids)
    assert len({(labels[key], split) for key, split in splits.items()}) == 3 * len(classes)


def test_many_groups_that_mix_classes_are_stratified_closely():
    samples = [
        sample(f"{g}-{n}", "rare" if (g + n) % 5 == 0 else "common", f"patient{g}")
        for g in range(100)
        for n in range(2 + g % 9)
    ]
    splits, by_class = partition(samples, spec()).splits, defaultdict(list)
    for p in samples:
        by_class[p.label].append(splits[p.id])
    for placed in by_class.values():
        assert placed.count("test") / len(placed) == pytest.approx(0.2, abs=0.02)
        assert placed.count("val") / len(placed) == pytest.approx(0.16, abs=0.02)
    assert partition(samples, spec(seed=1)).splits != splits


@pytest.mark.parametrize("seed", range(5))
def test_identical_images_and_named_groups_chain_into_one_group(seed):
    chain = [sample("x", "0", "g1"), sample("y", "0", "g1", pixels="same")]
    chain += [sample("z", "1", pixels="same"), sample("w", "1")]
    samples = plain([10, 10]) + chain
    grouped = partition(samples, spec(seed=seed))
    assert [grouped.group_ids[key] for key in "xyzw"] == ["x", "x", "x", "w"]
    similar = partition(samples, spec("similar", seed), [("z", "w")])
    assert len({similar.splits[key] for key in "xyzw"}) == 1


def test_groups_from_names():
    frames = ["train/d6/d6_45angle_0012.jpg", "valid/d6/d6_45angle_0400.JPG", "d6/d6_wood7.jpg"]
    videos = [group_of(sample(name, "d6"), spec("video")) for name in frames]
    assert videos == ["d6_45angle", "d6_45angle", "d6_wood"]
    assert group_of(sample("a/p12_3.jpg", "a"), spec(pattern=r"(p\d+)_")) == "p12"
    with pytest.raises(UserError, match=r"`group_pattern`.* a/3\.jpg"):
        group_of(sample("a/3.jpg", "a"), spec(pattern=r"(p\d+)_"))


def test_too_few_groups_raise_an_error():
    with pytest.raises(UserError, match="only 2 groups"):
        partition([p._replace(group=p.label) for p in plain([9, 9])], spec())


def test_official_splits_are_kept_and_a_missing_val_comes_from_train():
    samples = plain([15, 15])
    three = [p._replace(official=("train", "val", "test")[n % 3]) for n, p in enumerate(samples)]
    assert partition(three, spec("official")).splits == {p.id: p.official for p in three}
    two = [p._replace(official="train" if n % 3 else "val") for n, p in enumerate(samples)]
    splits = partition(two, spec("official")).splits
    assert Counter((p.official, splits[p.id]) for p in two) == {
        ("val", "test"): 10,
        ("train", "val"): 4,
        ("train", "train"): 16,
    }
    with pytest.raises(UserError, match="There is none for"):
        partition(samples, spec("official"))
