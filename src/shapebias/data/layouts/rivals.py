"""A reading of a dataset's classes, and the table columns that would read it otherwise."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.data.layouts.columns import Columns
from shapebias.data.layouts.labelled import Labelled, advice
from shapebias.data.layouts.table_files import OR_IGNORE, Tables


class Reading(NamedTuple):
    keys: dict[str, object]  # that select it
    found: Labelled
    is_weak: bool = False  # a guess, which a label column overrules
    tables: tuple[str, ...] = ()  # that it comes from

    def __str__(self) -> str:
        classes = first_few(set(self.found.labels.values()))
        return f"{advice(**self.keys)} gives {classes} ({self.found.layout})"


def ways_to_read(tables: Tables) -> Iterator[tuple[str, Columns, dict[str, Columns]]]:
    """Each table, with itself as it would be read by each column that may hold the labels."""
    for name, columns in tables.found.items():
        others = {columns.name_of(n): columns._replace(label=n) for n in columns.others}
        yield name, columns, {"": columns} if columns.has_labels else others


def rivals_of(own: Reading | None, tables: Tables) -> list[Reading]:
    """The columns that sort most images into other classes, unless one agrees with `own`."""
    by_title: dict[str, dict[str, Columns]] = defaultdict(dict)
    is_guess = not own or own.is_weak
    for name, columns, ways in ways_to_read(tables):
        has_empty_labels = columns.doubt and not columns.lacks_a_choice
        lists_most = 2 * len(columns.rows) > len(tables.images)
        matters = tables.is_meant(name) or (is_guess and has_empty_labels and lists_most)
        if matters and columns.doubt and own and not columns.is_multi_label:
            raise UserError(f"{name}: {columns.doubt}{'' if tables.keys.table else OR_IGNORE}")
        for title, way in ways.items():
            if columns.has_labels or way.could_be_classes(way.label or 0, is_guess):
                by_title[title][name] = way
    rivals = []
    for title, ways in by_title.items():
        with contextlib.suppress(UserError):  # its ids are not clear, so it tells us nothing
            if tables.overlap(ways):
                ways = dict([max(ways.items(), key=lambda way: len(way[1].rows))])
            keys: dict[str, object] = {"label_column": title} if title else {"layout": "table"}
            keys |= {"table": list(ways)} if len(ways) < len(tables.found) else {}
            rivals.append(Reading(keys, tables.read(ways), _is_unproven(ways), tuple(ways)))
    if not own:
        return rivals
    labels = own.found.labels
    least = len(labels) / (10 if is_guess else 2)
    rivals = [r for r in rivals if len(r.found.labels.keys() & labels) > least]
    if labelled := [rival for rival in rivals if "label_column" not in rival.keys]:
        rivals = labelled
    agrees = any(not disagreement(labels, rival.found.labels) for rival in rivals)
    if is_guess:  # a column that merely repeats the prefix proves nothing against another
        return [r for r in rivals if not (agrees and follows(r.found.labels, labels))]
    if agrees or not (labelled or (tables.takes_keys and not tables.keys.group_column)):
        return []
    return [r for r in rivals if labelled or not follows(labels, r.found.labels)]


def _is_unproven(ways: Mapping[str, Columns]) -> bool:
    """Whether no title says that the column holds classes."""
    return all(way.is_guess or way.lacks_a_choice or way.is_multi_label for way in ways.values())


def follows(coarse: Mapping[str, str], fine: Mapping[str, str]) -> bool:
    """Whether each class of `fine` lies within one of `coarse`."""
    pairs = {(fine[name], coarse[name]) for name in fine.keys() & coarse.keys()}
    return len(pairs) == len(dict(pairs))


def disagreement(first: Mapping[str, str], second: Mapping[str, str]) -> str | None:
    """An image that shows them to sort images differently. `cat` against `Cats` does not."""
    pairs = {(first[name], second[name]): name for name in sorted(first.keys() & second.keys())}
    lefts, rights = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    clashes = [
        (a, b) for a, b in pairs if lefts[a] > 1 or rights[b] > 1 or (a != b and a in rights)
    ]
    return pairs[max(clashes, key=lambda pair: pair[0] != pair[1])] if clashes else None
