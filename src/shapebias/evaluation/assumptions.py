"""This module checks what had to be assumed about a user's model, by trying the alternatives.

A file of weights rarely states its class order, its normalisation, its channel order or how images
were resized. If another common choice is clearly more accurate, we stop and report that choice. We
never switch automatically, because that would choose a setting by its test accuracy.
"""

import logging
import re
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
from shapebias.data.layouts.labelled import advice
from shapebias.data.sampling import spread_over_classes
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.framing import CROPS
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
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

# The last two are those of Inception and of Caffe.
SCALINGS = (
    *(IMAGENET, UNSCALED, BYTES),
    Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    Normalisation((0.408, 0.458, 0.485), BYTES.std),
)
BATCH_SIZE = 8
# Every alternative is tried on the first number of images, and the best few on the second.
SCREENING_IMAGES, CONFIRMING_IMAGES, FINALISTS = 24, 120, 2
LEVEL = 0.005  # This is the level of the one-sided sign test that an alternative must pass.
REPAIRED = 0.4  # An alternative must also repair this share of the errors.
# A class order that was fitted to the predictions must reach this balanced accuracy on the classes
# that it moves. A model that merely merges two classes stays at 50%.
FITTED_ACCURACY = 0.65

Options = dict[str, Any]  # These are keys of a `given` entry, with `classes` as a list of names.
Numbers = NDArray[np.intp]
Load = Callable[[Sequence[Sample]], Mapping[str, bytes]]  # It returns image files by their paths.

log = logging.getLogger(__name__)


class WrongAssumption(UserError):
    """This error means that another class order or preprocessing beats the one that was assumed."""

    def __init__(self, title: str, finding: str, better: Options, current: Options) -> None:
        super().__init__(f"{title}: {finding}")
        self.title, self.better, self.current = title, better, current

    def explained(self, spell: Callable[[Options], str]) -> UserError:
        """Return an error that shows the user both the more accurate and the assumed options.

        `spell` formats a set of options, as command-line flags or as YAML keys.
        """
        return UserError(
            f"{self} If the model was trained that way, run again with:\n  {spell(self.better)}\n"
            f"If you know that the assumption is right, state it:\n  {spell(self.current)}"
        )


def as_flags(folder: Path, options: Options) -> str:
    """Format a model's options as command-line flags of `shapebias audit`.

    A list of class names is saved as a file in `folder`, and the flag gives that file's path.
    """
    words = []
    for key, value in _with_class_file(folder, options).items():
        words += [f"--{key}", *map(str, value if isinstance(value, list) else [value])]
    return shlex.join(words)


def as_keys(folder: Path, options: Options) -> str:
    """Format a model's options as keys for the study's YAML configuration.

    A list of class names is saved as a file in `folder`, and the key gives that file's path.
    """
    return advice(**_with_class_file(folder, options))


def _with_class_file(folder: Path, options: Options) -> Options:
    if names := options.get("classes"):
        write_text(file := folder / f"classes-{digest(names)[:6]}.txt", "\n".join([*names, ""]))
        return options | {"classes": str(file)}
    return options


def top_outputs(model: GivenModel, images: Iterable[Tensor], device: torch.device) -> Numbers:
    """Return the index of the model's highest output for each uint8 image."""
    batches = (to_unit(stack(batch), device) for batch in batched(images, BATCH_SIZE))
    return np.concatenate([model.logits(batch).argmax(dim=1).cpu().numpy() for batch in batches])


def settle_single_output(given: GivenClassifier, samples: Sequence[Sample], load: Load) -> None:
    """Record whether a model with a single output gives a probability or a logit.

    The output counts as a probability if it lies between 0 and 1 for all of a sample of images. A
    logit would leave that range on some image, unless the model always predicts the second class.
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

    `tops` holds the model's highest output for images that are independent of each other. The
    function yields a warning if a class order that was stated looks wrong.
    """
    classes, names = given.classes, list(given.classes.outputs)
    lookup = np.full(classes.count, -1)
    for number, outputs in enumerate(classes.outputs.values()):
        lookup[outputs] = number
    numbers = {name: number for number, name in enumerate(names)}
    predicted = {sample: lookup[top] for sample, top in tops.items()}
    may_reorder = classes.origin == SORTED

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
    if reordered and reordered.options and not may_reorder:
        finding = reordered.finding([names[number] for number in lookup])
        yield f"Check the stated order of the classes. {finding}"
    elif reordered and reordered.options:
        raise WrongAssumption(
            given.model.title, reordered.finding(names), reordered.options, {"classes": names}
        )

    samples = spread_over_classes(tops, 0, CONFIRMING_IMAGES)
    errors = sum(predicted[sample] != numbers[sample.label] for sample in samples)
    if 0.5**errors >= LEVEL or not (alternatives := list(_alternatives(given.model))):
        return
    files, few = load(samples), spread_over_classes(samples, 0, SCREENING_IMAGES)
    screened = sorted((trial(few, each, files) for each in alternatives), key=_Trial.promise)
    finalists = (
        trial(samples, {k: v for k, v in each.options.items() if k != "classes"}, files)
        for each in screened[:FINALISTS]
        if each.promise() < 0
    )
    if best := min(filter(_Trial.is_clearly_better, finalists), key=_Trial.promise, default=None):
        raise WrongAssumption(
            given.model.title, best.finding(names), best.options, _current(given.model)
        )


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
    """This holds a model's predictions before and after changing preprocessing or class order."""

    options: Options
    labels: Numbers
    before: Numbers
    after: Numbers

    def promise(self) -> float:
        """Return the balanced accuracy before a change of options minus the accuracy after it.

        Sorting by this value puts the most promising options first.
        """
        return _balanced(self.before, self.labels) - _balanced(self.after, self.labels)

    def is_clearly_better(self) -> bool:
        """Return whether a change of options gives a large and significant gain in accuracy.

        The size of the gain is measured from the earlier accuracy or from chance, whichever is
        higher.
        """
        was, now = self.before == self.labels, self.after == self.labels
        wins, losses = int((now & ~was).sum()), int((was & ~now).sum())
        floor = max(_balanced(self.before, self.labels), 1 / len(set(self.labels)))
        is_large = _balanced(self.after, self.labels) - floor >= REPAIRED * (1 - floor)
        return bool(wins and bdtr(losses, wins + losses, 0.5) < LEVEL and is_large)

    def finding(self, assumed: Sequence[str]) -> str:
        """Return a sentence that says which change of options raises the accuracy, and by how much.

        `assumed` is the current class order.
        """
        pairs = zip(assumed, self.options.get("classes", assumed), strict=True)
        moved = [f"'{old}' for '{new}'" for old, new in pairs if old != new]
        changes = [f"another class order (it predicts {first_few(moved)})"] * bool(moved)
        changes += ["other preprocessing"] * bool(self.options.keys() - {"classes"})
        was, now = ((each == self.labels).mean() for each in (self.before, self.after))
        return (
            f"With {' and '.join(changes)}, the model gets {now:.0%} of {len(self.labels):,} "
            f"images right instead of {was:.0%}."
        )


def _balanced(predicted: Numbers, labels: Numbers) -> float:
    """Return the balanced accuracy over the classes that occur in `labels`."""
    counts, hits = np.bincount(labels), np.bincount(labels, predicted == labels)
    return float((hits[counts > 0] / counts[counts > 0]).mean())


def _better_order(predicted: Numbers, labels: Numbers, names: list[str]) -> Numbers | None:
    """Look for a reordering of the classes that makes a model's predictions clearly more accurate.

    Return the true class that each predicted class stands for, or None if no order is better. We
    try the names sorted without regard to case, then sorted by the numbers in them, and last an
    order that is fitted to the predictions. The fitted order is tested on held-out images.
    """
    for key in (str.casefold, _by_numbers):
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
    if not (moved := order[labels] != labels).any():
        return None
    trial = _Trial({}, labels[moved], predicted[moved], held_out[moved])
    is_accurate = _balanced(trial.after, trial.labels) >= FITTED_ACCURACY
    return order if is_accurate and trial.is_clearly_better() else None


def _by_numbers(name: str) -> list[Any]:
    """Return a key that sorts `class2` before `class10`."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", name))]


def _alternatives(model: GivenModel) -> Iterator[Options]:
    """Yield common alternatives for each preprocessing setting that was assumed for a model."""
    assumed, own = model.preprocessing.assumed, model.preprocessing.normalisation
    scalings: list[Options] = [{}]
    for scaling in SCALINGS if NORMALISATION in assumed else ():
        if not np.allclose([scaling.mean, scaling.std], [own.mean, own.std], atol=1e-3):
            scalings.append({"mean": list(scaling.mean), "std": list(scaling.std)})
    yield from scalings[1:]
    yield from (options | {"channels": BGR} for options in scalings if CHANNELS in assumed)
    others = (name for name, crop in CROPS.items() if crop != model.preprocessing.framing.crop)
    yield from ({"framing": name} for name in others if FRAMING in assumed)


def _current(model: GivenModel) -> Options:
    """Return the values assumed for a model's resizing, normalisation and channel order."""
    scaling, crop = model.preprocessing.normalisation, model.preprocessing.framing.crop
    mean, std = ([float(f"{value:.6g}") for value in each] for each in (scaling.mean, scaling.std))
    parts: dict[str, Options] = {
        NORMALISATION: {"mean": mean, "std": std},
        CHANNELS: {"channels": scaling.channels},
        FRAMING: {"framing": min(CROPS, key=lambda name: abs((CROPS[name] or 0) - (crop or 0)))},
    }
    assumed = (parts[name] for name in parts if name in model.preprocessing.assumed)
    return {key: value for options in assumed for key, value in options.items()}
