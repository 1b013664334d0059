"""The images that a model is known to have seen, and those of a test set that give them away."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from shapebias.data.io.names import wrapper_of
from shapebias.data.layouts.labelled import split_named
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Images, Match, matches_in


class Seen(NamedTuple):
    digests: Collection[str]  # of the files
    images: Images | None = None  # Without thumbnails, only equal files can be found.
    note: str = ""  # This tells the user what could not be checked.

    def among(self, new: Images) -> dict[str, str]:
        """Return, by path, why each of the new images cannot test the model."""
        matches = matches_in(self.images, new) if self.images else {}
        equal = (sample.path for sample in new.samples if sample.sha256 in self.digests)
        found = {path: described(match) for path, match in matches.items()}
        return dict.fromkeys(equal, "a file that the model has trained or validated on") | found


def only_train_note(samples: Sequence[Sample]) -> str:
    """Return a sentence if every image lies in a training folder, as Kaggle's labelled ones do."""
    folders = wrapper_of([sample.path for sample in samples]).split("/")
    if "train" in map(split_named, folders) or {sample.official for sample in samples} == {"train"}:
        return (
            "All of these images are marked `train`, so none could be left out. If the model has "
            "trained on them, its scores mean nothing."
        )
    return ""


def described(match: Match, what: str = "training or validation image") -> str:
    relation = "a copy of" if match.is_copy else "in one sequence with"
    return f"{relation} the {what} {match.sample.path}"
