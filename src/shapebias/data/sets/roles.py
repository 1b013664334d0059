"""The rule against leaks: no model is scored on a group of images that it used."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from shapebias.common.grouping import group_by
from shapebias.data.io.names import wrapper_of
from shapebias.data.layouts.labelled import split_named
from shapebias.data.sets.reading import Images
from shapebias.data.sets.relating import PAINTINGS, Related
from shapebias.data.sets.table import LABELLED, UNLABELLED, VALIDATION
from shapebias.data.splits.partition import Sample
from shapebias.spec.registry.regimes import BASE

# Each cause completes a sentence of the report: "The model is scored without those that ...".
IN_TRAINING = "share a patient, video or other group with training or validation images"
IN_PAINTINGS = "are among the paintings"
REPEATED = "repeat another image of the set"
CONFLICTING = "have a copy with another label"
OTHER_CLASS = "have a class that the dataset lacks"
GIVEN_SAW = "are known or marked as its training data"
AS_TARGET = {
    UNLABELLED: "are set aside for training without labels",
    LABELLED: "are set aside for training with labels",
    VALIDATION: "are set aside for validation",
}
SOURCE = "training or validation image"


class Seen(NamedTuple):
    """What is known about the images that a given model was trained or validated on."""

    digests: Collection[str] = ()
    images: Sequence[Images] = ()  # Without these, only identical files can be found.
    note: str = ""  # This tells the user what could not be checked.


class Groups:
    """The groups of a table's rows, to look up which images are related to those in use."""

    def __init__(self, related: Related, rows: Sequence[Sample]) -> None:
        self.related, self.rows = related, rows
        self.firsts = related.firsts(related.links)
        self.copies = related.firsts(pair[:2] for pair in related.duplicates)

    def related_to(self, used: Sequence[int], what: str) -> dict[int, str]:
        """Return the rows in the groups of the rows `used`, and how each is related to them."""
        found: dict[int, str] = {}
        for firsts, relation in ((self.firsts, "in one group with"), (self.copies, "a copy of")):
            known = {firsts[n]: self.rows[n].path for n in reversed(used)}
            paths = ((n, known[first]) for n, first in enumerate(firsts) if first in known)
            found |= {n: f"{relation} the {what} {path}" for n, path in paths}
        return found

    def matching(self, outside: str, what: str) -> dict[int, str]:
        """Return the rows that are linked to an image of the outside sets with this prefix."""
        samples, count, found = self.related.samples, self.related.count, dict[int, str]()
        for link in self.related.links:
            if others := [n for n in link if n >= count and samples[n].set.startswith(outside)]:
                detail = f"a copy or frame of the {what} {samples[others[0]].path}"
                found |= {n: detail for n in link if n < count}
        return found

    def seen_by(self, name: str, seen: Seen, also_marked: bool) -> dict[int, str]:
        """Return the rows that a given model has seen, with their groups.

        Its images are the outside sets `name/...`. With `also_marked`, it is taken to have seen the
        images that the dataset marks as `train`.
        """
        own = self.matching(f"{name}/", SOURCE)
        for n, row in enumerate(self.rows):
            if row.sha256 in seen.digests:
                own[n] = "a file that the model has trained or validated on"
            elif also_marked and row.set == BASE and row.official == "train":
                own[n] = "marked as `train`"
        return self.related_to(list(own), SOURCE) | own

    def left_out(self, may_leak: bool) -> dict[int, tuple[str, str]]:
        """Return the test rows that no model is scored on, each with its cause and a detail.

        With `may_leak`, the user has chosen the split, and its test images are scored even if their
        groups are in training.
        """
        rows, found = self.rows, dict(self._repeats())
        found |= {n: (IN_PAINTINGS, why) for n, why in self.matching(PAINTINGS, "painting").items()}
        for role, cause in AS_TARGET.items():
            used = [n for n, row in enumerate(rows) if row.role == role]
            for n, why in self.related_to(used, f"{role} target image").items():
                found[n] = cause, why
        used = [n for n, row in enumerate(rows) if row.role in ("train", "val")]
        for n, why in self.related_to(used, SOURCE).items():
            if not (may_leak and rows[n].set == BASE):
                found[n] = IN_TRAINING, why
        return {n: why for n, why in found.items() if rows[n].role == "test"}

    def _repeats(self) -> Iterator[tuple[int, tuple[str, str]]]:
        """Yield all but the first of an extra test set's copies, or all if their labels differ."""
        further = (n for n, row in enumerate(self.rows) if row.set != BASE)
        for copies in group_by(further, lambda n: (self.rows[n].set, self.copies[n])).values():
            by_label = {self.rows[n].label: self.rows[n].path for n in reversed(copies)}
            for n in copies:
                if others := [path for c, path in by_label.items() if c != self.rows[n].label]:
                    yield n, (CONFLICTING, f"a copy of {others[0]}, which has another label")
                elif n != copies[0]:
                    yield n, (REPEATED, f"a copy of {self.rows[copies[0]].path}")


def outside_sets(seen: Mapping[str, Seen]) -> dict[str, Images]:
    return {f"{name}/{n}": each for name, own in seen.items() for n, each in enumerate(own.images)}


def only_train_note(samples: Sequence[Sample]) -> str:
    """Return a warning if all images are marked as training data, as on Kaggle, or else ""."""
    folders = wrapper_of([sample.path for sample in samples]).split("/")
    if "train" in map(split_named, folders) or {sample.official for sample in samples} == {"train"}:
        return (
            "All of these images are marked `train`, so none could be left out. If the model has "
            "trained on them, its scores mean nothing."
        )
    return ""
