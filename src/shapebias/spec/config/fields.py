"""The types of the values in a study file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, create_model

T = TypeVar("T")


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, but YAML reads this as true or false")
    return value


def _not_blank(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("should name a file or folder, but is empty")
    return value


def _expand_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError as error:
        raise ValueError(f"refers to the home folder of an unknown user: {path}") from error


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
        raise ValueError(f"is not a valid regular expression: {error}") from error
    raise ValueError(r"needs parentheses around the part to extract, as in '(patient\d+)_'")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Pattern = Annotated[str, AfterValidator(_with_a_group)]
Number = Annotated[float, BeforeValidator(_not_boolean), Field(allow_inf_nan=False, ge=0)]
NonNegativeInt = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]
Count = Annotated[NonNegativeInt, Field(gt=0)]
PositiveNumber = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(gt=0, le=1)]
Precision = Literal["float32", "bfloat16"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
UserPath = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(_expand_home)]
Several = Annotated[tuple[T, ...], BeforeValidator(_listed)]
Axis = Annotated[tuple[T, ...], AfterValidator(_distinct)]
Names = Annotated[Several[Name], AfterValidator(_distinct)]  # One name, or a list of them.


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def one_of(table: Mapping[str, object]) -> Any:
    """Return a type that accepts only the keys of `table`."""
    return Literal[tuple(table)]


def merge(base: Any, over: Any) -> Any:
    """Merge as Snakemake merges configs: mappings key by key, and other values by replacing."""
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    return {**base, **{key: merge(base.get(key), value) for key, value in over.items()}}


def overrides(section: type[Section], without: tuple[str, ...] = ()) -> Any:
    """Return a section like this one in which every key is optional, as a variant needs."""
    optional: dict[str, Any] = {
        name: (field.rebuild_annotation() | None, None)
        for name, field in section.model_fields.items()
        if name not in without
    }
    return create_model(f"{section.__name__}Overrides", __base__=Section, **optional)
