"""A study as the driver fixed it: the config and the identity of everything that it names."""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from shapebias.errors import UserError
from shapebias.files import check_format, read_json, write_text
from shapebias.hashing import digest
from shapebias.study.config import Config, Styles
from shapebias.study.datasets import BUILT_IN
from shapebias.study.paths import STATE, TABLE_NAMES
from shapebias.study.specs import Source, WeightsSpec

STUDY_FORMAT = 1
VARIABLE = "SHAPEBIAS_STUDY"


class Seen(BaseModel):
    """What the driver recognised in a user's dataset."""

    layout: str
    classes: list[str]
    orphans: dict[str, str]
    skipped: list[str]


class Pictures(BaseModel):
    model_config = ConfigDict(frozen=True)

    source: Source
    count: int
    size: int  # in bytes; estimated unless the pictures are in a folder
    title: str
    path: Path | None = None
    seen: Seen | None = None
    shards: tuple[str, ...] = ()  # of paintings in a folder: the identity of each bank shard


class Weights(BaseModel):
    model_config = ConfigDict(frozen=True)

    spec: WeightsSpec
    title: str
    key: str  # the config key that can name a local file instead
    path: Path | None = None


class Engine(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    encoder: Weights
    decoder: Weights


class Study(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = STUDY_FORMAT
    config: Config
    datasets: dict[str, Pictures]
    paintings: Pictures
    models: dict[str, Weights]
    engine: Engine
    variant_engines: dict[str, Engine] = {}
    extra_tests: dict[str, dict[str, Pictures]] = {}  # by dataset and name
    other_engine: Engine | None = None  # for the probe of unseen styles
    # For each cell that was partly trained at the start, its finished runs.
    provisional: dict[str, tuple[str, ...]] = {}

    @property
    def table_names(self) -> list[str]:
        wanted = {
            "paper": self.datasets.keys() & BUILT_IN.keys(),
            "probes": self.config.probes or any(self.extra_tests.values()),
        }
        return [name for name in (*TABLE_NAMES, *self.config.rows) if wanted.get(name, True)]

    def engine_of(self, row: str | None) -> Engine:
        return self.variant_engines.get(row or "", self.engine)

    def styles_of(self, row: str | None) -> Styles:
        """Without a row, those of the test set, which all rows share."""
        return self.config.rows[row].styles if row else self.config.styles

    def stylizer(self, row: str | None = None) -> str:
        styles, engine = self.styles_of(row), self.engine_of(row)
        reduced = "" if styles.precision == "float32" else f", {styles.precision}"
        alpha = f"{styles.alpha:g}"
        if row and self.config.rows[row].method.online:
            train = self.config.rows[row].train
            alpha = "{:g} to {:g} on {:.0%} of a batch".format(
                *train.online_alpha, train.online_share
            )
        return (
            f"{styles.engine}, alpha {alpha}{reduced} (encoder: {engine.encoder.title}; "
            f"decoder: {engine.decoder.title}; paintings: {self.paintings.title})"
        )


def freeze(study: Study) -> None:
    """Write the study to a file that never changes, and point all jobs to it."""
    text = study.model_dump_json(indent=2)
    path = STATE / "studies" / f"{digest(text)[:16]}.json"
    if not path.exists():
        write_text(path, text)
    os.environ[VARIABLE] = str(path)


def read_study(path: Path) -> Study:
    raw = read_json(path)
    check_format(path, raw.get("format"), STUDY_FORMAT)
    return Study.model_validate(raw)


def thaw() -> Study:
    if VARIABLE not in os.environ:
        raise UserError(f"{VARIABLE} is not set: jobs must inherit the driver's environment.")
    return read_study(Path(os.environ[VARIABLE]))
