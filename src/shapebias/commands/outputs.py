"""Keeping a command from replacing files that it did not write for the same inputs."""

from collections.abc import Iterable
from pathlib import Path

from shapebias.common.errors import UserError, first_few
from shapebias.common.hashing import digest, file_digest


def identity_of(model: str, path: Path | None, data: Path) -> str:
    """Return a mark for results of this model on these images. A model's files count by content."""
    files = [path] if path and path.is_file() else sorted(path.glob("*")) if path else []
    contents = [file_digest(file) for file in files if file.is_file()]
    return f"shapebias-{digest(contents or model, str(data.resolve()))[:16]}"


def check_own(files: Iterable[Path], identity: str, flag: str) -> None:
    """Refuse files that exist without the mark `identity`. `flag` chooses another place."""
    if foreign := [f for f in files if f.exists() and identity.encode() not in f.read_bytes()]:
        raise UserError(
            f"Nothing was written, as it would replace {first_few(map(str, foreign))}, which this "
            f"model and these images did not give. Choose another {flag}, or add --overwrite."
        )
