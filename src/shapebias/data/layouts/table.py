"""Labels from tables that list the images."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.data.io.names import wrapper_of
from shapebias.data.layouts import columns as finding
from shapebias.data.layouts.cells import same_groups, same_labels
from shapebias.data.layouts.labelled import Labelled, in_test_folder, split_named
from shapebias.data.layouts.matching import Matcher
from shapebias.data.layouts.sheets import Sheet, SheetRow, read_sheets
from shapebias.spec.config.datasets import LayoutKeys


class Entry(NamedTuple):
    looseness: tuple[bool, ...]
    label: str
    group: str
    split: str
    id: str
    place: str


class NoImageListed(UserError):
    pass


def open_table(name: str, data: bytes, match: Matcher, keys: LayoutKeys) -> finding.Columns:
    sheets = read_sheets(name, data)
    if keys.sheet and sheets[0].name is not None:
        titles = [str(sheet.name) for sheet in sheets]
        if not (sheets := [sheet for sheet in sheets if sheet.name == keys.sheet]):
            raise UserError(f"{name} has no sheet '{keys.sheet}', only {first_few(titles, 9)}.")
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
        raise UserError(f"{name}: the sheets {first_few(titles)} all list images. Set `sheet`.")
    # `7.jpg<tab>;a` names its image at either delimiter. The true one also parts the header.
    tied = [sheet for sheet, count in zip(sheets, counts, strict=True) if count == max(counts)]
    sheet: Sheet = max(tied, key=lambda sheet: sum(len(row.cells) > 1 for row in sheet.rows))
    if sheet.fault:
        raise UserError(f"{name}, {sheet.fault}")
    try:
        return finding.find_columns(sheet, match, keys)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None


def from_tables(
    tables: Mapping[str, finding.Columns], images: Sequence[str], match: Matcher
) -> Labelled:
    found = Labelled(f"labels in {', '.join(dict.fromkeys(map(posixpath.basename, tables)))}", {})
    entries: dict[str, list[Entry]] = defaultdict(list)
    rows = [row for name, each in tables.items() for row in _entries(name, each, match, images)]
    labels = same_labels({entry.label for _, entry in rows})
    groups = same_groups({entry.group for _, entry in rows})
    for image, entry in rows:
        if image:
            entries[image].append(
                entry._replace(label=labels[entry.label], group=groups[entry.group])
            )
        else:
            found.orphans[entry.id] = f"a row with no image ({entry.place})"
    listed_folders = {posixpath.dirname(name) for name in entries}
    for name in images:
        if name in entries:
            _settle(name, entries[name], found)
        elif posixpath.dirname(name) in listed_folders or not in_test_folder(name):
            found.rejected[name] = "no row in the label table"
    return found


def own_split(table: str) -> str | None:
    """That of `train.csv`, or of `train/labels.csv`."""
    parts = posixpath.splitext(table)[0].split("/")
    return next(filter(None, map(split_named, reversed(parts[-2:]))), None)


def _entries(
    table: str, columns: finding.Columns, match: Matcher, images: Sequence[str]
) -> Iterator[tuple[str | None, Entry]]:
    wrapper, beside = wrapper_of(images), posixpath.dirname(table) + "/"

    @cache
    def split_of(folder: str) -> str | None:
        return next(filter(None, map(split_named, folder.split("/"))), None)

    def lies_in(name: str) -> str | None:
        return split_of(posixpath.dirname(name.removeprefix(wrapper)))

    fits = [match(row(columns.id)) if row(columns.id) else None for row in columns.rows]
    split_folders = set(map(lies_in, images))
    # Ids often start again in `test/`. Those images are then meant only by rows that say so.
    restart = any(len(set(map(in_test_folder, fit.names))) > 1 for fit in fits if fit)
    for row, fit in zip(columns.rows, fits, strict=True):
        place, key = f"{table}, line {row.number}", row(columns.id)
        label = columns.label_in(row) if columns.has_labels else "any"
        _check_row(row, len(columns.titles), key + label, match, place)
        split = row(columns.split) if columns.split is not None else own_split(table) or ""
        group = row(columns.group) if columns.group is not None else ""
        names, wanted = fit.names if fit else [], split_named(split)
        if not re.search(r"[/\\]", key):
            if wanted and wanted in split_folders and (restart or columns.split is None):
                names = [name for name in names if lies_in(name) in (wanted, None)]
            elif restart:
                names = [name for name in names if not in_test_folder(name)]
        if len(names := [name for name in names if name.startswith(beside)] or names) > 1:
            raise UserError(
                f"{place}: '{key}' fits {first_few(names)}. Write ids with their folder and "
                "extension, leave images out with `skip:`, or ignore the table with "
                "`layout: folders`."
            )
        entry = Entry(fit.looseness if fit else (), label, group, split, key or place, place)
        yield next(iter(names), None), entry


def _check_row(row: SheetRow, width: int, names: str, match: Matcher, place: str) -> None:
    """A quotation mark that is left open swallows the rows after it."""
    later_lines = (line for cell in row.cells for line in cell.splitlines()[1:])
    pieces = (piece for line in later_lines for piece in re.split(r"[,;\t]", line) if piece)
    if len(names.splitlines()) > 1 or any(map(match, pieces)):
        raise UserError(f"{place} has a line break in a cell. Is a quotation mark left open?")
    if any(row.cells[width:]):
        raise UserError(f"{place} has more cells than the header. Quote a name with a comma.")


def _settle(name: str, entries: list[Entry], found: Labelled) -> None:
    """With rows for both `7` and `007`, only the one that fits better speaks of 007.jpg."""
    closest = min(entry.looseness for entry in entries)
    for entry in entries:
        if entry.looseness != closest:
            found.orphans[entry.id] = f"a row with no image ({entry.place})"
    entries = [entry for entry in entries if entry.looseness == closest]
    for part in ("label", "group", "split"):
        if len(values := {repr(getattr(entry, part)) for entry in entries}) > 1:
            found.rejected[name] = f"rows with conflicting {part}s: {first_few(values)}"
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
