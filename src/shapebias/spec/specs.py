"""This module defines specs. A spec holds all the settings that determine a job's result.

A result's folder is named by the digest (hash) of its spec. So a spec leaves out whatever does not
determine the result: paths, workers, the device and cluster resources.

When you add a field, give it the default that existing results implied. Digests omit default
values, so those results keep their names. When a code change makes the same spec give a different
result, raise the `..._VERSION` constant for that kind of job.
"""

from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, SerializationInfo, model_serializer

from shapebias.common.hashing import digest

RENDER_VERSION = 1
PACK_VERSION = 1
BANK_VERSION = 1
STYLIZE_VERSION = 1
TRAIN_VERSION = 1
PREDICT_VERSION = 2
SEARCH_VERSION = 1
TARGET_VERSION = 1
COPIES_VERSION = 2
FEATURES_VERSION = 1
CURVE_VERSION = 1
CAUSES_VERSION = 1


Views = tuple[tuple[str, float], ...]  # Each view's name, with its share of the images.


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @cached_property
    def digest(self) -> str:
        return digest(self.model_dump(exclude_defaults=True, exclude={"schedule"}))[:16]


class Conversion(Spec):
    """This says how a set of scientific image files is converted to 8-bit RGB."""

    white_level: int | None = None  # This is the value of white in unsigned 16-bit files.
    # These are the values of black and white in DICOM files, and in float or signed TIFF files.
    value_range: tuple[float, float] | None = None
    pages: tuple[int, ...] = ()  # These pages of a stack are read, counted from 1.
    # `value_range` is in the values of a DICOM file that is stored like this. Other DICOM files are
    # converted to that first. Without these two, each file's values are used as they are.
    bits_stored: int | None = None
    photometric: Literal["MONOCHROME1", "MONOCHROME2"] | None = None
    is_mixed: bool = False  # Whether it takes a file's own depth or polarity to scale it correctly.

    @model_serializer(mode="wrap")
    def _for_digests(self, dump: Any, info: SerializationInfo) -> Any:
        """Leave `bits_stored` and `photometric` out of digests, unless they change some pixels.

        A run's record always has them, since `predict` may meet files from another device.
        """
        fields = dump(self)
        if info.exclude_defaults and not self.is_mixed:
            fields.pop("bits_stored", None)
            fields.pop("photometric", None)
        return fields

    def with_defaults(self, other: "Conversion") -> "Conversion":
        """Return a copy that takes each setting that is missing here from `other`."""
        return Conversion(**{key: value or getattr(other, key) for key, value in self})


PLAIN = Conversion()  # This suits ordinary 8-bit images.


class Source(Conversion):
    """This identifies a set of images by a hash of its files, or by how to download or draw it."""

    kind: Literal["folder", "download", "rendered"]
    id: str
    # This is the first version of the image reader that decodes all of the set's files correctly.
    reader: int = 1
    kept_split: str | None = None  # This is the digest of the manifest that `keep_split` names.

    @property
    def conversion(self) -> Conversion:
        return Conversion(**self.model_dump(include=set(Conversion.model_fields)))


class TimmConfig(Spec):
    """This holds the settings from the `config.json` beside a timm model's weights."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    arguments: str  # These are the arguments of `timm.create_model`, as JSON.


class WeightsSpec(Spec):
    architecture: str
    source: str  # This is "sha256:..." for a file, and otherwise the name of the publisher.
    config: TimmConfig | None = None


class PackSpec(Spec):
    source: Source
    version: int
    needs_turned: bool = False  # It is set under `split: copies`, and only names the pack.


class SplitSpec(Spec):
    seed: int
    mode: str
    group_pattern: str | None
    # This is a digest of the detected duplicates and sequences that must stay in one split.
    found_groups: str | None = None
    # Under `similar` and `copies`, version 1 keeps the copies together that an earlier release
    # found.
    version: int = 1
    fold: int = 0  # Under cross-validation, this fold is tested on. The first is 1.
    fold_images: str | None = None  # This is a digest of the split that the fold gives each image.

    @property
    def finds_copies(self) -> bool:
        return self.version == COPIES_VERSION

    @property
    def name(self) -> str:
        """Return the value of the study file's key `split` that produces this split."""
        return "auto" if self.found_groups and self.mode != "official" else self.mode


class BankSpec(Spec):
    """These settings determine a style bank: the stored feature statistics of all the paintings."""

    paintings: Source
    engine: str
    encoder: WeightsSpec
    decoder: WeightsSpec
    size: int
    version: int


class StylizedSpec(Spec):
    photos: PackSpec
    bank: BankSpec
    alpha: float
    seed: int
    version: int
    precision: str = "float32"


class AugmentationSpec(Spec):
    color_jitter: float
    rotation: float
    min_crop: float
    plain_crop: bool
    vertical_flip: bool = False
    right_angle_turns: bool = False


class TargetSpec(Spec):
    """This identifies a set of target images, which come from where the model will be used.

    The id of an unlabelled set depends only on the files' content, and never on their folders.
    """

    id: str
    count: int
    version: int


class FeaturesSpec(Spec):
    """These settings determine the stored features that a frozen network gives some images."""

    images: PackSpec
    # A run's spec names the split that it uses. Features are stored for whole packs, with None.
    split: SplitSpec | None
    model: WeightsSpec
    size: int
    framing: str
    version: int


class Setting(Spec):
    """This holds one combination of the hyperparameters that a study searches over."""

    classifier_rate: float
    backbone_rate: float
    weight_decay: float
    gamma: float
    dann_lambda: float | None

    @property
    def label(self) -> str:
        if not self.classifier_rate:
            return "untrained"
        if not self.backbone_rate:
            return "linear_head"
        adversarial = "" if self.dann_lambda is None else f"_lambda{self.dann_lambda:g}"
        rates = f"lr{self.classifier_rate:g}-{self.backbone_rate:g}"
        return f"{rates}_wd{self.weight_decay:g}_gamma{self.gamma:g}{adversarial}".replace("+", "")


UNTRAINED = Setting(classifier_rate=0, backbone_rate=0, weight_decay=0, gamma=0, dann_lambda=None)
LINEAR_HEAD = Setting(classifier_rate=1, backbone_rate=0, weight_decay=0, gamma=0, dann_lambda=None)


class OnlineSpec(Spec):
    bank: BankSpec
    share: float
    alpha: tuple[float, float]
    precision: str


class OwnRegimeSpec(Spec):
    name: str  # This is the name of the user's class.
    source: str  # This is the full text of the file that defines the class.


class RunSpec(Spec):
    photos: PackSpec
    stylized: StylizedSpec | None  # It is None if the run uses no images stylized in advance.
    split: SplitSpec
    model: WeightsSpec
    regime: str
    setting: Setting
    augmentation: AugmentationSpec
    image_size: int
    batch_size: int
    max_epochs: int
    patience: int
    # The fields of each schedule already tell it from the others, so it is left out of digests.
    schedule: str = "milestones"
    milestones: tuple[int, ...]  # It is empty unless the schedule is `milestones`.
    seed: int
    version: int
    precision: str = "float32"
    plateau_epochs: int | None = None  # Only the plateau schedule sets this.
    equal_updates: bool = False
    # These are the domains to validate on, if they differ from those that the regime trains on.
    validation: tuple[str, ...] | None = None
    dann_head: str = "linear"
    dann_ramp: bool = False
    online: OnlineSpec | None = None
    optimizer: str = "adam"
    framing: str = "squash"
    warmup_epochs: float | None = None  # Only the cosine schedule sets this.
    views: Views | None = None
    # It is "own", "shifted", or None to validate without views.
    validation_views: str | None = None
    anchor: float = 0
    average_weights: bool = False
    own_regime: OwnRegimeSpec | None = None
    frozen_stages: int = 0
    class_weights: bool = False
    select_by: str = "top1"
    pretrained: bool = True
    max_updates: int | None = None
    unlabelled: TargetSpec | None = None
    target_validation: TargetSpec | None = None  # These images replace the validation split.
    # These are the features of the run's teacher, or of its own backbone if that is frozen.
    features: FeaturesSpec | None = None
    max_batches: int | None = None  # Only pilot runs set this limit on training and validation.
    more_features: tuple[FeaturesSpec, ...] = ()  # These are of any further backbones.
    labelled: TargetSpec | None = None
    # This is a digest of each target image's site and group, for a regime that depends on them.
    target_layout: str | None = None
    recipe: int = 1  # This is the regime's own version.

    @property
    def targets(self) -> list[TargetSpec]:
        return list(filter(None, (self.unlabelled, self.labelled, self.target_validation)))

    @property
    def backbones(self) -> tuple[FeaturesSpec, ...]:
        return (self.features, *self.more_features) if self.features else ()

    @property
    def is_joined(self) -> bool:
        """Return whether the run's own model, and not its teacher, has several backbones."""
        return bool(self.more_features) and self.setting == LINEAR_HEAD

    @property
    def label(self) -> str:
        """Return the readable start of the run's folder."""
        return (
            f"fold{self.split.fold}_{self.setting.label}" if self.split.fold else self.setting.label
        )

    @cached_property
    def folder(self) -> str:
        """Return the run's folder, as `<hyperparameters>_<hash of its settings>/seed<number>`.

        Runs that differ only in their seed share the parent folder.
        """
        identity = digest(self.model_dump(exclude_defaults=True, exclude={"seed", "schedule"}))
        return f"{self.label}_{identity[:10]}/seed{self.seed}"


class SelectionSpec(Spec):
    """This lists the training runs from which the best is chosen, and what to test that run on."""

    runs: tuple[str, ...]
    stylized: StylizedSpec | None  # It is None in a study without paintings.
    version: int
    with_control: bool = False  # Whether to also predict the stylized test set's crops, unstylized.
    # This identifies each test set that the runs' own specs do not, by its name.
    test_sets: tuple[tuple[str, str], ...] = ()


class LabelCurveSpec(Spec):
    backbones: tuple[FeaturesSpec, ...]
    table: str  # This is the digest of the dataset's table of images.
    seed: int
    version: int


class CausesSpec(Spec):
    selection: str  # This and `table` are digests.
    table: str
    version: int


class DecisionSpec(Spec):
    """These settings determine which hyperparameters the search tries after the listed runs."""

    runs: tuple[str, ...]
    free: tuple[str, ...]  # These are the hyperparameters that the search may change.
    round: int
    is_last: bool
    version: int


class RungSpec(Spec):
    """These settings determine one comparison of paused runs, after which the best keep training.

    The runs are compared after they have all trained for `epochs` epochs, and `keep` of them
    continue. This way of searching hyperparameters is called successive halving.
    """

    runs: tuple[str, ...]
    epochs: int
    keep: int
    version: int


class NetworkSpec(Spec):
    """This describes a network and its input size, whatever its weights."""

    architecture: str
    config: TimmConfig | None
    size: int

    @classmethod
    def of(cls, weights: WeightsSpec, size: int) -> "NetworkSpec":
        return cls(architecture=weights.architecture, config=weights.config, size=size)


class GpuSpec(Spec):
    setup: str  # This is a digest of the installation and of the requested GPU.
    networks: tuple[NetworkSpec, ...] = ()  # These are compared with the CPU.


class TogetherSpec(Spec):
    """This lists the training runs that share one cluster job, by their output paths."""

    runs: tuple[str, ...]
    driver: str  # This gives the job a new name when a later Snakemake process retries the runs.


class ProbeImagesSpec(Spec):
    """These settings determine the altered test images that a probe (a test of a model) uses.

    The images are made once, and shown to all models.
    """

    probe: str
    photos: PackSpec
    split: SplitSpec
    size: int
    most: int
    version: int
    bank: BankSpec | None = None
    judge: WeightsSpec | None = None  # Only a probe with shape-texture conflicts has a judge.
    partner: WeightsSpec | None = None  # This is the second network that synthesises textures.
    framing: str = "squash"


class ProbingSpec(Spec):
    selection: str
    probes: tuple[tuple[str, str], ...]  # Each pair holds a probe's name and its digest.
