"""Checks what had to be assumed about a user's model, by trying the alternatives.

A file of weights rarely states its class order, normalisation, channel order or framing. If another
common choice is clearly more accurate, we stop and report it. We never switch to it, because that
would choose a setting by its test accuracy.
"""

import logging
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import bdtr
from torch import Tensor, nn

from shapebias.common.errors import UserError, first_few, first_line
from shapebias.common.files import write_text
from shapebias.common.hashing import digest
from shapebias.common.parallel import batched
from shapebias.data.io.names import by_number
from shapebias.data.layouts.labelled import advice
from shapebias.data.sampling import spread_over_classes
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.framing import CROPS
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
from shapebias.evaluation.variance import Numbers
from shapebias.models.given.classes import SORTED
from shapebias.models.given.model import GivenModel
from shapebias.models.given.row import GivenClassifier
from shapebias.models.preprocessing import (
    BGR,
    BYTES,
    CHANNELS,
    FRAMING,
    IMAGENET,
    NORMALISATION,
    UNSCALED,
    Normalisation,
)
from shapebias.spec.config.given import InputOptions

INCEPTION = Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
CAFFE = Normalisation((0.408, 0.458, 0.485), BYTES.std)
SCALINGS = (IMAGENET, UNSCALED, BYTES, INCEPTION, CAFFE)
BATCH_SIZE = 8
# Every alternative is tried on the first number of images, and the best few on the second.
SCREENING_IMAGES, CONFIRMING_IMAGES, FINALISTS = 24, 120, 2
LEVEL = 0.005  # The level of the one-sided sign test that an alternative must pass.
REPAIRED = 0.4  # An alternative must also repair this share of the errors.
# A class order that was fitted to the predictions must reach this balanced accuracy on the classes
# that it moves. A model that merely merges two classes stays at 50%.
FITTED_ACCURACY = 0.65

Options = dict[str, Any]  # Keys of a `given` entry, with `classes` as a list of names.
Load = Callable[[Sequence[Sample]], Mapping[str, bytes]]  # Gives the image files by their paths.

log = logging.getLogger(__name__)


class WrongAssumption(UserError):
    """Another class order or preprocessing beats the one that was assumed."""

    def __init__(self, title: str, finding: str, better: Options, current: Options) -> None:
        super().__init__(f"{title}: {finding}")
        self.title, self.better, self.current = title, better, current

    def explained(self, spell: Callable[[Options], str]) -> UserError:
        """Add the more accurate and the assumed options, which `spell` formats as flags or keys."""
        return UserError(
            f"{self} If the model was trained that way, run again with:\n  {spell(self.better)}\n"
            f"If you know that the assumption is right, state it:\n  {spell(self.current)}"
        )


def as_flags(folder: Path, options: Options) -> str:
    """Format options as flags of `shapebias audit`. Class names go into a file in `folder`."""
    words = []
    for key, value in _with_class_file(folder, options).items():
        words += [f"--{key}", *map(str, value if isinstance(value, list) else [value])]
    return shlex.join(words)


def as_keys(folder: Path, options: Options) -> str:
    """Format options as keys of a study file. Class names go into a file in `folder`."""
    return advice(**_with_class_file(folder, options))


def _with_class_file(folder: Path, options: Options) -> Options:
    if names := options.get("classes"):
        file = folder / f"classes-{digest(names)[:6]}.txt"
        write_text(file, "\n".join([*names, ""]))
        return options | {"classes": str(file)}
    return options


def top_outputs(model: GivenModel, images: Iterable[Tensor], device: torch.device) -> Numbers:
    """Return the index of the model's highest output for each uint8 image."""
    batches = (to_unit(stack(batch), device) for batch in batched(images, BATCH_SIZE))
    return np.concatenate([model.logits(batch).argmax(dim=1).cpu().numpy() for batch in batches])


def settle_single_output(given: GivenClassifier, samples: Sequence[Sample], load: Load) -> None:
    """Record whether a model with a single output gives a probability or a logit.

    A logit leaves 0..1 on some image, unless the model always predicts the second class.
    """
    model = given.model
    if model.scores(model.trial_images()[:1].to(given.device)).numel() > 1:
        return
    files = load(spread_over_classes(samples, 0, 2 * SCREENING_IMAGES)).values()
    batches = batched(tensor_map(model.preprocessing.framing, files), BATCH_SIZE)
    scores = torch.cat([model.scores(to_unit(stack(batch), given.device)) for batch in batches])
    given.model = replace(model, gives_probability=bool(scores.min() >= 0 and scores.max() <= 1))


def check_assumptions(
    given: GivenClassifier, tops: Mapping[Sample, int], load: Load
) -> Iterator[str]:
    """Raise `WrongAssumption` if another class order or preprocessing is clearly more accurate.

    `tops` holds the model's highest output for independent images. A class order that the user
    stated gets a warning instead, which is yielded.
    """
    classes, names = given.classes, list(given.classes.outputs)
    lookup = np.full(classes.count, -1)
    for number, outputs in enumerate(classes.outputs.values()):
        lookup[outputs] = number
    numbers = {name: number for number, name in enumerate(names)}
    predicted = {sample: lookup[top] for sample, top in tops.items()}
    may_reorder, title = classes.origin == SORTED, given.model.title

    def trial(samples: Sequence[Sample], options: Options, files: Mapping[str, bytes]) -> _Trial:
        labels = np.array([numbers[sample.label] for sample in samples])
        before = after = np.array([predicted[sample] for sample in samples])
        if options:
            changed = _with_options(given.model, InputOptions(**options))
            images = tensor_map(changed.preprocessing.framing, (files[s.path] for s in samples))
            try:
                after = lookup[top_outputs(changed, images, given.device)]
            except Exception as error:  # A model that fails with these options does not want them.
                log.debug("The trial of %s failed: %s", options, first_line(error))
                return _Trial(options, labels, before, before)
        order = _better_order(after, labels, names) if may_reorder or not options else None
        if order is None:
            return _Trial(options, labels, before, after)
        listed = [names[order[number]] for number in lookup]
        return _Trial(options | {"classes": listed}, labels, before, order[after])

    is_one_to_one = classes.count == len(names) and not given.model.is_own_run
    reordered = trial(list(tops), {}, {}) if is_one_to_one else None
    if reordered and reordered.options:
        if may_reorder:
            raise WrongAssumption(
                title, reordered.finding(names), reordered.options, {"classes": names}
            )
        finding = reordered.finding([names[number] for number in lookup])
        yield f"Check the stated order of the classes. {finding}"

    samples = spread_over_classes(tops, 0, CONFIRMING_IMAGES)
    errors = sum(predicted[sample] != numbers[sample.label] for sample in samples)
    alternatives = list(_alternatives(given.model))
    if 0.5**errors >= LEVEL or not alternatives:
        return
    files, few = load(samples), spread_over_classes(samples, 0, SCREENING_IMAGES)
    screened = sorted((trial(few, each, files) for each in alternatives), key=_Trial.loss)
    finalists = (
        trial(samples, {k: v for k, v in each.options.items() if k != "classes"}, files)
        for each in screened[:FINALISTS]
        if each.loss() < 0
    )
    if better := [each for each in finalists if each.is_clearly_better()]:
        best = min(better, key=_Trial.loss)
        raise WrongAssumption(title, best.finding(names), best.options, _as_assumed(given.model))


def _with_options(model: GivenModel, options: InputOptions) -> GivenModel:
    """Return the model with other preprocessing, for a trial.

    A user's callable must still get pixels in 0..1. So another normalisation is applied inside it,
    to each convolution that gets those pixels unchanged. That finds a forgotten `Normalize`.
    """
    changed = model.preprocessing.with_options(options)
    if not (model.is_callable and options.mean):
        return replace(model, preprocessing=changed)

    def network(images: Tensor) -> object:
        usual = model.preprocessing.normalisation(images).contiguous()

        def normalise(layer: nn.Module, inputs: tuple[Any, ...]) -> Any:
            if isinstance(layer, nn.Conv2d) and torch.equal(inputs[0], usual.to(inputs[0])):
                return changed.normalisation(images).to(inputs[0]).contiguous()
            return None

        with nn.modules.module.register_module_forward_pre_hook(normalise):
            return model.network(usual.clone())  # The callable may normalise its input in place.

    return replace(model, network=network, preprocessing=replace(changed, normalisation=UNSCALED))


class _Trial(NamedTuple):
    """A model's predictions before and after a change of preprocessing or class order."""

    options: Options
    labels: Numbers
    before: Numbers
    after: Numbers

    def loss(self) -> float:
        """Return how much balanced accuracy the change costs."""
        return _balanced(self.before, self.labels) - _balanced(self.after, self.labels)

    def is_clearly_better(self) -> bool:
        """Return whether the gain is significant, and large over the old accuracy and chance."""
        was, now = self.before == self.labels, self.after == self.labels
        wins, losses = int((now & ~was).sum()), int((was & ~now).sum())
        floor = max(_balanced(self.before, self.labels), 1 / len(set(self.labels)))
        is_large = _balanced(self.after, self.labels) - floor >= REPAIRED * (1 - floor)
        return bool(wins and bdtr(losses, wins + losses, 0.5) < LEVEL and is_large)

    def finding(self, assumed: Sequence[str]) -> str:
        """Say which change raises the accuracy. `assumed` is the current class order."""
        pairs = zip(assumed, self.options.get("classes", assumed), strict=True)
        moved = [f"'{old}' for '{new}'" for old, new in pairs if old != new]
        changes = [f"another class order (it predicts {first_few(moved)})"] if moved else []
        if self.options.keys() - {"classes"}:
            changes.append("other preprocessing")
        was, now = ((each == self.labels).mean() for each in (self.before, self.after))
        return (
            f"With {' and '.join(changes)}, the model gets {now:.0%} of {len(self.labels):,} "
            f"images right instead of {was:.0%}."
        )


def _balanced(predicted: Numbers, labels: Numbers) -> float:
    counts, hits = np.bincount(labels), np.bincount(labels, predicted == labels)
    return float((hits[counts > 0] / counts[counts > 0]).mean())


def _better_order(predicted: Numbers, labels: Numbers, names: list[str]) -> Numbers | None:
    """Return the true class that each predicted one stands for, if that is clearly more accurate.

    We try the names sorted without regard to case, then by the numbers in them, and last an order
    that is fitted to the predictions and tested on held-out images.
    """
    for key in (str.casefold, by_number):
        order = np.array(sorted(range(len(names)), key=lambda number: key(names[number])))
        moved = order[labels] != labels
        parts = (labels[moved], predicted[moved], order[predicted[moved]])
        if moved.any() and _Trial({}, *parts).is_clearly_better():
            return order

    def fitted(chosen: NDArray[np.bool_]) -> Numbers:
        counts = 1.5 * np.eye(len(names))  # One stray prediction must not move a class.
        np.add.at(counts, (predicted[chosen], labels[chosen]), 1)
        return np.asarray(linear_sum_assignment(counts, maximize=True)[1])

    half = np.argsort(np.argsort(labels, kind="stable")) % 2 == 0
    held_out = np.where(half, fitted(~half)[predicted], fitted(half)[predicted])
    order = fitted(half | ~half)
    moved = order[labels] != labels
    if not moved.any():
        return None
    trial = _Trial({}, labels[moved], predicted[moved], held_out[moved])
    is_accurate = _balanced(trial.after, trial.labels) >= FITTED_ACCURACY
    return order if is_accurate and trial.is_clearly_better() else None


def _alternatives(model: GivenModel) -> Iterator[Options]:
    """Yield the common alternatives to each setting that was assumed."""
    assumed, own = model.preprocessing.assumed, model.preprocessing.normalisation
    scalings: list[Options] = [{}]
    for scaling in SCALINGS if NORMALISATION in assumed else ():
        if not np.allclose([scaling.mean, scaling.std], [own.mean, own.std], atol=1e-3):
            scalings.append({"mean": list(scaling.mean), "std": list(scaling.std)})
    yield from scalings[1:]
    yield from (options | {"channels": BGR} for options in scalings if CHANNELS in assumed)
    others = (name for name, crop in CROPS.items() if crop != model.preprocessing.framing.crop)
    yield from ({"framing": name} for name in others if FRAMING in assumed)


def _as_assumed(model: GivenModel) -> Options:
    scaling, crop = model.preprocessing.normalisation, model.preprocessing.framing.crop
    mean, std = ([float(f"{value:.6g}") for value in each] for each in (scaling.mean, scaling.std))
    parts: dict[str, Options] = {
        NORMALISATION: {"mean": mean, "std": std},
        CHANNELS: {"channels": scaling.channels},
        FRAMING: {"framing": min(CROPS, key=lambda name: abs((CROPS[name] or 0) - (crop or 0)))},
    }
    assumed = (parts[name] for name in parts if name in model.preprocessing.assumed)
    return {key: value for options in assumed for key, value in options.items()}
