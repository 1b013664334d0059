"""The study file's keys, with the paper's study as their defaults. See `config/README.md`."""

import math
import re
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
from shapebias.study.specs import SplitSpec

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


def _with_a_group(pattern: str) -> str:
    try:
        if re.compile(pattern).groups:
            return pattern
    except re.error as error:
        raise ValueError(f"is no regular expression: {error}") from error
    raise ValueError(r"needs parentheses around the part that counts, as in '(patient\d+)_'")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Pattern = Annotated[str, AfterValidator(_with_a_group)]
Number = Annotated[float, BeforeValidator(_not_boolean), Field(allow_inf_nan=False, ge=0)]
Whole = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
Count = Annotated[Whole, Field(gt=0)]
Rate = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(gt=0, le=1)]
Precision = Literal["float32", "bfloat16"]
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


LAYOUT_KEYS = {
    "table": ("table", "sheet", "id_column", "label_column", "group_column", "split_column"),
    "folders": ("class_folder",),
    "names": ("label_pattern",),
}


class Reading(Section):
    """How a dataset's files give labels, where `path:` alone does not settle it."""

    layout: Literal["folders", "names", "table"] | None = None
    class_folder: Literal["outer", "inner"] | None = None
    label_pattern: Pattern | None = None
    table: Annotated[tuple[UserPath, ...], BeforeValidator(_listed)] = ()
    sheet: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    skip: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    rename: dict[str, str] = {}

    def _layouts(self) -> set[str]:
        implied = {
            name for name, keys in LAYOUT_KEYS.items() if any(getattr(self, k) for k in keys)
        }
        return implied | ({self.layout} if self.layout else set())

    @property
    def implied_layout(self) -> str | None:
        return next(iter(self._layouts()), None)

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if len(layouts := self._layouts()) > 1:
            raise ValueError(f"has keys of the layouts {' and '.join(sorted(layouts))}; choose one")
        return self


class Dataset(Pictures, Reading):
    metric: Literal["top1", "top5"] = "top1"
    augmentation: Augmentation = Augmentation()
    split: Literal["plain", "grouped", "similar", "video", "official"] | None = None
    group_pattern: Pattern | None = None
    max_rejected: Annotated[Number, Field(le=1)] | None = None

    @model_validator(mode="after")
    def _no_idle_key(self) -> Self:
        given = [key for key in Reading.model_fields if getattr(self, key)]
        if given and not self.path:
            raise ValueError(f"has `{given[0]}`, which needs a `path:`")
        groups = [key for key in ("group_column", "group_pattern") if getattr(self, key)]
        if len(groups) > 1:
            raise ValueError("has both `group_column` and `group_pattern`; choose one")
        if groups and self.split in ("plain", "video"):
            raise ValueError(f"has `{groups[0]}`, which `split: {self.split}` would ignore")
        if self.split_column and self.split not in (None, "official"):
            raise ValueError(f"has `split_column`, which `split: {self.split}` would ignore")
        return self


class Model(Section):
    architecture: Name | None = None
    weights: UserPath | None = None


class Styles(Pictures):
    engine: Literal["vgg", "compact"] = "vgg"
    encoder: UserPath | None = None
    decoder: UserPath | None = None
    alpha: Share = 1.0
    precision: Precision = "float32"
    shard_size: Count = 4096

    def shards_for(self, images: int) -> int:
        return math.ceil(images / self.shard_size)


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
    precision: Precision = "float32"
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

    def split(self, name: str) -> SplitSpec:
        """The built-in datasets keep the paper's split, so that results can be compared."""
        entry = self.datasets[name]
        papers = name in BUILT_IN and not (entry.group_column or entry.group_pattern)
        default = "official" if entry.split_column else "plain" if papers else "grouped"
        mode = entry.split or default
        return SplitSpec(seed=self.seed, mode=mode, group_pattern=entry.group_pattern)

    def model(self, name: str) -> Model:
        entry = self.models.get(name, Model())
        return Model(architecture=entry.architecture or name, weights=entry.weights)
