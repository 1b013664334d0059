"""What a path says about a file: whether it is an image, a label table or hidden."""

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


def stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def by_number(name: str) -> list[int | str]:
    """Return a sort key that puts `9.jpg` before `10.jpg`."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", name))]


def is_image(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES or suffix(name) in DICOM_SUFFIXES


def is_parquet(name: str) -> bool:
    return suffix(name) == ".parquet"


def may_be_image(name: str) -> bool:
    is_listing = posixpath.basename(name).upper() == "DICOMDIR"
    return not (is_listing or suffix(name) in OTHER_SUFFIXES or suffix(name) in TABLE_SUFFIXES)


def is_hidden(name: str) -> bool:
    """Return whether any part of a path is hidden, a system file or a spreadsheet's lock file."""
    return any(HIDDEN.match(part) or part.lower() in SYSTEM_FILES for part in name.split("/"))


def hidden_class(name: str) -> str | None:
    """Return the hidden folder of an image, which may be a class unless a known tool made it."""
    *folders, base = name.split("/")
    hidden = [depth for depth, part in enumerate(folders) if is_hidden(part)]
    if not hidden or is_hidden(base) or not is_image(base):
        return None
    by_tool = any(TOOL_FOLDERS.fullmatch(folders[depth]) for depth in hidden)
    return None if by_tool else "/".join(folders[: hidden[0] + 1])


def wrapper_of(names: Sequence[str]) -> str:
    """Return the deepest folder that contains all the paths, with a trailing slash, or ""."""
    wrapper = posixpath.commonpath(list({posixpath.dirname(name) for name in names}))
    return f"{wrapper}/" if wrapper else ""


def without_wrapper(names: Sequence[str]) -> list[str]:
    """Turn the paths of images into their ids, which seed every random choice.

    Without the shared folder, results are the same whether `path:` names it or one above it.
    """
    wrapper = wrapper_of(names)
    return [name.removeprefix(wrapper) for name in names]
