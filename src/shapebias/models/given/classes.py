"""Which of a model's outputs belong to each class of a dataset."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import torch
from torch import Tensor

from shapebias.common.errors import UserError, first_few, suggest
from shapebias.data.layouts.labelled import clean
from shapebias.models.given.model import GivenModel

CLASSES = 1000  # This is the number of ImageNet's classes.
# Geirhos et al. (2019) assign 207 ImageNet classes to 16 categories, in bethgelab/model-vs-human.
CATEGORIES = json.loads((files("shapebias.models.given") / "imagenet_classes.json").read_bytes())
CLASSES_HINT = "Give `classes`: a text file with the class of each output, one on each line."
SORTED, LISTED = "in the sorted order of their names (assumed)", "as you listed them"


@dataclass(frozen=True)
class ClassMap:
    outputs: dict[str, list[int]]  # The output indices of each class, in sorted order of class.
    count: int  # The total number of the model's outputs.
    origin: str  # A phrase that says how the mapping was found, for the user to check.

    def choices(self, logits: Tensor) -> Tensor:
        """Return a logit for each class. Several outputs of one class average their probability."""
        if all(len(outputs) == 1 for outputs in self.outputs.values()):
            return logits[:, [output for (output,) in self.outputs.values()]]
        pooled = [
            logits[:, outputs].logsumexp(dim=1) - torch.tensor(len(outputs)).log()
            for outputs in self.outputs.values()
        ]
        return torch.stack(pooled, dim=1)


def read_class_file(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8. Save it with that encoding.") from error
    return [name for name in map(clean, lines) if name]


def map_classes(
    model: GivenModel, wanted: Sequence[str], listed: Sequence[str] | None, device: torch.device
) -> ClassMap:
    """Match a dataset's classes to a model's outputs.

    The outputs' names are the user's (`listed`), or the model's, or ImageNet's. Without names, one
    output for each class is assumed to follow the sorted classes.
    """
    wanted = sorted(wanted)
    count = model.logits(model.trial_images()[:2].to(device)).shape[1]
    if listed is None and not model.classes and count == len(wanted):
        outputs = {name: [number] for number, name in enumerate(wanted)}
        return ClassMap(outputs, count, SORTED)
    names = model.classes if listed is None else listed
    if names is not None and len(names) != count:
        raise UserError(
            f"{model.title} has {count:,} outputs, but {len(names):,} class names. {CLASSES_HINT}"
        )
    has_all = set(map(_loosely, wanted)) <= set(map(_loosely, names or ()))
    if listed is None and count == CLASSES and not has_all:
        spellings, origin = _imagenet_spellings(), "matched to ImageNet's by name (assumed)"
    elif names is not None:
        spellings = [[clean(str(name))] for name in names]
        origin = "as the model names them" if listed is None else LISTED
    else:
        raise UserError(
            f"{model.title} has {count:,} outputs, but the images have {len(wanted):,} classes. "
            f"{CLASSES_HINT}"
        )
    exact, loose = defaultdict(list), defaultdict(list)
    for number, each in enumerate(spellings):
        for name in dict.fromkeys(each):
            exact[name].append(number)
        for name in dict.fromkeys(map(_loosely, each)):
            loose[name].append(number)
    outputs = {name: exact.get(name) or loose.get(_loosely(name), []) for name in wanted}
    if unknown := [name for name in wanted if not outputs[name]]:
        raise UserError(
            f"{model.title} has no class {first_few(map(repr, unknown))}. "
            f"{suggest(unknown[0], exact)} {CLASSES_HINT}"
        )
    if len({n for each in outputs.values() for n in each}) < sum(map(len, outputs.values())):
        raise UserError(
            f"Two of the images' classes match the same output of {model.title}. {CLASSES_HINT}"
        )
    return ClassMap(outputs, count, origin)


def _loosely(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def _imagenet_spellings() -> list[list[str]]:
    """Return each ImageNet class's WordNet id, synonyms and category in Geirhos et al. (2019)."""
    from timm.data import ImageNetInfo

    info, spellings = ImageNetInfo(), []
    for number, synset in enumerate(info.label_names()):
        synonyms = info.index_to_description(number).split(", ")
        categories = [name for name, members in CATEGORIES.items() if number in members]
        spellings.append([synset, *(s for s in synonyms if s not in CATEGORIES), *categories])
    return spellings
