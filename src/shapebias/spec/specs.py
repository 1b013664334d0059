"""The specs of all kinds of job.

A result's folder is named by the digest of its spec. So a spec leaves out whatever does not
determine the result: paths, workers, the device and cluster resources.

When you add a field, give it the default that existing results implied. Digests omit default
values, so those results keep their names. When a code change makes the same spec give a different
result, raise the `..._VERSION` constant for that kind of job.
"""

from functools import cached_property
from typing import Any, ClassVar, Literal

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
    """How a set of scientific image files is converted to 8-bit RGB."""

    white_level: int | None = None  # The value of white in unsigned 16-bit files.
    # The values of black and white in DICOM files, and in float or signed TIFF files.
    value_range: tuple[float, float] | None = None
    pages: tuple[int, ...] = ()  # The pages of a stack to read, counted from 1.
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
        return Conversion(**{key: value or getattr(other, key) for key, value in self})


PLAIN = Conversion()  # For ordinary 8-bit images.


class Source(Conversion):
    """A set of images, identified by a hash of its files, or by how to download or draw it."""

    kind: Literal["folder", "download", "rendered"]
    id: str
    reader: int = 1  # The first version of the image reader that decodes all its files correctly.
    kept_split: str | None = None  # The digest of the manifest that `keep_split` names.

    @property
    def conversion(self) -> Conversion:
        return Conversion(**self.model_dump(include=set(Conversion.model_fields)))


class TimmConfig(Spec):
    """The settings in the `config.json` beside a timm model's weights."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    arguments: str  # Those of `timm.create_model`, as JSON.


class WeightsSpec(Spec):
    architecture: str
    source: str  # "sha256:..." for a file, and otherwise the name of the publisher.
    config: TimmConfig | None = None


class PackSpec(Spec):
    source: Source
    version: int
    needs_turned: bool = False  # It is set under `split: copies`, and only names the pack.


class SplitSpec(Spec):
    seed: int
    mode: str
    group_pattern: str | None
    found_groups: str | None = None  # A digest of the duplicates and sequences that stay together.
    # Under `similar` and `copies`, version 1 keeps together the copies that release 0.3 found.
    version: int = 1
    fold: int = 0  # Under cross-validation, the fold to test on. The first is 1.
    fold_images: str | None = None  # A digest of the split that the fold gives each image.

    @property
    def finds_copies(self) -> bool:
        return self.version == COPIES_VERSION

    @property
    def name(self) -> str:
        """The value of the study file's key `split` that produces this split."""
        return "auto" if self.found_groups and self.mode != "official" else self.mode


class BankSpec(Spec):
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
    """A set of target images. An unlabelled set's id depends only on the files' content."""

    id: str
    count: int
    version: int


class FeaturesSpec(Spec):
    images: PackSpec
    # A run's spec names the split that it uses. Features are stored for whole packs, with None.
    split: SplitSpec | None
    model: WeightsSpec
    size: int
    framing: str
    version: int


class Setting(Spec):
    """One combination of the hyperparameters that a study searches over."""

    classifier_rate: float
    backbone_rate: float
    weight_decay: float
    gamma: float
    dann_lambda: float | None

    @property
    def label(self) -> str:
        adversarial = "" if self.dann_lambda is None else f"_lambda{self.dann_lambda:g}"
        rates = f"lr{self.classifier_rate:g}-{self.backbone_rate:g}"
        return f"{rates}_wd{self.weight_decay:g}_gamma{self.gamma:g}{adversarial}".replace("+", "")


class OnlineSpec(Spec):
    bank: BankSpec
    share: float
    alpha: tuple[float, float]
    precision: str


class OwnRegimeSpec(Spec):
    name: str  # The name of the user's class.
    source: str  # The full text of the file that defines it.


class ModelSpec(Spec):
    """What every run states: its model, and the images that it uses.

    Its three kinds are `RunSpec`, `HeadSpec` and `GivenSpec`.
    """

    hashed_with: ClassVar[dict[str, Any]] = {}  # Constants that are hashed into the folder's name.

    photos: PackSpec
    split: SplitSpec
    model: WeightsSpec
    regime: str
    batch_size: int
    seed: int
    version: int
    recipe: int = 1  # The regime's own version.
    pretrained: bool = True
    stylized: StylizedSpec | None  # None if the run uses no images stylized in advance.
    views: Views | None = None
    # The domains to validate on, if they differ from those that the regime trains on.
    validation: tuple[str, ...] | None = None
    validation_views: str | None = None  # "own", "shifted", or None to validate without views.
    unlabelled: TargetSpec | None = None
    labelled: TargetSpec | None = None
    target_validation: TargetSpec | None = None  # These images replace the validation split.
    # A digest of each target image's site and group, for a regime that depends on them.
    target_layout: str | None = None
    features: FeaturesSpec | None = None  # Those of a head's first backbone, or of a teacher's.
    more_features: tuple[FeaturesSpec, ...] = ()

    @property
    def targets(self) -> list[TargetSpec]:
        return list(filter(None, (self.unlabelled, self.labelled, self.target_validation)))

    @property
    def backbones(self) -> tuple[FeaturesSpec, ...]:
        return (self.features, *self.more_features) if self.features else ()

    @property
    def hyperparameters(self) -> dict[str, float | None]:
        return dict.fromkeys(Setting.model_fields)

    @property
    def name(self) -> str:
        """What tells the run from the others of its cell and seed."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        return f"fold{self.split.fold}_{self.name}" if self.split.fold else self.name

    @cached_property
    def folder(self) -> str:
        """`<label>_<hash>/seed<number>`. Runs that differ only in their seed share a parent."""
        fields = self.model_dump(exclude_defaults=True, exclude={"seed", "schedule"})
        return f"{self.label}_{digest(self.hashed_with | fields)[:10]}/seed{self.seed}"


def _placeholders(rate: float, **more: int) -> dict[str, Any]:
    """Return the dummy training fields that release 0.3 hashed into the names of loopless runs."""
    setting = Setting(
        classifier_rate=rate, backbone_rate=0, weight_decay=0, gamma=0, dann_lambda=None
    )
    augmentation = AugmentationSpec(color_jitter=0, rotation=0, min_crop=1, plain_crop=False)
    return {
        "setting": setting.model_dump(),
        "augmentation": augmentation.model_dump(exclude_defaults=True),
        **{"max_epochs": 0, "patience": 0, "milestones": (), **more},
    }


class GivenSpec(ModelSpec):
    """A model that was trained elsewhere, and is only scored."""

    hashed_with = _placeholders(rate=0, image_size=0)

    @property
    def name(self) -> str:
        return "untrained"


class FittedSpec(ModelSpec):
    """A model that the study fits and stores."""

    image_size: int
    framing: str = "squash"
    class_weights: bool = False
    select_by: str = "top1"

    @property
    def is_joined(self) -> bool:
        """Whether the model itself, and not its teacher, has several backbones."""
        return False


class HeadSpec(FittedSpec):
    """A linear head on the stored features of frozen backbones."""

    hashed_with = _placeholders(rate=1)

    @property
    def name(self) -> str:
        return "linear_head"

    @property
    def is_joined(self) -> bool:
        return bool(self.more_features)


class RunSpec(FittedSpec):
    """A network that the training loop trains."""

    setting: Setting
    augmentation: AugmentationSpec
    max_epochs: int
    patience: int
    # The fields of each schedule already tell it from the others, so it is left out of digests.
    schedule: str = "milestones"
    milestones: tuple[int, ...]  # Empty unless the schedule is `milestones`.
    plateau_epochs: int | None = None  # Only the plateau schedule sets this.
    warmup_epochs: float | None = None  # Only the cosine schedule sets this.
    precision: str = "float32"
    optimizer: str = "adam"
    equal_updates: bool = False
    dann_head: str = "linear"
    dann_ramp: bool = False
    online: OnlineSpec | None = None
    anchor: float = 0
    average_weights: bool = False
    own_regime: OwnRegimeSpec | None = None
    frozen_stages: int = 0
    max_updates: int | None = None
    max_batches: int | None = None  # Only pilot runs set this limit on training and validation.

    @property
    def name(self) -> str:
        return self.setting.label

    @property
    def hyperparameters(self) -> dict[str, float | None]:
        return self.setting.model_dump()


class SelectionSpec(Spec):
    """The runs from which the best is chosen, and what to test it on."""

    runs: tuple[str, ...]
    stylized: StylizedSpec | None  # None in a study without paintings.
    version: int
    with_control: bool = False  # Whether to also predict the stylized test set's crops, unstylized.
    # The name and digest of each test set that the runs' own specs do not cover.
    test_sets: tuple[tuple[str, str], ...] = ()


class LabelCurveSpec(Spec):
    backbones: tuple[FeaturesSpec, ...]
    table: str  # The digest of the dataset's image table.
    seed: int
    version: int


class CausesSpec(Spec):
    selection: str  # This and `table` are digests.
    table: str
    version: int


class DecisionSpec(Spec):
    runs: tuple[str, ...]
    free: tuple[str, ...]  # The hyperparameters that the search may change.
    round: int
    is_last: bool
    version: int


class RungSpec(Spec):
    runs: tuple[str, ...]
    epochs: int
    keep: int
    version: int


class NetworkSpec(Spec):
    """A network and its input size, whatever its weights."""

    architecture: str
    config: TimmConfig | None
    size: int

    @classmethod
    def of(cls, weights: WeightsSpec, size: int) -> "NetworkSpec":
        return cls(architecture=weights.architecture, config=weights.config, size=size)


class GpuSpec(Spec):
    setup: str  # A digest of the installation and of the requested GPU.
    networks: tuple[NetworkSpec, ...] = ()  # These are compared with the CPU.


class TogetherSpec(Spec):
    runs: tuple[str, ...]  # The outputs of the runs that share one cluster job.
    driver: str  # Gives the job a new name when a later driver retries the runs.


class ProbeImagesSpec(Spec):
    probe: str
    photos: PackSpec
    split: SplitSpec
    size: int
    most: int
    version: int
    bank: BankSpec | None = None
    judge: WeightsSpec | None = None  # Only a probe with shape-texture conflicts has a judge.
    partner: WeightsSpec | None = None  # The second network that synthesises textures.
    framing: str = "squash"


class ProbingSpec(Spec):
    selection: str
    probes: tuple[tuple[str, str], ...]  # Each probe's name and digest.
