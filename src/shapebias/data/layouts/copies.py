"""Downloads that hold the whole dataset twice, as Dice's does."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Sequence

from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.labelled import split_named


def second_copies(tree: Tree, images: Sequence[str]) -> dict[str, str]:
    """Folders whose class folders repeat another's, name for name and byte for byte."""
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
            digests = _digests(tree, [t + name for t in (top, original) for name in contents[top]])
            if all(digests[top + name] == digests[original + name] for name in contents[top]):
                copies[top] = original
    return copies


def _digests(tree: Tree, names: Sequence[str]) -> dict[str, bytes | None]:
    digests: dict[str, bytes | None] = dict.fromkeys(names)
    for name, load in tree.read(names):
        with contextlib.suppress(UnreadableImage):
            digests[name] = hashlib.sha256(load()).digest()
    return digests
