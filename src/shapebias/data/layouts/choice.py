"""The choice among candidate labellings. If it is unclear, the error gives the keys of each."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from shapebias.common.errors import UserError, first_few
from shapebias.data.layouts import candidates
from shapebias.data.layouts.candidates import Candidate
from shapebias.data.layouts.columns import subject_as_label
from shapebias.data.layouts.labelled import advice
from shapebias.data.layouts.rows import check_labels
from shapebias.data.layouts.table_files import Tables

# A folder's name or a column's title that starts like this says where an image comes from.
SOURCE = re.compile("(?i)patient|subject|participant|case|slide|video|site|hospital|cent|domain")


def choose(tables: Tables, classes: Collection[str], ask_about_columns: bool) -> Candidate:
    """Return the most plausible labelling.

    A column with an unknown title counts against guessed labels, and with `ask_about_columns` also
    against class folders and names like `cat.12.jpg`.
    """
    keys, leading = tables.keys, tables.with_labels()
    layout = keys.implied_layout or ("table" if leading and keys.table else None)
    try:
        paths, folder_error = candidates.by_paths(tables, layout, classes), ""
    except UserError as error:  # A table may still label images whose folders are ambiguous.
        paths, folder_error = [], str(error)
    if paths and not keys.layout and (extended := candidates.extended_folders(paths[0], tables)):
        return extended
    if paths and not (leading or keys.layout or keys.label_pattern):
        _check_no_table_is_missed(paths[0], tables)
    subject = subject_as_label(leading.values())
    if layout in ("folders", "names"):
        best, conflicts = next(iter(paths), None), []
    elif subject and not keys.layout and all(path.is_guess for path in paths):
        # Patients are rarely the classes, so the user has to confirm them.
        best, conflicts = None, [candidates.by_tables(leading, {"label_column": subject}, tables)]
    else:
        best, conflicts = _compare(paths, tables, ask_about_columns)
    if best and best.tables:
        labelled = [name for name, table in tables.found.items() if table.has_labels]
        if set(best.tables) != set(leading or tables.with_labels(secondary=True)):
            raise UserError(f"Several tables list the images: {first_few(labelled)}. Set `table`.")
        check_labels(best.found, keys)
    if conflicts or not best:
        raise UserError(_why_no_choice(best, conflicts, tables, folder_error))
    return best


def _compare(
    paths: Sequence[Candidate], tables: Tables, ask_about_columns: bool
) -> tuple[Candidate | None, list[Candidate]]:
    """Return the most plausible labelling, and the others that contradict it."""
    leading = tables.with_labels()
    some = leading or {name: table for name, table in tables.found.items() if table.has_labels}
    table = candidates.by_tables(some, {"layout": "table"}, tables) if some else None
    if table and (leading or not paths):
        return table, _against_label_column(table, paths)
    if not paths:
        return None, candidates.by_other_columns(tables, strict=False)
    best = paths[0]
    conflicts = [other for other in paths[1:] if _disagreement(best, other)]
    if not (table and _covers(table, best)):
        return best, conflicts + _conflicting_columns(best, tables, ask_about_columns)
    if not _disagreement(best, table):
        return best, conflicts
    if best.is_guess:
        return table, _against_label_column(table, paths)
    if table.is_guess and best.layout == "folders" and _subdivides(table, best):
        best.found.notes.append(
            f"The classes are the folders, although {first_few(table.tables)} subdivides them: "
            f"{table}. To confirm the folders, set {advice(**best.keys)}."
        )
        return best, conflicts
    return best, [table, *conflicts]


def _against_label_column(table: Candidate, paths: Sequence[Candidate]) -> list[Candidate]:
    """Return the labellings by folder or file name that contradict a table's labels."""
    # Guesses are ignored, except one from the file names if the table's column is a guess too.
    kept = [p for p in paths if not p.is_guess or (table.is_guess and p.layout == "names")]
    return [path for path in kept if _disagreement(table, path)]


def _conflicting_columns(best: Candidate, tables: Tables, always_ask: bool) -> list[Candidate]:
    """Return the table columns that may hold the true classes, instead of the folders or names."""
    # Folders such as `patient_3` or `site_a` are doubtful, even if a column repeats them.
    are_sources = all(SOURCE.match(label) for label in set(best.found.labels.values()))
    if not (best.is_guess or are_sources or always_ask):
        return []
    columns = candidates.by_other_columns(tables, strict=not (best.is_guess or are_sources))
    columns = [column for column in columns if _covers(column, best)]
    agreeing = (str(c.keys["label_column"]) for c in columns if not _disagreement(best, c))
    is_confirmed = not (are_sources or all(map(SOURCE.match, agreeing)))
    if best.is_guess:  # A column that repeats a name's prefix proves nothing against another.
        return [column for column in columns if not (is_confirmed and _subdivides(best, column))]
    return [column for column in columns if not (is_confirmed or _subdivides(column, best))]


def _covers(column: Candidate, best: Candidate) -> bool:
    """Return whether a table column labels enough images to challenge the preferred labelling."""
    shared = column.found.labels.keys() & best.found.labels
    # Rows that match no image count too, since we may have failed to understand their ids.
    rows = len(shared) + len(column.found.orphans)
    return bool(shared) and rows > len(best.found.labels) / (10 if best.is_guess else 2)


def _class_pairs(first: Candidate, second: Candidate) -> Mapping[tuple[str, str], str]:
    """Map each pair of labels that two labellings give one image to such an image."""
    a, b = first.found.labels, second.found.labels
    return {(a[name], b[name]): name for name in sorted(a.keys() & b.keys())}


def _subdivides(fine: Candidate, coarse: Candidate) -> bool:
    pairs = _class_pairs(fine, coarse)
    return len(pairs) == len({label for label, _ in pairs})


def _disagreement(first: Candidate, second: Candidate) -> str | None:
    """Return an image on which two labellings differ, other than in what they call its class."""
    pairs = _class_pairs(first, second)
    lefts, rights = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    clashes = [(a, b) for a, b in pairs if lefts[a] + rights[b] > 2 or (a != b and a in rights)]
    return pairs[max(clashes, key=lambda pair: pair[0] != pair[1])] if clashes else None


def _check_no_table_is_missed(path: Candidate, tables: Tables) -> None:
    """Refuse labels from paths if an unusable table may hold the true ones."""
    problems = tables.not_understood()
    for name, table in tables.found.items():
        was_emptied = table.has_empty_labels and 2 * len(table.rows) > len(tables.images)
        if table.problem and (tables.is_meant_for_labels(name) or (path.is_guess and was_emptied)):
            problems.append(f"{name}: {table.problem}")
    if path.is_guess and not tables.found:
        problems += tables.passed_over
    if problems:
        raise UserError(f"{problems[0]} If that file holds no labels: {path}.")


def _why_no_choice(
    best: Candidate | None, conflicts: Sequence[Candidate], tables: Tables, folder_error: str
) -> str:
    problems = [f"{name}: {table.problem}" for name, table in tables.found.items() if table.problem]
    if best and (image := _disagreement(best, conflicts[0])):
        both = (f"'{c.found.labels[image]}' by the {c.found.layout}" for c in (best, conflicts[0]))
        problems = [f"{image} is {', and '.join(both)}."]
    if conflicts:
        options = "".join(f"\n  {candidate}" for candidate in (*conflicts, best) if candidate)
        how = "Add the keys of one of these labellings, or set `label_column` to another column:"
        return " ".join(["The classes are not clear.", *problems, how]) + options
    folders = first_few({posixpath.dirname(name) or "the folder itself" for name in tables.images})
    how = f" with `layout: {tables.keys.implied_layout}`" if tables.keys.implied_layout else ""
    problems += [f"{n} has no label column." for n, t in tables.found.items() if not t.has_labels]
    general = (
        f"Cannot tell the classes of the images in {folders}{how}. Put them in one folder per "
        "class, name them like cat.12.jpg, or add a table with the columns id and label."
    )
    unusable = " ".join([*tables.not_understood()[:1], folder_error]).strip()
    return unusable or [*problems, *tables.passed_over, general][0]
