"""The random split of each class: 20% for test, and 20% of the rest for validation.

Groups are assigned first, and single images then fill each split up to its size. So a dataset
without groups gets exactly the paper's stratified split.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from random import Random

from shapebias.common.errors import UserError, first_few
from shapebias.common.grouping import group_by
from shapebias.common.hashing import derive_seed

SPLITS = ("train", "val", "test")
# The splits are listed by priority, for a class with too few groups to reach all three.
SHARES = {"train": 0.64, "test": 0.2, "val": 0.16}
SMALLEST_CLASS = 4  # the fewest images that leave one in every split


def check_classes(labels: Iterable[str]) -> None:
    counts = Counter(labels)
    if len(counts) < 2:
        raise UserError(f"A dataset needs two classes or more, and this has {len(counts)}.")
    if small := [f"'{label}' has {n}" for label, n in counts.items() if n < SMALLEST_CLASS]:
        raise UserError(
            f"A class is too small to split into train, val and test: {first_few(small)}. "
            f"Each needs at least {SMALLEST_CLASS} readable images; add some or `skip:` the class."
        )


def check_metric(metric: str, classes: int) -> None:
    if metric == "top5" and classes <= 5:
        raise UserError(f"With {classes} classes top-5 is always 100%. Set `metric: top1`.")


def split_images(
    labels: Mapping[str, str],
    seed: int,
    group_ids: Mapping[str, str] | None = None,
    with_test: bool = True,
    kept: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Map each image id to its split, keeping images with the same group id together.

    Images in `kept` stay in the split given there, and new images of their groups join them.
    """
    members = group_by(sorted(labels), lambda image: (group_ids or {}).get(image, image))
    assigner = _Assigner(labels, list(members.values()), with_test)
    for name, group in list(members.items()):
        if kept and any(image in kept for image in group):
            assigner.keep_group(members.pop(name), kept)

    def roughly_largest_first(group: list[str]) -> float:
        return -len(group) * Random(derive_seed(seed, "unit", group[0])).uniform(1, 2)

    for group in sorted((g for g in members.values() if len(g) > 1), key=roughly_largest_first):
        assigner.assign_group(group)
    singles = [group[0] for group in members.values() if len(group) == 1]
    for label, images in group_by(singles, lambda image: labels[image]).items():
        assigner.fill(label, sorted(images, key=lambda image: derive_seed(seed, "split", image)))
    return assigner.splits


class _Assigner:
    """Assigns images to splits greedily, with a count for each class and split."""

    def __init__(self, labels: Mapping[str, str], groups: list[list[str]], with_test: bool) -> None:
        self.labels, self.sizes = labels, Counter(labels.values())
        self.open = [split for split in SHARES if with_test or split != "test"]
        self.groups_left = Counter(label for ids in groups for label in {labels[i] for i in ids})
        self.counts: Counter[tuple[str, str]] = Counter()
        self.splits: dict[str, str] = {}

    def keep_group(self, group: Sequence[str], kept: Mapping[str, str]) -> None:
        """Keep a group's earlier images in their splits, and let its new images join them."""
        self.groups_left.subtract({self.labels[image] for image in group})
        first = min((kept[image] for image in group if image in kept), key=SPLITS.index)
        for image in group:
            self._assign([image], kept.get(image, first))

    def assign_group(self, group: Sequence[str]) -> None:
        counts = Counter(self.labels[image] for image in group)
        self.groups_left.subtract(counts.keys())

        def cost(split: str) -> tuple[float, ...]:
            """Count the classes that some split would lack, and then the error in its size."""
            left_empty = Counter(s for label in counts for s in self._left_empty(label, split))
            imbalance = sum(
                count * (2 * self.counts[label, split] + count) / self.sizes[label] ** 2
                for label, count in sorted(counts.items())
            )
            return *(left_empty[s] for s in self.open), imbalance / SHARES[split]

        self._assign(group, min(self.open, key=cost))

    def _left_empty(self, label: str, chosen: str) -> list[str]:
        """Return the splits that would lack a class if a group of its images went to `chosen`."""
        empty = [s for s in self.open if s != chosen and not self.counts[label, s]]
        return empty[self.groups_left[label] :]

    def fill(self, label: str, images: list[str]) -> None:
        """Fill test and validation with a class's single images, and train on the rest."""
        test = max(1, round(self.sizes[label] / 5)) if "test" in self.open else 0
        quotas = {"test": test, "val": max(1, round((self.sizes[label] - test) / 5))}
        for split, quota in quotas.items():
            empty = [s for s in self.open if not self.counts[label, s]]
            available = len(images) - len([s for s in empty[: len(images)] if s != split])
            taken = max(0, min(quota - self.counts[label, split], available))
            self._assign(images[:taken], split)
            images = images[taken:]
        self._assign(images, "train")

    def _assign(self, images: Sequence[str], split: str) -> None:
        self.splits |= dict.fromkeys(images, split)
        self.counts.update((self.labels[image], split) for image in images)
