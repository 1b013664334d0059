"""Segmentation masks, which lie beside the photos and are none."""

import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from shapebias.common.errors import UserError, first_few
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.data.io.names import suffix
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.labelled import Labelled, advice

WORDS = r"masks?|trimaps?|anno(?:t|tations?)?|seg(?:s|mentations?)?|gt|ground_?truths?|labels?"
FOLDER = re.compile(rf"(?i)(?<![a-z])(?:{WORDS})(?![a-z])|segmentation")
# `a_mask` and `mask_a` are surely named after `a`, and `a_lesion` may be.
MARK = re.compile(rf"(?i)[ ._-]+(?:{WORDS})(?:[ _-]?\d+)?$|^(?:{WORDS})[ ._-]+")
LAST_WORD = re.compile(r"(?i)[ ._-]+[a-z]+$")
ONLY_IMAGES = re.compile(r"(?i)(?:jpeg|rgb_?)?im(?:age|g)s")
LOSSLESS = (".png", ".bmp", ".gif", ".tif", ".tiff")
SAMPLES, MOST_COLOURS, FEW_COLOURS = 3, 64, 8


def find_masks(tree: Tree, images: Sequence[str], ask: bool) -> list[str]:
    """A mask is named after a photo, and has far fewer colours. `ask` refuses a doubtful one."""
    stems = {name: posixpath.splitext(posixpath.basename(name))[0] for name in images}
    by_stem, kinds = defaultdict(list), defaultdict(list)
    for name, stem in stems.items():
        by_stem[stem].append(name)
    is_mask_folder = cache(lambda folder: bool(FOLDER.search(folder)))
    for name, stem in stems.items():
        folder, kind = posixpath.dirname(name), suffix(name)
        bare, last = MARK.sub("", stem), LAST_WORD.search(stem)
        if bare != stem and bare in by_stem:
            kinds[True, ""].append((name, by_stem[bare][0]))
        elif is_mask_folder(folder) and len(by_stem[stem]) > 1:
            kinds[True, folder].append((name, next(n for n in by_stem[stem] if n != name)))
        elif ask and kind in LOSSLESS and last and stem[: last.start()] in by_stem:
            kinds[False, f"*{last[0]}{kind}"].append((name, by_stem[stem[: last.start()]][0]))
        elif ask and kind in LOSSLESS:
            ends = (by_stem[stem][0], by_stem[stem][-1])
            others = [other for other in ends if suffix(other) != kind]
            kinds[False, posixpath.join(folder, f"*{kind}")] += [(name, p) for p in others[:1]]
    samples = {key: pairs[:SAMPLES] for key, pairs in kinds.items() if pairs}
    colours = _colours(
        tree, [name for pairs in samples.values() for pair in pairs for name in pair]
    )
    masks = []
    for (is_named, pattern), pairs in samples.items():
        own, theirs = (max(colours.get(pair[side], 257) for pair in pairs) for side in (0, 1))
        if is_named and own <= MOST_COLOURS and own < theirs:
            masks += [name for name, _ in kinds[is_named, pattern]]
        elif not is_named and own <= FEW_COLOURS and theirs > MOST_COLOURS:
            raise UserError(
                f"{pattern} look like masks: they have few colours, and the names of photos. Leave "
                f"them out with {advice(skip=[pattern])}, or keep them by setting `layout` to "
                "folders or table."
            )
    return masks


def check_no_class_of_images(found: Labelled) -> None:
    classes = set(found.labels.values())
    if found.layout == "class folders" and (generic := set(filter(ONLY_IMAGES.fullmatch, classes))):
        raise UserError(
            f"The folder {min(generic)} is hardly a class, so {first_few(classes - generic)} may "
            f"hold masks. Leave those out with {advice(skip=sorted(classes - generic))}, or take "
            f"all as classes with {advice(layout='folders')}."
        )


def _colours(tree: Tree, names: list[str]) -> dict[str, int]:
    """A JPEG blurs a mask's edges, so one that is nearly all black and white counts as two."""
    counts = {}
    for name, load in tree.read(names):
        with contextlib.suppress(UnreadableImage):
            image = decode(load())
            pixels = np.asarray(image)
            is_binary = ((pixels < 16) | (pixels > 239)).all(axis=2).mean() > 0.95
            counts[name] = 2 if is_binary else len(image.getcolors(256) or range(257))
    return counts
