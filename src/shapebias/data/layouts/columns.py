"""A label table's header, and which columns hold its ids, labels, groups and splits."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few, suggest
from shapebias.data.layouts.labelled import split_named
from shapebias.data.layouts.matching import Matcher
from shapebias.data.layouts.parsing import SAMPLE_ROWS, TITLE_ROWS, NotATable, Row, parse
from shapebias.spec.config.datasets import LayoutKeys

# These patterns match column titles, in lower case and without spaces or punctuation.
ID_WORDS = re.compile(r"(image|img|photo|picture|file|)(id|name|path|file|filename|)s?")
LABEL_WORDS = re.compile(r"(label|class|category|breed|species|target)(name|)s?")
SECONDARY_WORDS = re.compile(r"diagnosis|dx|disease|findings?|(label|class|category)(id|index)")
SPLIT_WORDS = re.compile(r"split|set|subset|partition")
GROUP_WORDS = re.compile(r"group(id|)")
SUBJECT_WORDS = re.compile(r"(patient|subject|participant|lesion|video|slide)(id|no|number|name|)")
# A measurement is never taken for a class.
MEASURE_WORDS = re.compile(
    r"width|height|size|bytes|format|channels|date|time|licen[cs]e|url|fold$|bbox|^[xwh]$"
    r"|^[xywh]\d$|^[xy](min|max)|^(left|top|right|bottom)$"
)
# The circumstances of an image could be its class, but neither confirm nor contradict its folder.
CIRCUMSTANCE_WORDS = re.compile(
    r"year|month|day|season|source|site|folder|author|photographer|credit|camera|device|scanner"
    r"|note|comment|caption|^age|sex|gender|patient|subject|person|lesion|session|batch|eye$|side$"
    r"|view|angle|pose|weather|light|location|country|city|place|hospital|quality|^is|^has"
)
YES = {"1", "1.0", "1,0", "true"}
BINARY = YES | {"0", "0.0", "0,0", "false", ""}


class Table(NamedTuple):
    rows: list[Row]  # the rows below the header
    titles: list[str]  # the header's cells, which are all empty if there is no header
    id: int
    label: int | None = None
    group: int | None = None
    split: int | None = None
    one_hot: tuple[int, ...] = ()  # a column of 0 and 1 for each class, instead of `label`
    is_guess: bool = False  # whether the label column was taken only because there is no other
    is_secondary: bool = False  # whether folders or file names that agree with it are preferred
    problem: str = ""  # why the table gives no labels
    has_empty_labels: bool = False  # whether a column is titled as labels, but is empty

    @property
    def has_labels(self) -> bool:
        return self.label is not None or bool(self.one_hot)

    @property
    def others(self) -> list[int]:
        return [n for n in range(len(self.titles)) if n not in (self.id, self.group, self.split)]

    @property
    def subject(self) -> int | None:
        """Return the column of patients, lesions or videos, unless there is a group column."""
        others = (n for n in self.others if n != self.label and self.group is None)
        return next((n for n in others if SUBJECT_WORDS.fullmatch(word_of(self.titles[n]))), None)

    def label_in(self, row: Row) -> str:
        if self.label is not None:
            return row(self.label)
        return "|".join(self.titles[n] for n in self.one_hot if row(n).casefold() in YES)

    def could_be_classes(self, column: int, strict: bool) -> bool:
        """Return whether a column has a few repeated values.

        `strict` also rules out circumstances, such as the site or camera, and untitled numbers.
        """
        values = Counter(filter(None, (row(column) for row in self.rows)))
        title, is_alone = word_of(self.titles[column]), len(self.others) == 1
        # Without an `x` beside it, `y` is the usual name for labels.
        is_position = title == "y" and any(word_of(self.titles[n]) == "x" for n in self.others)
        if is_position or MEASURE_WORDS.search(title) or all(map(split_named, values)):
            return False
        is_untitled_number = not (title or is_alone) and all(map(str.isdecimal, values))
        if strict and (is_untitled_number or CIRCUMSTANCE_WORDS.search(title)):
            return False
        return 1 < len(values) <= max(2, values.total() * (0.9 if is_alone and not strict else 0.5))


def open_table(name: str, data: bytes, match: Matcher, keys: LayoutKeys) -> Table:
    sheets = parse(name, data)
    if keys.sheet and "" not in sheets:
        if keys.sheet not in sheets:
            raise UserError(f"{name} has no sheet '{keys.sheet}', only {first_few(sheets, 9)}.")
        sheets = {keys.sheet: sheets[keys.sheet]}
    named = {title: _images_named(rows, match) for title, rows in sheets.items()}
    most = {title: max(counts.values()) for title, counts in named.items() if counts}
    if not most:
        last = (cell for rows in sheets.values() for row in rows[-1:] for cell in row.cells)
        how = _prefix_in(last, match) or "Give the file names a column, beside one for the labels."
        raise NotATable(f"{name} has no column that names the images. {how}")
    title, *others = fitting = [title for title in most if 2 * most[title] > max(most.values())]
    if others:
        raise UserError(f"{name}: the sheets {first_few(fitting)} all list images. Set `sheet`.")
    try:
        return _with_labels(_with_ids(sheets[title], named[title], match, keys), keys)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None


def subject_as_label(tables: Iterable[Table]) -> str | None:
    """Return the title of a guessed label column that seems to identify patients or the like."""
    titles = (table.titles[table.label or 0] for table in tables if table.is_guess)
    return next((title for title in titles if SUBJECT_WORDS.fullmatch(word_of(title))), None)


def word_of(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def _prefix_in(cells: Iterable[str], match: Matcher) -> str:
    """Describe the first cell that adds text to an image's file name, or return an empty string."""
    for cell in cells:
        if (fit := match.inside(cell)) and not (match(cell) or re.search("[,;|]", cell)):
            return f"'{cell}' adds a prefix or suffix to {fit.names[0]}. Remove it in every row."
    return ""


def _images_named(rows: list[Row], match: Matcher) -> Counter[int]:
    """Count the images that each column names, in a sample of the rows or else in them all."""
    for sample in (rows[:: max(1, len(rows) // SAMPLE_ROWS)], rows):
        cells = (cell for row in sample if len(row.cells) > 1 for cell in enumerate(row.cells[:30]))
        if hits := {(n, fit.names[0]) for n, cell in cells if cell and (fit := match(cell))}:
            break
    return Counter(column for column, _ in sorted(hits))


def _cut_header(
    rows: list[Row], ids: list[int], match: Matcher, keys: LayoutKeys
) -> tuple[list[str], list[Row]]:
    """Split a table into its column titles and data rows, and drop any text above the titles."""
    first = next(n for n, row in enumerate(rows) if any(row(c) and match(row(c)) for c in ids))
    given = {word_of(t) for t in (keys.id_column, keys.label_column) if t and not t.isdecimal()}

    def score(number: int) -> tuple[int, int, int]:
        """Rank a row as the header: by its known titles first, and then by its filled cells."""
        words = list(filter(None, map(word_of, rows[number].cells)))
        hits = [w for w in words if w in given or ID_WORDS.fullmatch(w) or LABEL_WORDS.fullmatch(w)]
        return len(hits), len(words), number if hits else -number

    above = [number for number in range(first) if sum(map(bool, rows[number].cells)) > 1]
    if all(score(number)[0] < 2 for number in above):
        # A title such as `Batch,2` may hold an image's id, and then the header comes after it.
        later = (n for n in range(first, TITLE_ROWS) if n < len(rows) / 2 and score(n)[0] > 1)
        above = list(later)[:1] or above
    if not above:
        return [""] * len(rows[first].cells), rows[first:]
    header = max(above, key=score)
    titles = rows[header].cells
    return titles, [row for row in rows[header + 1 :] if row.cells != titles]


def _titled(
    titles: list[str], wanted: str | None, words: re.Pattern[str], among: Iterable[int]
) -> list[int]:
    """Return the columns with the user's title `wanted`, or without one those like `words`."""
    if not wanted:
        return [n for n in among if word_of(titles[n]) and words.fullmatch(word_of(titles[n]))]
    if found := [n for n, title in enumerate(titles) if word_of(title) == word_of(wanted)]:
        return found
    if wanted.isdecimal() and titles[int(wanted) - 1 :][:1] == [""]:
        return [int(wanted) - 1]  # A column with no title goes by its number.
    others = suggest(wanted, filter(None, titles)) if any(titles) else "It has no header."
    raise UserError(f"there is no column '{wanted}'. {others}")


def _ask_for(key: str, titles: list[str], columns: Iterable[int]) -> str:
    options = ", ".join(f"'{titles[n] or n + 1}'" for n in columns)
    return f"cannot tell which column is which; set `{key}` to one of {options}."


def _only(key: str, titles: list[str], columns: list[int]) -> int | None:
    if len(columns) > 1:
        raise UserError(_ask_for(key, titles, columns))
    return columns[0] if columns else None


def _with_ids(rows: list[Row], named: Counter[int], match: Matcher, keys: LayoutKeys) -> Table:
    """Find the header and the column of ids. `named` counts the images that each column names."""
    most = max(named.values())
    likely = [column for column, count in named.items() if 2 * count >= most]
    titles, rows = _cut_header(rows, likely, match, keys)
    likely = [n for n in likely if n < len(titles)]
    likely = [n for n in likely if titles[n]] or likely
    ids = _titled(titles, keys.id_column, ID_WORDS, likely) or likely
    if not keys.id_column:  # A column `id` may only count the rows, if the images are numbered.
        ids += [n for n in likely if n not in ids and named[n] >= 0.9 * most]
    for column in [n for n in ids if named[n]] or likely:
        _check_not_a_counter(Table(rows, titles, column), match)
    fits = ([match(row(n)) for n in ids] for row in rows)
    images = ({tuple(fit.names) if fit else None for fit in each} for each in fits)
    if not ids or (len(ids) > 1 and any(len(different) > 1 for different in images)):
        raise UserError(_ask_for("id_column", titles, ids or range(len(titles))))
    return Table(rows, titles, ids[0])


def _check_not_a_counter(table: Table, match: Matcher) -> None:
    rows = table.rows[:: max(1, len(table.rows) // SAMPLE_ROWS)]
    numbers = {n: row(table.id) for n, row in enumerate(rows) if row(table.id).isdecimal()}
    ids = {n: fit.names for n, number in numbers.items() if (fit := match(number))}
    for column in table.others if ids else ():
        files = {n: fit.names for n, row in enumerate(rows) if (fit := match.inside(row(column)))}
        wrong = [rows[n](column) for n in ids if n in files and set(files[n]).isdisjoint(ids[n])]
        if wrong and 2 * len(files) > len(ids):
            title = table.titles[column] or column + 1
            cause = f"its ids may only count the rows, since '{title}' names other images."
            how = _prefix_in(wrong, match) or f"To use those, set `id_column` to '{title}'."
            raise UserError(f"{cause} {how} If the ids are right, delete '{title}' instead.")


def _with_labels(table: Table, keys: LayoutKeys) -> Table:
    """Find the columns of labels, groups and splits, or note why there are no labels."""
    rows, titles = table.rows, table.titles
    filled = [n for n in table.others if any(row(n) for row in rows)]
    group = _only("group_column", titles, _titled(titles, keys.group_column, GROUP_WORDS, filled))
    split = _only("split_column", titles, _titled(titles, keys.split_column, SPLIT_WORDS, filled))
    titled = _titled(titles, keys.label_column, LABEL_WORDS, table.others)
    labels = [n for n in titled if n in filled]
    if titled and not labels:
        problem = f"its column '{titles[titled[0]]}' is empty."
        return table._replace(problem=problem, has_empty_labels=True)
    table = table._replace(group=group, split=split)
    rest = [n for n in table.others if n in filled]
    binary = tuple(n for n in rest if titles[n] and all(r(n).casefold() in BINARY for r in rows))
    one_hot_rows = sum(sum(row(n).casefold() in YES for n in binary) == 1 for row in rows)
    # One class of a one-hot table may be called `target`.
    is_class = len(binary) > 2 and set(labels) <= set(binary) and one_hot_rows == len(rows)
    if labels and (keys.label_column or not is_class):
        label = _only("label_column", titles, labels)
        return table._replace(label=label, group=None if group == label else group)
    needs_labels = group is None and split is None
    if len(filled) == 1 and needs_labels:
        return table._replace(label=filled[0], is_guess=True)
    ys = [n for n in rest if word_of(titles[n]) == "y" and table.could_be_classes(n, strict=True)]
    labels = _titled(titles, None, SECONDARY_WORDS, rest) or ys
    if len(binary) > 1 and one_hot_rows >= 0.9 * len(rows) and set(labels) <= set(binary):
        return table._replace(one_hot=binary, is_secondary=True)
    if len(labels) == 1 and (labels[0] not in binary or len(binary) < 3):
        return table._replace(label=labels[0], is_secondary=True)
    problem = _ask_for("label_column", titles, table.others)
    if len(binary) > 1:
        problem = (
            f"its columns of 0 and 1 are not one-hot: {len(rows) - one_hot_rows:,} rows have no "
            "class or several. shapebias cannot train on multi-label data."
        )
    return table._replace(problem=problem if needs_labels else "")
