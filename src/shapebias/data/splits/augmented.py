"""Augmented copies of an image, as known by names such as `cat1_flip.jpg`."""

import posixpath
import re
from collections.abc import Mapping

from shapebias.common.grouping import group_by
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
    """Give an image and its copies within one class a group name. `labels` is by path."""
    stems = {name: _stem(name) for name in labels}
    originals = {(labels[name], stem) for name, stem in stems.items()}
    sources = {name: _source(stem, labels[name], originals) for name, stem in stems.items()}
    families = group_by(labels, lambda name: (labels[name], sources[name] or stems[name]))
    return {
        name: f"{COPIES_OF} {label}/{source}"
        for (label, source), names in sorted(families.items())
        if len(names) > 1 and any(map(sources.get, names))
        for name in names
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
