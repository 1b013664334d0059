"""The study file's keys, with the paper's study as their defaults. See `config/README.md`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from shapebias.errors import suggest
from shapebias.study.regimes import REGIMES

T = TypeVar("T")


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, and YAML reads this as true or false")
    return value


def _not_blank(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("should name a file or folder, and is empty")
    return str(value) if isinstance(value, int) else value


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    if not values:
        raise ValueError("should list at least one value")
    for index, value in enumerate(values):
        if value in values[:index]:
            raise ValueError(f"lists {value} twice")
    return values


Number = Annotated[float, BeforeValidator(_not_boolean), Field(allow_inf_nan=False, ge=0)]
Whole = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
Count = Annotated[Whole, Field(gt=0)]
Rate = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(gt=0, le=1)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
UserPath = Annotated[Path, BeforeValidator(_not_blank)]
Axis = Annotated[tuple[T, ...], AfterValidator(_distinct)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @field_validator("*")
    @classmethod
    def _expand_home(cls, value: Any) -> Any:
        try:
            return value.expanduser() if isinstance(value, Path) else value
        except RuntimeError as error:
            raise ValueError(f"names the home of an unknown user: {value}") from error


class Augmentation(Section):
    color_jitter: Annotated[Number, Field(le=0.5)] = 0.0
    rotation: Annotated[Number, Field(le=180)] = 0.0
    min_crop: Share = 0.33
    plain_crop: bool = True


class Pictures(Section):
    path: UserPath | None = None
    render: Count | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.render:
            raise ValueError("has both `path` and `render`; remove `render`, or set it to null")
        return self


class Dataset(Pictures):
    metric: Literal["top1", "top5"] = "top1"
    augmentation: Augmentation = Augmentation()


class Model(Section):
    architecture: Name | None = None
    weights: UserPath | None = None


class Styles(Pictures):
    engine: Literal["vgg", "compact"] = "vgg"
    encoder: UserPath | None = None
    decoder: UserPath | None = None
    alpha: Share = 1.0
    shard_size: Count = 4096


class Grid(Section):
    datasets: Axis[Name] = ("dice", "dvc", "dbi", "food101")
    models: Axis[Name] = ("resnet34", "squeezenet1_1")
    regimes: Axis[str] = ("base", "stylized", "mixed", "dann")
    learning_rates: Axis[tuple[Rate, Rate]] = ((1e-3, 1e-3), (1e-3, 1e-4), (1e-4, 1e-4))
    weight_decay: Axis[Number] = (1e-3, 1e-4, 1e-5)
    gamma: Axis[Share] = (0.2, 0.5)
    dann_lambda: Axis[Number] = (1e-3, 1e-4, 1e-5)
    seeds: Axis[Whole] = (0,)

    @field_validator("regimes")
    @classmethod
    def _known_regimes(cls, regimes: tuple[str, ...]) -> tuple[str, ...]:
        for regime in regimes:
            if regime not in REGIMES:
                raise ValueError(f"has the unknown regime '{regime}'. {suggest(regime, REGIMES)}")
        return regimes

    @field_validator("seeds")
    @classmethod
    def _one_seed(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(seeds) > 1:
            raise ValueError("should hold one seed: this release does not repeat winners")
        return seeds


class Search(Section):
    rounds: Whole = 0

    @field_validator("rounds")
    @classmethod
    def _plain_grid(cls, rounds: int) -> int:
        if rounds:
            raise ValueError("should be 0: this release does not widen the grid by itself")
        return rounds


class Train(Section):
    image_size: Annotated[Whole, Field(ge=32)] = 224
    batch_size: Annotated[Whole, Field(ge=2)] = 64
    max_epochs: Count = 100
    patience: Count = 20
    milestones: Annotated[tuple[Count, ...], AfterValidator(lambda v: tuple(sorted(v)))] = (
        10,
        20,
        30,
        40,
    )
    device: Literal["auto", "cpu", "cuda"] = "auto"


BUILT_IN = {
    "dice": Dataset(augmentation=Augmentation(color_jitter=0.25, rotation=45)),
    "dvc": Dataset(augmentation=Augmentation(color_jitter=0.25)),
    "dbi": Dataset(metric="top5", augmentation=Augmentation(min_crop=0.5)),
    "food101": Dataset(metric="top5"),
}


def merge(base: Any, over: Any) -> Any:
    """Lay one config over another as Snakemake does: mappings merge, all else replaces."""
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    return {**base, **{key: merge(base.get(key), value) for key, value in over.items()}}


class Config(Section):
    seed: Whole = 0
    cache: UserPath = Path("cache")
    local_disk: str | None = None
    datasets: dict[Name, Dataset] = BUILT_IN
    models: dict[Name, Model] = {}
    styles: Styles = Styles()
    grid: Grid = Grid()
    search: Search = Search()
    train: Train = Train()

    @field_validator("datasets", mode="before")
    @classmethod
    def _over_built_in(cls, datasets: Any) -> Any:
        return merge({name: entry.model_dump() for name, entry in BUILT_IN.items()}, datasets)

    @model_validator(mode="after")
    def _datasets_are_defined(self) -> Self:
        for name in self.grid.datasets:
            if name not in self.datasets:
                raise ValueError(
                    f"grid.datasets names '{name}', which is not under `datasets:`. "
                    + suggest(name, self.datasets)
                )
            entry = self.datasets[name]
            if name not in BUILT_IN and not (entry.path or entry.render):
                raise ValueError(f"datasets.{name} needs a `path:` to its folder")
        return self

    def model(self, name: str) -> Model:
        entry = self.models.get(name, Model())
        return Model(architecture=entry.architecture or name, weights=entry.weights)
