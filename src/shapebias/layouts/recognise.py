"""Choosing among the layouts. Where two readings disagree, the user decides."""

import fnmatch
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from shapebias.data import names
from shapebias.data.images import UnreadableImage
from shapebias.data.trees import Tree
from shapebias.errors import UserError, some, suggest
from shapebias.layouts import columns, file_names, table
from shapebias.layouts.copies import second_copies
from shapebias.layouts.folders import from_folders
from shapebias.layouts.labelled import Labelled, clean, split_named
from shapebias.layouts.matching import Matcher
from shapebias.study.datasets import Reading

HOW_TO_LABEL = (
    "Put them in one folder per class, name them like cat.12.jpg, or add a table with the "
    "columns id and label."
)


def find_labelled(tree: Tree, reading: Reading | None = None) -> Labelled:
    reading = reading or Reading()
    images, skipped = _wanted_images(tree, reading.skip)
    found = _choose(tree, images, reading, skipped)
    _rename(found, reading.rename)
    found.official = found.official or _listed_splits(tree, found) or _folder_splits(found)
    unlabelled = (n for n in images if n not in found.labels and n not in found.rejected)
    for folder, count in sorted(Counter(map(posixpath.dirname, unlabelled)).items()):
        skipped.append(f"{folder}/ ({count:,} unlabelled images)")
    others = tree.sizes.keys() - set(tree.images)
    if others := {name for name in others if posixpath.basename(name) not in found.layout}:
        skipped.append(f"files that are no images: {some(others)}")
    found.skipped = skipped
    return found


def _wanted_images(tree: Tree, patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    images, skipped = tree.images, []
    for pattern in patterns:
        forms = [form for p in {pattern, _literal(pattern)} for form in _anywhere(p.strip("/"))]
        left_out = {name for form in forms for name in fnmatch.filter(tree.images, form)}
        if not left_out:
            raise UserError(f"`skip` has '{pattern}', which matches no image.")
        images = [name for name in images if name not in left_out]
        skipped.append(f"{pattern} ({len(left_out):,} images, by `skip`)")
    if not images:
        raise UserError("`skip` leaves no image.")
    for copy, original in second_copies(tree, images).items():
        images = [name for name in images if not name.startswith(copy)]
        skipped.append(f"{copy} (a second copy of {original or 'the other folders'})")
    return images, skipped


def _literal(pattern: str) -> str:
    return pattern.replace("[", "[[]")


def _anywhere(pattern: str) -> list[str]:
    return [f"{above}{pattern}{below}" for above in ("", "*/") for below in ("", "/*")]


def _choose(tree: Tree, images: list[str], reading: Reading, skipped: list[str]) -> Labelled:
    layout = reading.implied_layout
    doubts: list[UserError] = []
    readings: dict[str, Labelled | None] = {}
    if layout in (None, "table"):
        readings["table"] = _from_table(tree, images, reading, doubts)
    if layout in (None, "folders"):
        try:
            readings["folders"] = from_folders(images, reading.class_folder)
        except UserError:
            if not readings.get("table"):
                raise
    if layout in (None, "names"):
        last_resort = not doubts and not any(readings.values())
        pattern = reading.label_pattern or (
            file_names.NUMBERED if last_resort else file_names.DOTTED
        )
        readings["names"] = file_names.from_names(images, pattern)
    possible = {key: found for key, found in readings.items() if found}
    if not possible:
        folders = some({posixpath.dirname(name) or "the folder itself" for name in images})
        how = f" with `layout: {layout}`" if layout else ""
        raise (
            doubts
            or [
                UserError(
                    f"Cannot tell the classes of the images in {folders}{how}. {HOW_TO_LABEL}"
                )
            ]
        )[0]
    (key, found), *rivals = possible.items()
    for other_key, other in rivals:
        if name := _disagreement(found.labels, other.labels):
            raise UserError(
                f"Two readings are possible: {name} is '{found.labels[name]}' by the "
                f"{found.layout}, and '{other.labels[name]}' by the {other.layout}. "
                f"Set `layout: {key}` or `layout: {other_key}`."
            )
    skipped += [f"a table ({doubt})" for doubt in doubts]
    return found


def _disagreement(first: Mapping[str, str], second: Mapping[str, str]) -> str | None:
    """An image that shows them to sort images differently. `cat` against `Cats` does not."""
    pairs = {(first[name], second[name]): name for name in sorted(first.keys() & second.keys())}
    lefts, rights = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    clashes = [
        (a, b) for a, b in pairs if lefts[a] > 1 or rights[b] > 1 or (a != b and a in rights)
    ]
    return pairs[max(clashes, key=lambda pair: pair[0] != pair[1])] if clashes else None


def _from_table(
    tree: Tree, images: list[str], reading: Reading, doubts: list[UserError]
) -> Labelled | None:
    files = dict(_table_files(tree, reading))
    if not files:
        return None
    match, tables = Matcher(images), {}
    for name, data in files.items():
        try:
            tables[name] = table.open_table(name, data, match, reading)
        except (table.NoImageListed, columns.NoLabelColumn) as error:
            if reading.table or "label" in posixpath.basename(name).lower():
                raise type(error)(f"{error} {_OR_IGNORE * (not reading.table)}".strip()) from None
            doubts.append(error)
        except UserError as error:
            raise UserError(f"{error} {_OR_IGNORE * (not reading.table)}".strip()) from None
    stems = [posixpath.splitext(posixpath.basename(name))[0] for name in tables]
    splits = {split_named(stem) for stem in stems} - {None}
    if len(tables) > 1 and not reading.table and len(splits) < len(tables):
        raise UserError(f"Several tables list the images: {some(tables)}. Set `table`.")
    return table.from_tables(tables, images, match) if tables else None


_OR_IGNORE = "(`layout: folders` or `layout: names` ignores tables.)"


def _table_files(tree: Tree, reading: Reading) -> Iterator[tuple[str, bytes]]:
    inside = [
        name
        for name in tree.sizes
        if names.suffix(name) in names.TABLE_SUFFIXES and "submission" not in name.lower()
    ]
    if reading.table:
        inside = []
        for wanted in reading.table:
            fits = [name for name in tree.sizes if f"/{name}".endswith(f"/{wanted.as_posix()}")]
            if fits:
                inside.append(min(fits, key=len))
            elif wanted.is_file():
                yield wanted.name, wanted.read_bytes()
            else:
                raise UserError(
                    f"The table {wanted} is neither in {tree.root} nor in {Path.cwd()}."
                )
    for name, load in tree.read(inside):
        try:
            yield name, load()
        except UnreadableImage as error:
            raise UserError(f"{name}: {error}") from error


def _rename(found: Labelled, rename: Mapping[str, str]) -> None:
    rename = {clean(old): clean(new) for old, new in rename.items()}
    classes = set(found.labels.values())
    for old in rename.keys() - classes:
        raise UserError(f"`rename` has '{old}', which is no class. {suggest(old, classes)}")
    found.labels = {name: rename.get(label, label) for name, label in found.labels.items()}
    spellings = defaultdict(list)
    for label in sorted(classes - rename.keys()):
        spellings[" ".join(label.casefold().split())].append(label)
    for first, second, *_ in (alike for alike in spellings.values() if len(alike) > 1):
        raise UserError(
            f"'{first}' and '{second}' could be one class or two. For one, set "
            f"`rename: {{'{first}': '{second}'}}`; for two, `rename: {{'{first}': '{first}'}}`."
        )


def _folder_splits(found: Labelled) -> dict[str, str]:
    wrapper, splits = names.wrapper_of(list(found.labels) or [""]), {}
    for name, label in found.labels.items():
        folders = name.removeprefix(wrapper).split("/")[:-1]
        if label in folders:  # a class may be called `train`
            folders.remove(label)
        if split := next(filter(None, map(split_named, folders)), None):
            splits[name] = split
    return splits


def _listed_splits(tree: Tree, found: Labelled) -> dict[str, str]:
    """Food-101 lists its own split in meta/train.txt and meta/test.txt."""
    lists = [n for n in tree.sizes if f"/{n}".endswith(("/meta/train.txt", "/meta/test.txt"))]
    listed = {
        line: posixpath.basename(name).removesuffix(".txt")
        for name, load in tree.read(lists)
        for line in load().decode(errors="replace").splitlines()
    }
    keys = {name: "/".join(posixpath.splitext(name)[0].split("/")[-2:]) for name in found.labels}
    return {name: listed[key] for name, key in keys.items() if key in listed}
