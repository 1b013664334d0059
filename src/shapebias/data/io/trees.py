"""Trees of files, which list and read a folder, an archive or nested archives alike."""

import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from errno import ENOENT
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from shapebias.common.errors import UserError, first_line
from shapebias.data.io import archives
from shapebias.data.io.archives import Member
from shapebias.data.io.images import HEADER_BYTES, UnreadableImage, looks_like_image
from shapebias.data.io.names import hidden_class, is_hidden, is_image, may_be_image

MAX_FILE_BYTES = 10**9
FEWEST_IMAGES = 8  # A dataset has at least two classes of four images.

# A `ReadFile` returns a file's bytes or raises `UnreadableImage`. Any thread may call it.
ReadFile = Callable[[], bytes]


class Tree(ABC):
    """Files by their relative paths, in which an archive appears as a folder."""

    root: Path
    sizes: dict[str, int]  # of every file, in bytes
    images: list[str]  # sorted
    hidden: set[str]  # folders that were skipped, but may have been meant as classes
    failed: set[str]  # files with an I/O or permission error, which may be readable next time
    archives: tuple[str, ...] = ()

    @abstractmethod
    def members(self) -> Iterator[Member]: ...

    def named(self, names: Collection[str]) -> Iterator[Member]:
        if wanted := set(names):
            yield from (member for member in self.members() if member.name in wanted)

    @contextmanager
    def opened(self, member: Member) -> Iterator[IO[bytes]]:
        """Open a file, and turn any failure to read it into `UnreadableImage`."""
        try:
            with member.open() as file:
                yield file
        except archives.DAMAGE as error:
            if getattr(error, "errno", None) not in (None, ENOENT):
                self.failed.add(member.name)
            reason = getattr(error, "strerror", None) or first_line(error)
            raise UnreadableImage(f"cannot be read: {reason}") from error

    def _contents(self, member: Member) -> bytes:
        if member.size > MAX_FILE_BYTES:
            raise UnreadableImage(f"{member.size:,} bytes is over the limit of {MAX_FILE_BYTES:,}")
        with self.opened(member) as file:
            return file.read()

    def read(self, names: Collection[str]) -> Iterator[tuple[str, ReadFile]]:
        """Yield each name with a function that reads the file, in the fastest order."""
        for member in self.named(names):
            try:
                yield member.name, partial(bytes, self._contents(member))
            except UnreadableImage as error:
                yield member.name, partial(_raise, error)

    def path_of(self, name: str) -> Path:
        is_root = self.root.is_file() and name.partition("/")[0] == self.root.name
        return self.root.parent / name if is_root else self.root / name

    def _list(self) -> None:
        self.sizes, images = {}, []
        for member in self.members():
            if member.name in self.sizes:
                raise UserError(f"{self.root} holds two files named {member.name}.")
            try:
                member.name.encode()
            except UnicodeError:
                name = os.fsencode(member.name).decode(errors="backslashreplace")
                raise UserError(f"{self.root}: the name {name} is not UTF-8. Rename it.") from None
            self.sizes[member.name] = member.size
            if is_image(member.name) or self._starts_as_image(member):
                images.append(member.name)
        self.images = sorted(images)

    def _starts_as_image(self, member: Member) -> bool:
        if member.size and may_be_image(member.name):
            with suppress(UnreadableImage), self.opened(member) as file:
                return looks_like_image(file.read(HEADER_BYTES))
        return False


class Folder(Tree):
    """A folder on disk. Given a file, it acts as a folder that holds only that file."""

    def __init__(self, root: Path) -> None:
        self.root, self.hidden, self.failed = root, set(), set()
        if root.is_dir():
            self.base = root
            try:
                found = dict(_walk(root, "", frozenset(), self.hidden))
            except OSError as error:
                raise UserError(f"Cannot list {error.filename}: {error.strerror}.") from error
        elif root.is_file():
            self.base, found = root.parent, {root.name: signature(root)}
        else:
            problem = "is not a folder or file" if root.exists() else "does not exist"
            raise UserError(f"{root.absolute()} {problem}.")
        self.signatures = dict(sorted(found.items()))
        self._list()

    def _member(self, name: str) -> Member:
        return Member(name, self.signatures[name][0], lambda: (self.base / name).open("rb"))

    def members(self) -> Iterator[Member]:
        return map(self._member, self.signatures)

    def read(self, names: Collection[str]) -> Iterator[tuple[str, ReadFile]]:
        return ((name, partial(self._contents, self._member(name))) for name in sorted(names))


class Unpacked(Tree):
    """Another tree, whose archives appear as folders without being extracted."""

    def __init__(self, outer: Tree, packed_bytes: int) -> None:
        self.root, self.outer, self.packed_bytes = outer.root, outer, packed_bytes
        self.hidden, self.failed = set(outer.hidden), outer.failed
        self._prefixes = {
            member.name: "" if len(outer.sizes) == 1 else self._prefix(member)
            for member in outer.members()
            if archives.ARCHIVE_SUFFIX.search(member.name)
        }
        self.archives = (*outer.archives, *self._prefixes)
        self._list()

    def _prefix(self, archive: Member) -> str:
        """Return `cats` for `cats.zip`, unless the archive has that folder itself."""
        parent, stem = posixpath.split(archives.ARCHIVE_SUFFIX.sub("", archive.name))
        inside = archives.members(archive, archives.Budget(self.packed_bytes))
        tops = {member.name.partition("/")[0] for member in inside if not is_hidden(member.name)}
        return parent if tops == {stem} else posixpath.join(parent, stem)

    def members(self) -> Iterator[Member]:
        budget = archives.Budget(self.packed_bytes)
        for outer in self.outer.members():
            if outer.name not in self._prefixes:
                yield outer
                continue
            for member in archives.members(outer, budget):
                name = posixpath.join(self._prefixes[outer.name], member.name)
                if not is_hidden(member.name):
                    yield member._replace(name=name)
                elif folder := hidden_class(name):
                    self.hidden.add(folder)


class Several(Tree):
    """Several file trees as one, in which each is a numbered folder."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees, self.root = {f"#{n}": tree for n, tree in enumerate(trees)}, Path(os.devnull)
        self.sizes = {
            f"{k}/{n}": size for k, t in self.trees.items() for n, size in t.sizes.items()
        }
        self.hidden, self.failed = set(), set()
        self.images = [f"{key}/{name}" for key, tree in self.trees.items() for name in tree.images]

    def members(self) -> Iterator[Member]:
        for key, tree in self.trees.items():
            yield from (member._replace(name=f"{key}/{member.name}") for member in tree.members())

    def path_of(self, name: str) -> Path:
        key, _, own = name.partition("/")
        return self.trees[key].path_of(own)


def signature(path: Path | os.DirEntry[str]) -> list[int]:
    """Return what shows that a file was edited, even if its modification time was restored."""
    try:
        stat = path.stat()
    except OSError:  # This is a dangling link, which is rejected when it is read.
        return [0]
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _walk(
    folder: Path, prefix: str, above: frozenset[Path], hidden: set[str]
) -> Iterator[tuple[str, list[int]]]:
    """Yield each visible file's signature, following links. Hidden classes go to `hidden`."""
    real = folder.resolve()
    # A link to an enclosing folder would make the walk loop forever.
    if any(ancestor.is_relative_to(real) for ancestor in above):
        return
    with os.scandir(folder) as entries:
        listed = list(entries)
    for entry in listed:
        if is_hidden(entry.name):
            inside = (name for _, _, files in islice(os.walk(entry.path), 3) for name in files)
            if hidden_class(f"{entry.name}/any.jpg") and any(map(is_image, inside)):
                hidden.add(prefix + entry.name)
        elif os.path.isdir(entry):  # noqa: PTH112
            yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", above | {real}, hidden)
        else:
            yield prefix + entry.name, signature(entry)


def _raise(error: Exception) -> bytes:
    raise error
