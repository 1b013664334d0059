"""Matching the ids in a label table to images."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from shapebias.data.io.names import is_image, wrapper_of
from shapebias.data.layouts.labelled import clean

NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")


class Match(NamedTuple):
    names: list[str]  # the images that fit equally well
    looseness: tuple[bool, ...]  # whether leading zeros, letter case and extension differ


def _parts(text: str) -> tuple[list[str], str, str]:
    """Split a path into folders, stem and image extension. `.12` in `cat.12` is no extension."""
    *folders, base = posixpath.normpath(clean(text).replace("\\", "/")).split("/")
    stem, extension = posixpath.splitext(base) if is_image(base) else (base, "")
    return [folder.casefold() for folder in folders], stem, extension.lower()


def _key(stem: str) -> str:
    number = NUMBER.fullmatch(stem)  # A spreadsheet may save the id 007 as 7 or 7.0.
    return number[1] if number else stem.casefold()


class Matcher:
    """Finds the images that an id refers to. The id may leave out folders and the extension."""

    def __init__(self, images: Sequence[str]) -> None:
        self._wrapper = wrapper_of(images).count("/")
        self._images: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in images:
            folders, stem, _ = _parts(name)
            self._images[_key(stem),].append(name)
            if len(folders) > self._wrapper:
                self._images[_key(stem), folders[-1]].append(name)

    def __call__(self, text: str) -> Match | None:
        folders, stem, extension = _parts(text)
        near = self._images.get((_key(stem), *folders[-1:])) or self._images.get((_key(stem),), [])
        fits = defaultdict(list)
        for name in near:
            own_folders, own_stem, own_extension = _parts(name)
            # An id may start above the dataset's folder, as absolute paths do, or below it.
            inner = own_folders[self._wrapper :]
            if all(a == b for a, b in zip(reversed(inner), reversed(folders), strict=False)):
                differences = (stem.casefold() != own_stem.casefold(), stem != own_stem)
                fits[*differences, extension not in ("", own_extension)].append(name)
        return Match(fits[min(fits)], min(fits)) if fits else None

    def inside(self, text: str) -> Match | None:
        """Find a name inside one like `upload/3f2a-12.jpg?v=1`, which is too weak to label by."""
        base = re.split(r"[/\\]", next(filter(is_image, unquote(text).split("?")), ""))[-1]
        cuts = [cut.start() for cut in re.finditer(r"[\W_]", base)]
        pieces = [base, *(base[cut + 1 :] for cut in cuts), *(base[:cut] for cut in cuts)]
        return next(filter(None, map(self, filter(None, pieces))), None)
