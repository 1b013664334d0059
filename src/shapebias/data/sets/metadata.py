"""What tables say about each image, such as its patient."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from shapebias.common.errors import UserError
from shapebias.data.io.formats.parquet import ParquetRows
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.names import TABLE_SUFFIXES
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.columns import Table, open_table
from shapebias.data.layouts.matching import Matcher
from shapebias.data.layouts.rows import entries_in
from shapebias.data.layouts.table_files import LIST_SUFFIXES, likely_tables
from shapebias.spec.config.datasets import LayoutKeys

Columns = dict[str, dict[str, str]]  # By a column's title, the cell of each image.


def columns_of(tree: Tree, images: Sequence[str], keys: LayoutKeys) -> Columns:
    """Return the columns of every table that lists these images, wherever the labels come from."""
    found: Columns = defaultdict(dict)
    if isinstance(tree, ParquetRows):
        for title in {t for p in tree.parts.values() for t in p.schema.names if t != p.column}:
            cells = tree.column(title).items()
            found[title] = {n: str(v) for n, v in cells if isinstance(v, str | int | float)}
        return found
    match = Matcher(images)
    for name, table in _tables(tree, keys, match):
        with contextlib.suppress(UserError):  # Its rows may fit several images each.
            entries = list(entries_in(name, table, match, images))
            for column in set(range(len(table.titles))) - {table.id, table.split}:
                rows = zip(entries, table.rows, strict=True)
                title = table.titles[column] or str(column + 1)
                found[title] |= {image: row(column) for (image, _), row in rows if image}
    return found


def _tables(tree: Tree, keys: LayoutKeys, match: Matcher) -> Iterator[tuple[str, Table]]:
    largest = likely_tables(tree, TABLE_SUFFIXES | LIST_SUFFIXES)
    outside = [(path.as_posix(), path.read_bytes) for path in keys.table if path.is_file()]
    for name, read in (*tree.read(largest), *outside):
        # The user's keys may name columns that only the label table has.
        for own in (keys, LayoutKeys()):
            with contextlib.suppress(UserError, UnreadableImage):
                yield name, open_table(name, read(), match, own)
                break
