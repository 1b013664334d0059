"""A user's path as a file tree, be it a folder, an archive, a Parquet file or one image."""

from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.data.io.archives import ARCHIVE_SUFFIX
from shapebias.data.io.formats.foreign import foreign_format
from shapebias.data.io.formats.parquet import ParquetRows
from shapebias.data.io.images import FORMAT_NAMES
from shapebias.data.io.names import is_parquet
from shapebias.data.io.trees import FEWEST_IMAGES, Folder, Tree, Unpacked

MAX_NESTING = 2  # Kaggle's downloads have zip files inside a zip file.


def open_tree(source: Path | Folder) -> Tree:
    tree: Tree = source if isinstance(source, Folder) else Folder(source)
    packed_bytes = sum(tree.sizes.values())
    for _ in range(MAX_NESTING):
        # Archives that lie beside images have usually been unpacked there.
        if not tree.images and any(map(ARCHIVE_SUFFIX.search, tree.sizes)):
            tree = Unpacked(tree, packed_bytes)
    # A few images beside Parquet files may illustrate a README.
    holds_parquet = len(tree.images) < FEWEST_IMAGES and any(map(is_parquet, tree.sizes))
    rows = ParquetRows(tree, packed_bytes) if holds_parquet else None
    if rows and rows.images:
        return rows
    if tree.images:
        return tree
    if foreign := foreign_format(tree.sizes):
        raise UserError(f"{tree.root} holds {foreign}.")
    if holds_parquet:
        raise UserError(
            f"The Parquet files in {tree.root} have no rows, or no column of image files."
        )
    raise UserError(f"{tree.root} holds no images ({FORMAT_NAMES}).")
