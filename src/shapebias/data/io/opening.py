"""This module opens a path from the user: a folder, an archive, a Parquet file or one image."""

from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.data.io.formats.foreign import foreign_format
from shapebias.data.io.formats.parquet import ParquetRows
from shapebias.data.io.images import FORMAT_NAMES
from shapebias.data.io.trees import Folder, Tree, Unpacked

MAX_NESTING = 2  # Kaggle's downloads have zip files inside a zip file.


def open_tree(source: Path | Folder) -> Tree:
    """Open a path as a file tree, and raise a `UserError` if it has no images that can be read."""
    tree: Tree = source if isinstance(source, Folder) else Folder(source)
    packed_bytes = sum(tree.sizes.values())
    for _ in range(MAX_NESTING):
        if tree.is_packed:
            tree = Unpacked(tree, packed_bytes)
    if tree.holds_parquet and (rows := ParquetRows(tree, packed_bytes)).images:
        return rows
    if tree.images:
        return tree
    if foreign := foreign_format(tree.sizes):
        raise UserError(f"{tree.root} holds {foreign}.")
    if tree.holds_parquet:
        raise UserError(
            f"The Parquet files in {tree.root} have no rows, or no column of image files."
        )
    raise UserError(f"{tree.root} holds no images ({FORMAT_NAMES}).")
