"""Labels from the paths of images: from class folders, or from file names."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from shapebias.common.errors import UserError, first_few
from shapebias.common.grouping import group_by
from shapebias.data.io.names import wrapper_of
from shapebias.data.layouts.labelled import SPLIT_WORDS, Labelled, advice, clean, split_named
from shapebias.spec.config.datasets import LayoutKeys

Parts = tuple[str, ...]  # a folder's path, split at the slashes
# These folders only divide a download, as `images_part_1` and `ISIC_Test_Input` do.
PART = re.compile(
    r"(?i)(?:.*[ _-])?(?:part|batch|shard|chunk|fold|folder|disk|volume|images|imgs|photos)"
    r"(?:[ _-]?\d+|[ _-][a-z])|(?:.*[ _-])?(?:train|test|val)(?:ing|id|idation)?(?:[ _-].*)?"
)
# This pattern is stricter, so that a class such as `pregnancy_test` is not taken for a test folder.
TEST_NAME = re.compile(r"(?:test|testing|unlabell?ed)[ _-]?(?:set|data|images|\d*)", re.IGNORECASE)
TEST_WORD = re.compile(r"(?i)(?<![a-z])(?:test(?:ing|set|data|images)?|unlabell?ed)(?![a-z])")
INITIAL = re.compile(r"(?i)\b([a-z])/\1[a-z]{2}")  # as in `a/abbey`
ONLY_IMAGES = re.compile(r"(?i)(?:jpeg|rgb_?)?im(?:age|g)s")


def in_test_folder(name: str) -> bool:
    return any(map(TEST_NAME.fullmatch, name.split("/")[-3:-1]))


def lacking_labels(images: Sequence[str], labelled: Collection[str]) -> list[str]:
    """Return the images without a label, except in a folder like `stage_2_test` that has none."""
    used = {folder for name in labelled for folder in name.split("/")[:-1]}
    others = (name for name in images if name not in labelled and not in_test_folder(name))
    return [n for n in others if not any(map(TEST_WORD.search, set(n.split("/")[:-1]) - used))]


def _are_classes(labels: Iterable[str], known: Collection[str]) -> bool:
    """Return whether there are two labels or more, or a single one that is a known class."""
    names = set(labels)
    return len(names) > 1 or any(n.casefold() in map(str.casefold, known) for n in names)


def from_names(images: Sequence[str], pattern: str, known: Collection[str]) -> Labelled | None:
    """Label images by a pattern in their names, if most match and the labels are classes."""
    found = Labelled("labels in file names", {})
    for name in images:
        match = re.search(pattern, posixpath.basename(name))
        if match and (label := clean(match[1] or "")):
            found.labels[name] = label
    found.rejected = dict.fromkeys(lacking_labels(images, found.labels), "no label in its name")
    is_usual = len(found.labels) > len(found.rejected)
    return found if is_usual and _are_classes(found.labels.values(), known) else None


def from_folders(images: list[str], keys: LayoutKeys, known: Collection[str]) -> Labelled | None:
    folders = {name: posixpath.dirname(name) for name in images}
    places = {folder: tuple(folder.split("/")) if folder else () for folder in folders.values()}
    leaves = {place[-1:] for place in places.values()}
    last = leaves.pop() if len(leaves) == 1 < len(places) else ()
    if last and not (split_named(last[0]) or _are_classes(last, known)):
        # In `cat/images` and `dog/images`, the last folder says nothing.
        places = {folder: place[:-1] for folder, place in places.items()}
    unlabelled = _unlabelled(set(places.values()))
    unlabelled |= _outside_the_splits(set(places.values()) - unlabelled)
    classes = _classes(set(places.values()) - unlabelled, keys.class_folder)
    if keys.class_folder == "inner":
        _check_no_classes_merge(classes, keys.rename)
    if not _are_classes(classes.values(), known):
        return None
    initials = (len(name) == 1 and INITIAL.search("/".join(p)) for p, name in classes.items())
    if not keys.layout and all(initials):
        raise UserError("The outer folders are only initials. Set `class_folder: inner`.")
    if not keys.layout and (generic := set(filter(ONLY_IMAGES.fullmatch, classes.values()))):
        others = sorted(set(classes.values()) - generic)
        raise UserError(
            f"The folder {min(generic)} is unlikely to be a class, so {first_few(others)} may hold "
            f"masks. Leave those out with {advice(skip=others)}, or set `layout: folders`."
        )
    found = Labelled("class folders", {})
    for name, folder in folders.items():
        if places[folder] in classes:
            found.labels[name] = clean(classes[places[folder]])
        elif places[folder] not in unlabelled:
            found.rejected[name] = "not in a class folder"
    return found


def _unlabelled(places: Collection[Parts]) -> set[Parts]:
    """Return the folders of unlabelled test images: `test` itself, or its only subfolder."""
    found = set()
    for place in sorted(p for p in places if any(map(TEST_NAME.fullmatch, p[-2:]))):
        siblings = [p for p in places if p[:-1] == place[:-1] and p != place]
        if TEST_NAME.fullmatch(place[-1]):
            if others := [p[-1] for p in siblings if p and not split_named(p[-1])]:
                raise _class_or_unlabelled(place, f"beside {first_few(others)}", "Rename it")
            if not _splits_inside_classes(places):
                found.add(place)
        elif not siblings and sum(p[-1:] == place[-1:] for p in places) == 1:
            found.add(place)
    return found


def _outside_the_splits(places: set[Parts]) -> set[Parts]:
    """Return folders of unlabelled images, such as `pred/` beside `train/cat` and `train/dog`."""
    depth = wrapper_of(["/".join(place) for place in places if place] or [""]).count("/")
    inside = {place for place in places if any(map(split_named, place[depth:-1]))}
    classes = {part.casefold() for place in inside for part in place if not split_named(part)}
    if len({place[-1] for place in inside}) < 2:
        return set()
    others = {place for place in places - inside if place and place[-1].casefold() not in classes}
    outside = {place for place in others if not any(p[: len(place)] == place for p in inside)}
    for place in sorted(outside):
        if not (split_named(place[-1]) or re.search("test|pred", place[-1], re.IGNORECASE)):
            raise _class_or_unlabelled(place, "outside the split folders", "Move it into one")
    return outside


def _class_or_unlabelled(place: Parts, where: str, remedy: str) -> UserError:
    cause = f"{'/'.join(place)} lies {where}, so it could be a class or unlabelled images."
    return UserError(f"{cause} {remedy}, or leave it out with {advice(skip=[place[-1]])}.")


def _splits_inside_classes(places: Collection[Parts]) -> bool:
    """Detect `cat/train` beside `dog/train`. Beside `photo/bus`, `photo/train` is a class."""
    trains = {p[:-1] for p in places if len(p) > 1 and SPLIT_WORDS.get(p[-1].lower()) == "train"}
    trains -= {p[:-1] for p in places if p and not split_named(p[-1])}
    return len({p[-1] for p in trains if not split_named(p[-1])}) > 1


def _classes(places: set[Parts], class_folder: str | None) -> dict[Parts, str]:
    """Return each folder's class. For `dog/poodle`, `class_folder` must say which it is."""
    if _splits_inside_classes(places):
        cut = {p: p[:-1] if p and p[-1].lower() in SPLIT_WORDS else p for p in places}
        inner = _classes(set(cut.values()), class_folder)
        return {place: inner[above] for place, above in cut.items() if above in inner}
    parents = {place[:length] for place in places for length in range(len(place))}
    places = places - {()} - {p for p in places & parents if p and _holds_classes(p, places)}
    if not places or all(split_named(place[-1]) for place in places):
        return {}
    above = {p: tuple(part for part in p[:-1] if not split_named(part)) for p in places}
    if class_folder == "inner" or len(set(above.values())) == 1:
        return {place: place[-1] for place in places}
    shared = len(posixpath.commonprefix(list(above.values())))
    chains = {place: (*above[place][shared:], place[-1]) for place in places}
    if class_folder == "outer":
        return {place: chain[0] for place, chain in chains.items()}
    place = max(sorted(chains), key=lambda place: len(chains[place]))
    raise UserError(
        f"The class of the images in {'/'.join(place)} could be '{chains[place][0]}' or "
        f"'{place[-1]}'. Set `class_folder: outer` or `class_folder: inner`, or leave a folder "
        "out with `skip:`."
    )


def _check_no_classes_merge(classes: Mapping[Parts, str], rename: dict[str, str]) -> None:
    """Refuse inner folders of one name that may be different classes.

    `photo/dog` and `sketch/dog` are one class, because the outer folders repeat the same names.
    `church/indoor` and `garage/indoor`, beside `abbey` and `beach`, are two.
    """
    outer = {p: tuple(part for part in p[:-1] if not split_named(part)) for p in classes}
    places = group_by(sorted(classes), classes.__getitem__)
    shared = [name for name, own in places.items() if len({outer[p] for p in own}) > 1]
    is_even = len(set(map(len, outer.values()))) == 1
    may_be_rare = max(1, len(places) // 4) if is_even else 0
    unconfirmed = [name for name in shared if clean(name) not in rename]
    if unconfirmed and len(places) - len(shared) > may_be_rare:
        raise UserError(
            f"`class_folder: inner` merges {first_few(map('/'.join, places[unconfirmed[0]]))}. "
            "Give different classes different folder names. If folders of one name are really one "
            f"class, set {advice(rename={name: name for name in shared} | rename)}."
        )


def _holds_classes(place: Parts, places: Collection[Parts]) -> bool:
    """Return whether a folder holds the class folders, and its own images are only strays."""
    outside = [p for p in places if p[: len(place)] != place and place[: len(p)] != p]
    return not outside or bool(split_named(place[-1]))
