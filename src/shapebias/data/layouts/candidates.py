"""Candidate labellings, whose classes come from folders, file names or a table's column."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.data.layouts.columns import Table, subject_as_label
from shapebias.data.layouts.labelled import Labelled, advice, class_matcher
from shapebias.data.layouts.paths import PART, from_folders, from_names, in_test_folder
from shapebias.data.layouts.table_files import Tables

# This pattern finds the label in `cat.12.jpg`.
DOTTED = r"^([^.]+)\.\d+\.\w+$"
# This one also finds it in `great_dane_12.jpg` and `cat (12).jpg`, but not in `IMG_12.jpg`.
NUMBERED = r"(?i)^(?!(?:img|dsc|pxl|image|photo|frame|\d+)[._ -])(.+?)[._ -]+\(?\d+\)?\.\w+$"


class Candidate(NamedTuple):
    keys: dict[str, object]  # the settings that select it
    found: Labelled
    # A guess has weak evidence: folders such as `part_1`, a name's prefix, or an unknown column.
    is_guess: bool = False
    tables: tuple[str, ...] = ()  # the tables that the labels come from

    @property
    def layout(self) -> object:
        return self.keys.get("layout")

    def __str__(self) -> str:
        classes = first_few(set(self.found.labels.values()))
        return f"{advice(**self.keys)} gives {classes} ({self.found.layout})"


def by_paths(tables: Tables, layout: str | None, classes: Collection[str]) -> list[Candidate]:
    """Return the ways to label the images: by their folders first, and then by their names."""
    images, keys, candidates = tables.images, tables.keys, []
    # `layout` alone ignores all tables, so the advice names those that give groups or splits.
    needed = [n for n, t in tables.found.items() if {t.group, t.split, t.subject} != {None}]
    more: dict[str, object] = {"table": needed} if needed and not keys.names_a_table else {}
    if subject := subject_as_label(tables.with_labels().values()):
        more["group_column"] = subject
    if layout in (None, "folders") and (found := from_folders(images, keys, classes)):
        is_guess = not layout and all(map(PART.fullmatch, set(found.labels.values())))
        candidates.append(Candidate({"layout": "folders", **more}, found, is_guess))
    if layout in (None, "names"):
        sure = from_names(images, keys.label_pattern or (NUMBERED if layout else DOTTED), classes)
        may_guess = not layout and all(candidate.is_guess for candidate in candidates)
        guess = from_names(images, NUMBERED, classes) if may_guess else None
        if guess and guess != sure:
            candidates.append(Candidate({"layout": "names", **more}, guess, True))
        if sure:
            candidates.append(Candidate({"layout": "names", **more}, sure))
    return candidates


def by_tables(some: Mapping[str, Table], keys: dict[str, object], tables: Tables) -> Candidate:
    """Label the images by several tables together, or by the longest if they overlap."""
    if not (tables.keys.table and "layout" in keys) and tables.overlap(some):
        some = dict([max(some.items(), key=lambda item: len(item[1].rows))])
    if len(some) < len(tables.found) and "label_column" in keys:
        keys = keys | {"table": list(some)}
    return Candidate(keys, tables.read(some), all(t.is_guess for t in some.values()), tuple(some))


def by_other_columns(tables: Tables, strict: bool) -> list[Candidate]:
    """Return a labelling for each column of possible classes, in the tables without labels."""
    by_title: dict[str, dict[str, Table]] = defaultdict(dict)
    for name, table in tables.found.items():
        for n in table.others:
            if not table.has_labels and table.could_be_classes(n, strict):
                by_title[table.titles[n] or str(n + 1)][name] = table._replace(label=n)
    return [by_tables(some, {"label_column": title}, tables) for title, some in by_title.items()]


def extended_folders(folders: Candidate, tables: Tables) -> Candidate | None:
    """Add a table's labels for the images outside the class folders, as in a flat `val/`."""
    own = folders.found
    if folders.layout != "folders" or len(own.labels) == len(tables.images):
        return None
    class_of, fitting = class_matcher(set(own.labels.values())), {}
    for name, table in tables.found.items():
        further, fits = set[str](), []
        by_column = (table._replace(label=n) for n in table.others)
        for option in [table] if table.has_labels else by_column:
            with contextlib.suppress(UserError):
                labels = tables.read({name: option}).labels
                if labels.keys().isdisjoint(own.labels) and len(set(labels.values())) > 1:
                    further |= labels.keys()
                    if all(map(class_of, labels.values())):
                        fits.append(option)
        if len(fits) == 1 and "sample" not in name.lower():
            fitting[name] = fits[0]
        elif further and not tables.with_labels() and not in_test_folder(min(further)):
            raise UserError(
                f"{name} lists images such as {min(further)}, but there is not exactly one column "
                "with the names of the class folders. Add one, or ignore it with `layout: folders`."
            )
    if not fitting:
        return None
    if not tables.keys.table and tables.overlap(fitting):
        raise UserError(f"Several tables list the images: {first_few(fitting)}. Set `table`.")
    more = tables.read(fitting)
    added = {name: class_of(label) for name, label in more.labels.items()}
    labels = dict(sorted((own.labels | added).items()))
    rejected = {n: why for n, why in (own.rejected | more.rejected).items() if n not in labels}
    both = Labelled(f"{own.layout}, and {more.layout}", labels, rejected, more.orphans, more.groups)
    return Candidate({}, both, tables=tuple(fitting))
