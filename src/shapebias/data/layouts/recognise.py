"""From a tree of files to labelled images: what is left out, read, renamed and checked."""

import fnmatch
import posixpath
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from unicodedata import normalize

from shapebias.common.errors import UserError, first_few, suggest
from shapebias.data.io import names
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.cells import number_in
from shapebias.data.layouts.copies import second_copies
from shapebias.data.layouts.labelled import Labelled, advice, clean, split_named
from shapebias.data.layouts.masks import check_no_class_of_images, find_masks
from shapebias.data.layouts.readings import LastLabels, choose_reading
from shapebias.data.layouts.table_files import LISTS, Tables
from shapebias.spec.config.datasets import LayoutKeys


def find_labelled(
    tree: Tree, keys: LayoutKeys | None = None, last_labels: LastLabels = dict
) -> Labelled:
    given, keys = keys, keys or LayoutKeys()
    images, skipped = _wanted_images(tree, keys.skip)
    if masks := set(find_masks(tree, images, ask=keys.layout in (None, "names"))):
        images = [name for name in images if name not in masks]
        skipped.append(f"{len(masks):,} masks, such as {min(masks)}")
    skipped += [
        f"{folder}/ (a hidden folder with images; rename it if it is a class)"
        for folder in sorted(tree.hidden)
    ]
    found = _read(Tables(tree, images, given), skipped, last_labels)
    if not keys.layout:
        check_no_class_of_images(found)
    _rename(found, keys.rename)
    found.official = found.official or _listed_splits(tree, found) or _folder_splits(found)
    _check_splits_share_classes(found)
    unlabelled = (n for n in images if n not in found.labels and n not in found.rejected)
    for folder, count in sorted(Counter(map(posixpath.dirname, unlabelled)).items()):
        skipped.append(f"{folder}/ ({count:,} unlabelled images)")
    others = tree.sizes.keys() - set(tree.images)
    if others := {name for name in others if posixpath.basename(name) not in found.layout}:
        skipped.append(f"files that are no images: {first_few(others)}")
    found.skipped = skipped
    return found


def _wanted_images(tree: Tree, patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    images, skipped = tree.images, []
    for pattern in patterns:
        spellings = {normalize(kind, pattern.strip("/")) for kind in ("NFC", "NFD")}
        forms = [form for p in spellings for q in (p, _literal(p)) for form in _anywhere(q)]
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


def _read(tables: Tables, skipped: list[str], last_labels: LastLabels) -> Labelled:
    keys = tables.keys
    if keys.names_a_table and not tables.found:
        problems = [*tables.doubts, *(str(fault) for _, fault in tables.unread.values())]
        raise UserError([*problems, "It has keys for a table, but no table. Set `table`."][0])
    reading = choose_reading(tables, last_labels)
    found, extras = reading.found, {}
    for name, columns in tables.found.items():
        # A split that was not asked for would rename the runs of a study that never read this list.
        is_list = names.suffix(name) in LISTS and not (keys.table or keys.split_column)
        gives_more = columns.group is not None or (columns.split is not None and not is_list)
        is_ignored = name in tables.labelling() and not reading.tables  # by `layout`
        if name in reading.tables or not (
            keys.names_a_table or keys.implied_layout in (None, "table")
        ):
            continue
        if gives_more or is_ignored:
            extras[name] = columns if is_ignored else columns._replace(label=None, one_hot=())
        elif names.suffix(name) not in LISTS:
            skipped.append(f"a table ({name} gives no labels)")
    if extras:
        more = tables.read(extras)
        found.groups |= {name: g for name, g in more.groups.items() if name in found.labels}
        found.official |= {name: s for name, s in more.official.items() if name in found.labels}
        found.layout += f", with groups or splits from {first_few(extras)}"
    skipped += [f"a table ({doubt})" for doubt in tables.doubts]
    found.subjects = _subjects(tables, found.labels)
    return found


def _subjects(tables: Tables, labels: Mapping[str, str]) -> dict[str, str]:
    """Return each image's patient or the like, from a column that is titled so."""
    listing = {
        name: columns._replace(group=columns.subject, label=None, one_hot=(), split=None)
        for name, columns in tables.found.items()
        if columns.subject is not None
    }
    named = tables.read(listing).groups if listing else {}
    subjects = {name: subject.casefold() for name, subject in named.items() if name in labels}
    # With no more values than classes, `subject` is only what the images show.
    return subjects if len(set(subjects.values())) > len(set(labels.values())) else {}


def _rename(found: Labelled, rename: Mapping[str, str]) -> None:
    rename = {clean(old): clean(new) for old, new in rename.items()}
    classes = set(found.labels.values())
    for old in rename.keys() - classes:
        raise UserError(f"`rename` has '{old}', which is no class. {suggest(old, classes)}")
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
    trained, others = (
        {found.labels[name] for name, split in found.official.items() if (split == "train") == side}
        for side in (True, False)
    )
    if trained - others and others - trained:
        raise UserError(
            f"Only train has {first_few(trained - others)}, and only the other splits have "
            f"{first_few(others - trained)}. Join classes with `rename:`, or `skip:` some."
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
