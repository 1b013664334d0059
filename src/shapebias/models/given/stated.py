"""What a model's own file states about it, such as its class names.

Training scripts use many keys, at the top of a checkpoint or inside their arguments. ONNX and
safetensors files hold the values as text.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from shapebias.data.transforms.framing import Framing
from shapebias.models.preprocessing import NORMALISATION, SIZE, Preprocessing

# These keys are in lower case and without underscores. A map with indices is trusted before a list,
# which may be in any order.
MAP_KEYS = re.compile(
    r"(class|label|name|cat)e?s?(to|2)(idx|id|index)|(idx|id|index)(to|2)(class|label|name)e?s?"
    r"|(class|label)(map|mapping|indices)"
)
LIST_KEYS = re.compile(r"(class|label)(names|list)|classes|labels|names|categories|vocab")
ARCHITECTURE_KEYS = re.compile(r"arch|architecture|model(name|arch|type)?|backbone|net|network")
SIZE_KEYS = re.compile(r"(img|image|input)size|imgsz")
DEPTH = 4


class Stated:
    def __init__(self, content: object) -> None:
        self.items = list(_items(content, DEPTH))

    def under(self, keys: re.Pattern[str] | str) -> Iterator[Any]:
        """Yield the values whose keys match a pattern, with any text parsed as a Python value."""
        return (_parsed(value) for key, value in self.items if re.fullmatch(keys, key))

    def classes(self, outputs: int) -> list[str] | None:
        """Return the first list of names that fits. A single output stands for two classes."""
        lists = filter(None, map(class_names, (*self.under(MAP_KEYS), *self.under(LIST_KEYS))))
        return next((names for names in lists if len(names) == max(2, outputs)), None)

    def architectures(self) -> list[str]:
        return [value for value in self.under(ARCHITECTURE_KEYS) if isinstance(value, str)]

    def shape(self) -> tuple[int, int] | None:
        """Return the input's height and width."""
        for value in self.under(SIZE_KEYS):
            sides = [value] * 2 if isinstance(value, int) else _numbers(value)[-2:]
            if len(sides) == 2 and min(sides) >= 16:
                return int(sides[0]), int(sides[1])
        return None

    def applied_to(self, preprocessing: Preprocessing) -> Preprocessing:
        """Return a model's assumed preprocessing, with the size, mean and std that are stated."""
        framing, shape = preprocessing.framing, self.shape()
        if shape:
            preprocessing = replace(preprocessing, assumed=preprocessing.assumed - {SIZE})
        if shape and shape != framing.shape:
            width = None if shape[0] == shape[1] else shape[1]
            framing = Framing(shape[0], framing.crop, framing.resampling, width)
        counts = (1, 3) if preprocessing.normalisation.channels == "grey" else (3,)
        mean, std = (
            next((v for v in map(_numbers, self.under(key)) if len(v) in counts), None)
            for key in ("(image|img|norm|pixel)?mean", "(image|img|norm|pixel)?std")
        )
        if not (mean and std and min(std) > 0):
            return replace(preprocessing, framing=framing)
        top = 255 if max(mean) > 1 else 1
        scaling = replace(
            preprocessing.normalisation,
            mean=tuple((np.resize(mean, 3) / top).tolist()),
            std=tuple((np.resize(std, 3) / top).tolist()),
        )
        return Preprocessing(framing, scaling, preprocessing.assumed - {NORMALISATION})


def class_names(value: object) -> list[str] | None:
    """Read the outputs' names from a text, a list, or a map from or to their indices."""
    if isinstance(value, str):
        value = re.split(r"\s*[,\n]\s*", value.strip())
    if isinstance(value, Mapping):
        # `{"10": 2}` maps a name to an index, so integer values are tried as the indices first.
        forward = {str(index): name for name, index in value.items() if isinstance(index, int)}
        for by_index in (forward, {str(index): name for index, name in value.items()}):
            if by_index.keys() == set(map(str, range(len(value)))):
                return [str(by_index[str(index)]) for index in range(len(value))]
        return None
    names = list(value) if isinstance(value, Sequence | np.ndarray) else []
    return names if names and all(isinstance(name, str) for name in names) else None


def _items(content: object, depth: int) -> Iterator[tuple[str, object]]:
    """Yield the keys and values of nested mappings and objects, the outer ones first."""
    own = {**getattr(content, "__dict__", {}), **(content if isinstance(content, Mapping) else {})}
    yield from ((str(key).lower().replace("_", ""), value) for key, value in own.items())
    for value in own.values() if depth > 1 else ():
        if not isinstance(value, Tensor | type):
            yield from _items(value, depth - 1)


def _parsed(value: object) -> object:
    try:
        return ast.literal_eval(value) if isinstance(value, str) else value
    except (SyntaxError, ValueError):
        return value


def _numbers(value: object) -> list[float]:
    values = value.flatten().tolist() if isinstance(value, Tensor) else value
    numbers = list(values) if isinstance(values, Sequence) else []
    return numbers if all(isinstance(number, int | float) for number in numbers) else []
