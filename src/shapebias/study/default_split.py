"""Settling the default split of a user's files before any job, since runs are named by it."""

from collections.abc import Mapping, Sequence
from typing import Any

from shapebias import __version__
from shapebias.common.hashing import digest
from shapebias.data.depth import Rescaled
from shapebias.data.partition import Photo, with_groups
from shapebias.data.related import Related
from shapebias.data.safe_split import safe_split, with_pixel_digests
from shapebias.data.trees import Tree
from shapebias.spec.config import Config
from shapebias.spec.datasets import BUILT_IN
from shapebias.spec.specs import SplitSpec
from shapebias.study import scan, thumbnails


def settle(
    config: Config,
    name: str,
    tree: Tree,
    photos: Sequence[Photo],
    subjects: Mapping[str, str],
    white_level: int | None,
    kept: Mapping[str, str],
) -> dict[str, Any]:
    """Return the fields `split` and `groups` of the dataset's `ImageSet`."""
    simple = [spec := config.split(name)]
    if config.datasets[name].names_its_split or spec.mode == "official":
        return {}
    if name in BUILT_IN and not any(photo.group for photo in with_groups(photos, spec, subjects)):
        simple.insert(0, SplitSpec(seed=spec.seed, mode="plain", group_pattern=None))

    def find() -> dict[str, Any]:
        images = thumbnails.of_files(tree, sorted(photos), white_level)
        if {photo.label for photo in images.photos} != {photo.label for photo in photos}:
            return {}  # The job that packs the dataset names the unreadable class.
        related = Related(images._replace(photos=with_groups(images.photos, spec, subjects)))
        exact = with_pixel_digests(images.photos, related, Rescaled(tree, white_level))
        found = safe_split(exact, related, simple, kept)
        return {"split": found.spec.model_dump(), "groups": found.groups}

    key = digest(__version__, photos, subjects, white_level, kept, [each.digest for each in simple])
    return scan.remembered("splits", key, find)
