"""This module reads labels from the paths of images: from class folders, or from file names."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from shapebias.common.errors import UserError, first_few
from shapebias.data.io.names import wrapper_of
from shapebias.data.layouts.labelled import (
    SPLIT_WORDS,
    TEST_NAME,
    Labelled,
    advice,
    clean,
    in_test_folder,
    split_named,
)

Parts = tuple[str, ...]  # a folder's path, split at the slashes
# These folders only divide a download, as `images_part_1` does.
PART = re.compile(
    r"(?i)(?:.*[ _-])?(?:part|batch|shard|chunk|fold|folder|disk|volume|images|imgs|photos)"
    r"(?:[ _-]?\d+|[ _-][a-z])"
)
# This pattern finds the label in `cat.12.jpg`.
DOTTED = r"^([^.]+)\.\d+\.\w+$"
# This one also finds it in `great_dane_12.jpg` and `cat (12).jpg`, but not in `IMG_12.jpg`.
NUMBERED = r"(?i)^(?!(?:img|dsc|pxl|image|photo|frame|\d+)[._ -])(.+?)[._ -]+\(?\d+\)?\.\w+$"


def _are_classes(labels: Iterable[str], known: Collection[str]) -> bool:
    """Return whether there are two labels or more, or a single one that is a known class."""
    names = set(labels)
    return len(names) > 1 or any(n.casefold() in map(str.casefold, known) for n in names)


def from_names(images: Sequence[str], pattern: str, known: Collection[str]) -> Labelled | None:
    """Label images by a regular expression that finds the class in each file name.

    Return None unless most names match and at least two classes are found.
    """
    found, search = Labelled("labels in file names", {}), re.compile(pattern).search
    for name in images:
        if (match := search(posixpath.basename(name))) and (label := clean(match[1] or "")):
            found.labels[name] = label
        elif not in_test_folder(name):
            found.rejected[name] = "no label in its name"
    plausible = len(found.labels) > len(found.rejected) and _are_classes(
        found.labels.values(), known
    )
    return found if plausible else None


def from_folders(
    images: Sequence[str], class_folder: str | None, known: Collection[str]
) -> Labelled | None:
    """Label images by their class folders. Return None unless there are at least two classes."""
    folders = {name: posixpath.dirname(name) for name in images}
    places = {folder: tuple(folder.split("/")) if folder else () for folder in folders.values()}
    leaves = {place[-1:] for place in places.values()}
    last = leaves.pop() if len(leaves) == 1 < len(places) else ()
    if last and not (split_named(last[0]) or _are_classes(last, known)):
        # In `cat/images` and `dog/images`, the last folder says nothing.
        places = {folder: place[:-1] for folder, place in places.items()}
    unlabelled = _unlabelled(set(places.values()))
    unlabelled |= _outside_the_splits(set(places.values()) - unlabelled)
    classes = _classes(set(places.values()) - unlabelled, class_folder)
    if not _are_classes(classes.values(), known):
        return None
    found = Labelled("class folders", {})
    for name, folder in folders.items():
        if places[folder] in classes:
            found.labels[name] = clean(classes[places[folder]])
        elif places[folder] not in unlabelled:
            found.rejected[name] = "not in a class folder"
    return found


def _unlabelled(places: Collection[Parts]) -> set[Parts]:
    """Return the folders that hold test images without labels.

    Such a folder is either `test` itself, or its only subfolder, such as `test/unknown`.
    """
    found = set()
    for place in sorted(p for p in places if any(map(TEST_NAME.fullmatch, p[-2:]))):
        siblings = [p for p in places if p[:-1] == place[:-1] and p != place]
        if TEST_NAME.fullmatch(place[-1]):
            if others := [p[-1] for p in siblings if p and not split_named(p[-1])]:
                raise UserError(
                    f"{'/'.join(place)} lies beside {first_few(others)}, so it could be a class or "
                    f"unlabelled images. Leave it out with {advice(skip=[place[-1]])}, "
                    "or rename it."
                )
            if not _splits_inside_classes(places):
                found.add(place)
        elif not siblings and sum(p[-1:] == place[-1:] for p in places) == 1:
            found.add(place)
    return found


def _outside_the_splits(places: set[Parts]) -> set[Parts]:
    """Return folders of unlabelled images, such as `pred/`, that lie outside the split folders.

    The split folders are those like `train/` that have a subfolder for each class.
    """
    depth = wrapper_of(["/".join(place) for place in places if place] or [""]).count("/")
    inside = {place for place in places if any(map(split_named, place[depth:-1]))}
    classes = {part.casefold() for place in inside for part in place if not split_named(part)}
    if len({place[-1] for place in inside}) < 2:
        return set()
    outside = {
        place
        for place in places - inside
        if place and place[-1].casefold() not in classes
        if not any(other[: len(place)] == place for other in inside)
    }
    for place in sorted(outside):
        if not (split_named(place[-1]) or re.search("test|pred", place[-1], re.IGNORECASE)):
            raise UserError(
                f"{'/'.join(place)} lies outside the split folders, so it could be a class or "
                f"unlabelled images. Move it into one, or leave it out with "
                f"{advice(skip=[place[-1]])}."
            )
    return outside


def _splits_inside_classes(places: Collection[Parts]) -> bool:
    """Return whether the split folders lie inside the class folders, as in `cat/train`.

    This is false for `train/train` and `test/train`, where the inner `train` is a class name.
    """
    trains = {p[-2] for p in places if len(p) > 1 and SPLIT_WORDS.get(p[-1].lower()) == "train"}
    return len({name for name in trains if not split_named(name)}) > 1


def _classes(places: set[Parts], class_folder: str | None) -> dict[Parts, str]:
    """Return the class name for each folder of images.

    Raise a `UserError` if it is unclear whether the outer or the inner folders are the classes, as
    in `dog/poodle`.
    """
    if _splits_inside_classes(places):
        cut = {p: p[:-1] if p and p[-1].lower() in SPLIT_WORDS else p for p in places}
        inner = _classes(set(cut.values()), class_folder)
        return {place: inner[above] for place, above in cut.items() if above in inner}
    parents = {place[:length] for place in places for length in range(len(place))}
    places = places - {()} - {p for p in places & parents if p and _holds_classes(p, places)}
    if not places or all(split_named(place[-1]) for place in places):
        return {}
    depth = wrapper_of(["/".join(place) for place in places]).count("/")
    above = {p: tuple(part for part in p[depth:-1] if not split_named(part)) for p in places}
    if class_folder == "inner" or len(set(above.values())) == 1:
        return {place: place[-1] for place in places}
    chains = {place: (*above[place], place[-1]) for place in places}
    while all(len(chain) > 1 for chain in chains.values()) and (
        len({chain[0] for chain in chains.values()}) == 1
    ):
        chains = {place: chain[1:] for place, chain in chains.items()}
    if class_folder == "outer":
        return {place: chain[0] for place, chain in chains.items()}
    place = max(sorted(chains), key=lambda place: len(chains[place]))
    raise UserError(
        f"The class of the images in {'/'.join(place)} could be '{chains[place][0]}' or "
        f"'{place[-1]}'. Set `class_folder: outer` or `class_folder: inner`, or leave a folder "
        "out with `skip:`."
    )


def _holds_classes(place: Parts, places: Collection[Parts]) -> bool:
    """Return whether a folder contains the class folders, instead of being a class itself.

    Such a folder may also hold a stray image of its own, such as a cover image.
    """
    outside = [p for p in places if p[: len(place)] != place and place[: len(p)] != p]
    return not outside or bool(split_named(place[-1]))
