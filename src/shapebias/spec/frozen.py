"""A study as the driver fixed it: the config and the identity of everything that it names."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.config.sections import Styles
from shapebias.spec.config.study_file import Config
from shapebias.spec.paths import TABLE_NAMES
from shapebias.spec.registry import probes
from shapebias.spec.registry.engines import published_part
from shapebias.spec.registry.model_sources import source_of
from shapebias.spec.registry.regimes import BASE, CROPPED, DOMAINS, STYLIZED
from shapebias.spec.specs import OwnRegimeSpec, Source, SplitSpec, WeightsSpec

STUDY_FORMAT = 2


class FoundLayout(BaseModel):
    """What the driver recognised in a user's dataset."""

    layout: str
    classes: list[str]
    orphans: dict[str, str]
    skipped: list[str]
    notes: list[str] = []
    subjects: dict[str, str] = {}  # by path, from a column of patients or the like


class ImageSet(BaseModel):
    """A dataset, an extra test set or the paintings."""

    model_config = ConfigDict(frozen=True)

    source: Source
    count: int
    size: int  # in bytes; estimated unless the pictures are in a folder
    title: str
    path: Path | None = None
    found: FoundLayout | None = None
    shards: tuple[str, ...] = ()  # of paintings in a folder: the identity of each bank shard
    split: SplitSpec | None = None  # of a dataset, where the driver settled it from the images
    groups: list[list[str]] = []  # the ids that this split's `found_groups` stands for


class Weights(BaseModel):
    model_config = ConfigDict(frozen=True)

    spec: WeightsSpec
    title: str
    key: str  # the config key that can name a local file instead
    path: Path | None = None


def published_weights(architecture: str, key: str) -> Weights:
    if part := published_part(architecture):
        source, title = f"sha256:{part.sha256}", f"published {str(part.url).rpartition('/')[2]}"
    else:
        library = source_of(architecture)
        source, title = library.publisher, library.title.format(architecture)
    return Weights(spec=WeightsSpec(architecture=architecture, source=source), title=title, key=key)


def names_under_test(config: Config, models: Iterable[Weights]) -> list[str]:
    """What tells the architecture of each model that a study trains or is given."""
    given = (row.stated_architecture() for row in config.given.values())
    return [*(model.spec.architecture for model in models), *given]


class EngineWeights(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    encoder: Weights
    decoder: Weights


class Study(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = STUDY_FORMAT
    config: Config
    datasets: dict[str, ImageSet]
    paintings: ImageSet
    models: dict[str, Weights]
    engine: EngineWeights
    variant_engines: dict[str, EngineWeights] = {}
    extra_tests: dict[str, dict[str, ImageSet]] = {}  # by dataset and name
    other_engine: EngineWeights | None = None  # for the probe of unseen styles
    judge: Weights | None = None  # for the probe `cues`
    partner: Weights | None = None  # of the judge, for the probe `cues`
    given: dict[str, Weights] = {}
    own_regimes: dict[str, OwnRegimeSpec] = {}  # by row
    # The version of each probe when the study was started, which is part of its results' names.
    probe_versions: dict[str, int] = {name: kind.version for name, kind in probes.KINDS.items()}
    has_paintings: bool = True  # without them there is no stylized test set
    gpu_setup: str | None = None  # a digest of the installation and the GPU that jobs ask for
    # For each cell that was partly trained at the start, its finished runs.
    provisional: dict[str, tuple[str, ...]] = {}

    def split(self, dataset: str) -> SplitSpec:
        return self.datasets[dataset].split or self.config.split(dataset)

    @property
    def table_names(self) -> list[str]:
        wanted = {
            "paper": self.datasets.keys() & BUILT_IN.keys(),
            "probes": self.config.probes or any(self.extra_tests.values()),
        }
        return [name for name in (*TABLE_NAMES, *self.config.rows) if wanted.get(name, True)]

    @property
    def domains(self) -> tuple[str, ...]:
        """Of the main test sets."""
        return DOMAINS if self.has_paintings else (BASE,)

    @property
    def extra_columns(self) -> dict[str, str]:
        """The name of each extra test set in the tables, with that of its probe."""
        names = dict.fromkeys(name for tests in self.extra_tests.values() for name in tests)
        return {f"extra_{n}" if n in (*DOMAINS, CROPPED) else n: f"extra_{n}" for n in names}

    @property
    def test_sets(self) -> dict[str, str]:
        """By their names in the tables, with those for people."""
        titles = {BASE: "in-distribution images", STYLIZED: "stylized images"}
        return {name: titles.get(name, name) for name in (*self.domains, *self.extra_columns)}

    def test_sets_of(self, dataset: str) -> dict[str, str]:
        """Without the extra test sets of other datasets."""
        own = {f"extra_{name}" for name in self.extra_tests.get(dataset, ())}
        others = {name for name, probe in self.extra_columns.items() if probe not in own}
        return {name: title for name, title in self.test_sets.items() if name not in others}

    def engine_of(self, row: str | None) -> EngineWeights:
        return self.variant_engines.get(row or "", self.engine)

    def styles_of(self, row: str | None) -> Styles:
        """Without a row, those of the test set, which all rows share."""
        return self.config.rows[row].styles if row else self.config.styles

    def stylizer(self, row: str | None = None) -> str:
        if not self.has_paintings:
            return "none"
        styles, engine = self.styles_of(row), self.engine_of(row)
        reduced = "" if styles.precision == "float32" else f", {styles.precision}"
        alpha = f"{styles.alpha:g}"
        if row and self.config.rows[row].method.online:
            train = self.config.rows[row].train
            alpha = "{:g} to {:g} on {:.0%} of a batch".format(
                *train.online_alpha, train.online_share
            )
        elif row and self.config.rows[row].stylizes_online:
            alpha = "{:g} to {:g}".format(*self.config.rows[row].train.online_alpha)
        return (
            f"{styles.engine}, alpha {alpha}{reduced} (encoder: {engine.encoder.title}; "
            f"decoder: {engine.decoder.title}; paintings: {self.paintings.title})"
        )
