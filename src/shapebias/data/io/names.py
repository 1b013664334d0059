"""What a file's relative name says about it."""

import posixpath
import re
from collections.abc import Sequence

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif"}
    # Listed although they cannot be decoded, so that they are rejected and not overlooked.
    | {".heic", ".heif"}
)
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"})
# These may be label tables too, but are most often something else.
TEXT_SUFFIXES = frozenset({".txt", ".tab", ".lst"})
JSON_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson"})
# Not opened to see whether they are images. Camera raw files begin like TIFF.
OTHER_SUFFIXES = frozenset(
    {".txt", ".md", ".json", ".xml", ".yaml", ".html", ".h5", ".mat", ".npy", ".zip", ".gz", ".tar"}
    | {".arw", ".cr2", ".dng", ".nef"}
)
LITTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
HIDDEN = re.compile(r"\.(?!\d{1,3}(?!\d))|~\$")  # `.22` is a calibre
TOOLS_FOLDERS = re.compile(
    r"(?i)[^.].*|\.(?:_.*|git|svn|hg|dvc|venv|idea|vscode|snakemake|shapebias|appledouble)"
    r"|\.(?:.*[_.-])?(?:checkpoints|cache|thumb(?:s|nails)?|trash(?:es)?|snapshots?|te?mp)(?:\W.*)?"
)


def suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def is_image(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES


def may_be_image(name: str) -> bool:
    return suffix(name) not in OTHER_SUFFIXES and suffix(name) not in TABLE_SUFFIXES


def is_hidden(name: str) -> bool:
    """Whether any part is hidden, or is left by a file manager or by an open spreadsheet."""
    return any(map(_hides, name.split("/")))


def _hides(part: str) -> bool:
    return bool(HIDDEN.match(part)) or part.lower() in LITTER


def hidden_class(name: str) -> str | None:
    """The hidden folder of an image, unless a known tool made it."""
    *folders, base = name.split("/")
    hidden = [depth for depth, part in enumerate(folders) if _hides(part)]
    if not hidden or _hides(base) or not is_image(base):
        return None
    by_tool = any(TOOLS_FOLDERS.fullmatch(folders[depth]) for depth in hidden)
    return None if by_tool else "/".join(folders[: hidden[0] + 1])


def wrapper_of(names: Sequence[str]) -> str:
    """The deepest folder that holds them all, with its slash."""
    wrapper = posixpath.commonpath(list({posixpath.dirname(name) for name in names}))
    return f"{wrapper}/" if wrapper else ""


def without_wrapper(names: Sequence[str]) -> list[str]:
    """The ids that seed every draw, so that it does not matter which wrapper `path:` names."""
    wrapper = wrapper_of(names)
    return [name.removeprefix(wrapper) for name in names]
