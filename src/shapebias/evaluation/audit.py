"""Examining a trained classifier on labelled photos, with the probe that studies call `cues`."""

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
    """Shares are in percent. A value that cannot be given is None."""

    verdict: str
    reason: str
    n: int  # the photos that `accuracy` counts
    groups: int  # how many of them are independent: copies or frames of one video count once
    left_out: int  # the images that the model has seen, which count nowhere
    accuracy: float
    shape_bias: float | None
    shape_hits: int
    texture_hits: int
    reliance: dict[str, float | None]  # the accuracy above chance that each cue keeps alone
    intervals: dict[str, list[float | None]]  # 95%, of accuracy, shape_bias and each cue
    probe_photos: int
    conflicts: int
    judge: dict[str, Any]
    model: str
    inputs: list[str]
    warnings: list[str]
    # Pictures that the model saw, by photo, each with what it is and with the model's answer.
    examples: list[list[tuple[Stimulus, Image.Image, str]]] = field(repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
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
    """`seen` is what the model has trained on, where that is known."""
    tree, samples, group_ids, left_out, rejected, notes = audit_images(
        tree, model.preprocessing.white_level, seen
    )
    labels = {sample.label for sample in samples}
    classes = map_classes(model, sorted(labels), listed, device)
    said = _own_answers(model, classes, tree, samples, rejected, device)
    samples = [sample for sample in samples if sample.path in said]
    if lost := labels - {sample.label for sample in samples}:
        raise UserError(f"No image of the class {first_few(lost)} can be read.")

    probed = spread_over_classes(samples, SEED, limit.images)
    material = probe_inputs_from(tree, probed, group_ids, model.preprocessing.framing, judge)
    answers, examples = answer_all(model, classes, conflicts.cue_images(material), device)
    measures = measures_of(CUES, {SEED: answers}, material.checks)
    hits = np.array([[said[sample.path] == sample.label for sample in samples]], float)
    accuracy = statistics.proportion(hits, groups := [group_ids[sample.id] for sample in samples])
    warnings = notes + [
        f"Skipped {name}: {reason}" for name, reason in sorted(rejected.items())[:5]
    ]
    warnings += [f"Skipped {len(rejected) - 5:,} more images."] * (len(rejected) > 5)
    if len(material.samples) >= MIN_IMAGES and is_near_chance(measures):
        warnings.append(_likely_causes(answers[answers.condition == CLEAN]))
    if not is_near_chance(measures):
        warnings += only_predictions(measures)
    synthesis_networks = [net.architecture for net in judge.synthesis_networks]
    warnings += same_family_warnings([model.architecture], synthesis_networks)
    subset = f" of the model's {classes.count:,} outputs" * (classes.count > len(labels))
    return Audit(
        n=len(samples),
        **numbers_of(measures, material.checks, accuracy, limit),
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
    """`units` holds each photo's group, so that none vouches for its own copy."""
    pictures = {name: framing.image(read()) for name, read in tree.read({p.path for p in samples})}
    return ProbeInputs(samples, group_ids, lambda sample: pictures[sample.path], SEED, judge)


def _own_answers(
    model: GivenModel,
    classes: ClassMap,
    tree: Tree,
    samples: Sequence[Sample],
    rejected: dict[str, str],
    device: torch.device,
) -> dict[str, str]:
    def load(file: tuple[str, ReadFile]) -> tuple[str, torch.Tensor] | None:
        try:
            return file[0], model.preprocessing.framing(file[1]())
        except UnreadableImage as error:
            rejected[file[0]] = str(error)
            return None

    loaded = tensor_map(load, tree.read({sample.path for sample in samples}))
    said: dict[str, str] = {}
    for batch in batched(filter(None, track(loaded, len(samples), "Accuracy")), BATCH_SIZE):
        names, images = zip(*batch, strict=True)
        logits = model.logits(to_unit(stack(images), device))
        said |= zip(names, classes.predicted_classes(logits), strict=True)
    return said


def answer_all(
    model: GivenModel,
    classes: ClassMap,
    made: Iterable[tuple[Stimulus, Image.Image]],
    device: torch.device,
) -> tuple[pd.DataFrame, list[list[tuple[Stimulus, Image.Image, str]]]]:
    """The model chooses among the photos' classes. Also the first examples of each kind."""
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
    unknown = statistics.Estimate(math.nan, math.nan, math.nan)
    estimates = {"accuracy": accuracy, "shape_bias": unknown, **dict.fromkeys(ALONE, unknown)}
    if bias := measures.get((CONFLICT, "shape_bias")):
        estimates["shape_bias"] = bias.estimate()
    if not is_near_chance(measures):  # or there is no accuracy to keep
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
    return [None if math.isnan(share) else share for share in shares.values()]


def _likely_causes(answers: pd.DataFrame) -> str:
    text = (
        "Accuracy is near chance. The likely causes are the order of the classes (--classes), "
        "the normalisation (--mean, --std) and the framing (--framing, --size). A model with one "
        "output must give a logit, not a probability."
    )
    counts = pd.crosstab(answers.predicted, answers.label)
    rows, columns = linear_sum_assignment(counts, maximize=True)
    best = counts.to_numpy()[rows, columns].sum() / len(answers)
    if len(counts) == len(counts.columns) and best > (1 + 1 / len(counts)) / 2:
        swaps = [
            f"'{counts.index[r]}' for '{counts.columns[c]}'"
            for r, c in zip(rows, columns, strict=True)
            if r != c
        ]
        text += f" It says {first_few(swaps)}: in that order it would score {best:.0%}."
    return text
