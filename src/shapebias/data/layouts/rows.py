"""Each image's label, group and split, from the rows of label tables."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from statistics import median
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.data.io.names import wrapper_of
from shapebias.data.layouts.columns import Table
from shapebias.data.layouts.labelled import Labelled, advice, first_split, split_named
from shapebias.data.layouts.matching import Matcher
from shapebias.data.layouts.parsing import Row
from shapebias.data.layouts.paths import in_test_folder, lacking_labels
from shapebias.spec.config.datasets import LayoutKeys

NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?(?:[eE][+-]?\d{1,3})?")
INTEGER = re.compile(r"(-?\d+)[.,]0+")
# These cells mark a missing value.
MARKER = re.compile(
    r"(?i)#(?:n/?a|nv|null|ref|value|name|num|div/0)[!?]?|nan|nat|n/a|n\.a\.?|<na>|\(?null\)?|\\n"
    r"|unlabell?ed|undefined|\(blank\)"
)
PUNCTUATION = re.compile(r"\?+|[-\u2013\u2014]+|\.")
# These cells mark a missing value in some datasets, and are a class in others.
DOUBTFUL = re.compile(r"NA|na|None|NONE|-(?:1|99+)(?:\.0)?|(?i:missing)")
LIST, SPACES = re.compile(r"\s*(?:[|;,&]|(?<!\d)[+/])\s*"), re.compile(r"\s+")


class Entry(NamedTuple):
    """What one row of a label table says about an image."""

    looseness: tuple[bool, ...]  # how far the id is from the image's exact name; see `Match`
    label: str
    group: str
    split: str
    id: str
    place: str  # the table and line, for messages


def from_tables(
    tables: Mapping[str, Table], images: Sequence[str], match: Matcher, keys: LayoutKeys
) -> Labelled:
    found = Labelled(f"labels in {', '.join(dict.fromkeys(map(posixpath.basename, tables)))}", {})
    entries: dict[str, list[Entry]] = defaultdict(list)
    rows = [row for name, each in tables.items() for row in entries_in(name, each, match, images)]
    labels = _same_labels({entry.label for _, entry in rows})
    groups = _same_groups({entry.group for _, entry in rows})
    for image, entry in rows:
        entry = entry._replace(label=labels[entry.label], group=groups[entry.group])
        if image:
            entries[image].append(entry)
        else:
            found.orphans[entry.id] = f"a row with no image ({entry.place})"
    markers = _markers({entry.label for own in entries.values() for entry in own} - {""}, keys)
    listed_folders = {posixpath.dirname(name) for name in entries}
    unlisted = set(lacking_labels(images, entries))
    for name in images:
        if name in entries:
            _settle(name, entries[name], markers, found)
        elif name in unlisted or posixpath.dirname(name) in listed_folders:
            found.rejected[name] = "no row in the label table"
    return found


def split_of_table(file: str) -> str | None:
    """Return the split that a table's path names, as in `train.csv` or `train/labels.csv`."""
    return first_split(reversed(posixpath.splitext(file)[0].split("/")[-2:]))


def entries_in(
    file: str, table: Table, match: Matcher, images: Sequence[str]
) -> Iterator[tuple[str | None, Entry]]:
    """Yield for each row the image that it refers to, if any, and its values."""
    wrapper, beside = wrapper_of(images), posixpath.dirname(file) + "/"
    lies_in = {name: first_split(name.removeprefix(wrapper).split("/")[:-1]) for name in images}
    fits = [match(row(table.id)) if row(table.id) else None for row in table.rows]
    split_folders = set(lies_in.values())
    # If the ids restart in `test/`, a row means a test image only if its path or split says so.
    restart = any(len(set(map(in_test_folder, fit.names))) > 1 for fit in fits if fit)
    for row, fit in zip(table.rows, fits, strict=True):
        place, key = f"{file}, line {row.number}", row(table.id)
        label = table.label_in(row) if table.has_labels else "any"
        _check_row(row, len(table.titles), key + label, match, place)
        split = row(table.split) if table.split is not None else split_of_table(file) or ""
        group = row(table.group) if table.group is not None else ""
        names, wanted = fit.names if fit else [], split_named(split)
        if not re.search(r"[/\\]", key):
            if wanted and wanted in split_folders and (restart or table.split is None):
                names = [name for name in names if lies_in[name] in (wanted, None)]
            elif restart:
                names = [name for name in names if not in_test_folder(name)]
        names = [name for name in names if name.startswith(beside)] or names
        if len(names) > 1:
            raise UserError(
                f"{place}: '{key}' fits {first_few(names)}. Write ids with their folder and "
                "extension, leave images out with `skip:`, or ignore the table with "
                "`layout: folders`."
            )
        entry = Entry(fit.looseness if fit else (), label, group, split, key or place, place)
        yield next(iter(names), None), entry


def _check_row(row: Row, width: int, names: str, match: Matcher, place: str) -> None:
    later_lines = (line for cell in row.cells for line in cell.splitlines()[1:])
    pieces = (piece for line in later_lines for piece in re.split(r"[,;\t]", line) if piece)
    if len(names.splitlines()) > 1 or any(map(match, pieces)):
        raise UserError(f"{place} has a line break in a cell. Is a quotation mark left open?")
    if any(row.cells[width:]):
        raise UserError(f"{place} has more cells than the header. Quote any cell with a comma.")


def _settle(name: str, entries: list[Entry], markers: set[str], found: Labelled) -> None:
    """Label an image by its most exact rows, as 007.jpg by `007` and not `7`, if they agree."""
    closest = min(entry.looseness for entry in entries)
    for entry in entries:
        if entry.looseness != closest:
            found.orphans[entry.id] = f"a row with no image ({entry.place})"
    entries = [entry for entry in entries if entry.looseness == closest]
    for part in ("label", "group", "split"):
        values = {repr(getattr(entry, part)) for entry in entries}
        if len(values) > 1:
            found.rejected[name] = f"rows with conflicting {part}s: {first_few(values)}"
            return
    entry = entries[0]
    if not entry.label:
        found.rejected[name] = "its row has no label"
    elif entry.label in markers:
        found.rejected[name] = f"its label '{entry.label}' marks a missing value"
    else:
        found.labels[name] = entry.label
        if entry.group:
            found.groups[name] = entry.group
        if split := split_named(entry.split):
            found.official[name] = split


def number_in(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def _same_labels(labels: Collection[str]) -> dict[str, str]:
    """Map `3.0` to `3` if both occur, since integers beside a gap are often saved as floats."""
    integers = {label: INTEGER.fullmatch(label) for label in labels}
    return {label: m[1] if m and m[1] in labels else label for label, m in integers.items()}


def _same_groups(groups: Iterable[str]) -> dict[str, str]:
    """Map an id's spellings, such as `3`, `03` and `3.0`, to one, and a missing value to ""."""
    first: dict[object, str] = {}
    same = {}
    for group in sorted(groups, key=lambda group: (len(group), group)):
        number = number_in(group)
        is_integer = number is not None and number == number.to_integral()  # 1.1 and 1.10 differ.
        key = number if is_integer else " ".join(group.split())
        same[group] = "" if MARKER.fullmatch(group) else first.setdefault(key, group)
    return same


def _markers(labels: set[str], keys: LayoutKeys) -> set[str]:
    """Return the labels that stand for a missing value, such as `N/A`, unless `rename` has them."""
    are_characters = 2 * sum(len(label) == 1 for label in labels) > len(labels) + 1
    markers = {*keys.missing, *filter(MARKER.fullmatch, labels)}
    if not are_characters and labels != {"+", "-"}:
        markers.update(filter(PUNCTUATION.fullmatch, labels))
    return markers - keys.rename.keys()


def check_labels(found: Labelled, keys: LayoutKeys) -> None:
    """Refuse a rare label that may mean "missing", and images with several labels."""
    counts = Counter(found.labels.values())
    for label in sorted(counts.keys() - keys.rename.keys()):
        is_doubtful = DOUBTFUL.fullmatch(label) or PUNCTUATION.fullmatch(label)
        others = [count for other, count in counts.items() if is_doubtful and other != label]
        if len(others) > 1 and 2 * counts[label] <= median(others):
            raise UserError(
                f"'{label}' could mark a missing label, or be a class. For the first, set "
                f"{advice(missing=[*keys.missing, label])}; for a class, "
                f"{advice(rename=keys.rename | {label: label})}."
            )
    combined = _combinations(counts.keys() - keys.rename.keys())
    if combined and not keys.combined_labels:
        raise UserError(
            f"This looks like multi-label data: {first_few(map(repr, combined))} combine other "
            "labels, and shapebias gives each image one class. Give each image one label, or make "
            f"a class of every combination with {advice(combined_labels=True)}."
        )


def _combinations(labels: Collection[str]) -> list[str]:
    """Return labels like `sea sun`, if `sea` and `sun` are classes too, but not `red apple`."""
    for separator in (LIST, SPACES):
        words = {label: separator.split(re.sub(r"[][{}'\"]", "", label)) for label in labels}
        alone = {parts[0] for parts in words.values() if len(parts) == 1}
        several = {label: parts for label, parts in words.items() if len(parts) > 1}
        holders = Counter(word for parts in words.values() for word in set(parts))
        places = Counter(w for w, _ in {(w, n) for p in words.values() for n, w in enumerate(p)})
        sure = [label for label, parts in several.items() if set(parts) <= alone]
        anchors = alone | {word for word in places if separator is LIST and places[word] > 1}
        shared = {word for word in holders if word and holders[word] > 1}
        likely = [label for label, p in several.items() if set(p) <= shared and set(p) & anchors]
        if separator is LIST:
            barred = [name for name in several if "|" in name and alone]
            if found := sorted({*sure, *likely, *barred}):
                return found
        # Among many class names of several words, a few look like combinations by chance.
        elif 10 * len(sure) >= len(labels) or 3 * len(likely) >= len(labels):
            return sorted({*sure, *likely})
    return []
