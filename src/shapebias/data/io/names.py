"""This module decides from its path whether a file is an image, a label table or a hidden file."""

import posixpath
import re
from collections.abc import Sequence

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif"}
    | {".heic", ".heif", ".hif"}
)
DICOM_SUFFIXES = frozenset({".dcm", ".dicom", ".ima"})
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"})
# Files with these suffixes may be label tables, but are usually something else.
TEXT_SUFFIXES = frozenset({".txt", ".tab", ".lst"})
JSON_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson"})
# Files with these suffixes are never opened to see whether they are images. Camera raw files and
# whole-slide images are among them because they start with a TIFF header.
OTHER_SUFFIXES = frozenset(
    {".txt", ".md", ".json", ".xml", ".yaml", ".html", ".h5", ".mat", ".npy", ".zip", ".gz", ".tar"}
    | {".npz", ".arw", ".cr2", ".dng", ".nef", ".svs", ".ndpi", ".scn", ".bif", ".parquet"}
)
SYSTEM_FILES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
# A name such as `.22` may be a class (a calibre), so it does not count as hidden.
HIDDEN = re.compile(r"\.(?!\d{1,3}(?!\d))|~\$")
TOOL_FOLDERS = re.compile(
    r"(?i)[^.].*|\.(?:_.*|git|svn|hg|dvc|venv|idea|vscode|snakemake|shapebias|appledouble)"
    r"|\.(?:.*[_.-])?(?:checkpoints|cache|thumb(?:s|nails)?|trash(?:es)?|snapshots?|te?mp)(?:\W.*)?"
)


def suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def is_image(name: str) -> bool:
    return (own := suffix(name)) in IMAGE_SUFFIXES or own in DICOM_SUFFIXES


def may_be_dicom(image: str) -> bool:
    """Return whether an image may be a DICOM file. Many of those have a number as their suffix."""
    return suffix(image) not in IMAGE_SUFFIXES


def is_parquet(name: str) -> bool:
    return suffix(name) == ".parquet"


def may_be_image(name: str) -> bool:
    """Return whether a file's suffix leaves open the possibility that it is an image."""
    is_listing = posixpath.basename(name).upper() == "DICOMDIR"
    return (
        not is_listing and suffix(name) not in OTHER_SUFFIXES and suffix(name) not in TABLE_SUFFIXES
    )


def is_hidden(name: str) -> bool:
    """Return whether any part of a path is hidden, a system file or a spreadsheet's lock file."""
    return any(map(_hides, name.split("/")))


def _hides(part: str) -> bool:
    return bool(HIDDEN.match(part)) or part.lower() in SYSTEM_FILES


def hidden_class(name: str) -> str | None:
    """Return the hidden folder that holds an image, since the user may have meant it as a class.

    The result is None if there is no such folder, or if a known tool such as git made it.
    """
    *folders, base = name.split("/")
    hidden = [depth for depth, part in enumerate(folders) if _hides(part)]
    if not hidden or _hides(base) or not is_image(base):
        return None
    by_tool = any(TOOL_FOLDERS.fullmatch(folders[depth]) for depth in hidden)
    return None if by_tool else "/".join(folders[: hidden[0] + 1])


def wrapper_of(names: Sequence[str]) -> str:
    """Return the deepest folder that contains all the paths, with a trailing slash.

    The result is an empty string if the paths share no folder.
    """
    wrapper = posixpath.commonpath(list({posixpath.dirname(name) for name in names}))
    return f"{wrapper}/" if wrapper else ""


def without_wrapper(names: Sequence[str]) -> list[str]:
    """Turn the paths of images into their ids, by removing the parent folder that they all share.

    The ids seed every random choice. So the results are the same whether the user points `path:` at
    that folder or at one above it.
    """
    wrapper = wrapper_of(names)
    return [name.removeprefix(wrapper) for name in names]
