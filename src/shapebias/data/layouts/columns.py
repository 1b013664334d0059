"""Finding a label table's header and columns, by what its cells match."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from shapebias.common.errors import UserError, suggest
from shapebias.data.layouts.labelled import split_named
from shapebias.data.layouts.matching import Matcher
from shapebias.data.layouts.sheets import Sheet, SheetRow
from shapebias.spec.config.datasets import LayoutKeys

ID_WORDS = re.compile(r"(image|img|photo|picture|file|)(id|name|path|file|filename|)s?")
LABEL_WORDS = re.compile(r"(label|class|category|breed|species|target)(name|)s?")
SPLIT_WORDS = re.compile(r"split|set|subset|partition")
# Less sure than those, so they count only where class folders or names do not agree with them.
OTHER_LABEL_WORDS = re.compile(r"diagnosis|dx|disease|findings?|(label|class|category)(id|index)")
MEASURE_WORDS = re.compile(
    r"width|height|size|bytes|format|channels|date|time|licen[cs]e|url|fold$|bbox|^[xywh]\d?$"
    r"|^[xy](min|max)|^(left|top|right|bottom)$"
)
# These may be classes too, but cast no doubt on plain class folders.
CIRCUMSTANCE_WORDS = re.compile(
    r"year|month|day|season|source|site|folder|author|photographer|credit|camera|device|scanner"
    r"|note|comment|caption|^age|sex|gender|patient|subject|person|lesion|session|batch|eye$|side$"
    r"|view|angle|pose|weather|light|location|country|city|place|hospital|quality|^is|^has"
)
YES = {"1", "1.0", "1,0", "true"}
BINARY = YES | {"0", "0.0", "0,0", "false", ""}
GROUP_WORDS = re.compile(r"group(id|)")
# The default split keeps these together, though no key names the column.
SUBJECT_WORDS = re.compile(r"(patient|subject|participant|lesion|video|slide)(id|no|number|name|)")
TITLE_ROWS = 10
SAMPLE = 200  # rows, spread over the table


class Columns(NamedTuple):
    rows: list[SheetRow]  # below the header
    titles: list[str]
    id: int
    label: int | None = None
    group: int | None = None
    split: int | None = None
    one_hot: tuple[int, ...] = ()  # instead of `label`: a column of 0 and 1 for each class
    is_guess: bool = False  # the label column is merely the only one left
    is_second_choice: bool = False  # class folders or names that agree with it name the classes
    doubt: str = ""  # why it gives nothing
    is_multi_label: bool = False
    lacks_a_choice: bool = False  # of the label column, which is all that is wrong with it

    @property
    def is_titled_as_labels(self) -> bool:
        return self.label is not None and bool(
            LABEL_WORDS.fullmatch(_word(self.titles[self.label]))
        )

    @property
    def has_labels(self) -> bool:
        return self.label is not None or bool(self.one_hot)

    def label_in(self, row: SheetRow) -> str:
        if self.label is not None:
            return row(self.label)
        return "|".join(self.titles[n] for n in self.one_hot if row(n).casefold() in YES)

    def name_of(self, column: int) -> str:
        """As `label_column` takes it."""
        return self.titles[column] or str(column + 1)

    @property
    def others(self) -> list[int]:
        return [n for n in range(len(self.titles)) if n not in (self.id, self.group, self.split)]

    @property
    def subject(self) -> int | None:
        """The column of patients or the like, if the table has one beside its labels."""
        others = (n for n in self.others if n != self.label and self.group is None)
        return next((n for n in others if SUBJECT_WORDS.fullmatch(_word(self.titles[n]))), None)

    def could_be_classes(self, column: int, against_a_guess: bool = True) -> bool:
        values = Counter(filter(None, (row(column) for row in self.rows)))
        title = _word(self.titles[column])
        if len(values) < 2 or MEASURE_WORDS.search(title) or all(map(split_named, values)):
            return False
        if against_a_guess:
            share = 0.9 if len(self.others) == 1 else 0.5
            return len(values) <= max(2, share * values.total())
        is_bare_number = not title and len(self.others) > 1 and all(map(str.isdecimal, values))
        is_about = is_bare_number or CIRCUMSTANCE_WORDS.search(title)
        return not is_about and len(values) <= max(2, values.total() / 2)


def _word(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def hits(sheet: Sheet, match: Matcher) -> dict[int, set[str]]:
    """For each column that names images, those that a sample of the rows name."""
    found: dict[int, set[str]] = {}
    for stride in (max(1, len(sheet.rows) // SAMPLE), 1):
        for row in sheet.rows[::stride]:
            for column, cell in enumerate(row.cells[:30] if len(row.cells) > 1 else ()):
                if cell and (fit := match(cell)):
                    found.setdefault(column, set()).add(fit.names[0])
        if found or stride == 1:
            break
    return found


def find_columns(sheet: Sheet, match: Matcher, keys: LayoutKeys) -> Columns:
    named = hits(sheet, match)
    most = max(map(len, named.values()))
    candidates = [column for column, images in named.items() if 2 * len(images) >= most]
    header, rows = _cut_header(sheet.rows, candidates, match, keys)
    titles = header.cells if header else [""] * len(rows[0].cells)

    def choose(key: str, words: re.Pattern[str], among: Collection[int]) -> list[int]:
        if wanted := getattr(keys, key):
            if found := [n for n, title in enumerate(titles) if _word(title) == _word(wanted)]:
                return found
            if wanted.isdecimal() and not "".join(titles[int(wanted) - 1 :][:1] or "?"):
                return [int(wanted) - 1]  # a column with no title goes by its number
            others = suggest(wanted, filter(None, titles)) if header else "It has no header."
            raise UserError(f"`{key}` is '{wanted}', and there is no such column. {others}")
        return [n for n in among if _word(titles[n]) and words.fullmatch(_word(titles[n]))]

    def which(key: str, found: list[int]) -> str:
        options = ", ".join(f"'{titles[n]}'" for n in found or range(len(titles)) if titles[n])
        fix = f"set `{key}` to one of {options}" if options else "add a header row"
        return f"cannot tell which column is which; {fix}."

    def one(key: str, found: list[int]) -> int:
        if len(found) != 1:
            raise UserError(which(key, found))
        return found[0]

    candidates = [n for n in candidates if n < len(titles)]
    candidates = [n for n in candidates if titles[n]] or candidates
    ids = choose("id_column", ID_WORDS, candidates) or candidates
    if not keys.id_column:  # `id` may only count the rows, and images may be numbered too
        ids += [n for n in candidates if n not in ids and len(named[n]) >= 0.9 * most]
    if ids and all(_same_images(rows, ids[0], other, match) for other in ids[1:]):
        ids = ids[:1]
    id_column = one("id_column", ids)
    others = [n for n in range(len(titles)) if n != id_column]
    filled = [n for n in others if any(row(n) for row in rows)]
    group, split = (
        one(key, found) if (found := choose(key, words, filled)) else None
        for key, words in (("group_column", GROUP_WORDS), ("split_column", SPLIT_WORDS))
    )
    titled = choose("label_column", LABEL_WORDS, others)
    labels = [n for n in titled if n in filled]
    columns = Columns(rows, titles, id_column, None, group, split)
    if titled and not labels:
        return Columns(rows, titles, id_column, doubt=f"its column '{titles[titled[0]]}' is empty.")
    rest = [n for n in filled if n not in (group, split)]
    binary = tuple(n for n in rest if titles[n] and all(r(n).casefold() in BINARY for r in rows))
    ones = Counter(sum(row(n).casefold() in YES for n in binary) for row in rows if binary)
    # A class of a one-hot table may be called `target`.
    is_one_of_them = len(binary) > 2 and set(labels) <= set(binary) and ones[1] == len(rows)
    if labels and (keys.label_column or not is_one_of_them):
        label = one("label_column", labels)
        return columns._replace(label=label, group=None if group == label else group)
    if len(filled) == 1 and {group, split} == {None}:
        return columns._replace(label=filled[0], is_guess=True)
    labels = choose("label_column", OTHER_LABEL_WORDS, rest)
    if len(binary) > 1 and ones[1] >= 0.9 * len(rows) and set(labels) <= set(binary):
        return columns._replace(one_hot=binary, is_second_choice=True)
    if len(labels) == 1 and (labels[0] not in binary or len(binary) < 3):
        return columns._replace(label=labels[0], is_second_choice=True)
    if len(binary) > 1 and {group, split} == {None}:
        return columns._replace(
            doubt=f"its columns of 0 and 1 are not one-hot: {len(rows) - ones[1]:,} rows have no "
            "class or several. shapebias cannot train on multi-label data.",
            is_multi_label=True,
        )
    doubt = which("label_column", []) if {group, split} == {None} else ""
    return columns._replace(doubt=doubt, lacks_a_choice=True)


def _cut_header(
    rows: list[SheetRow], ids: list[int], match: Matcher, keys: LayoutKeys
) -> tuple[SheetRow | None, list[SheetRow]]:
    """Titles may stand above the header, and rows for missing images below it."""
    first = next(n for n, row in enumerate(rows) if any(row(c) and match(row(c)) for c in ids))
    given = {
        _word(title)
        for title in (keys.id_column, keys.label_column)
        if title and not title.isdecimal()
    }

    def selection_score(number: int) -> tuple[int, int, int]:
        words = [_word(cell) for cell in rows[number].cells if _word(cell)]
        known = sum(
            w in given or bool(ID_WORDS.fullmatch(w) or LABEL_WORDS.fullmatch(w)) for w in words
        )
        return known, len(words), number if known else -number

    above = [number for number in range(first) if sum(map(bool, rows[number].cells)) > 1]
    # A title such as `Batch 2` may hold a cell that is also an image's id.
    late = (n for n in range(first, min(len(rows), TITLE_ROWS)) if selection_score(n)[0] > 1)
    if not above or selection_score(max(above, key=selection_score))[0] < 2:
        above = [number for number in late if number < len(rows) / 2][:1] or above
    if not above:
        return None, rows[first:]
    number = max(above, key=selection_score)
    return rows[number], [row for row in rows[number + 1 :] if row.cells != rows[number].cells]


def _same_images(rows: list[SheetRow], first: int, second: int, match: Matcher) -> bool:
    fits = ((match(row(first)), match(row(second))) for row in rows)
    return all((a and a.names) == (b and b.names) for a, b in fits)
