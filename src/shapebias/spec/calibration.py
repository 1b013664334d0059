"""The record of how a model's confidence was calibrated."""

from pathlib import Path
from typing import NamedTuple, Self

from shapebias.common.errors import UserError
from shapebias.common.files import check_format, read_json, write_json
from shapebias.spec import records

FORMAT = 1
SOURCE, TARGET, OUT_OF_FOLD, POOLED = "validation", "target_validation", "labelled", "pooled"
IMAGES = {
    SOURCE: "validation images of the source",
    TARGET: "validation images of the target",
    OUT_OF_FOLD: "labelled target images (out of fold)",
    POOLED: "validation and labelled target images (the latter out of fold)",
}


class Calibration(NamedTuple):
    temperature: float  # The logits are divided by this.
    fitted_on: str  # A key of `IMAGES`.
    images: int

    def __str__(self) -> str:
        return f"{self.images:,} {IMAGES[self.fitted_on]}"

    @classmethod
    def within(cls, record: records.Record) -> Self | None:
        return cls(**record["calibration"]) if record.get("calibration") else None

    @classmethod
    def of_run(cls, folder: Path, record: records.Record) -> Self | None:
        """Return a run's calibration, or None if it is missing, damaged or for other weights."""
        if from_training := cls.within(record):
            return from_training
        try:
            stored = read_json(folder / records.CALIBRATION)
        except (OSError, UserError):
            return None
        check_format(folder / records.CALIBRATION, stored.get("format"), FORMAT)
        return cls.within(stored) if stored["model"] == record["model_sha256"] else None

    def write(self, folder: Path, record: records.Record) -> None:
        about = {"format": FORMAT, "model": record["model_sha256"], "calibration": self._asdict()}
        write_json(folder / records.CALIBRATION, about)
