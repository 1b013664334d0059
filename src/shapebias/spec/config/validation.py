"""Reading and validating a study file, with one plain line for each error."""

import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shapebias.common.errors import UserError, suggest
from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.config.fields import Section
from shapebias.spec.config.study_file import Config
from shapebias.spec.registry.regimes import LABELLED

S = TypeVar("S", bound=Section)


def validate(raw: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(raw)
    except ValidationError as error:
        lines = list(dict.fromkeys(_explain(details) for details in error.errors()))
        raise UserError("\n  ".join(["The study's config is not valid.", *lines])) from None


def validate_section(section: type[S], raw: Mapping[str, Any]) -> S:
    """Validate a command's arguments by the rules for the same keys in a study file."""
    try:
        return section.model_validate(raw)
    except ValidationError as error:
        raise UserError(_explain(error.errors()[0])) from None


def _explain(details: ErrorDetails) -> str:
    place, value, kind = details["loc"], details["input"], details["type"]
    key = ".".join(part for part in place if isinstance(part, str) and part != "[key]")
    if kind == "extra_forbidden":
        return f"Unknown key '{key}'. {_nearest_key(place)}"
    if kind == "value_error":
        return f"{key} {details['ctx']['error']}".strip()
    if key.endswith("grid.learning_rates") and kind in ("tuple_type", "missing", "too_long"):
        return f"{key} should list (classifier, backbone) pairs, such as [[1e-3, 1e-4]]"
    if kind == "tuple_type":
        return f"{key} should be a list, such as [{'...' if value is None else value}]"
    if kind in ("model_type", "dict_type"):
        wanted = "{path: ...}" if len(place) == 2 and place[0] == "datasets" else "{key: value}"
        found = "is empty" if value is None else f"is {value!r}"
        return f"{key} should be a mapping, {wanted}, but {found}"
    if kind in ("string_type", "path_type") and not isinstance(value, list | dict | None):
        return f"{key}: put the name in quotes. Without them YAML reads it as {value}."
    if kind == "string_pattern_mismatch":
        return f"{key}: the name {value!r} becomes a folder; use only letters, digits, _ . and -"
    return f"{key} {details['msg'].removeprefix('Input ')}, not {value!r}"


def _nearest_key(place: tuple[int | str, ...]) -> str:
    section: Any = Config
    for part in place[:-1]:
        if typing.get_origin(section) is dict:
            section = typing.get_args(section)[1]
        else:
            section = section.model_fields[part].annotation
            if isinstance(section, types.UnionType):  # `Section | None`
                section = typing.get_args(section)[0]
    key = str(place[-1])
    if place[0] == "variants":
        return f"A variant can set: {', '.join(section.model_fields)}."
    for name, field in Config.model_fields.items():
        other = field.annotation
        if isinstance(other, type) and issubclass(other, Section) and key in other.model_fields:
            return f"Did you mean '{name}.{key}'?"
    return suggest(key, section.model_fields)


def read_study_file(path: Path) -> dict[str, Any]:
    """Read a YAML study file. A repeated key is an error, as YAML would drop its first value."""
    try:
        text = path.read_text(encoding="utf-8")
        repeated = next(_repeated_keys(yaml.compose(text, yaml.SafeLoader)), None)
        raw = yaml.safe_load(text)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the study file {path}: {error}") from error
    if repeated:
        raise UserError(
            f"{path}, line {repeated.start_mark.line + 1}: '{repeated.value}' is given twice, "
            "and only the last would count. Merge the two."
        )
    if not isinstance(raw, dict):
        raise UserError(f"{path} should hold keys such as `datasets:` and `grid:`.")
    return raw


def _repeated_keys(node: Any) -> Iterator[Any]:
    if isinstance(node, yaml.MappingNode):
        seen = []
        for key, value in node.value:
            if key.value in seen:
                yield key
            seen.append(key.value)
            yield from _repeated_keys(value)


def unused_entries(config: Config) -> Iterable[str]:
    """Yield a note for each dataset, model or set of labels that is defined but not used."""
    for name in config.datasets.keys() - BUILT_IN.keys() - set(config.grid.datasets):
        yield f"datasets.{name} is not listed in grid.datasets, so it is not used."
    if not any(LABELLED in row.targets for row in config.rows.values()):
        for name in (name for name in config.grid.datasets if config.datasets[name].labelled):
            yield f"No row trains on datasets.{name}.labelled. Add frozen_adapt or adapt."
    teachers = (name for row in config.rows.values() for name in row.teachers)
    for name in config.models.keys() - {*config.all_models, *teachers}:
        yield f"models.{name} is not listed in grid.models, so it is not used."
