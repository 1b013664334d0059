"""The images that a model is known to have seen, and those of a test set that give them away."""

from collections.abc import Collection
from typing import NamedTuple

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


def described(match: Match, what: str = "training or validation image") -> str:
    relation = "a copy of" if match.is_copy else "in one sequence with"
    return f"{relation} the {what} {match.photo.path}"
