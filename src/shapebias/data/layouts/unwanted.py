"""Images to leave out: masks, second copies of the dataset, and those that match `skip`."""

import contextlib
import fnmatch
import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from shapebias.common.errors import UserError
from shapebias.common.grouping import group_by
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.data.io.names import stem, suffix
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.labelled import advice, split_named
from shapebias.spec.config.datasets import LayoutKeys

WORDS = r"masks?|trimaps?|anno(?:t|tations?)?|seg(?:s|mentations?)?|gt|ground_?truths?|labels?"
FOLDER = re.compile(rf"(?i)(?<![a-z])(?:{WORDS})(?![a-z])|segmentation")
# `a_mask` and `mask_a` are certainly named after the image `a`, and `a_lesion` may be.
MARK = re.compile(rf"(?i)[ ._-]+(?:{WORDS})(?:[ _-]?\d+)?$|^(?:{WORDS})[ ._-]+")
LAST_WORD = re.compile(r"(?i)[ ._-]+[a-z]+$")
LOSSLESS = (".png", ".bmp", ".gif", ".tif", ".tiff")
SAMPLES, MOST_COLOURS, FEW_COLOURS = 3, 64, 8


def without_skipped(images: list[str], patterns: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Return the images that match no pattern of `skip`, and a message for each that matched."""
    matches = {pattern: _matching(images, pattern) for pattern in patterns}
    skipped = {p: f"{p} ({len(own):,} images, by `skip`)" for p, own in matches.items() if own}
    unwanted = set().union(*matches.values())
    if len(unwanted) == len(images):
        raise UserError("`skip` leaves no image.")
    return [name for name in images if name not in unwanted], skipped


def wanted_images(tree: Tree, images: list[str], keys: LayoutKeys) -> tuple[list[str], list[str]]:
    """Return the images to be labelled, and messages that say which other images were left out."""
    skipped = []
    for copy, original in _second_copies(tree, images).items():
        images = [name for name in images if not name.startswith(copy)]
        skipped.append(f"{copy} (a second copy of {original or 'the other folders'})")
    if masks := set(_masks(tree, images, ask=keys.layout in (None, "names"))):
        images = [name for name in images if name not in masks]
        skipped.append(f"{len(masks):,} masks, such as {min(masks)}")
    hidden = "(a hidden folder with images; rename it if it is a class)"
    return images, skipped + [f"{folder}/ {hidden}" for folder in sorted(tree.hidden)]


def _matching(images: Sequence[str], pattern: str) -> set[str]:
    """Return the images whose file name or any folder matches a pattern such as `*.png`."""
    spellings = {normalize(form, pattern.strip("/")) for form in ("NFC", "NFD")}
    spellings |= {each.replace("[", "[[]") for each in spellings}  # A bracket may be literal.
    globs = (f"{a}{each}{b}" for each in spellings for a in ("", "*/") for b in ("", "/*"))
    return {name for glob in globs for name in fnmatch.filter(images, glob)}


def _second_copies(tree: Tree, images: Sequence[str]) -> dict[str, str]:
    """Map each folder that is an exact copy of another, as in Dice, to its original."""
    contents: dict[str, dict[str, int]] = defaultdict(dict)
    for name in images:
        parts = name.split("/")
        inner = 3 if len(parts) > 2 and split_named(parts[-3]) else 2
        top = "".join(f"{part}/" for part in parts[:-inner])
        contents[top][name.removeprefix(top)] = tree.sizes[name]
    original, *others = sorted(contents, key=lambda top: (-len(contents[top]), len(top), top))
    copies = {}
    for top in others:
        if not original.startswith(top) and contents[top].items() <= contents[original].items():
            files = tree.read([each + name for each in (top, original) for name in contents[top]])
            with contextlib.suppress(UnreadableImage):
                digests = {name: hashlib.sha256(load()).digest() for name, load in files}
                if all(digests[top + name] == digests[original + name] for name in contents[top]):
                    copies[top] = original
    return copies


def _masks(tree: Tree, images: Sequence[str], ask: bool) -> list[str]:
    """Return the files that are named after an image and have few colours.

    With `ask`, refuse files that look like masks if neither their names nor their folder say so.
    """
    # `kinds` holds pairs of a possible mask and its image, by whether a name says "mask", and by
    # the folder or file pattern that the masks share.
    kinds = defaultdict(list)
    by_stem = group_by(images, stem)
    for name in images:
        folder, base, kind = posixpath.dirname(name), stem(name), suffix(name)
        bare, last = MARK.sub("", base), LAST_WORD.search(base)
        if bare != base and bare in by_stem:
            kinds[True, ""].append((name, by_stem[bare][0]))
        elif len(by_stem[base]) > 1 and FOLDER.search(folder):
            kinds[True, folder].append((name, next(n for n in by_stem[base] if n != name)))
        elif ask and kind in LOSSLESS and last and base[: last.start()] in by_stem:
            kinds[False, f"*{last[0]}{kind}"].append((name, by_stem[base[: last.start()]][0]))
        elif ask and kind in LOSSLESS:
            ends = (by_stem[base][0], by_stem[base][-1])
            others = [other for other in ends if suffix(other) != kind]
            kinds[False, posixpath.join(folder, f"*{kind}")] += [(name, p) for p in others[:1]]
    samples = {key: pairs[:SAMPLES] for key, pairs in kinds.items() if pairs}
    colours = _colours(tree, [n for pairs in samples.values() for pair in pairs for n in pair])
    masks = []
    for (is_named, pattern), pairs in samples.items():
        own, theirs = (max(colours.get(pair[side], 257) for pair in pairs) for side in (0, 1))
        if is_named and own <= MOST_COLOURS and own < theirs:
            masks += [name for name, _ in kinds[is_named, pattern]]
        elif not is_named and own <= FEW_COLOURS and theirs > MOST_COLOURS:
            raise UserError(
                f"{pattern} look like masks: they have few colours, and other images' names. Leave "
                f"them out with {advice(skip=[pattern])}, or keep them by setting `layout` to "
                "folders or table."
            )
    return masks


def _colours(tree: Tree, names: list[str]) -> dict[str, int]:
    """Count colours up to 257. JPEG blurs a mask's edges, so nearly black and white counts as 2."""
    counts = {}
    for name, load in tree.read(names):
        with contextlib.suppress(UnreadableImage):
            image = decode(load())
            pixels = np.asarray(image)
            is_binary = ((pixels < 16) | (pixels > 239)).all(axis=2).mean() > 0.95
            counts[name] = 2 if is_binary else len(image.getcolors(256) or range(257))
    return counts
