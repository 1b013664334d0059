"""Augmented copies of one photo, known by their names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping

from shapebias.data.io.names import is_image

COPIES_OF = "copies of"
MARK = (
    r"aug(?:mented|mentation)?|(?:[hv]_?)?flip(?:ped)?(?:_?(?:lr|tb|ud|h|v))?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|turned|(?:new)?\d+deg(?:flip(?:lr|tb))?"
    r"|(?:horizontal|vertical)(?:ly|_flip)?|blur(?:red)?|nois[ey]|zoom(?:ed)?|shear(?:ed)?"
    r"|shift(?:ed)?|bright(?:ness)?|contrast"
)
MARKS = rf"(?:{MARK})(?:[ _-]?-?\d+(?:_\d+)?)?"
# The first parentheses of each hold the photo's own name.
BY_TOOLS = [
    re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|webp|tiff?))?\.rf\.\w+", re.IGNORECASE),  # Roboflow
    re.compile(r".+?_original_(.+)\.\w+_[0-9a-f-]{36}"),  # Augmentor
]
BY_HAND = [
    re.compile(rf"(.+?)(?:[ ._-]+{MARKS})+", re.IGNORECASE),
    re.compile(rf"(?:(?:{MARK})(?:\d*|_by_\d+)[ _-]+(?:\d+_(?=[a-z]))?)+(.+)", re.IGNORECASE),
]


def named_copies(labels: Mapping[str, str]) -> dict[str, str]:
    """A group for each image that shares its photo with another of its class."""
    stems = {name: _stem(name) for name in labels}
    originals = {(labels[name], stem) for name, stem in stems.items()}
    families, has_copy = defaultdict(list), set()
    for name, stem in stems.items():
        source = _source(stem, labels[name], originals)
        families[labels[name], source or stem].append(name)
        if source:
            has_copy.add((labels[name], source))
    return {
        name: f"{COPIES_OF} {label}/{source}"
        for label, source in sorted(has_copy)
        if len(families[label, source]) > 1
        for name in families[label, source]
    }


def own_name(file: str) -> str:
    """Return a file's stem, without what a tool such as Roboflow has added to it."""
    matches = (pattern.fullmatch(_stem(file)) for pattern in BY_TOOLS)
    return next((match[1] for match in matches if match), _stem(file))


def _stem(name: str) -> str:
    base = posixpath.basename(name)
    return posixpath.splitext(base)[0] if is_image(base) else base


def _source(stem: str, label: str, originals: set[tuple[str, str]]) -> str | None:
    for pattern in BY_TOOLS:
        if match := pattern.fullmatch(stem):
            return match[1]
    for pattern in BY_HAND:
        if match := pattern.fullmatch(stem):
            # `car_mirror_1` and `leaf3_rot_2` may only name their class.
            words = re.findall(MARK, stem.replace(match[1], "", 1), re.IGNORECASE)
            is_class = {w.casefold() for w in words} & set(re.findall(r"[a-z]+", label.casefold()))
            if (label, match[1]) in originals or (re.search(r"\d", match[1]) and not is_class):
                return match[1]
    return None
