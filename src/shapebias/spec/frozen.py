"""The frozen study: the config, with hashes of its inputs. Jobs read it, and not the study file."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.config.rows import backbones_in
from shapebias.spec.config.sections import Styles
from shapebias.spec.config.study_file import Config
from shapebias.spec.registry import probes
from shapebias.spec.registry.engines import published_part
from shapebias.spec.registry.model_sources import OPEN_CLIP, is_clip, source_of
from shapebias.spec.registry.regimes import BASE, CROPPED, DOMAINS, LABELLED, STYLIZED, UNLABELLED
from shapebias.spec.registry.tables import TABLES
from shapebias.spec.rows import HeadRow
from shapebias.spec.specs import (
    PREDICT_VERSION,
    OwnRegimeSpec,
    Source,
    SplitSpec,
    TargetSpec,
    WeightsSpec,
)

STUDY_FORMAT = 3
EXTRA = "extra_"  # An extra test set is stored under its name with this prefix.
TEST_SET_TITLES = {BASE: "in-distribution images", STYLIZED: "stylized images"}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class FoundLayout(BaseModel):
    """What was detected in a user's dataset."""

    layout: str
    classes: list[str]
    orphans: dict[str, str]
    skipped: list[str]
    notes: list[str] = []


class ImageSet(Frozen):
    source: Source
    count: int
    size: int  # The size is in bytes, and is an estimate unless the images are in a folder.
    title: str
    path: Path | None = None
    found: FoundLayout | None = None
    shards: tuple[str, ...] = ()  # For a folder of paintings, a digest of each shard of the bank.
    split: SplitSpec | None = None  # Set if the split was chosen by looking at the images.
    groups: list[list[str]] = []  # The split keeps these image ids together.
    # If an earlier study had the same training and validation images, its runs keep their names.
    trained_as: tuple[Source, SplitSpec] | None = None
    white_level: int | None = None  # Unlike that of `source`, it is also set for all 16 bits.


class TargetImages(Frozen):
    """The target images that a study uses for training, or for validation."""

    spec: TargetSpec
    title: str
    files: dict[str, dict[str, str]]  # By the name of each set, the SHA-256 of each chosen path.
    # Of the labelled and the unlabelled images, these are related. Only `labelled` lists them.
    groups: list[list[str]] = []


class Fold(Frozen):
    """All that differs between a dataset's folds."""

    split: SplitSpec
    targets: dict[str, TargetImages]
    table: str


class Weights(Frozen):
    spec: WeightsSpec
    title: str
    key: str  # The config key with which a user can supply a local file instead.
    path: Path | None = None
    # For a given model, this is its architecture if only opening the model could show that.
    found_architecture: str = ""
    # This has the architecture that the user named, if the weights need another activation.
    as_named: WeightsSpec | None = None

    def spec_for(self, pretrained: bool) -> WeightsSpec:
        """Return a run's model. One that starts from random weights is built as it was named."""
        return self.spec if pretrained else self.as_named or self.spec


def published_weights(architecture: str, key: str) -> Weights:
    if part := published_part(architecture):
        source, title = f"sha256:{part.sha256}", f"published {str(part.url).rpartition('/')[2]}"
    else:
        library = source_of(architecture)
        source, title = library.publisher, library.title.format(architecture)
    return Weights(spec=WeightsSpec(architecture=architecture, source=source), title=title, key=key)


def as_cached(weights: Weights) -> Weights:
    """Return the weights that the cache holds for these. A CLIP is kept with its text encoder."""
    architecture = weights.spec.architecture
    if weights.path or not is_clip(architecture):
        return weights
    spec = WeightsSpec(architecture=architecture.replace("_quickgelu", ""), source=OPEN_CLIP)
    return Weights(spec=spec, title=f"open_clip {spec.architecture}", key=weights.key)


def architectures_under_test(
    config: Config, models: Iterable[Weights], given: Mapping[str, Weights]
) -> list[str]:
    own = (w.found_architecture or config.given[n].stated_architecture() for n, w in given.items())
    return [*(model.spec.architecture for model in models), *own]


class EngineWeights(Frozen):
    name: str
    encoder: Weights
    decoder: Weights


class Study(Frozen):
    format: int = STUDY_FORMAT
    first_format: int = STUDY_FORMAT  # The format in which the study was saved.
    config: Config
    datasets: dict[str, ImageSet]
    paintings: ImageSet
    models: dict[str, Weights]
    engine: EngineWeights
    variant_engines: dict[str, EngineWeights] = {}
    extra_tests: dict[str, dict[str, ImageSet]] = {}  # By dataset, then by the set's name.
    # The keys of these two are the dataset, then `unlabelled`, `labelled` or `validation`.
    target_folders: dict[str, dict[str, ImageSet]] = {}
    targets: dict[str, dict[str, TargetImages]] = {}
    tables: dict[str, str] = {}  # A digest of all that each dataset's table of images depends on.
    # Under cross-validation, each dataset's split, `targets` and `tables` are those of this fold.
    fold: int = 0
    folds: dict[str, tuple[Fold, ...]] = {}
    teachers: dict[str, Weights] = {}
    other_engine: EngineWeights | None = None  # The probe `unseen_styles` also stylizes with this.
    judge: Weights | None = None  # `registry/judges.py` explains these two.
    partner: Weights | None = None
    given: dict[str, Weights] = {}
    own_regimes: dict[str, OwnRegimeSpec] = {}  # The keys are the names of the rows.
    # The version of each probe when the study was started, which is part of its results' names.
    probe_versions: dict[str, int] = {name: kind.version for name, kind in probes.KINDS.items()}
    predict_version: int = PREDICT_VERSION  # Version 1 stored only the top class's probability.
    old_recipes: dict[str, int] = {}  # A study of an earlier release has these, by regime.
    has_paintings: bool = True  # Without paintings there is no stylized test set.
    gpu_setup: str | None = None  # A digest of the installation and of the requested GPU.
    # The finished runs of each cell that was partly trained when the study was started.
    provisional: dict[str, tuple[str, ...]] = {}

    def in_fold(self, fold: int) -> "Study":
        """Return the study as the jobs of one fold see it, which is a study with a single split."""
        own = {name: folds[fold - 1] for name, folds in self.folds.items()}
        datasets = {n: self.datasets[n].model_copy(update={"split": own[n].split}) for n in own}
        targets, tables = {n: own[n].targets for n in own}, {n: own[n].table for n in own}
        update = {"fold": fold, "datasets": datasets, "targets": targets, "tables": tables}
        return self.model_copy(update=update)

    def each_fold(self) -> list["Study"]:
        return [self.in_fold(n + 1) for n in range(self.config.folds or 0)] or [self]

    def split(self, dataset: str) -> SplitSpec:
        return self.datasets[dataset].split or self.config.split(dataset)

    def sets_of(self, dataset: str) -> dict[str, ImageSet]:
        """Return all of a dataset's sets of images, by the names that its table gives them."""
        tests = {EXTRA + name: own for name, own in self.extra_tests.get(dataset, {}).items()}
        return {BASE: self.datasets[dataset], **tests, **self.target_folders.get(dataset, {})}

    def targets_of(self, dataset: str) -> dict[str, TargetImages]:
        return self.targets.get(dataset, {})

    def sites_of(self, dataset: str, *chosen: TargetSpec | None) -> list[list[str]]:
        """Return the file hashes of these target images, site by site.

        Each extra test set is a site, and the folders of target images are one together.
        """
        sites: dict[str, set[str]] = {}
        for target in (own for own in self.targets_of(dataset).values() if own.spec in chosen):
            for name, files in target.files.items():
                site = name if name.startswith(EXTRA) else ""
                sites.setdefault(site, set()).update(files.values())
        return sorted(map(sorted, sites.values()))

    def backbones_of(self, model: str, row: str) -> list[Weights]:
        """Return the frozen backbones of a row's head or teacher. Other rows have none."""
        if isinstance(self.config.rows[row], HeadRow):
            return [self.models[name] for name in backbones_in(model)]
        return [self.teachers[name] for name in self.config.rows[row].teachers]

    def weights_title(self, model: str, row: str) -> str:
        if row in self.given:
            return self.given[row].title
        if self.config.rows[row].has_loop and not self.config.rows[row].train.pretrained:
            return "none"
        return " and ".join(self.models[name].title for name in backbones_in(model))

    @property
    def has_label_curves(self) -> bool:
        has_features = any(isinstance(r, HeadRow) or r.teachers for r in self.config.rows.values())
        return has_features and any(self.extra_tests.values()) and self.first_format > 2

    def shifted_sets(self, dataset: str) -> dict[str, str]:
        """Map the title of each set from another site to its name in the table of images."""
        own = self.sets_of(dataset)
        folders = {f"{key} folder": key for key in (UNLABELLED, LABELLED)}
        return {title: key for title, key in (self.extra_columns | folders).items() if key in own}

    @property
    def examined_row(self) -> str | None:
        """The row whose failures the study explains: `base`, or else a given model."""
        if self.first_format <= 2 or not any(map(self.shifted_sets, self.datasets)):
            return None
        return BASE if BASE in self.config.rows else next(iter(self.given), None)

    @property
    def table_names(self) -> list[str]:
        wanted = {
            "paper": self.datasets.keys() & BUILT_IN.keys(),
            "probes": self.config.probes,
            "label_curve": self.has_label_curves,
            "causes": self.examined_row,
        }
        return [name for name in (*TABLES, *self.config.rows) if wanted.get(name, True)]

    @property
    def domains(self) -> tuple[str, ...]:
        return DOMAINS if self.has_paintings else (BASE,)

    @property
    def extra_columns(self) -> dict[str, str]:
        """Each extra test set's name in stored results, by its name in the tables."""
        names = dict.fromkeys(name for tests in self.extra_tests.values() for name in tests)
        return {EXTRA + n if n in (*DOMAINS, CROPPED) else n: EXTRA + n for n in names}

    @property
    def test_sets(self) -> dict[str, str]:
        """Each test set's title, by its name in the tables."""
        return {n: TEST_SET_TITLES.get(n, n) for n in (*self.domains, *self.extra_columns)}

    def test_sets_of(self, dataset: str) -> dict[str, str]:
        own = {EXTRA + name for name in self.extra_tests.get(dataset, ())}
        others = {name for name, key in self.extra_columns.items() if key not in own}
        return {name: title for name, title in self.test_sets.items() if name not in others}

    def engine_of(self, row: str | None) -> EngineWeights:
        return self.variant_engines.get(row or "", self.engine)

    def size_of(self, row: str | None) -> int:
        """For None, this and its neighbours describe the test images that all rows share."""
        return (self.config.rows[row] if row else self.config).train.image_size

    def styles_of(self, row: str | None) -> Styles:
        return self.config.rows[row].styles if row else self.config.styles

    def stylizer(self, row: str | None = None) -> str:
        """Describe a row's style transfer in one line, or for None that of the test set."""
        if not self.has_paintings:
            return "none"
        styles, engine = self.styles_of(row), self.engine_of(row)
        reduced = "" if styles.precision == "float32" else f", {styles.precision}"
        alpha = f"{styles.alpha:g}"
        own = self.config.rows.get(row or "")
        if own and own.stylizes_online:
            alpha = "{:g} to {:g}".format(*own.train.online_alpha)
            if own.method.online:
                alpha += f" on {own.train.online_share:.0%} of a batch"
        return (
            f"{styles.engine}, alpha {alpha}{reduced} (encoder: {engine.encoder.title}; "
            f"decoder: {engine.decoder.title}; paintings: {self.paintings.title})"
        )
