"""The paper's split: per class, 20% for test, then 20% of the rest for validation.

Images that belong together are placed first, as units. Single images then fill each class's
quotas, so a dataset without such units gets exactly the paper's plain split.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from random import Random

from shapebias.common.errors import UserError, first_few
from shapebias.common.hashing import derive_seed

SPLITS = ("train", "val", "test")
SHARES = {"train": 0.64, "test": 0.2, "val": 0.16}  # in the order in which a class needs them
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
    """Map each image id to its split. Images with one name in `units` stay together.

    Those in `kept` stay where they are, and the new images of their units join them.
    """
    members = defaultdict(list)
    for image in sorted(labels):
        members[(group_ids or {}).get(image, image)].append(image)
    placer = _Placer(labels, list(members.values()), with_test)
    for name, unit in list(members.items()) if kept else ():
        if kept and any(image in kept for image in unit):
            placer.keep_unit(members.pop(name), kept)

    def roughly_largest_first(unit: list[str]) -> float:
        return -len(unit) * Random(derive_seed(seed, "unit", unit[0])).uniform(1, 2)

    for unit in sorted((u for u in members.values() if len(u) > 1), key=roughly_largest_first):
        placer.place_unit(unit)
    singles = defaultdict(list)
    for image, *others in members.values():
        if not others:
            singles[labels[image]].append(image)
    for label, images in singles.items():
        placer.fill(label, sorted(images, key=lambda image: derive_seed(seed, "split", image)))
    return placer.splits


class _Placer:
    def __init__(
        self, labels: Mapping[str, str], group_ids: list[list[str]], with_test: bool
    ) -> None:
        self.labels, self.sizes = labels, Counter(labels.values())
        self.open = [split for split in SHARES if with_test or split != "test"]
        self.units_left = Counter(
            label for unit in group_ids for label in {labels[i] for i in unit}
        )
        self.counts: Counter[tuple[str, str]] = Counter()
        self.splits: dict[str, str] = {}

    def keep_unit(self, unit: Sequence[str], kept: Mapping[str, str]) -> None:
        self.units_left.subtract({self.labels[image] for image in unit})
        first = min((kept[image] for image in unit if image in kept), key=SPLITS.index)
        for image in unit:
            self._assign([image], kept.get(image, first))

    def place_unit(self, unit: Sequence[str]) -> None:
        held = Counter(self.labels[image] for image in unit)
        self.units_left.subtract(held.keys())

        def cost(split: str) -> tuple[float, ...]:
            """First leave no class out of a split; then keep to the shares."""
            starved = Counter(s for label in held for s in self._starved(label, split))
            imbalance = sum(
                count * (2 * self.counts[label, split] + count) / self.sizes[label] ** 2
                for label, count in sorted(held.items())
            )
            return *(starved[s] for s in self.open), imbalance / SHARES[split]

        self._assign(unit, min(self.open, key=cost))

    def _starved(self, label: str, chosen: str) -> list[str]:
        empty = [s for s in self.open if s != chosen and not self.counts[label, s]]
        return empty[self.units_left[label] :]

    def fill(self, label: str, images: list[str]) -> None:
        test = max(1, round(self.sizes[label] / 5)) if "test" in self.open else 0
        quotas = {"test": test, "val": max(1, round((self.sizes[label] - test) / 5))}
        for split, quota in quotas.items():
            empty = [s for s in self.open if not self.counts[label, s]]
            spare = len(images) - len([s for s in empty[: len(images)] if s != split])
            taken = max(0, min(quota - self.counts[label, split], spare))
            self._assign(images[:taken], split)
            images = images[taken:]
        self._assign(images, "train")

    def _assign(self, images: Sequence[str], split: str) -> None:
        self.splits |= dict.fromkeys(images, split)
        self.counts.update((self.labels[image], split) for image in images)
