"""The simple sections of a study file. The defaults give the paper's study."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from shapebias.spec.config.datasets import PathOrRender
from shapebias.spec.config.fields import (
    Axis,
    Count,
    Name,
    Names,
    NonNegativeInt,
    Number,
    PositiveNumber,
    Precision,
    Section,
    Share,
    UserPath,
    one_of,
)
from shapebias.spec.registry.engines import ENGINES, PAPERS_ENGINE
from shapebias.spec.registry.model_sources import TIMM_PREFIXES
from shapebias.spec.registry.optimisation import OPTIMIZERS, SCHEDULES
from shapebias.spec.registry.views import VIEWS

SORTED = AfterValidator(lambda values: tuple(sorted(values)))


def _name_or_place(value: Any, as_name: ValidatorFunctionWrapHandler) -> Any:
    return value if str(value).startswith(TIMM_PREFIXES) else as_name(value)


ModelName = Annotated[Name | None, WrapValidator(_name_or_place)]


class Model(Section):
    architecture: ModelName = None
    """A torchvision or timm name, `local-dir:FOLDER` or `hf-hub:owner/name@revision`."""
    weights: UserPath | None = None
    """A checkpoint to use in place of the published weights."""


class Styles(PathOrRender):
    engine: one_of(ENGINES) = PAPERS_ENGINE  # type: ignore[valid-type]
    """The style-transfer network: the paper's, or our faster one."""
    encoder: UserPath | None = None
    """A local weights file in place of the engine's own encoder."""
    decoder: UserPath | None = None
    """A local weights file in place of the engine's own decoder."""
    alpha: Share = 1.0
    """The strength of the style, up to 1."""
    precision: Precision = "float32"
    """The number format of style transfer."""
    shard_size: Count = 4096
    """The number of images that one job stylizes. It does not affect the results."""
    max_rejected: Annotated[Number, Field(le=1)] = 0.5
    """The study stops if more than this share of the paintings cannot be used."""
    test: bool | None = None
    """Whether to test on stylized images too. By default true if the study uses paintings."""

    def shards_for(self, images: int) -> int:
        return math.ceil(images / self.shard_size)


class Grid(Section):
    datasets: Axis[Name] = ("dice", "dvc", "dbi", "food101")
    """The names of the datasets."""
    models: Axis[Name] = ("resnet34", "squeezenet1_1")
    """Names from `models`, torchvision names, or timm names with their tags."""
    regimes: Axis[Name] = ("base", "stylized", "mixed", "dann")
    """The regimes to compare."""
    learning_rates: Axis[tuple[PositiveNumber, PositiveNumber]] = (
        (1e-3, 1e-3),
        (1e-3, 1e-4),
        (1e-4, 1e-4),
    )
    """Pairs of learning rates: for the new classifier layer, and for the pretrained backbone."""
    weight_decay: Axis[Number] = (1e-3, 1e-4, 1e-5)
    """The optimiser's weight decay."""
    gamma: Axis[Share] = (0.2, 0.5)
    """The factor by which both learning rates decay."""
    dann_lambda: Axis[Number] = (1e-3, 1e-4, 1e-5)
    """The weight of DANN's reversed gradient. Other regimes ignore it."""
    seeds: Axis[NonNegativeInt] = (0,)
    """The training seeds. The search uses the first, and the others repeat its best run."""


class EngineFiles(Section):
    encoder: UserPath | None = None
    """A local weights file for the other engine's encoder."""
    decoder: UserPath | None = None
    """A local weights file for the other engine's decoder."""


class Search(Section):
    method: Literal["widen", "halving"] = "widen"
    """`widen` trains every setting to its end, as the paper does. `halving` stops weak ones."""
    factor: Annotated[NonNegativeInt, Field(ge=2)] = 3
    """With `halving`, one in this many settings continues after each rung."""
    first_rung: Count | None = None
    """With `halving`, the epoch of the first rung. By default it follows from the last rung."""
    rounds: NonNegativeInt = 4
    """The most rounds that try new values around the best setting. 0 trains only the grid."""


class Speed(Section):
    runs_per_job: Count = 1
    """How many runs on one dataset share a job. `shapebias plan` suggests a number."""
    side_by_side: Count | None = None
    """How many of them train at once. By default up to 4, within 64 images of 224 px a step."""
    keep_images: Literal["auto", "device", "host", "stream"] = "auto"
    """Where decoded images stay between epochs: GPU memory, main memory or nowhere."""
    replay_steps: bool = True
    """Whether to try running training steps as CUDA graphs."""
    checkpoint_minutes: Number = 5
    """The time between checkpoints, and so the most work that a killed job loses."""


class Train(Section):
    image_size: Annotated[NonNegativeInt, Field(ge=32)] = 224
    """The side in pixels of the model's input, and of the stylized images."""
    framing: Literal["squash", "crop"] = "squash"
    """Outside training, resize the whole image, or its shorter side to 256/224 and crop."""
    batch_size: Annotated[NonNegativeInt, Field(ge=2)] = 64
    """The number of images in a training batch."""
    max_epochs: Count = 100
    """The most epochs that a run trains."""
    max_updates: Count | None = None
    """A run also ends with the epoch in which it reaches this many updates."""
    patience: Count = 20
    """A run stops after this many epochs without a better validation result."""
    optimizer: one_of(OPTIMIZERS) = "adam"  # type: ignore[valid-type]
    """The optimiser. `sgd` has a momentum of 0.9."""
    schedule: one_of(SCHEDULES) = "milestones"  # type: ignore[valid-type]
    """How the learning rates decay. `cosine` ends at `max_epochs`, and ignores `grid.gamma`."""
    milestones: Annotated[tuple[Count, ...], SORTED] = (10, 20, 30, 40)
    """With the schedule `milestones`, the epochs after which the learning rates decay."""
    plateau_epochs: Count = 5
    """With `plateau`, they decay after this many epochs without a better validation accuracy."""
    warmup_epochs: Number = 1
    """With `cosine`, the length of the warm-up, which is cut to at most half of the run."""
    pretrained: bool = True
    """Whether to start from pretrained weights. With false, `anchor` is off too."""
    frozen_stages: Annotated[NonNegativeInt, Field(le=4)] = 0
    """Freezes a convolutional network's stem and up to 4 stages, with their batch norms."""
    class_weights: bool = False
    """Whether the loss weights each class by the inverse of its number of images."""
    select_by: Literal["top1", "balanced"] = "top1"
    """The validation accuracy by which epochs and settings are chosen."""
    views: Annotated[dict[one_of(VIEWS), PositiveNumber], Field(min_length=1)] | None = None  # type: ignore[valid-type]
    """The relative share of each view in a batch, in place of the regime's own mix."""
    anchor: Number | None = None
    """The weight of the loss that keeps the features close to the pretrained ones. 0 is off."""
    average_weights: bool | None = None
    """Whether to validate and save a running average of the weights. The regime has a default."""
    equal_updates: bool = False
    """Halves the epochs of `mixed` and `dann`, so that all regimes make equally many updates."""
    validate_on: Literal["own", "base", "stylized", "both", "shifted"] = "own"
    """`own` is what the regime trains on, or the dataset's `validation`. `base` is unstylized."""
    dann_head: Literal["linear", "mlp"] = "linear"
    """DANN's domain classifier. `mlp` has two hidden layers of 1024 units with batch norm."""
    dann_ramp: bool = False
    """Whether DANN's lambda rises from 0 over `max_epochs`, by the schedule of Ganin et al."""
    dann_domain: Literal["stylized", "unlabelled"] = "stylized"
    """The second domain of `dann`: stylized images, or the dataset's `unlabelled` images."""
    teacher: Names | None = None
    """The backbones of `adapt`'s teacher, at 224 px. By default DINOv2-S/14 and CLIP B/32."""
    use_labelled: bool = True
    """Whether to use the dataset's `labelled` images. Turn it off in a variant to see the gain."""
    online_share: Share = 0.5
    """The share of each batch that `online` and `online_dann` stylize."""
    online_alpha: Annotated[tuple[Share, Share], SORTED] = (0.5, 1.0)
    """The range from which a style's strength is drawn when stylizing during training."""
    precision: Precision = "float32"
    """The number format of training steps. Validation and testing always use float32."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to compute. This requests no GPU on a cluster; the SLURM profile does."""

    @property
    def expected_epochs(self) -> int:
        """A guess: a run improves for `patience` epochs, and then waits as long."""
        return min(self.max_epochs, 2 * self.patience)
