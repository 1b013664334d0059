"""This module finds the image that an id in a label table refers to."""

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
    """This holds the images that best match an id in a label table, and how exactly they match."""

    names: list[str]  # the images that fit equally well
    looseness: tuple[bool, ...]  # whether leading zeros, letter case and extension differ


def _parts(text: str) -> tuple[list[str], str, str]:
    """Split a path into its folders, its file name without extension, and its extension.

    Only image extensions count, so the `.12` in `cat.12` stays part of the name.
    """
    *folders, base = posixpath.normpath(clean(text).replace("\\", "/")).split("/")
    stem, extension = posixpath.splitext(base) if is_image(base) else (base, "")
    return [folder.casefold() for folder in folders], stem, extension.lower()


def _key(stem: str) -> str:
    """Normalise a file name for matching: ignore letter case, leading zeros and a trailing `.0`."""
    number = NUMBER.fullmatch(stem)
    return number[1] if number else stem.casefold()


class Matcher:
    """A `Matcher` finds the images that an id in a label table refers to.

    The id may leave out the image's folder and file extension.
    """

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
        """Find an image's file name inside a longer one, such as `upload/3f2a-12.jpg?v=1`.

        That is too weak to label an image by. It only tells which column was meant to name them.
        """
        base = re.split(r"[/\\]", next(filter(is_image, unquote(text).split("?")), ""))[-1]
        cuts = [cut.start() for cut in re.finditer(r"[\W_]", base)]
        pieces = [base, *(base[cut + 1 :] for cut in cuts), *(base[:cut] for cut in cuts)]
        return next(filter(None, map(self, filter(None, pieces))), None)
