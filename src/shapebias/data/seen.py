"""The images that a model is known to have seen, and those of a test set that give them away."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from shapebias.data.layouts.labelled import split_named
from shapebias.data.names import wrapper_of
from shapebias.data.partition import Photo
from shapebias.data.related import Images, Match, matches_in


class Seen(NamedTuple):
    digests: Collection[str]  # of the files
    images: Images | None = None  # Without thumbnails, only equal files can be found.
    note: str = ""  # This tells the user what could not be checked.

    def among(self, new: Images) -> dict[str, str]:
        """Return, by path, why each of the new images cannot test the model."""
        matches = matches_in(self.images, new) if self.images else {}
        equal = (photo.path for photo in new.photos if photo.sha256 in self.digests)
        found = {path: described(match) for path, match in matches.items()}
        return dict.fromkeys(equal, "a file that the model has trained or validated on") | found


def only_train_note(photos: Sequence[Photo]) -> str:
    """Return a sentence if every image lies in a training folder, as Kaggle's labelled ones do."""
    folders = wrapper_of([photo.path for photo in photos]).split("/")
    if "train" in map(split_named, folders) or {photo.official for photo in photos} == {"train"}:
        return (
            "All of these images are marked `train`, so none could be left out. If the model has "
            "trained on them, its scores mean nothing."
        )
    return ""


def described(match: Match, what: str = "training or validation image") -> str:
    relation = "a copy of" if match.is_copy else "in one sequence with"
    return f"{relation} the {what} {match.photo.path}"
