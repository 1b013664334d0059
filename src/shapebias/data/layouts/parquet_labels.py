"""This module reads the labels, groups and splits of a dataset that is stored as Parquet files."""

import posixpath
import re
from collections.abc import Sequence
from functools import cache

from shapebias.common.errors import UserError, first_few, suggest
from shapebias.data.io.formats.parquet import ParquetRows
from shapebias.data.layouts import columns
from shapebias.data.layouts.labelled import Labelled, advice, clean, split_named
from shapebias.spec.config.datasets import LayoutKeys

UNUSED_KEYS = ("class_folder", "label_pattern", "table", "sheet", "id_column", "combined_labels")


def from_parquet(tree: ParquetRows, images: Sequence[str], keys: LayoutKeys) -> Labelled:
    """Return the labels in a column, with the splits that the files' names or a column give."""
    for key in (key for key in UNUSED_KEYS if getattr(keys, key)):
        raise UserError(
            f"`{key}` does not apply to Parquet files. `label_column` names their labels."
        )
    parts, wanted = tree.parts.values(), set(images)
    titles = list(dict.fromkeys(t for part in parts for t in part.schema.names if t != part.column))

    def titled(words: re.Pattern[str]) -> list[str]:
        return [title for title in titles if words.fullmatch(columns.word_of(title))]

    def cells(title: str | None) -> dict[str, str]:
        if title and title not in titles:
            raise UserError(f"The Parquet files have no column '{title}'. {suggest(title, titles)}")
        values = {n: v for n, v in tree.column(title).items() if n in wanted} if title else {}
        if any(isinstance(value, list | dict) for value in values.values()):
            raise UserError(
                f"The column {title} holds several values for an image, but one is needed."
            )
        texts = ((name, clean(str(value))) for name, value in values.items() if value is not None)
        return {name: text for name, text in texts if text and text != "nan"}

    label = keys.label_column or _label_column(tree, titled(columns.LABEL_WORDS), titles)
    missing = {"-1", *keys.missing} - keys.rename.keys()
    labels = {name: text for name, text in sorted(cells(label).items()) if text not in missing}
    found = Labelled(f"the column {label} of {first_few(tree.parts)}", labels)
    found.groups = cells(keys.group_column or next(iter(titled(columns.GROUP_WORDS)), None))
    stated = cells(keys.split_column or next(iter(titled(columns.SPLIT_WORDS)), None))
    stated = stated if keys.split_column or all(map(split_named, set(stated.values()))) else {}
    for file, part in tree.parts.items():
        own = [name for name in part.images if name in wanted]
        if not any(name in labels for name in own):
            found.skipped.append(f"{file} ({len(own):,} unlabelled images)")
            continue
        found.rejected |= {name: "no label" for name in own if name not in labels}
        for name in (name for name in own if name in labels):
            if split := split_named(stated.get(name, "")) if stated else _split_of(file):
                found.official[name] = split
    return found


def _label_column(tree: ParquetRows, by_title: list[str], titles: list[str]) -> str:
    """Return the one column that holds the classes, or raise a `UserError` if that is unclear."""
    named = list(dict.fromkeys(t for part in tree.parts.values() for t in part.class_names))
    plain = [title for title in by_title if title.lower() in ("label", "labels")]
    if len(candidates := plain or list(dict.fromkeys([*named, *by_title]))) == 1:
        return candidates[0]
    if candidates:
        options = " or ".join(advice(label_column=title) for title in candidates)
        raise UserError(f"Several columns could hold the classes. Set {options}.")
    others = f"Set `label_column` to one of: {', '.join(titles)}." if titles else ""
    raise UserError(f"The Parquet files have no column of labels. {others}".strip())


@cache
def _split_of(file: str) -> str | None:
    """Return the split in a name such as `train-00000-of-00002.parquet` or `test/0000.parquet`."""
    folder, name = posixpath.split(posixpath.splitext(file)[0])
    return split_named(re.sub(r"[-_]\d+(-of-.*)?$", "", name)) or split_named(
        posixpath.basename(folder)
    )
