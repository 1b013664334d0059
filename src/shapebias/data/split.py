"""The paper's split: per class, 20% for test, then 20% of the rest for validation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from shapebias.errors import UserError, some
from shapebias.hashing import derive_seed

SPLITS = ("train", "val", "test")
SMALLEST_CLASS = 4  # the fewest images that leave one in every split


def check_classes(labels: Iterable[str]) -> None:
    counts = Counter(labels)
    if len(counts) < 2:
        raise UserError(f"A dataset needs two classes or more, and this has {len(counts)}.")
    if small := [f"'{label}' has {n}" for label, n in counts.items() if n < SMALLEST_CLASS]:
        raise UserError(
            f"A class is too small to split into train, val and test: {some(small)}. "
            f"Each needs at least {SMALLEST_CLASS} readable images; add some or remove the class."
        )


def split_images(labels: Mapping[str, str], seed: int) -> dict[str, str]:
    """Map each image id to its split. Only the ids, the labels and the seed matter."""
    check_classes(labels.values())
    classes = defaultdict(list)
    for image, label in labels.items():
        classes[label].append(image)
    splits = {}
    for images in classes.values():
        images.sort(key=lambda image: (derive_seed(seed, "split", image), image))
        test = round(len(images) / 5)
        val = round((len(images) - test) / 5)
        for rank, image in enumerate(images):
            splits[image] = "test" if rank < test else "val" if rank < test + val else "train"
    return splits


def check_metric(metric: str, classes: int) -> None:
    if metric == "top5" and classes <= 5:
        raise UserError(f"With {classes} classes top-5 is always 100%. Set `metric: top1`.")
