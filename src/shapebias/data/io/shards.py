"""Shards: memory-mapped Arrow files, each of which holds many encoded images by id."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from shapebias.common.errors import UserError, first_line
from shapebias.common.files import atomic, check_format
from shapebias.common.parallel import batched

SHARD_FORMAT = 1
SCHEMA = pa.schema(
    [("id", pa.string()), ("image", pa.large_binary())], metadata={"format": str(SHARD_FORMAT)}
)


def write_shard(path: Path, images: Iterable[tuple[str, bytes]]) -> None:
    with (
        atomic(path) as temporary,
        temporary.open("wb") as file,
        pa.ipc.new_file(file, SCHEMA) as writer,
    ):
        for rows in batched(images, 64):
            writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), schema=SCHEMA))


def read_shard(path: Path, validate: bool = False) -> Iterator[tuple[str, tuple[pa.Array, int]]]:
    """Yield each image's id with its array and its row in that, without loading the image."""
    try:
        reader = pa.ipc.open_file(pa.memory_map(str(path)))
        check_format(path, reader.schema.metadata[b"format"].decode(), SHARD_FORMAT)
        for number in range(reader.num_record_batches):
            batch = reader.get_batch(number)
            batch.validate(full=validate)
            ids, images = batch.columns
            yield from ((key, (images, row)) for row, key in enumerate(ids.to_pylist()))
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"The shard {path} cannot be read: {first_line(error)}") from error


class Shards:
    def __init__(self, folders: Iterable[Path]) -> None:
        self._locations: dict[str, tuple[pa.Array, int]] = {}
        for path in (path for folder in folders for path in sorted(folder.glob("*.arrow"))):
            self._locations.update(read_shard(path))

    def add(self, image_id: str, other: "Shards", its_id: str) -> None:
        """Make an image of other shards available under a new id."""
        self._locations[image_id] = other._locations[its_id]

    def __len__(self) -> int:
        return len(self._locations)

    def __getitem__(self, image_id: str) -> bytes:
        images, row = self._locations[image_id]
        data: bytes = images[row].as_py()
        return data
