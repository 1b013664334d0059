"""This module defines a frozen study: a fixed copy of the config, with hashes of its inputs.

The Snakemake process that the user starts saves this copy. Jobs read only the copy, so later edits
to the study file do not affect them.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.config.sections import Styles
from shapebias.spec.config.study_file import Config
from shapebias.spec.paths import TABLE_NAMES
from shapebias.spec.registry import probes
from shapebias.spec.registry.engines import published_part
from shapebias.spec.registry.model_sources import OPEN_CLIP, is_clip, source_of
from shapebias.spec.registry.regimes import BASE, CROPPED, DOMAINS, STYLIZED
from shapebias.spec.specs import (
    Conversion,
    OwnRegimeSpec,
    Source,
    SplitSpec,
    TargetSpec,
    WeightsSpec,
)

STUDY_FORMAT = 2
TEST_SET_TITLES = {BASE: "in-distribution images", STYLIZED: "stylized images"}


class Frozen(BaseModel):
    """This is the base class of data objects that cannot be changed once they are made."""

    model_config = ConfigDict(frozen=True)


class FoundLayout(BaseModel):
    """This holds what was detected in a user's dataset, such as its classes and label format."""

    layout: str
    classes: list[str]
    orphans: dict[str, str]
    skipped: list[str]
    notes: list[str] = []
    # This maps an image's path to its subject, from a table column such as `patient_id`.
    subjects: dict[str, str] = {}


class ImageSet(Frozen):
    """This identifies a set of images: a dataset, an extra test set or the style paintings."""

    source: Source
    count: int
    size: int  # The size is in bytes, and is an estimate unless the images are in a folder.
    title: str
    path: Path | None = None
    found: FoundLayout | None = None
    # For paintings in a folder, these identify each shard of the style bank.
    shards: tuple[str, ...] = ()
    # A dataset has this if its split was chosen by looking at its images.
    split: SplitSpec | None = None
    # These are the groups of image ids whose digest is `split.found_groups`.
    groups: list[list[str]] = []


class TargetPart(Frozen):
    """This lists the target images that are taken from one folder or archive."""

    path: Path
    conversion: Conversion
    test_set: str | None  # This is the name of the extra test set that they are taken from, if any.
    files: dict[str, str]  # This maps each image's path to its SHA-256.
    labels: dict[str, str] = {}  # This maps paths to classes, and is empty for unlabelled images.


class TargetImages(Frozen):
    """This identifies the target images that a study uses for training, or for validation."""

    spec: TargetSpec
    title: str
    parts: list[TargetPart]
    notes: list[str] = []


class Weights(Frozen):
    """This identifies a network's weights, which are either published or in a local file."""

    spec: WeightsSpec
    title: str
    key: str  # This is the config key with which a user can supply a local file instead.
    path: Path | None = None
    # For a given model, this is its architecture if only opening the model could show that.
    found_architecture: str = ""


def published_weights(architecture: str, key: str) -> Weights:
    if part := published_part(architecture):
        source, title = f"sha256:{part.sha256}", f"published {str(part.url).rpartition('/')[2]}"
    else:
        library = source_of(architecture)
        source, title = library.publisher, library.title.format(architecture)
    return Weights(spec=WeightsSpec(architecture=architecture, source=source), title=title, key=key)


def text_encoder_of(weights: Weights) -> Weights | None:
    """Return the weights of the text encoder that belongs to a published CLIP, or else None."""
    if weights.path or not is_clip(architecture := weights.spec.architecture):
        return None
    spec = WeightsSpec(architecture=architecture.replace("_quickgelu", ""), source=OPEN_CLIP)
    return Weights(spec=spec, title=f"open_clip {spec.architecture}", key=weights.key)


def architectures_under_test(
    config: Config, models: Iterable[Weights], given: Mapping[str, Weights]
) -> list[str]:
    """Return the architecture of each model that a study trains, or that the user supplies."""
    own = (w.found_architecture or config.given[n].stated_architecture() for n, w in given.items())
    return [*(model.spec.architecture for model in models), *own]


class EngineWeights(Frozen):
    name: str
    encoder: Weights
    decoder: Weights


class Study(Frozen):
    """This is a fixed copy of all that jobs need to know about a study's config and input files."""

    format: int = STUDY_FORMAT
    config: Config
    datasets: dict[str, ImageSet]
    paintings: ImageSet
    models: dict[str, Weights]
    engine: EngineWeights
    variant_engines: dict[str, EngineWeights] = {}
    # The keys are the dataset, then the set's name.
    extra_tests: dict[str, dict[str, ImageSet]] = {}
    # The keys of these two are the datasets that have such images.
    unlabelled: dict[str, TargetImages] = {}
    target_validation: dict[str, TargetImages] = {}
    teachers: dict[str, Weights] = {}
    other_engine: EngineWeights | None = None  # The probe `unseen_styles` also stylizes with this.
    # This network checks the images of the probe `cues`, and synthesises their textures.
    judge: Weights | None = None
    # This network takes turns with the judge at synthesising the textures.
    partner: Weights | None = None
    given: dict[str, Weights] = {}
    own_regimes: dict[str, OwnRegimeSpec] = {}  # The keys are the names of the rows.
    # The version of each probe when the study was started, which is part of its results' names.
    probe_versions: dict[str, int] = {name: kind.version for name, kind in probes.KINDS.items()}
    has_paintings: bool = True  # Without paintings there is no stylized test set.
    gpu_setup: str | None = None  # This is a digest of the installation and of the requested GPU.
    # This lists the finished runs of each cell (a dataset, model and regime) that was partly
    # trained when the study was started.
    provisional: dict[str, tuple[str, ...]] = {}

    def split(self, dataset: str) -> SplitSpec:
        return self.datasets[dataset].split or self.config.split(dataset)

    def targets_of(self, dataset: str) -> dict[str, TargetImages]:
        """Return a dataset's target images, under the key of the study file that names them."""
        both = {"unlabelled": self.unlabelled, "validation": self.target_validation}
        return {key: sets[dataset] for key, sets in both.items() if dataset in sets}

    @property
    def table_names(self) -> list[str]:
        wanted = {
            "paper": self.datasets.keys() & BUILT_IN.keys(),
            "probes": self.config.probes or any(self.extra_tests.values()),
        }
        return [name for name in (*TABLE_NAMES, *self.config.rows) if wanted.get(name, True)]

    @property
    def domains(self) -> tuple[str, ...]:
        """Return the names of the main test sets: `base` (original images) and possibly `stylized`.

        The `stylized` test set exists only if the study has paintings to take styles from.
        """
        return DOMAINS if self.has_paintings else (BASE,)

    @property
    def extra_columns(self) -> dict[str, str]:
        """Return a map from each extra test set's name in the tables to its name in stored results.

        The second name is always `extra_NAME`, because these sets are stored like the altered test
        images of the robustness tests (probes).
        """
        names = dict.fromkeys(name for tests in self.extra_tests.values() for name in tests)
        return {f"extra_{n}" if n in (*DOMAINS, CROPPED) else n: f"extra_{n}" for n in names}

    @property
    def test_sets(self) -> dict[str, str]:
        """Return a map from each test set's name in the tables to the title that readers see."""
        return {n: TEST_SET_TITLES.get(n, n) for n in (*self.domains, *self.extra_columns)}

    def test_sets_of(self, dataset: str) -> dict[str, str]:
        """Return the name and title of each test set that applies to one dataset.

        Extra test sets that belong only to other datasets are left out.
        """
        own = {f"extra_{name}" for name in self.extra_tests.get(dataset, ())}
        others = {name for name, probe in self.extra_columns.items() if probe not in own}
        return {name: title for name, title in self.test_sets.items() if name not in others}

    def engine_of(self, row: str | None) -> EngineWeights:
        return self.variant_engines.get(row or "", self.engine)

    def size_of(self, row: str | None) -> int:
        """Return the image size of the training method `row`, or the study's own for None."""
        return (self.config.rows[row] if row else self.config).train.image_size

    def styles_of(self, row: str | None) -> Styles:
        """Return the style-transfer settings of the training method whose name is `row`.

        If `row` is None, return the settings of the stylized test set that all methods share.
        """
        return self.config.rows[row].styles if row else self.config.styles

    def stylizer(self, row: str | None = None) -> str:
        """Return a line that describes the style transfer used: network, strength and paintings.

        `row` is the name of a training method, or None for the stylized test set that all share.
        """
        if not self.has_paintings:
            return "none"
        styles, engine = self.styles_of(row), self.engine_of(row)
        reduced = "" if styles.precision == "float32" else f", {styles.precision}"
        alpha = f"{styles.alpha:g}"
        if row and self.config.rows[row].stylizes_online:
            train = self.config.rows[row].train
            alpha = "{:g} to {:g}".format(*train.online_alpha)
            if self.config.rows[row].method.online:
                alpha += f" on {train.online_share:.0%} of a batch"
        return (
            f"{styles.engine}, alpha {alpha}{reduced} (encoder: {engine.encoder.title}; "
            f"decoder: {engine.decoder.title}; paintings: {self.paintings.title})"
        )
