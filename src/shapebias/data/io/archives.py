"""Reading zip and tar files in place. Nothing is unpacked, so nothing can be written anywhere."""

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

SUFFIX = re.compile(r"\.(zip|tar|tgz|tar\.gz|tar\.bz2|tar\.xz)$", re.IGNORECASE)
MAX_ENTRIES = 2_000_000
MAX_BYTES = 500 * 10**9
MAX_EXPANSION = 100  # times the archive's own size, once past FREE_BYTES
FREE_BYTES = 2 * 10**9
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError)


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]]


class Budget:
    """The limits, shared by an archive and those inside it."""

    def __init__(self, packed_bytes: int) -> None:
        self.most_bytes = min(MAX_BYTES, max(FREE_BYTES, MAX_EXPANSION * packed_bytes))
        self.entries = self.bytes = 0

    def spend(self, archive: str, entries: int, size: int) -> None:
        self.entries, self.bytes = self.entries + entries, self.bytes + size
        if self.entries > MAX_ENTRIES:
            problem = f"has more than {MAX_ENTRIES:,} entries"
        elif self.bytes > self.most_bytes:
            problem = f"unpacks to more than {self.most_bytes / 1e9:,.0f} GB"
        else:
            return
        raise UserError(f"{archive} {problem}, which is over the limit. Unpack it yourself.")


def is_archive(name: str) -> bool:
    return bool(SUFFIX.search(name))


def members(archive: Member, budget: Budget) -> Iterator[Member]:
    """The files in stored order. Open each before asking for the next."""
    read = _zip_members if archive.name.lower().endswith(".zip") else _tar_members
    try:
        with archive.open() as file:
            for member in read(file, archive, budget):
                yield member._replace(name=_inside(archive.name, member.name))
    except UnicodeDecodeError as error:
        raise UserError(
            f"{archive.name} has names that are not UTF-8. Unpack it yourself, or zip it again."
        ) from error
    except DAMAGE as error:
        raise UserError(
            f"{archive.name} is cut off, damaged or not what its name says: {first_line(error)}"
        ) from error


def _inside(archive: str, name: str) -> str:
    normal = posixpath.normpath(name.replace("\\", "/")).lstrip("/")
    if normal.partition("/")[0] == "..":
        raise UserError(f"{archive} holds '{name}', which points outside it.")
    return normal


def _zip_members(file: IO[bytes], archive: Member, budget: Budget) -> Iterator[Member]:
    # zipfile loads the whole directory at once, so look at its stated length first.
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
    """From the ZIP64 end record. A zip without one has at most 65,535 entries."""
    file.seek(max(0, size - 2**16 - 100))
    record = file.read().rpartition(b"PK\x05\x06")[0][-76:]
    return int.from_bytes(record[32:40], "little") if record.startswith(b"PK\x06\x06") else 0


def _open_zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(entry)
    except NotImplementedError as error:  # Windows packs large files with Deflate64
        raise UserError(f"Cannot open {entry.filename}: {error}. Unpack it yourself.") from error


def _tar_members(file: IO[bytes], archive: Member, budget: Budget) -> Iterator[Member]:
    with tarfile.open(fileobj=file) as opened:
        while entry := opened.next():
            opened.members.clear()  # type: ignore[attr-defined]
            budget.spend(archive.name, 1, entry.size)
            if not entry.isdir():
                yield Member(entry.name, entry.size, partial(_open_tarred, opened, entry))
        # tarfile takes a file cut at a header for a shorter archive.
        opened.fileobj.seek(opened.offset)
        if opened.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end mark")
        while opened.fileobj.read(io.DEFAULT_BUFFER_SIZE):  # gzip's checksum comes last
            budget.spend(archive.name, 0, io.DEFAULT_BUFFER_SIZE)


def _open_tarred(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    if not (entry.isfile() and (file := archive.extractfile(entry))):
        raise OSError("it is a link, and links in archives are not followed")
    return file
