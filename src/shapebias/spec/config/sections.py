"""This module defines the simple sections of a study file. The defaults give the paper's study."""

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
    weights: UserPath | None = None


class Styles(PathOrRender):
    engine: one_of(ENGINES) = PAPERS_ENGINE  # type: ignore[valid-type]
    encoder: UserPath | None = None
    decoder: UserPath | None = None
    alpha: Share = 1.0
    precision: Precision = "float32"
    shard_size: Count = 4096
    max_rejected: Annotated[Number, Field(le=1)] = 0.5
    # Whether to test on stylized images. `identify` decides if it is None.
    test: bool | None = None

    def shards_for(self, images: int) -> int:
        return math.ceil(images / self.shard_size)


class Grid(Section):
    datasets: Axis[Name] = ("dice", "dvc", "dbi", "food101")
    models: Axis[Name] = ("resnet34", "squeezenet1_1")
    regimes: Axis[Name] = ("base", "stylized", "mixed", "dann")
    learning_rates: Axis[tuple[PositiveNumber, PositiveNumber]] = (
        (1e-3, 1e-3),
        (1e-3, 1e-4),
        (1e-4, 1e-4),
    )
    weight_decay: Axis[Number] = (1e-3, 1e-4, 1e-5)
    gamma: Axis[Share] = (0.2, 0.5)
    dann_lambda: Axis[Number] = (1e-3, 1e-4, 1e-5)
    seeds: Axis[NonNegativeInt] = (0,)


class EngineFiles(Section):
    encoder: UserPath | None = None
    decoder: UserPath | None = None


class Search(Section):
    method: Literal["widen", "halving"] = "widen"
    factor: Annotated[NonNegativeInt, Field(ge=2)] = 3
    first_rung: Count | None = None
    rounds: NonNegativeInt = 4


class Speed(Section):
    """These keys control how training uses the hardware. They do not affect a run's name."""

    runs_per_job: Count = 1
    side_by_side: Count | None = None
    keep_images: Literal["auto", "device", "host", "stream"] = "auto"
    replay_steps: bool = True
    checkpoint_minutes: Number = 5


class Train(Section):
    image_size: Annotated[NonNegativeInt, Field(ge=32)] = 224
    framing: Literal["squash", "crop"] = "squash"
    batch_size: Annotated[NonNegativeInt, Field(ge=2)] = 64
    max_epochs: Count = 100
    max_updates: Count | None = None
    patience: Count = 20
    optimizer: one_of(OPTIMIZERS) = "adam"  # type: ignore[valid-type]
    schedule: one_of(SCHEDULES) = "milestones"  # type: ignore[valid-type]
    milestones: Annotated[tuple[Count, ...], SORTED] = (10, 20, 30, 40)
    plateau_epochs: Count = 5
    warmup_epochs: Number = 1
    pretrained: bool = True
    frozen_stages: Annotated[NonNegativeInt, Field(le=4)] = 0
    class_weights: bool = False
    select_by: Literal["top1", "balanced"] = "top1"
    views: Annotated[dict[one_of(VIEWS), PositiveNumber], Field(min_length=1)] | None = None  # type: ignore[valid-type]
    anchor: Number | None = None
    average_weights: bool | None = None
    equal_updates: bool = False
    validate_on: Literal["own", "base", "stylized", "both", "shifted"] = "own"
    dann_head: Literal["linear", "mlp"] = "linear"
    dann_ramp: bool = False
    dann_domain: Literal["stylized", "unlabelled"] = "stylized"
    teacher: Names | None = None
    use_labelled: bool = True
    online_share: Share = 0.5
    online_alpha: Annotated[tuple[Share, Share], SORTED] = (0.5, 1.0)
    precision: Precision = "float32"
    device: Literal["auto", "cpu", "cuda"] = "auto"

    @property
    def expected_epochs(self) -> int:
        """Return an estimate of how many epochs a run will train for.

        Early stopping waits for `patience` epochs, and we guess that the run first improves for as
        many.
        """
        return min(self.max_epochs, 2 * self.patience)
