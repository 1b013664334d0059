"""Specs: all that determines a piece of costly work, and nothing else.

A spec's digest names the work, so paths, workers, device and resources stay out.
Give a new field the default that older work implied: digests leave defaults out,
so that work keeps its name. Raise a stage's version when the same spec gives another result.
"""

from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict

from shapebias.common.hashing import digest

RENDER_VERSION = 1
PACK_VERSION = 1
BANK_VERSION = 1
STYLIZE_VERSION = 1
TRAIN_VERSION = 1
PREDICT_VERSION = 1
SEARCH_VERSION = 1


Views = tuple[tuple[str, float], ...]  # Each view's name, with its share of the images.


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @cached_property
    def digest(self) -> str:
        return digest(self.model_dump(exclude_defaults=True, exclude={"schedule"}))[:16]


class Source(Spec):
    """A set of pictures: a folder's digest, a download's handle or a rendering's recipe."""

    kind: Literal["folder", "download", "rendered"]
    id: str
    white_level: int | None = None  # of its 16-bit files, where they use less than their range
    reader: int = 1  # It is 2 if there are AVIF or WhiteIsZero files, whose decoding was corrected.
    kept_split: str | None = None  # the digest of the manifest whose split it keeps


class TimmConfig(Spec):
    """What the `config.json` beside a model's weights says of it."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    arguments: str  # for `timm.create_model`, as JSON


class WeightsSpec(Spec):
    architecture: str
    source: str  # "sha256:..." for a file, else the publisher
    config: TimmConfig | None = None


class PackSpec(Spec):
    source: Source
    version: int
    needs_turned: bool = False  # Whether the index must list flipped and turned copies.


class SplitSpec(Spec):
    seed: int
    mode: str
    group_pattern: str | None
    found_groups: str | None = None  # a digest of the duplicates and sequences that stay together

    @property
    def name(self) -> str:
        """The value of the key `split` that gives this split."""
        return "auto" if self.found_groups else self.mode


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


class Setting(Spec):
    classifier_rate: float
    backbone_rate: float
    weight_decay: float
    gamma: float
    dann_lambda: float | None

    @property
    def label(self) -> str:
        if not self.classifier_rate:
            return "untrained"
        adversarial = "" if self.dann_lambda is None else f"_lambda{self.dann_lambda:g}"
        rates = f"lr{self.classifier_rate:g}-{self.backbone_rate:g}"
        return f"{rates}_wd{self.weight_decay:g}_gamma{self.gamma:g}{adversarial}".replace("+", "")


UNTRAINED = Setting(classifier_rate=0, backbone_rate=0, weight_decay=0, gamma=0, dann_lambda=None)


class OnlineSpec(Spec):
    bank: BankSpec
    share: float
    alpha: tuple[float, float]
    precision: str


class OwnRegimeSpec(Spec):
    name: str  # of the class
    source: str  # the whole text of its file


class RunSpec(Spec):
    photos: PackSpec
    stylized: StylizedSpec | None  # None where the regime never sees a stylized image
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
    milestones: tuple[int, ...]  # empty under another schedule
    seed: int
    version: int
    precision: str = "float32"
    plateau_epochs: int | None = None  # instead of milestones
    equal_updates: bool = False
    validation: tuple[str, ...] | None = None  # where it is not the regime's own domains
    dann_head: str = "linear"
    dann_ramp: bool = False
    online: OnlineSpec | None = None
    optimizer: str = "adam"
    framing: str = "squash"
    warmup_epochs: float | None = None  # instead of milestones: the cosine schedule
    views: Views | None = None
    validation_views: str | None = None  # own or shifted
    anchor: float = 0
    average_weights: bool = False
    own_regime: OwnRegimeSpec | None = None
    frozen_stages: int = 0
    class_weights: bool = False
    select_by: str = "top1"
    pretrained: bool = True
    max_batches: int | None = None  # of training and of validation; set by pilot runs alone

    @cached_property
    def folder(self) -> str:
        """Readable first. The seeds of one setting share its folder."""
        identity = digest(self.model_dump(exclude_defaults=True, exclude={"seed", "schedule"}))
        return f"{self.setting.label}_{identity[:10]}/seed{self.seed}"


class SelectionSpec(Spec):
    """The choice among some runs of a cell, with the test sets that its winner predicts."""

    runs: tuple[str, ...]
    stylized: StylizedSpec | None  # None in a study without paintings
    version: int
    with_control: bool = False  # the crops of the stylized test set, unstylized


class DecisionSpec(Spec):
    """What to try after some runs of a cell."""

    runs: tuple[str, ...]
    free: tuple[str, ...]  # the axes that may move
    round: int
    is_last: bool
    version: int


class RungSpec(Spec):
    """Which of some runs go on, once they have all trained for as many epochs."""

    runs: tuple[str, ...]
    epochs: int
    keep: int
    version: int


class GpuSpec(Spec):
    setup: str  # a digest of the installation and of the GPU that jobs ask for


class TogetherSpec(Spec):
    """Runs that share a job, by their outputs."""

    runs: tuple[str, ...]
    driver: str  # another driver tries the same runs in another job


class ProbeImagesSpec(Spec):
    """Images made from a dataset's test photos, the same for every model."""

    probe: str
    photos: PackSpec
    split: SplitSpec
    size: int
    most: int
    version: int
    bank: BankSpec | None = None
    source: Source | None = None  # of an extra test set
    judge: WeightsSpec | None = None  # of a probe with conflicts
    partner: WeightsSpec | None = None  # of the judge, where it grows textures
    framing: str = "squash"


class ProbingSpec(Spec):
    selection: str
    probes: tuple[tuple[str, str], ...]  # each one's name and digest
