"""This module is steps 2 and 3 of label detection: it compares the candidate labellings, and then
chooses one or stops with a message that names the keys which select each."""

import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.data.layouts.candidates import Candidate, Candidates
from shapebias.data.layouts.labelled import advice
from shapebias.data.layouts.rows import check_labels
from shapebias.data.layouts.table_files import Tables


class Comparison(NamedTuple):
    """The candidate labelling with the best evidence, and the candidates that differ from it."""

    best: Candidate | None
    conflicts: Sequence[Candidate]  # The user has to decide between these and the best.
    finer: Sequence[Candidate] = ()  # These only subdivide the best one's classes, and get a note.


def compare(candidates: Candidates, ask_about_columns: bool) -> Comparison:
    """Find the candidate labelling with the best evidence, and those that conflict with it.

    Unless `ask_about_columns` is set, a column with an unknown title can only conflict with a
    guess, and never with plain class folders or names like `cat.12.jpg`.
    """
    paths, table = candidates.paths, candidates.label_column
    if table and (candidates.table_leads or not paths):
        return _against_label_column(table, paths)
    if not paths:
        return Comparison(None, candidates.other_columns)
    best = paths[0]
    conflicts = [other for other in paths[1:] if _disagreement(best, other)]
    if not (table and _covers(table, best)):
        if best.is_guess or ask_about_columns:
            conflicts += _conflicting_columns(best, candidates.other_columns)
        return Comparison(best, conflicts)
    if not _disagreement(best, table):
        return Comparison(best, conflicts)
    if best.is_guess:
        return _against_label_column(table, paths)
    if table.is_guess and best.layout == "folders" and _subdivides(table, best):
        return Comparison(best, conflicts, [table])
    return Comparison(best, [table, *conflicts])


def choose(comparison: Comparison, candidates: Candidates, tables: Tables) -> Candidate:
    """Return the best candidate labelling, or stop if there is none or it is in doubt."""
    best, conflicts, finer = comparison
    if candidates.paths and not candidates.table_leads:
        _check_no_table_is_missed(candidates.paths[0], tables)
    if best and best is candidates.label_column:
        labelled = [name for name, table in tables.found.items() if table.has_labels]
        if set(best.tables) != set(tables.with_labels() or tables.with_labels(secondary=True)):
            raise UserError(f"Several tables list the images: {first_few(labelled)}. Set `table`.")
        check_labels(best.found, tables.keys)
    if conflicts or not best:
        raise UserError(_why_no_choice(comparison, candidates, tables))
    best.found.notes += [
        f"The classes are the folders, although {first_few(other.tables)} subdivides them: "
        f"{other}. To confirm the folders, set {advice(**best.keys)}."
        for other in finer
    ]
    return best


def _against_label_column(table: Candidate, paths: Sequence[Candidate]) -> Comparison:
    """Compare a table's label column with the folders and file names, whose guesses it overrules.

    A column that is itself a guess does not overrule the prefixes of file names.
    """
    kept = [p for p in paths if not p.is_guess or (table.is_guess and p.layout == "names")]
    return Comparison(table, [path for path in kept if _disagreement(table, path)])


def _conflicting_columns(best: Candidate, columns: Sequence[Candidate]) -> list[Candidate]:
    """Return the table columns that could be the classes instead of the folders or file names."""
    columns = [column for column in columns if _covers(column, best)]
    is_confirmed = any(not _disagreement(best, column) for column in columns)
    if best.is_guess:  # A column that repeats a name's prefix proves nothing against another.
        return [column for column in columns if not (is_confirmed and _subdivides(best, column))]
    return [column for column in columns if not (is_confirmed or _subdivides(column, best))]


def _covers(column: Candidate, best: Candidate) -> bool:
    """Return whether a column labels enough of the best candidate's images to count against it."""
    shared = column.found.labels.keys() & best.found.labels
    return len(shared) > len(best.found.labels) / (10 if best.is_guess else 2)


def _class_pairs(first: Candidate, second: Candidate) -> Mapping[tuple[str, str], str]:
    """Return each pair of labels that two candidates give to one image, with such an image."""
    a, b = first.found.labels, second.found.labels
    return {(a[name], b[name]): name for name in sorted(a.keys() & b.keys())}


def _subdivides(fine: Candidate, coarse: Candidate) -> bool:
    """Return whether each class of `fine` lies within a single class of `coarse`."""
    pairs = _class_pairs(fine, coarse)
    return len(pairs) == len({label for label, _ in pairs})


def _disagreement(first: Candidate, second: Candidate) -> str | None:
    """Return an image that two candidates put into different classes, or None if they agree.

    Other names for the same classes, such as `cat` and `Cats`, agree. Swapped names do not.
    """
    pairs = _class_pairs(first, second)
    lefts, rights = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    clashes = [(a, b) for a, b in pairs if lefts[a] + rights[b] > 2 or (a != b and a in rights)]
    return pairs[max(clashes, key=lambda pair: pair[0] != pair[1])] if clashes else None


def _check_no_table_is_missed(path: Candidate, tables: Tables) -> None:
    """Stop if a file that gives no labels may hold truer ones than the folders or names do."""
    if path.tables or tables.keys.implied_layout:
        return
    problems = []
    for name, table in tables.found.items():
        was_emptied = table.has_empty_labels and 2 * len(table.rows) > len(tables.images)
        if table.problem and (tables.is_meant_for_labels(name) or (path.is_guess and was_emptied)):
            problems.append(f"{name}: {table.problem}")
    if path.is_guess or path.layout == "names":
        problems += tables.unreadable_listings()
    if path.is_guess and not tables.found:
        problems += tables.passed_over
    if problems:
        raise UserError(f"{problems[0]} To ignore that file: {path}.")


def _why_no_choice(comparison: Comparison, candidates: Candidates, tables: Tables) -> str:
    """Write the message for a dataset that has conflicting labellings, or none."""
    best, conflicts, _ = comparison
    problems = [f"{name}: {table.problem}" for name, table in tables.found.items() if table.problem]
    if best and (image := _disagreement(best, other := conflicts[0])):
        problems = [
            f"{image} is '{best.found.labels[image]}' by the {best.found.layout}, and "
            f"'{other.found.labels[image]}' by the {other.found.layout}."
        ]
    if conflicts:
        return (
            f"{' '.join(['The classes are not clear.', *problems])} Add the keys of one of these "
            "labellings, or set `label_column` to another column:"
        ) + "".join(f"\n  {candidate}" for candidate in (*conflicts, best) if candidate)
    folders = first_few({posixpath.dirname(name) or "the folder itself" for name in tables.images})
    how = f" with `layout: {layout}`" if (layout := tables.keys.implied_layout) else ""
    problems += [f"{n} has no label column." for n, t in tables.found.items() if not t.has_labels]
    general = (
        f"Cannot tell the classes of the images in {folders}{how}. Put them in one folder per "
        "class, name them like cat.12.jpg, or add a table with the columns id and label."
    )
    reasons = [*tables.unreadable_listings(), *problems, *tables.passed_over, general]
    return candidates.folder_error or reasons[0]
