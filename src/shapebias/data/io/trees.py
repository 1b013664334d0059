"""This module lists and reads a dataset's files, in folders, archives or nested archives."""

import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from shapebias.common.errors import UserError, first_line
from shapebias.data.io import archives
from shapebias.data.io.archives import Member
from shapebias.data.io.images import HEADER_BYTES, UnreadableImage, looks_like_image
from shapebias.data.io.names import hidden_class, is_hidden, is_image, is_parquet, may_be_image

MAX_FILE_BYTES = 10**9
FEWEST_IMAGES = 8  # A dataset has at least two classes of four images.


# A `ReadFile` returns a file's bytes or raises `UnreadableImage`. Any thread may call it.
ReadFile = Callable[[], bytes]


class Tree(ABC):
    """A `Tree` gives read access to the files in a folder or archive, by their relative paths.

    An archive that is being read appears as a folder in those paths.
    """

    root: Path
    sizes: dict[str, int]  # This holds every file's size in bytes, by name.
    images: list[str]  # These are the names of the image files, sorted.
    hidden: set[str]  # These hidden folders were skipped, but may have been meant as classes.
    archives: tuple[str, ...] = ()  # These archives are read as if they were folders.
    has_fast_seek = False  # Whether an open file can be rewound without reading its archive again.

    @abstractmethod
    def members(self) -> Iterator[Member]: ...

    def read(self, names: Collection[str]) -> Iterator[tuple[str, ReadFile]]:
        """Yield each file name with a function that reads the file, in the fastest order."""
        wanted = set(names)
        for member in self.members() if wanted else ():
            if member.name in wanted:
                try:
                    yield member.name, partial(bytes, _contents(member))
                except UnreadableImage as error:
                    yield member.name, partial(_raise, error)

    def path_of(self, name: str) -> Path:
        """Return the path to show for a file, in which an archive appears as a folder."""
        is_root = self.root.is_file() and name.partition("/")[0] == self.root.name
        return self.root.parent / name if is_root else self.root / name

    @property
    def is_packed(self) -> bool:
        """Return whether a folder has archives but no images, so that the archives must be read.

        Archives that lie beside images are ignored, since they have usually been unpacked there.
        """
        return not self.images and any(map(archives.is_archive, self.sizes))

    @property
    def holds_parquet(self) -> bool:
        """Return whether the images are in Parquet files. A few others may illustrate a README."""
        return len(self.images) < FEWEST_IMAGES and any(map(is_parquet, self.sizes))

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
            if is_image(member.name) or (may_be_image(member.name) and _has_image_header(member)):
                images.append(member.name)
        self.images = sorted(images)


class Folder(Tree):
    """A `Folder` reads the files of a folder on disk.

    Given a file instead, it acts as a folder that holds only that file.
    """

    has_fast_seek = True

    def __init__(self, root: Path) -> None:
        self.root, self.hidden = root, set()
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
        return ((name, partial(_contents, self._member(name))) for name in sorted(names))


class Unpacked(Tree):
    """This file tree presents the archives in another tree as folders, without extracting them."""

    def __init__(self, outer: Tree, packed_bytes: int) -> None:
        self.root, self.outer, self.packed_bytes = outer.root, outer, packed_bytes
        self.hidden, alone = set(outer.hidden), len(outer.sizes) == 1
        self._prefixes = {
            member.name: "" if alone else self._prefix(member)
            for member in outer.members()
            if archives.is_archive(member.name)
        }
        self.archives = (*outer.archives, *self._prefixes)
        self._list()

    def _prefix(self, archive: Member) -> str:
        """Return the folder under which an archive's files appear.

        The files of `cats.zip` appear in `cats/`, whether or not the archive has that folder.
        """
        parent, stem = posixpath.split(archives.SUFFIX.sub("", archive.name))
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
        self.hidden = set()
        self.images = [f"{key}/{name}" for key, tree in self.trees.items() for name in tree.images]

    def members(self) -> Iterator[Member]:
        for key, tree in self.trees.items():
            yield from (member._replace(name=f"{key}/{member.name}") for member in tree.members())

    def path_of(self, name: str) -> Path:
        key, _, own = name.partition("/")
        return self.trees[key].path_of(own)


def signature(path: Path | os.DirEntry[str]) -> list[int]:
    """Return a file's size, modification time and change time, which show if it was edited.

    The change time reveals even an edit that restored the old modification time.
    """
    try:
        stat = path.stat()
    except OSError:  # This is a dangling link, which is rejected when it is read.
        return [0]
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _walk(
    folder: Path, prefix: str, above: frozenset[Path], hidden: set[str]
) -> Iterator[tuple[str, list[int]]]:
    """Yield the path, size and timestamps of every visible file below a folder, following links.

    Hidden folders that hold images and may be classes are added to `hidden`.
    """
    real = folder.resolve()
    # A link to an enclosing folder would make the walk loop forever.
    if any(ancestor.is_relative_to(real) for ancestor in above):
        return
    with os.scandir(folder) as entries:
        listed = list(entries)
    for entry in listed:
        if is_hidden(entry.name):
            if hidden_class(f"{entry.name}/any.jpg") and _holds_images(entry.path):
                hidden.add(prefix + entry.name)
        elif os.path.isdir(entry):  # noqa: PTH112
            yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", above | {real}, hidden)
        else:
            yield prefix + entry.name, signature(entry)


def _holds_images(folder: str) -> bool:
    first_folders = islice(os.walk(folder), 3)
    return any(is_image(name) for _, _, files in first_folders for name in files)


def _has_image_header(member: Member) -> bool:
    if not member.size:
        return False
    try:
        with member.open() as file:
            return looks_like_image(file.read(HEADER_BYTES))
    except archives.DAMAGE:
        return False


def _contents(member: Member) -> bytes:
    if member.size > MAX_FILE_BYTES:
        raise UnreadableImage(f"{member.size:,} bytes is over the limit of {MAX_FILE_BYTES:,}")
    try:
        with member.open() as file:
            return file.read()
    except archives.DAMAGE as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise UnreadableImage(f"cannot be read: {reason}") from error


def _raise(error: Exception) -> bytes:
    raise error
