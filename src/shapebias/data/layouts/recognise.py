"""Finding the label, group and official split of each image in a folder or archive."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from shapebias.common.errors import UserError, first_few
from shapebias.data.io import names
from shapebias.data.io.formats.dicom import patients_in
from shapebias.data.io.formats.foreign import foreign_format
from shapebias.data.io.formats.parquet import ParquetRows
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.candidates import Candidate
from shapebias.data.layouts.choice import choose
from shapebias.data.layouts.columns import subject_as_label
from shapebias.data.layouts.labelled import Labelled, advice, clean, first_split
from shapebias.data.layouts.parquet_labels import from_parquet
from shapebias.data.layouts.paths import PART
from shapebias.data.layouts.rows import number_in
from shapebias.data.layouts.table_files import LIST_SUFFIXES, Tables
from shapebias.data.layouts.unwanted import wanted_images, without_skipped
from shapebias.spec.config.datasets import LayoutKeys


def find_labelled(
    tree: Tree,
    keys: LayoutKeys | None = None,
    images: list[str] | None = None,
    classes: Collection[str] | None = None,
) -> Labelled:
    """Label a tree's images, or those in `images`. If that is unclear, say which key is needed.

    `classes` is given for a further set, such as an extra test set or an audit's. Such a set takes
    only `skip` and `rename`, and may have just one of these classes.
    """
    takes_keys, keys = keys is not None and classes is None, keys or LayoutKeys()
    images, by_skip = without_skipped(images or tree.images, keys.skip)
    if isinstance(tree, ParquetRows):
        found = from_parquet(tree, images, keys)
        found.skipped += by_skip.values()
        _rename(found, keys.rename)
        return found
    images, skipped = wanted_images(tree, images, keys)
    known = [*classes, *keys.rename] if classes else []
    try:
        tables = Tables(tree, images, keys)
        for name, table in tables.found.items():
            if not takes_keys and subject_as_label([table]):  # Nobody could confirm these classes.
                tables.found[name] = table._replace(label=None, is_guess=False)
        chosen = choose(tables, known, ask_about_columns=takes_keys and not keys.group_column)
    except UserError as error:
        if takes_keys:
            raise
        raise UserError(
            f"{error}\nThese images take no keys for their layout. Instead, give them a folder for "
            "each class and no table, or one labels.csv with only the columns file and label."
        ) from None

    found = chosen.found
    found.skipped = [*by_skip.values(), *skipped]
    if chosen.tables and not (keys.implied_layout or keys.table):
        _name_numbered_classes(found, [*known, *keys.rename])
    _add_groups_and_splits(chosen, tables)
    patients, notes = patients_in(tree, found.labels)
    found.groups, found.notes = found.groups or patients, found.notes + notes
    _rename(found, keys.rename)
    found.official = found.official or _listed_splits(tree, found) or _folder_splits(found)
    _check_splits_share_classes(found)
    found.skipped += _unused_files(found, tree, tables)
    return found


def _name_numbered_classes(found: Labelled, known: Collection[str]) -> None:
    """Name a table's class numbers, unless they are `known`, after folders that match them."""
    numbers = set(found.labels.values())
    if len(numbers) < 2 or any(number_in(label) is None or label in known for label in numbers):
        return
    for level in zip(*(name.split("/")[-2::-1] for name in found.labels), strict=False):
        folders, pairs = set(level), set(zip(level, found.labels.values(), strict=True))
        are_names = not all(f.isdecimal() or PART.fullmatch(f) for f in folders)
        if are_names and len(pairs) == len(folders) == len(numbers):
            found.labels = dict(zip(found.labels, map(clean, level), strict=True))
            found.layout += ", named by their folders"
            return


def _add_groups_and_splits(chosen: Candidate, tables: Tables) -> None:
    """Read groups and splits from the tables that did not supply the labels."""
    found, keys, extras = chosen.found, tables.keys, {}
    if keys.implied_layout in ("folders", "names") and not keys.names_a_table:
        return
    for name, table in tables.found.items():
        is_list = names.suffix(name) in LIST_SUFFIXES
        # The split column of a text or JSON file counts only if a key asks for it.
        gives_split = table.split is not None and (not is_list or keys.table or keys.split_column)
        if name in chosen.tables:
            continue
        if name in tables.with_labels() and not chosen.tables:  # `layout` overrules its labels
            extras[name] = table
        elif gives_split or table.group is not None:
            extras[name] = table._replace(label=None, one_hot=())
        elif not is_list and table.subject is None:
            found.skipped.append(f"a table ({name} gives no labels)")
    if extras:
        more = tables.read(extras)
        found.groups |= {name: g for name, g in more.groups.items() if name in found.labels}
        found.official |= {name: s for name, s in more.official.items() if name in found.labels}
        found.layout += f", with groups or splits from {first_few(extras)}"


def _rename(found: Labelled, rename: Mapping[str, str]) -> None:
    """Apply `rename`, and refuse two other classes that look like spellings of one name."""
    rename = {clean(old): clean(new) for old, new in rename.items()}
    classes = set(found.labels.values())
    found.renamed = rename.keys() & classes
    found.labels = {name: rename.get(label, label) for name, label in found.labels.items()}
    spellings: dict[object, list[str]] = defaultdict(list)
    for label in sorted(classes - rename.keys()):
        number = number_in(label)
        spellings[" ".join(label.casefold().split()) if number is None else number].append(label)
    for first, second, *_ in (alike for alike in spellings.values() if len(alike) > 1):
        raise UserError(
            f"'{first}' and '{second}' could be one class or two. For one, set "
            f"{advice(rename=rename | {first: second})}; for two, "
            f"{advice(rename=rename | {first: first})}."
        )


def _check_splits_share_classes(found: Labelled) -> None:
    trained = {found.labels[name] for name, split in found.official.items() if split == "train"}
    others = {found.labels[name] for name, split in found.official.items() if split != "train"}
    if trained - others and others - trained:
        raise UserError(
            f"Only train has {first_few(trained - others)}, and only the other splits have "
            f"{first_few(others - trained)}. Merge classes with `rename:`, or `skip:` some."
        )


def _folder_splits(found: Labelled) -> dict[str, str]:
    wrapper, splits = names.wrapper_of(list(found.labels) or [""]), {}
    for name, label in found.labels.items():
        folders = name.removeprefix(wrapper).split("/")[:-1]
        if label in folders:  # A class may be called `train`.
            folders.remove(label)
        if split := first_split(folders):
            splits[name] = split
    return splits


def _listed_splits(tree: Tree, found: Labelled) -> dict[str, str]:
    """Read each image's split from meta/train.txt and meta/test.txt (the Food-101 layout)."""
    lists = [n for n in tree.sizes if f"/{n}".endswith(("/meta/train.txt", "/meta/test.txt"))]
    listed: dict[str, str] = {}
    for name, load in tree.read(lists):
        split = posixpath.basename(name).removesuffix(".txt")
        listed |= dict.fromkeys(load().decode(errors="replace").splitlines(), split)
    keys = {name: "/".join(posixpath.splitext(name)[0].split("/")[-2:]) for name in found.labels}
    return {name: listed[key] for name, key in keys.items() if key in listed}


def _unused_files(found: Labelled, tree: Tree, tables: Tables) -> list[str]:
    lines = [f"a table ({error})" for error in tables.passed_over]
    unlabelled = (n for n in tables.images if n not in found.labels and n not in found.rejected)
    for folder, count in sorted(Counter(map(posixpath.dirname, unlabelled)).items()):
        lines.append(f"{folder}/ ({count:,} unlabelled images)")
    others = tree.sizes.keys() - set(tree.images)
    others = {name for name in others if posixpath.basename(name) not in found.layout}
    if others:
        lines.append(f"files that are not images: {first_few(others)}")
    if foreign := foreign_format(others):
        lines.append(foreign)
    return lines
