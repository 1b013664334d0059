"""What a file's relative name says about it."""

import posixpath
from collections.abc import Sequence

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    # Listed although they cannot be decoded, so that they are rejected and not overlooked.
    | {".heic", ".heif", ".avif"}
)
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"})
# Not opened to see whether they are images. Camera raw files begin like TIFF.
OTHER_SUFFIXES = frozenset(
    {".txt", ".md", ".json", ".xml", ".yaml", ".html", ".h5", ".mat", ".npy", ".zip", ".gz", ".tar"}
    | {".arw", ".cr2", ".dng", ".nef"}
)
LITTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})


def suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def is_image(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES


def may_be_image(name: str) -> bool:
    return suffix(name) not in OTHER_SUFFIXES and suffix(name) not in TABLE_SUFFIXES


def is_hidden(name: str) -> bool:
    """Whether any part is hidden, or is left by a file manager or by an open spreadsheet."""
    return any(part.startswith((".", "~$")) or part.lower() in LITTER for part in name.split("/"))


def wrapper_of(names: Sequence[str]) -> str:
    """The deepest folder that holds them all, with its slash."""
    wrapper = posixpath.commonpath(list({posixpath.dirname(name) for name in names}))
    return f"{wrapper}/" if wrapper else ""


def without_wrapper(names: Sequence[str]) -> list[str]:
    """The ids that seed every draw, so that it does not matter which wrapper `path:` names."""
    wrapper = wrapper_of(names)
    return [name.removeprefix(wrapper) for name in names]
