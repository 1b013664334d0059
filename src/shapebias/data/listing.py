"""Listing the image files under a folder."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from shapebias.errors import UserError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    # Listed although they cannot be decoded, so that they are rejected and not overlooked.
    | {".heic", ".heif", ".avif"}
)


def is_image(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in IMAGE_SUFFIXES


def list_files(root: Path) -> list[str]:
    """Sorted relative names of all files, following links and skipping hidden litter."""
    if not root.is_dir():
        raise UserError(f"{root} {'is not a folder' if root.exists() else 'does not exist'}.")
    try:
        return sorted(_walk(root, "", frozenset()))
    except OSError as error:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}.") from error


def list_images(root: Path) -> list[str]:
    names = [name for name in list_files(root) if is_image(name)]
    if not names:
        raise UserError(f"{root} holds no images (JPEG, PNG, WebP, BMP, GIF or TIFF).")
    return names


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:
        return
    with os.scandir(folder) as entries:
        visible = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    for entry in visible:
        if entry.is_dir():
            yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", ancestors | {real})
        else:
            yield prefix + entry.name


def without_wrapper(names: Sequence[str]) -> list[str]:
    """Names below the deepest folder that holds them all.

    These are the ids that seed every draw, so it does not matter which wrapper `path:` names.
    """
    wrapper = posixpath.commonpath([posixpath.dirname(name) for name in names])
    return [name.removeprefix(f"{wrapper}/") if wrapper else name for name in names]
