"""This module chooses the default train/validation/test split for a user's dataset.

The split is part of each run's name, so it must be known before any job starts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from shapebias import __version__
from shapebias.common.hashing import digest
from shapebias.data.io.depth import Rescaled
from shapebias.data.io.trees import Tree
from shapebias.data.splits.partition import Sample, with_groups
from shapebias.data.splits.related import Related
from shapebias.data.splits.safe_split import safe_split, with_pixel_digests
from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.config.study_file import Config
from shapebias.spec.specs import Conversion, SplitSpec
from shapebias.study.inputs import scan, thumbnails


def settle(
    config: Config,
    name: str,
    tree: Tree,
    samples: Sequence[Sample],
    subjects: Mapping[str, str],
    conversion: Conversion,
    kept: Mapping[str, str],
) -> dict[str, Any]:
    """Choose a dataset's default train/validation/test split by looking for related images.

    Return the `split` and `groups` fields of the dataset's `ImageSet`. The groups are the related
    images, such as near-duplicates, that must stay in one split. The result is empty if the user
    chose a split, the dataset has an official one, or some class has no readable image.
    """
    simple = [spec := config.split(name)]
    if config.datasets[name].names_its_split or spec.mode == "official":
        return {}
    if name in BUILT_IN and not any(
        sample.group for sample in with_groups(samples, spec, subjects)
    ):
        simple.insert(0, SplitSpec(seed=spec.seed, mode="plain", group_pattern=None))

    def find() -> dict[str, Any]:
        images = thumbnails.of_files(tree, sorted(samples), conversion)
        if {sample.label for sample in images.samples} != {sample.label for sample in samples}:
            return {}  # The `pack` job will report the class that has no readable image.
        related = Related(images._replace(samples=with_groups(images.samples, spec, subjects)))
        exact = with_pixel_digests(images.samples, related, Rescaled(tree, conversion))
        found = safe_split(exact, related, simple, kept)
        return {"split": found.spec.model_dump(), "groups": found.groups}

    key = digest(
        __version__, samples, subjects, conversion.digest, kept, [each.digest for each in simple]
    )
    return scan.remembered("splits", key, find)
