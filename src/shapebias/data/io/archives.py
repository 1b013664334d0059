"""Zip and tar archives, which are read in place."""

import io
import lzma
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple

from shapebias.common.errors import UserError, first_line

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tgz|tar\.gz|tar\.bz2|tar\.xz)$", re.IGNORECASE)
MAX_ENTRIES = 2_000_000
MAX_BYTES = 500 * 10**9
# An archive may unpack to this many times its own size, or to ALWAYS_ALLOWED_BYTES if that is more.
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 2 * 10**9
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError)


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]]


class Budget:
    """A limit on what an archive and those inside it unpack to, which guards against zip bombs."""

    def __init__(self, packed_bytes: int) -> None:
        self.max_bytes = min(MAX_BYTES, max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_bytes))
        self.entries = self.bytes = 0

    def spend(self, archive: str, entries: int, size: int) -> None:
        self.entries, self.bytes = self.entries + entries, self.bytes + size
        if self.entries > MAX_ENTRIES:
            problem = f"has more than {MAX_ENTRIES:,} entries"
        elif self.bytes > self.max_bytes:
            problem = f"unpacks to more than {self.max_bytes / 1e9:,.0f} GB"
        else:
            return
        raise UserError(
            f"{archive} {problem}, which is over the limit. Use a part of it, or unpack it."
        )


def members(archive: Member, budget: Budget) -> Iterator[Member]:
    """Yield an archive's files in stored order. Each can be opened only until the next comes."""
    read = _zip_members if archive.name.lower().endswith(".zip") else _tar_members
    try:
        with archive.open() as file:
            for member in read(file, archive, budget):
                name = posixpath.normpath(member.name.replace("\\", "/")).lstrip("/")
                if name.partition("/")[0] == "..":
                    raise UserError(
                        f"{archive.name} holds '{member.name}', which points outside it."
                    )
                yield member._replace(name=name)
    except UnicodeDecodeError as error:
        raise UserError(
            f"{archive.name} has names that are not UTF-8. Unpack it yourself, or zip it again."
        ) from error
    except DAMAGE as error:
        raise UserError(
            f"{archive.name} is cut off, damaged or not what its name says: {first_line(error)}"
        ) from error


def _zip_members(file: IO[bytes], archive: Member, budget: Budget) -> Iterator[Member]:
    # `zipfile` loads the entire directory at once, so check its stated length first.
    Budget(0).spend(archive.name, _stated_entries(file, archive.size), 0)
    with zipfile.ZipFile(file, metadata_encoding="utf-8") as opened:
        entries = sorted(opened.infolist(), key=lambda entry: entry.header_offset)
        budget.spend(archive.name, len(entries), sum(entry.file_size for entry in entries))
        for entry in entries:
            if entry.flag_bits & 1:
                raise UserError(f"{archive.name} needs a password. Unpack it yourself.")
            if not entry.filename.endswith(("/", "\\")):
                yield Member(entry.filename, entry.file_size, partial(_open_zipped, opened, entry))


def _stated_entries(file: IO[bytes], size: int) -> int:
    """Return how many files a ZIP64 file claims, or 0 for a plain zip, which has under 65,536."""
    file.seek(max(0, size - 2**16 - 100))
    record = file.read().rpartition(b"PK\x05\x06")[0][-76:]
    return int.from_bytes(record[32:40], "little") if record.startswith(b"PK\x06\x06") else 0


def _open_zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(entry)
    except NotImplementedError as error:  # Windows compresses large files with Deflate64.
        raise UserError(f"Cannot open {entry.filename}: {error}. Unpack it yourself.") from error


def _tar_members(file: IO[bytes], archive: Member, budget: Budget) -> Iterator[Member]:
    with tarfile.open(fileobj=file) as opened:
        while entry := opened.next():
            opened.members.clear()  # type: ignore[attr-defined]
            budget.spend(archive.name, 1, entry.size)
            if not entry.isdir():
                yield Member(entry.name, entry.size, partial(_open_tarred, opened, entry))
        # `tarfile` mistakes an archive that is cut off at a header for a shorter, valid one.
        opened.fileobj.seek(opened.offset)
        if opened.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end-of-archive marker")
        # Read to the end, because that is where gzip verifies its checksum.
        while opened.fileobj.read(io.DEFAULT_BUFFER_SIZE):
            budget.spend(archive.name, 0, io.DEFAULT_BUFFER_SIZE)


def _open_tarred(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    file = archive.extractfile(entry) if entry.isfile() else None
    if not file:
        raise OSError("it is a link, and links in archives are not followed")
    return file
