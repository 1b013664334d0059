"""This module recognises augmented copies of an image by their names, such as `cat1_flip.jpg`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping

from shapebias.data.io.names import is_image

COPIES_OF = "copies of"
# These words in a file name mark the file as an augmented copy.
MARK = (
    r"aug(?:mented|mentation)?|(?:[hv]_?)?flip(?:ped)?(?:_?(?:lr|tb|ud|h|v))?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|turned|(?:new)?\d+deg(?:flip(?:lr|tb))?"
    r"|(?:horizontal|vertical)(?:ly|_flip)?|blur(?:red)?|nois[ey]|zoom(?:ed)?|shear(?:ed)?"
    r"|shift(?:ed)?|bright(?:ness)?|contrast"
)
NUMBERED_MARK = rf"(?:{MARK})(?:[ _-]?-?\d+(?:_\d+)?)?"
# In each pattern below, the first capture group is the name of the original image.
TOOL_PATTERNS = [
    re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|webp|tiff?))?\.rf\.\w+", re.IGNORECASE),  # Roboflow
    re.compile(r".+?_original_(.+)\.\w+_[0-9a-f-]{36}"),  # Augmentor
]
GENERIC_PATTERNS = [
    re.compile(rf"(.+?)(?:[ ._-]+{NUMBERED_MARK})+", re.IGNORECASE),
    re.compile(rf"(?:(?:{MARK})(?:\d*|_by_\d+)[ _-]+(?:\d+_(?=[a-z]))?)+(.+)", re.IGNORECASE),
]


def named_copies(labels: Mapping[str, str]) -> dict[str, str]:
    """Find augmented copies by their file names, and give each image's copies one group name.

    Files are matched only within one class. `labels` holds the class of each file.
    """
    stems = {name: _stem(name) for name in labels}
    originals = {(labels[name], stem) for name, stem in stems.items()}
    copies, has_copy = defaultdict(list), set()
    for name, stem in stems.items():
        source = _source(stem, labels[name], originals)
        copies[labels[name], source or stem].append(name)
        if source:
            has_copy.add((labels[name], source))
    return {
        name: f"{COPIES_OF} {label}/{source}"
        for label, source in sorted(has_copy)
        if len(copies[label, source]) > 1
        for name in copies[label, source]
    }


def own_name(file: str) -> str:
    """Return a file's name without its extension or what tools like Roboflow have appended."""
    matches = (pattern.fullmatch(_stem(file)) for pattern in TOOL_PATTERNS)
    return next((match[1] for match in matches if match), _stem(file))


def _stem(name: str) -> str:
    base = posixpath.basename(name)
    return posixpath.splitext(base)[0] if is_image(base) else base


def _source(stem: str, label: str, originals: set[tuple[str, str]]) -> str | None:
    """Return the original's name for an augmented copy such as `cat1_flip`, or else None."""
    for pattern in TOOL_PATTERNS:
        if match := pattern.fullmatch(stem):
            return match[1]
    for pattern in GENERIC_PATTERNS:
        if match := pattern.fullmatch(stem):
            # In `car_mirror_1` or `leaf3_rot_2`, the word may be part of the class name.
            words = re.findall(MARK, stem.replace(match[1], "", 1), re.IGNORECASE)
            is_class = {w.casefold() for w in words} & set(re.findall(r"[a-z]+", label.casefold()))
            if (label, match[1]) in originals or (re.search(r"\d", match[1]) and not is_class):
                return match[1]
    return None
