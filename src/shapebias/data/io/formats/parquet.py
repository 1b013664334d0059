"""Parquet files as the Hugging Face Hub stores them, streamed with each row as an image file."""

import io
import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from shapebias.common.errors import UserError, first_few, first_line
from shapebias.data.io.archives import Budget, Member
from shapebias.data.io.names import is_parquet
from shapebias.data.io.trees import Tree

IMAGE_COLUMNS = ("image", "img", "jpg", "png")
ROWS_AT_ONCE = 8
BUFFER_BYTES = 2**20


class Part(NamedTuple):
    """One Parquet file."""

    images: list[str]  # the names under which its rows appear
    column: str  # the column of images
    schema: pa.Schema
    class_names: dict[str, list[str]]  # for each column of class numbers


class ParquetRows(Tree):
    """Another tree, whose Parquet files appear as folders of images."""

    def __init__(self, outer: Tree, packed_bytes: int) -> None:
        self.root, self.outer, self.packed_bytes = outer.root, outer, packed_bytes
        self.hidden, self.failed, self.sizes, budget = set(), outer.failed, {}, Budget(packed_bytes)
        self.parts: dict[str, Part] = {}
        for member in (member for member in outer.members() if is_parquet(member.name)):
            with _opened(member) as file:
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                rows, size = file.metadata.num_rows, sum(group.total_byte_size for group in groups)
                budget.spend(member.name, rows, size)
                if rows and (column := _image_column(member.name, file.schema_arrow)):
                    names, schema = _row_names(member.name, file, column), file.schema_arrow
                    self.parts[member.name] = Part(names, column, schema, _class_names(schema))
                    self.sizes |= dict.fromkeys(names, size // rows)  # This is an estimate.
        self.images = sorted(self.sizes)

    def _files(self) -> Iterator[tuple[str, Part, pq.ParquetFile]]:
        for member in self.outer.members():
            if part := self.parts.get(member.name):
                with _opened(member) as file:
                    yield member.name, part, file

    def members(self) -> Iterator[Member]:
        budget = Budget(self.packed_bytes)
        for name, part, file in self._files():
            with _naming(name):
                batches = file.iter_batches(ROWS_AT_ONCE, columns=[part.column], use_threads=False)
                cells = (cell for batch in batches for cell in batch.column(0).to_pylist())
                for image, cell in zip(part.images, cells, strict=True):
                    data = cell["bytes"] if isinstance(cell, dict) else cell
                    budget.spend(name, 0, len(data or b""))
                    yield Member(image, len(data or b""), partial(_open_cell, data))

    def column(self, title: str) -> dict[str, Any]:
        """Return a column with names for class numbers, and None for -1, which hides a label."""
        values: dict[str, Any] = {}
        for name, part, file in self._files():
            if title in part.schema.names:
                with _naming(name):
                    cells = file.read([title]).column(0).to_pylist()
                # pandas saves class numbers as floats if one of them is missing.
                classes: dict[float, str] = dict(enumerate(part.class_names.get(title, ())))
                if classes:
                    cells = [classes.get(c) if isinstance(c, int | float) else c for c in cells]
                values.update(zip(part.images, cells, strict=True))
        return values


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        raise UserError(
            f"{name} uses a part of the Parquet format that pyarrow cannot read: "
            f"{first_line(error)} Save it again with pyarrow's default settings."
        ) from error
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UserError(
            f"{name} is cut off, damaged or not a Parquet file: {first_line(error)} "
            "If it came from `git clone`, run `git lfs pull`."
        ) from error


@contextmanager
def _opened(member: Member) -> Iterator[pq.ParquetFile]:
    with _naming(member.name), member.open() as file:
        yield pq.ParquetFile(file, buffer_size=BUFFER_BYTES, pre_buffer=False)


def _open_cell(data: bytes | None) -> IO[bytes]:
    if data is None:
        raise OSError("its row holds no image, or only the path of one")
    return io.BytesIO(data)


def _image_column(name: str, schema: pa.Schema) -> str | None:
    def holds_files(kind: pa.DataType) -> bool:
        if pa.types.is_struct(kind):
            return bool(kind.get_field_index("bytes") >= 0)
        return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))

    columns: list[str] = [field.name for field in schema if holds_files(field.type)]
    usual = [column for column in columns if column.lower() in IMAGE_COLUMNS]
    if len(usual) == 1:
        return usual[0]
    if len(columns) > 1:
        raise UserError(
            f"{name} has several columns of files: {first_few(columns)}. Rename the one to "
            "classify to `image`."
        )
    return next(iter(columns), None)


def _row_names(name: str, file: pq.ParquetFile, column: str) -> list[str]:
    """Name each row by its image's file name if all have different ones, and else by its number."""
    stored, kind, rows = [], file.schema_arrow.field(column).type, file.metadata.num_rows
    if pa.types.is_struct(kind) and kind.get_field_index("path") >= 0:
        cells = file.read([f"{column}.path"]).column(0).to_pylist()
        stored = [re.split(r"[/\\\0]", (cell or {}).get("path") or "")[-1] for cell in cells]
    if len(set(stored) - {"", ".", ".."}) < rows:
        stored = [f"{number:06d}" for number in range(rows)]
    return [posixpath.join(name, own) for own in stored]


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    about = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = about.get("info", {}).get("features", {}).items()
    return {
        title: own["names"] for title, own in features if isinstance(own, dict) and "names" in own
    }
