"""Keeping a command from overwriting any file but its own output for the same inputs."""

from collections.abc import Iterable
from pathlib import Path

from shapebias.common.errors import UserError, first_few
from shapebias.common.hashing import digest, file_digest
from shapebias.spec.records import DERIVED


def identity_of(model: str, path: Path | None, data: Path) -> str:
    """Identify a model's results on some images: by its files' contents, or else by its name."""
    files = [path] if path and path.is_file() else sorted(path.glob("*")) if path else []
    contents = [file_digest(file) for file in files if file.is_file() and file.name not in DERIVED]
    if path and path.suffix == ".py":
        contents.append(model.rpartition(":")[2])
    return f"shapebias-{digest(contents or model, str(data.resolve()))[:16]}"


def check_own(files: Iterable[Path], identity: str, flag: str) -> None:
    """Refuse to replace a file that does not contain `identity`."""
    if foreign := [f for f in files if f.exists() and identity.encode() not in f.read_bytes()]:
        raise UserError(
            f"Nothing was written, as it would replace {first_few(map(str, foreign))}, which did "
            f"not come from this model and these images. Choose another {flag}, or add --overwrite."
        )
