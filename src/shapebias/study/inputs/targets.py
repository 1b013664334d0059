"""This module chooses the target images that a study uses for training and for validation.

Target images come from where the model will be used, such as another lab. They are taken from a
folder, or from extra test sets. `exclusions.py` leaves every chosen image out of the test scores.
"""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.common.grouping import group_by, in_turns
from shapebias.common.hashing import UNREADABLE, derive_seed, digest
from shapebias.data.io.images import too_many
from shapebias.data.io.opening import open_tree
from shapebias.data.io.trees import Folder
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Images, Related, matches_in
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import ImageSet, TargetImages, TargetPart
from shapebias.spec.specs import TARGET_VERSION, Conversion, TargetSpec
from shapebias.study.inputs import image_sets, scan, thumbnails

FEWEST = 2  # Batch norm needs two images, and so does a confidence interval.


class Pool(NamedTuple):
    """This holds the readable images of a folder or archive, from which some are chosen."""

    path: Path
    conversion: Conversion
    test_set: str | None
    images: Images

    def part(self, samples: Iterable[Sample], with_labels: bool) -> TargetPart:
        chosen = list(samples)
        return TargetPart(
            path=self.path,
            conversion=self.conversion,
            test_set=self.test_set,
            files={sample.path: sample.sha256 for sample in chosen},
            labels={sample.path: sample.label for sample in chosen if with_labels},
        )


def choose(
    config: Config, dataset: str, main: ImageSet, extra_tests: dict[str, ImageSet]
) -> tuple[TargetImages | None, TargetImages | None]:
    """Return a dataset's unlabelled target images, and its labelled ones for validation.

    Either is None if the study file does not ask for it.
    """
    entry = config.datasets[dataset]
    if not (entry.unlabelled or entry.validation):
        return None, None
    tests = {name: _labelled(images, name) for name, images in extra_tests.items()}
    unlabelled: TargetImages | None
    with image_sets.under_key(f"datasets.{dataset}.unlabelled"):
        if isinstance(entry.unlabelled, Path):
            unlabelled = _from_folder(config, dataset, main, entry.unlabelled, tests.values())
        else:
            unlabelled = _halves([tests[name] for name in entry.unlabelled or ()], config.seed)
    if isinstance(entry.validation, Path):
        images = image_sets.labelled_set(config, dataset, main, entry.validation, "validation")
        pool = _labelled(images, None)
        with image_sets.under_key(f"datasets.{dataset}.validation"):
            _check_leaves_tests(pool, tests.values())
            _check_apart(pool, main)
            parts, origin = [pool.part(pool.images.samples, True)], f"in {pool.path.resolve().name}"
            return unlabelled, _identified(parts, origin)
    used = (
        {sha256 for part in unlabelled.parts for sha256 in part.files.values()}
        if unlabelled
        else set()
    )
    with image_sets.under_key(f"datasets.{dataset}.validation"):
        counts = entry.validation or {}
        parts = [_drawn(tests[name], count, used, config.seed) for name, count in counts.items()]
        return unlabelled, _identified(parts, f"drawn from {', '.join(counts)}") if parts else None


def _labelled(images: ImageSet, test_set: str | None) -> Pool:
    assert images.path
    tree, _, samples = image_sets.open_labelled(images)
    conversion = images.source.conversion
    return Pool(images.path, conversion, test_set, thumbnails.of_files(tree, samples, conversion))


def _shuffled_groups(images: Images, seed: int) -> list[tuple[Sample, ...]]:
    """Return the groups of related images, such as a video's frames, in a seeded random order.

    The order depends on the files' content alone, because their paths may hold their labels.
    """
    group_ids = Related(images).group_ids()
    groups = map(tuple, group_by(images.samples, lambda s: group_ids[s.id]).values())
    return sorted(
        groups, key=lambda group: derive_seed(seed, "target", min(s.sha256 for s in group))
    )


def _halves(pools: Sequence[Pool], seed: int) -> TargetImages | None:
    """Return a seeded half of each test set, without dividing a group of related images."""
    parts = []
    for pool in pools:
        half: list[Sample] = []
        for group in _shuffled_groups(pool.images, seed):
            if 2 * (len(half) + len(group)) <= len(pool.images.samples):
                half += group
        if not half:
            raise UserError(
                f"{pool.test_set} cannot be halved, because it is a single image, video or group."
            )
        parts.append(pool.part(half, False))
    names = ", ".join(str(pool.test_set) for pool in pools)
    return _identified(parts, f"that are a seeded half of {names}") if parts else None


def _drawn(pool: Pool, count: int, used: Collection[str], seed: int) -> TargetPart:
    """Draw labelled images from a test set, evenly over its classes and apart from those in use."""
    groups = [
        g for g in _shuffled_groups(pool.images, seed) if not any(s.sha256 in used for s in g)
    ]
    drawn: list[Sample] = []
    untouched = in_turns(groups, lambda group: group[0].label)
    while untouched and len(drawn) < count:
        drawn += untouched.pop(0)
    if len(untouched) < FEWEST:
        raise UserError(f"Taking {count:,} images of {pool.test_set} leaves too few to test on.")
    return pool.part(drawn[:count], True)


def _from_folder(
    config: Config, dataset: str, main: ImageSet, path: Path, tests: Iterable[Pool]
) -> TargetImages:
    """Return the images of a folder without any labels, except for those that are test images."""
    tree, entry = open_tree(Folder(path)), config.datasets[dataset]
    digests = scan.content_digests(tree, tree.images)
    conversion = image_sets.conversion_beside(
        entry, main, scan.surveyed(tree, digests, entry.pages)
    )
    listed = [
        Sample(n, n, "", "", "", sha256) for n, sha256 in digests.items() if sha256 != UNREADABLE
    ]
    images = thumbnails.of_files(tree, listed, conversion)
    notes = []
    if unreadable := digests.keys() - {sample.path for sample in images.samples}:
        notes.append(f"{len(unreadable):,} images cannot be read: {first_few(unreadable)}.")
        if too_many(len(unreadable), len(digests), entry.max_rejected):
            raise UserError(f"{notes[0]} Repair them, or raise `datasets.{dataset}.max_rejected`.")
    kept = list(images.samples)
    for test in tests:
        if tested := matches_in(test.images, images):
            kept = [sample for sample in kept if sample.path not in tested]
            notes.append(
                f"{len(tested):,} images are not used, as they are also in {test.test_set}."
            )
            if len(kept) < FEWEST:
                raise UserError(
                    f"These are the images of the test set {test.test_set}. To train on half of "
                    f"them and test on the rest, write `unlabelled: [{test.test_set}]`."
                )
    part = Pool(path, conversion, None, images).part(kept, False)
    return _identified([part], f"in {path.resolve().name}").model_copy(update={"notes": notes})


def _check_leaves_tests(pool: Pool, tests: Iterable[Pool]) -> None:
    """Raise a `UserError` if validating on these images would leave a test set with no image."""
    for test in tests:
        if len(matches_in(pool.images, test.images)) == len(test.images.samples):
            raise UserError(
                f"These are the images of the test set {test.test_set}. To validate on 30 of them "
                f"and test on the rest, write `validation: {{{test.test_set}: 30}}`."
            )


def _check_apart(pool: Pool, main: ImageSet) -> None:
    """Raise a `UserError` if any of these images for validation is also in the dataset itself."""
    if not main.path:
        return
    tree, inside = open_tree(main.path), pool.path.resolve()
    # The folder may lie inside the dataset's, which then skips it.
    names = [n for n in tree.images if not (main.path / n).resolve().is_relative_to(inside)]
    digests = scan.content_digests(tree, names if len(names) >= main.count else tree.images)
    samples = [Sample(n, n, "", "", "", sha256) for n, sha256 in digests.items()]
    if shared := matches_in(
        thumbnails.of_files(tree, samples, main.source.conversion), pool.images, False
    ):
        raise UserError(
            f"{len(shared):,} of these images are also in the dataset, and may be trained on: "
            f"{first_few(shared)}. Remove them from one of the two folders."
        )


def _identified(parts: list[TargetPart], origin: str) -> TargetImages:
    """Return the chosen images, with an id that depends only on their content and any labels."""
    content = {
        sha256: (
            part.labels.get(path, ""),
            part.conversion.model_dump(exclude_defaults=True) or None,
        )
        for part in parts
        for path, sha256 in part.files.items()
    }
    if len(content) < FEWEST:
        raise UserError(f"At least {FEWEST} different images are needed.")
    spec = TargetSpec(
        id=digest(sorted(content.items())), count=len(content), version=TARGET_VERSION
    )
    return TargetImages(spec=spec, title=f"{len(content):,} images {origin}", parts=parts)


def thumbnails_of(target: TargetImages) -> Iterable[Images]:
    """Yield the thumbnails of the chosen images, for each folder that they come from."""
    for part in target.parts:
        samples = [Sample(path, path, "", "", "", sha256) for path, sha256 in part.files.items()]
        yield thumbnails.of_files(open_tree(part.path), samples, part.conversion)
