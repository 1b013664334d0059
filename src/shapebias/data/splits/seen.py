"""This module finds the test images that a model has already seen in training or validation."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from shapebias.data.io.names import wrapper_of
from shapebias.data.layouts.labelled import split_named
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Images, Match, matches_in


class Seen(NamedTuple):
    """This holds what is known about the images that a model was trained or validated on."""

    digests: Collection[str]  # These are the SHA-256 hashes of the files.
    images: Images | None = None  # Without these thumbnails, only identical files can be found.
    note: str = ""  # This tells the user what could not be checked.

    def together_with(self, other: "Seen") -> "Seen":
        """Return what is known about the images of both sets."""
        sets = [images for images in (self.images, other.images) if images]
        samples = [sample for images in sets for sample in images.samples]
        both = Images(samples, np.vstack([images.thumbnails for images in sets])) if sets else None
        return Seen({*self.digests, *other.digests}, both, self.note or other.note)

    def among(self, new: Images) -> dict[str, str]:
        """Find test images that copy a training or validation image, or share a video with one.

        The result maps the path of each such image to a phrase that tells the user what it matches.
        """
        matches = matches_in(self.images, new) if self.images else {}
        equal = (sample.path for sample in new.samples if sample.sha256 in self.digests)
        found = {path: describe_match(match) for path, match in matches.items()}
        return dict.fromkeys(equal, "a file that the model has trained or validated on") | found


def only_train_note(samples: Sequence[Sample]) -> str:
    """Return a warning if all images are marked as training data, and otherwise "".

    This is common in Kaggle datasets, where only the training images have labels.
    """
    folders = wrapper_of([sample.path for sample in samples]).split("/")
    if "train" in map(split_named, folders) or {sample.official for sample in samples} == {"train"}:
        return (
            "All of these images are marked `train`, so none could be left out. If the model has "
            "trained on them, its scores mean nothing."
        )
    return ""


def describe_match(match: Match, what: str = "training or validation image") -> str:
    """Return a phrase such as "a copy of the training or validation image cat/1.jpg"."""
    relation = "a copy of" if match.is_copy else "in one sequence with"
    return f"{relation} the {what} {match.sample.path}"
