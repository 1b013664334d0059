"""Saving and loading frozen studies."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from shapebias.common.errors import UserError
from shapebias.common.files import check_format, read_json, write_text
from shapebias.common.hashing import digest
from shapebias.spec.frozen import STUDY_FORMAT, Study
from shapebias.spec.migrations import migrate_activations
from shapebias.spec.paths import STATE
from shapebias.spec.study_migrations import migrate_study

VARIABLE = "SHAPEBIAS_STUDY"


def freeze(study: Study) -> None:
    """Save a study to a file that never changes. Jobs find its path in their environment."""
    text = study.model_dump_json(indent=2)
    path = STATE / "studies" / f"v{STUDY_FORMAT}-{digest(text)[:16]}.json"
    if not path.exists() or path.read_bytes() != text.encode():
        write_text(path, text)
    os.environ[VARIABLE] = str(path)


def read_study(path: Path) -> Study:
    raw = migrate_activations(migrate_study(read_json(path), path.parents[2]))
    check_format(path, raw.get("format"), STUDY_FORMAT)
    return Study.model_validate(raw)


def frozen_files() -> list[Path]:
    """Return the frozen studies in the current folder, the latest first."""
    return sorted(STATE.glob("studies/*.json"), key=lambda file: -file.stat().st_mtime_ns)


def upgraded_files() -> list[Path]:
    """Return the frozen studies that releases up to 0.3 wrote, whose names have no version."""
    return sorted(STATE.glob("studies/[0-9a-f]*.json"))


def read_studies(files: Iterable[Path]) -> Iterator[Study]:
    for file in files:
        with contextlib.suppress(UserError, OSError):
            yield read_study(file)


def load_frozen() -> Study:
    if VARIABLE not in os.environ:
        raise UserError(f"{VARIABLE} is not set: jobs must inherit the driver's environment.")
    return read_study(Path(os.environ[VARIABLE]))
