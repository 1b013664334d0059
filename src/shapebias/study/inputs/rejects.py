"""This module lists a dataset's unusable images, and stops the study if there are too many."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from shapebias.common.errors import UserError, first_few
from shapebias.common.files import write_text
from shapebias.common.spreadsheets import escape_path
from shapebias.data.index import read_rejected
from shapebias.data.io.images import too_many
from shapebias.spec import paths
from shapebias.spec.config.study_file import Config


def write_rejected(dataset: str, rejected: Mapping[str, str], is_preview: bool = False) -> Path:
    """Write a CSV file of a dataset's unusable images and the reason for each. Return its path."""
    path, text = Path(paths.DATA_FILES["rejected"].format(dataset=dataset)), io.StringIO()
    path = paths.STATE / "preview" / dataset / path.name if is_preview else path
    rows = ((escape_path(name), reason) for name, reason in rejected.items())
    csv.writer(text, lineterminator="\n").writerows([("path", "reason"), *rows])
    write_text(path, text.getvalue())
    return path


def check_rejected(
    config: Config, dataset: str, kept: int, rejected: Mapping[str, str], is_preview: bool
) -> None:
    """Raise `UserError` if a dataset has more unusable images than `max_rejected` allows."""
    total = kept + len(rejected)
    if too_many(len(rejected), total, config.datasets[dataset].max_rejected):
        listing = write_rejected(dataset, rejected, is_preview)
        examples = first_few(f"{name} ({reason})" for name, reason in rejected.items())
        raise UserError(
            f"{len(rejected):,} of {total:,} images ({len(rejected) / total:.1%}) are rejected: "
            f"{examples}. {listing} lists them all. Repair them, or set "
            f"`datasets.{dataset}.max_rejected` to a higher share."
        )


def check_packed(config: Config, dataset: str, entry: Path, is_preview: bool = False) -> None:
    """Raise `UserError` if too many images proved unusable when a dataset was put in the cache."""
    kept, rejected = read_rejected(entry)
    check_rejected(config, dataset, kept, rejected, is_preview)
