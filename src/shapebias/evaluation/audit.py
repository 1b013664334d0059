"""This module audits a trained classifier on labelled images, by running the probe `cues`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.optimize import linear_sum_assignment

from shapebias.common.errors import UserError, first_few
from shapebias.common.parallel import batched
from shapebias.common.progress import track
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.sampling import spread_over_classes
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.seen import Seen
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
from shapebias.evaluation import statistics
from shapebias.evaluation.audit_images import audit_images
from shapebias.evaluation.probes.cues import conflicts
from shapebias.evaluation.probes.cues.evidence import prediction_rows
from shapebias.evaluation.probes.cues.judge import Judge
from shapebias.evaluation.probes.cues.verdict import (
    MIN_IMAGES,
    Limit,
    is_near_chance,
    only_predictions,
    verdict_of,
)
from shapebias.evaluation.probes.measures import Measures
from shapebias.evaluation.probes.probe import ProbeInputs, measures_of
from shapebias.evaluation.probes.stimuli import ALONE, CLEAN, CONFLICT, Checks, Stimulus
from shapebias.models.given.classes import ClassMap, map_classes
from shapebias.models.given.model import GivenModel
from shapebias.spec.registry.judges import same_family_warnings
from shapebias.spec.registry.probes import CUES

BATCH_SIZE, EXAMPLES, SEED = 16, 4, 0


@dataclass(frozen=True)
class Audit:
    """This record holds an audit's results. Shares are in percent, and None if unavailable."""

    verdict: str
    reason: str
    n: int  # The number of images on which the accuracy was measured.
    groups: int  # The number of independent groups among them, such as duplicates or videos.
    left_out: int  # The number of images that were not scored because the model has seen them.
    accuracy: float
    shape_bias: float | None
    shape_hits: int
    texture_hits: int
    reliance: dict[str, float | None]  # The share of accuracy above chance kept with each cue.
    # The 95% intervals of accuracy, shape_bias and each cue.
    intervals: dict[str, list[float | None]]
    probe_photos: int
    conflicts: int
    judge: dict[str, Any]
    model: str
    inputs: list[str]
    warnings: list[str]
    # Rows of example images for the report, each with its description and the model's prediction.
    examples: list[list[tuple[Stimulus, Image.Image, str]]] = field(repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        """Return the audit's results as a dict for JSON, without the example images."""
        return {key: value for key, value in asdict(self).items() if key != "examples"}


def run_audit(
    model: GivenModel,
    listed: Sequence[str] | None,
    tree: Tree,
    judge: Judge,
    limit: Limit,
    device: torch.device,
    seen: Seen | None = None,
) -> Audit:
    """Measure a model's accuracy on the images in `tree`, and which cues the model relies on.

    `listed` is the class of each output, if the user gave a list. `seen` describes the model's
    training images, if they are known, so that they can be left out.
    """
    tree, samples, group_ids, left_out, rejected, notes = audit_images(
        tree, model.preprocessing.white_level, seen
    )
    labels = {sample.label for sample in samples}
    classes = map_classes(model, sorted(labels), listed, device)
    predicted = _predict_originals(model, classes, tree, samples, rejected, device)
    samples = [sample for sample in samples if sample.path in predicted]
    if lost := labels - {sample.label for sample in samples}:
        raise UserError(f"No image of the class {first_few(lost)} can be read.")

    probed = spread_over_classes(samples, SEED, limit.images)
    inputs = probe_inputs_from(tree, probed, group_ids, model.preprocessing.framing, judge)
    predictions, examples = predict_all(model, classes, conflicts.cue_images(inputs), device)
    measures = measures_of(CUES, {SEED: predictions}, inputs.checks)
    hits = np.array([[predicted[sample.path] == sample.label for sample in samples]], float)
    accuracy = statistics.proportion(hits, groups := [group_ids[sample.id] for sample in samples])
    warnings = notes + [
        f"Skipped {name}: {reason}" for name, reason in sorted(rejected.items())[:5]
    ]
    warnings += [f"Skipped {len(rejected) - 5:,} more images."] * (len(rejected) > 5)
    if len(inputs.samples) >= MIN_IMAGES and is_near_chance(measures):
        warnings.append(_likely_causes(predictions[predictions.condition == CLEAN]))
    if not is_near_chance(measures):
        warnings += only_predictions(measures)
    synthesis_networks = [net.architecture for net in judge.synthesis_networks]
    warnings += same_family_warnings([model.architecture], synthesis_networks)
    subset = f" of the model's {classes.count:,} outputs" * (classes.count > len(labels))
    return Audit(
        n=len(samples),
        **numbers_of(measures, inputs.checks, accuracy, limit),
        groups=len(set(groups)),
        left_out=left_out,
        model=model.title,
        inputs=[
            *model.preprocessing.lines(),
            f"Classes: {len(labels):,}{subset}, {classes.origin}",
        ],
        warnings=warnings,
        examples=examples,
    )


def probe_inputs_from(
    tree: Tree,
    samples: Sequence[Sample],
    group_ids: Mapping[str, str],
    framing: Framing,
    judge: Judge,
) -> ProbeInputs:
    """Read and resize the sampled images, and return them as the inputs of a probe.

    `group_ids` gives each image's group, so that the judge never classifies an image with the help
    of its own duplicate.
    """
    images = {name: framing.image(read()) for name, read in tree.read({p.path for p in samples})}
    return ProbeInputs(samples, group_ids, lambda sample: images[sample.path], SEED, judge)


def _predict_originals(
    model: GivenModel,
    classes: ClassMap,
    tree: Tree,
    samples: Sequence[Sample],
    rejected: dict[str, str],
    device: torch.device,
) -> dict[str, str]:
    """Return the predicted class of each unchanged image, by path.

    Unreadable files are skipped, and added to `rejected` with the reason.
    """

    def load(file: tuple[str, ReadFile]) -> tuple[str, torch.Tensor] | None:
        try:
            return file[0], model.preprocessing.framing(file[1]())
        except UnreadableImage as error:
            rejected[file[0]] = str(error)
            return None

    loaded = tensor_map(load, tree.read({sample.path for sample in samples}))
    predicted: dict[str, str] = {}
    for batch in batched(filter(None, track(loaded, len(samples), "Accuracy")), BATCH_SIZE):
        names, images = zip(*batch, strict=True)
        logits = model.logits(to_unit(stack(images), device))
        predicted |= zip(names, classes.predicted_classes(logits), strict=True)
    return predicted


def predict_all(
    model: GivenModel,
    classes: ClassMap,
    made: Iterable[tuple[Stimulus, Image.Image]],
    device: torch.device,
) -> tuple[pd.DataFrame, list[list[tuple[Stimulus, Image.Image, str]]]]:
    """Return a model's predictions on a probe's images, and some example images for the report.

    The model predicts only among the dataset's classes. The examples are a row of single-cue images
    for each of the first few classes, and then a row of cue conflicts.
    """
    names, rows = list(classes.outputs), []
    alone: dict[str, list[tuple[Stimulus, Image.Image, str]]] = {}
    mixed: list[tuple[Stimulus, Image.Image, str]] = []
    for batch in batched(made, BATCH_SIZE):
        logits = model.logits(to_unit(stack(image for _, image in batch), device))
        choices = classes.choices(logits).cpu().numpy()
        rows += prediction_rows([item for item, _ in batch], choices, names)
        for (item, image), row in zip(batch, rows[-len(batch) :], strict=True):
            if item.condition == CONFLICT:
                mixed += [(item, image, row["predicted"])] * (len(mixed) < 2 * EXAMPLES)
            elif item.label in alone or len(alone) < EXAMPLES:
                shown = alone.setdefault(item.label, [])
                shown += [(item, image, row["predicted"])] * (len(shown) <= len(ALONE))
    return pd.DataFrame(rows), [*alone.values(), mixed]


def numbers_of(
    measures: Measures, checks: Checks, accuracy: statistics.Estimate, limit: Limit | None = None
) -> dict[str, Any]:
    """Return the verdict, scores and intervals of an audit, as keyword arguments for `Audit`."""
    unknown = statistics.Estimate(math.nan, math.nan, math.nan)
    estimates = {"accuracy": accuracy, "shape_bias": unknown, **dict.fromkeys(ALONE, unknown)}
    if bias := measures.get((CONFLICT, "shape_bias")):
        estimates["shape_bias"] = bias.estimate()
    if not is_near_chance(measures):  # At chance, there is no accuracy that a cue could keep.
        estimates |= {cue: measures[name, "kept"].estimate() for cue, name in ALONE.items()}
    shares = {name: _known(estimate.in_percent()) for name, estimate in estimates.items()}
    hits = {
        name: round(measures[CONFLICT, name].values.to_numpy().sum()) if bias else 0
        for name in ("shape_hits", "texture_hits")
    }
    verdict = verdict_of(measures, limit)
    return {
        "verdict": verdict.name,
        "reason": verdict.reason,
        "accuracy": shares["accuracy"][0],
        "shape_bias": shares["shape_bias"][0],
        **hits,
        "reliance": {cue: shares[cue][0] for cue in ALONE},
        "intervals": {name: values[1:] for name, values in shares.items()},
        "probe_photos": len(measures[CLEAN, "accuracy"].group_ids),
        "conflicts": len(bias.group_ids) if bias else 0,
        "judge": checks[CONFLICT],
    }


def _known(shares: Mapping[str, float]) -> list[float | None]:
    """Return the values of a mapping as a list, with None in place of NaN."""
    return [None if math.isnan(share) else share for share in shares.values()]


def _likely_causes(predictions: pd.DataFrame) -> str:
    """Return a warning that lists the likely causes of an accuracy near chance.

    If another order of the classes would score well, the warning describes that order.
    """
    text = (
        "Accuracy is near chance. The likely causes are the order of the classes (--classes), "
        "the normalisation (--mean, --std) and the framing (--framing, --size). A model with one "
        "output must give a logit, not a probability."
    )
    counts = pd.crosstab(predictions.predicted, predictions.label)
    rows, columns = linear_sum_assignment(counts, maximize=True)
    best = counts.to_numpy()[rows, columns].sum() / len(predictions)
    if len(counts) == len(counts.columns) and best > (1 + 1 / len(counts)) / 2:
        swaps = [
            f"'{counts.index[r]}' for '{counts.columns[c]}'"
            for r, c in zip(rows, columns, strict=True)
            if r != c
        ]
        text += f" The model predicts {first_few(swaps)}: in that order it would score {best:.0%}."
    return text
