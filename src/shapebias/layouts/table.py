"""Labels from tables that list the images."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from shapebias.errors import UserError, some
from shapebias.layouts import columns as finding
from shapebias.layouts.labelled import Labelled, in_test_folder, split_named
from shapebias.layouts.matching import Matcher
from shapebias.layouts.sheets import Sheet, read_sheets
from shapebias.study.datasets import Reading


class Entry(NamedTuple):
    looseness: tuple[bool, ...]
    label: str
    group: str
    split: str
    id: str
    place: str


class NoImageListed(UserError):
    pass


def open_table(name: str, data: bytes, match: Matcher, reading: Reading) -> finding.Columns:
    sheets = read_sheets(name, data)
    if reading.sheet and sheets[0].name is not None:
        titles = [str(sheet.name) for sheet in sheets]
        if not (sheets := [sheet for sheet in sheets if sheet.name == reading.sheet]):
            raise UserError(f"{name} has no sheet '{reading.sheet}', only {some(titles, 9)}.")
    counts = [max(map(len, finding.hits(sheet, match).values()), default=0) for sheet in sheets]
    if not any(counts):
        raise NoImageListed(
            f"{name} has no column that names the images, beside one with their labels. "
            "Columns are parted by commas, semicolons or tabs."
        )
    fitting = [
        sheet for sheet, count in zip(sheets, counts, strict=True) if 2 * count > max(counts)
    ]
    if len(fitting) > 1 and fitting[0].name is not None:
        titles = [str(sheet.name) for sheet in fitting]
        raise UserError(f"{name}: the sheets {some(titles)} all list images. Set `sheet`.")
    sheet: Sheet = sheets[counts.index(max(counts))]
    if sheet.fault:
        raise UserError(f"{name}, {sheet.fault}")
    try:
        return finding.find_columns(sheet, match, reading)
    except UserError as error:
        raise type(error)(f"{name}: cannot tell which column is which; {error}") from None


def from_tables(
    tables: Mapping[str, finding.Columns], images: Sequence[str], match: Matcher
) -> Labelled:
    found = Labelled(f"labels in {', '.join(map(posixpath.basename, tables))}", {})
    entries: dict[str, list[Entry]] = defaultdict(list)
    for table, columns in tables.items():
        for image, entry in _entries(table, columns, match, several=len(tables) > 1):
            if image:
                entries[image].append(entry)
            else:
                found.orphans[entry.id] = f"a row with no image ({entry.place})"
    listed_folders = {posixpath.dirname(name) for name in entries}
    for name in images:
        if name in entries:
            _settle(name, entries[name], found)
        elif posixpath.dirname(name) in listed_folders or not in_test_folder(name):
            found.rejected[name] = "no row in the label table"
    return found


def _entries(
    table: str, columns: finding.Columns, match: Matcher, several: bool
) -> Iterator[tuple[str | None, Entry]]:
    own_split = split_named(posixpath.splitext(posixpath.basename(table))[0]) if several else None
    for row in columns.rows:
        place = f"{posixpath.basename(table)}, line {row.number}"
        key, label = row(columns.id), row(columns.label)
        if "\n" in key + label or "\r" in key + label:
            raise UserError(f"{place} has a line break in a cell. Is a quotation mark left open?")
        if any(row.cells[columns.width :]):
            raise UserError(f"{place} has more cells than the header. Quote a name with a comma.")
        split = row(columns.split) if columns.split is not None else own_split or ""
        group = row(columns.group) if columns.group is not None else ""
        fit = match(key) if key else None
        image = _only(fit.names, split_named(split), key, place) if fit else None
        yield image, Entry(fit.looseness if fit else (), label, group, split, key or place, place)


def _only(names: list[str], split: str | None, key: str, place: str) -> str:
    """Ids often start again in `test/`. Those images are meant only by rows that say so."""
    if len(names) > 1 and split:
        names = [n for n in names if split in map(split_named, n.split("/")[:-1])] or names
    if len(names) > 1:
        names = [name for name in names if not in_test_folder(name)] or names
    if len(names) > 1:
        raise UserError(
            f"{place}: '{key}' fits {some(names)}. Write ids with their folder and extension, "
            "leave images out with `skip:`, or ignore the table with `layout: folders`."
        )
    return names[0]


def _settle(name: str, entries: list[Entry], found: Labelled) -> None:
    """With rows for both `7` and `007`, only the one that fits better speaks of 007.jpg."""
    closest = min(entry.looseness for entry in entries)
    for entry in entries:
        if entry.looseness != closest:
            found.orphans[entry.id] = f"a row with no image ({entry.place})"
    entries = [entry for entry in entries if entry.looseness == closest]
    for part in ("label", "group", "split"):
        if len(values := {repr(getattr(entry, part)) for entry in entries}) > 1:
            found.rejected[name] = f"rows with conflicting {part}s: {some(values)}"
            return
    entry = entries[0]
    if not entry.label:
        found.rejected[name] = "its row has no label"
        return
    found.labels[name] = entry.label
    if entry.group:
        found.groups[name] = entry.group
    if split := split_named(entry.split):
        found.official[name] = split
