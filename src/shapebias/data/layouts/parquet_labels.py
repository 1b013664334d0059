"""The labels, groups and splits of a dataset that is stored as Parquet files."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence

from shapebias.common.errors import UserError, first_few, suggest
from shapebias.common.grouping import group_by
from shapebias.data.io.formats.parquet import ParquetRows, Part
from shapebias.data.io.names import wrapper_of
from shapebias.data.layouts.columns import GROUP_WORDS, LABEL_WORDS, SPLIT_WORDS, word_of
from shapebias.data.layouts.labelled import Labelled, advice, clean, first_split, split_named
from shapebias.spec.config.datasets import LayoutKeys

UNUSED_KEYS = ("class_folder", "label_pattern", "table", "sheet", "id_column", "combined_labels")


def from_parquet(tree: ParquetRows, images: Sequence[str], keys: LayoutKeys) -> Labelled:
    if unused := [key for key in UNUSED_KEYS if getattr(keys, key)]:
        raise UserError(f"`{unused[0]}` does not apply to Parquet files. Use `label_column`.")
    wanted = group_by(images, posixpath.dirname)
    parts = {file: part for file, part in tree.parts.items() if file in wanted}
    # Of the folders that hold all the files, only the innermost can name a split.
    above = posixpath.dirname(wrapper_of(list(parts)).rstrip("/"))
    splits = {file: _split_in(file.removeprefix(above)) for file in parts}
    if not keys.layout:
        _check_one_config(parts, splits)
    titles = list(dict.fromkeys(t for p in parts.values() for t in p.schema.names if t != p.column))

    def titled(words: re.Pattern[str]) -> list[str]:
        return [title for title in titles if words.fullmatch(word_of(title))]

    def cells(title: str | None) -> dict[str, str]:
        if title and title not in titles:
            raise UserError(f"The Parquet files have no column '{title}'. {suggest(title, titles)}")
        column = tree.column(title) if title else {}
        values = {name: column[name] for name in images if column.get(name) is not None}
        if any(isinstance(value, list | dict) for value in values.values()):
            raise UserError(f"The column {title} holds several values for an image, not one.")
        texts = {name: clean(str(value)) for name, value in values.items()}
        return {name: text for name, text in texts.items() if text not in ("", "nan")}

    label = keys.label_column or _label_column(parts.values(), titled(LABEL_WORDS), titles)
    missing = {"-1", "-1.0", *keys.missing} - keys.rename.keys()
    labels = {name: text for name, text in sorted(cells(label).items()) if text not in missing}
    found = Labelled(f"the column {label} of {first_few(parts)}", labels)
    found.groups = cells(keys.group_column or next(iter(titled(GROUP_WORDS)), None))
    stated = cells(keys.split_column or next(iter(titled(SPLIT_WORDS)), None))
    stated = stated if keys.split_column or all(map(split_named, set(stated.values()))) else {}
    for file, own in wanted.items():
        if labels.keys().isdisjoint(own):
            found.skipped.append(f"{file} ({len(own):,} unlabelled images)")
            continue
        for name in own:
            split = split_named(stated.get(name, "")) if stated else splits[file]
            if name not in labels:
                found.rejected[name] = "no label"
            elif split:
                found.official[name] = split
    return found


def _label_column(parts: Collection[Part], by_title: list[str], titles: list[str]) -> str:
    named = list(dict.fromkeys(t for part in parts for t in part.class_names))
    plain = [title for title in by_title if title.lower() in ("label", "labels")]
    candidates = plain or list(dict.fromkeys([*named, *by_title]))
    if len(candidates) == 1:
        return candidates[0]
    count = "several columns" if candidates else "no column"
    options = " or ".join(advice(label_column=title) for title in candidates or titles)
    how = f", or set {options}" if options else ""
    raise UserError(f"The Parquet files have {count} of labels. Call one column `label`{how}.")


def _split_in(path: str) -> str | None:
    """Return the split that the last keyword in a path names, as in `data/train_0_of_3.parquet`."""
    words = re.findall(r"[^\W\d_]+", path.lower())[::-1]
    return first_split("test" if word in ("eval", "evaluation") else word for word in words)


def _check_one_config(parts: Mapping[str, Part], splits: Mapping[str, str | None]) -> None:
    """Refuse several configs, which are datasets with their own folders or class names."""
    configs = {}
    for file, split in splits.items():
        folders = file.split("/")[:-1]
        configs[file] = "/".join(f for f in folders if not split or _split_in(f) != split)
    # Beside `train/`, a folder such as `extra/` is a split with a name of its own.
    usual = {configs[file] for file in parts if splits[file]}
    further = {c for f, c in configs.items() if not splits[f] and posixpath.dirname(c) in usual}
    found = {f"{config or '.'}/" for config in {*configs.values()} - further | usual}
    for files in group_by(parts, splits.__getitem__).values():
        kinds = {str(parts[file].class_names): file for file in files if parts[file].class_names}
        found = max(found, set(kinds.values()), key=len)
    if len(found) > 1:
        cause = f"The Parquet files seem to hold several datasets (configs): {first_few(found, 9)}."
        raise UserError(f"{cause} Give the path of one, or leave the others out with `skip:`.")
