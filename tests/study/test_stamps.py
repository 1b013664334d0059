"""Every key of a study makes the report stale, unless it only says how the machine is used."""

import contextlib

import pytest
from pydantic import BaseModel, ValidationError

from shapebias.spec.frozen import Study
from shapebias.study.graph import Graph
from shapebias.study.storage import stamps

MACHINE = ("cache", "container", "local_disk", "speed", "train.device")


def numbers_and_flags(section, above=()):
    """Yield the place of every key that holds a number or a flag, with another value for it."""
    for key, value in dict(section).items():
        if isinstance(value, BaseModel | dict):
            yield from numbers_and_flags(value, (*above, key))
        elif isinstance(value, bool):
            yield (*above, key), not value
        elif isinstance(value, int | float):
            yield (
                (*above, key),
                value + 1 if isinstance(value, int) and value > 1 else value / 2 or 1,
            )


def stamp_with(study, place=(), value=None, product="tables"):
    raw = section = study.model_dump()
    for key in ("config", *place)[:-1]:
        section = section[key]
    if place:
        section[place[-1]] = value
    return stamps.stamp(Graph(Study.model_validate(raw)), product)


@pytest.fixture
def frozen(study):
    with contextlib.chdir(study.folder):
        yield study.graph().study


def test_every_number_and_flag_but_the_machines_changes_the_stamp(frozen):
    before, changed = stamp_with(frozen), {}
    for place, value in numbers_and_flags(frozen.config):
        with contextlib.suppress(ValidationError):  # Some keys need another one.
            changed[".".join(place)] = stamp_with(frozen, place, value) != before
    assert len(changed) > 40
    assert changed == {key: not key.startswith(MACHINE) for key in changed}


@pytest.mark.parametrize(
    ("key", "value", "stale"),
    [
        ("cache", "elsewhere", []),
        ("train.device", "cuda", []),
        ("local_disk", "/scratch", []),
        ("grid.weight_decay", [0.1], ["tables"]),
        ("grid.regimes", ["dann", "base"], ["tables", "manifest", "examples"]),
        ("datasets.pets.metric", "top5", ["tables", "manifest", "examples"]),
    ],
)
def test_which_products_a_key_makes_stale(frozen, key, value, stale):
    assert stale == [
        product
        for product in ("tables", "manifest", "examples")
        if stamp_with(frozen, key.split("."), value, product) != stamp_with(frozen, product=product)
    ]
