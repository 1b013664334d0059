"""The jobs that store frozen features, and fit heads, teachers and label curves to them."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from shapebias.common.grouping import group_by
from shapebias.common.hardware.devices import choose_device
from shapebias.common.hashing import derive_seed
from shapebias.data.index import read_index
from shapebias.data.io.shards import Shards
from shapebias.data.loading.batches import NO_LABEL, Example, Subset
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.framing import Framing
from shapebias.evaluation.label_curve import MOST_IMAGES, label_curve
from shapebias.evaluation.statistics import proportion
from shapebias.jobs import inputs
from shapebias.models.classifier import Classifier, pretrained
from shapebias.models.clip import Clip, not_words
from shapebias.models.libraries import read_pretrained
from shapebias.spec import records
from shapebias.spec.frozen import EXTRA
from shapebias.spec.registry.regimes import BASE, DOMAINS, KINDS, LABELLED, TARGETS
from shapebias.spec.specs import FittedSpec
from shapebias.study.inputs.tables import pooled_table
from shapebias.study.stages.evaluate import LabelCurve
from shapebias.study.stages.train import Embed, Train
from shapebias.training import run
from shapebias.training.curves import curves
from shapebias.training.frozen import features
from shapebias.training.frozen.adapted import Adapted, Problem, Target
from shapebias.training.frozen.features import NAMES, PROJECTION, Features, Stored
from shapebias.training.frozen.head import Head, Labelled, fit_head
from shapebias.training.frozen.teacher import Teaching, teach
from shapebias.training.progress import Progress

log = logging.getLogger(__name__)


def embed(task: Embed) -> None:
    spec, framing = task.spec, Framing.named(task.spec.framing, task.spec.size)

    def make(folder: Path) -> None:
        started, device = time.monotonic(), choose_device(task.study.config.train.device)
        samples = read_index(inputs.ready(task.images).folder).samples
        # The order of the paths follows the labels, and could show in the rounding.
        by_hash = dict(sorted((sample.sha256, sample) for sample in samples))
        classes = sorted({sample.label for sample in samples})
        examples = [Example(BASE, sample) for sample in by_hash.values()]
        images = Subset(examples, classes, {BASE: Shards(task.images.entries)}, framing)
        state = read_pretrained(inputs.weights_file(task.weights), spec.model.architecture)
        model = pretrained(spec.model.architecture, state, 2, None, spec.model.config)
        tensors = features.embed(model.resized(spec.size), images, device)
        if task.weights.is_clip:
            tensors[PROJECTION] = state[f"{model.head_name}.weight"].float()
        if task.weights.is_clip and not not_words(classes):
            clip = Clip(inputs.ready(task.weights).folder, device)
            tensors[NAMES] = clip.embed_names(classes)
        features.write_features(folder, tensors, list(by_hash), time.monotonic() - started)

    inputs.fill(task, f"features of {spec.model.architecture}: {task.name}", make)


def open_features(tasks: Sequence[Embed]) -> Features:
    """Open the features that these jobs stored. They list one backbone's packs after another's."""
    by_backbone = group_by(tasks, lambda task: (task.spec.model, task.spec.size)).values()
    stored = [{t.images.set: Stored(inputs.ready(t).folder) for t in own} for own in by_backbone]
    return Features(stored, BASE)


def samples_of(images: Subset, *domains: str) -> list[Sample]:
    return [example.sample for example in images.examples if example.domain in domains]


def _labelled(
    stored: Features, samples: Sequence[Sample], classes: Sequence[str], device: torch.device
) -> Labelled:
    numbers = {"": NO_LABEL} | {name: number for number, name in enumerate(classes)}
    labels = torch.tensor([numbers[sample.label] for sample in samples], device=device)
    return Labelled(stored.of(samples).to(device), labels)


def _numbered(keys: Sequence[object], device: torch.device) -> torch.Tensor:
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return torch.tensor([numbers[key] for key in keys], device=device)


def _problem(
    stored: Features, sets: list[Labelled], target: Target, classes: int, weighted: bool = False
) -> Problem:
    names, (train, val) = stored.zero_shot(), sets
    names = None if names is None else names.to(target.features.device)
    return Problem(train, val, target.features, classes, stored.widths, names, weighted)


class Fitted(NamedTuple):
    head: Head
    train: Labelled
    val: Labelled
    facts: records.Record  # These go into the run's record.
    adapted: tuple[Adapted, Target] | None


def _fit(task: Train, train: Subset, val: Subset, device: torch.device) -> Fitted:
    spec, stored, classes = task.spec, open_features(task.features), train.classes
    # Stylized images have no stored features, so their originals stand in for them.
    used = [list(dict.fromkeys(samples_of(images, *DOMAINS))) for images in (train, val)]
    sets = [_labelled(stored, samples, classes, device) for samples in used]
    adapted, facts = None, dict[str, object]()
    if KINDS[spec.regime].targets:
        target = _target(task, stored, train, device)
        fitted = _problem(stored, sets, target, len(classes), spec.class_weights).adapt(target)
        head, adapted, facts = fitted.head, (fitted, target), _cross_validation(fitted, target)
        log.info("Averaged heads: %s", "; ".join(map(str, fitted.settings)))
    else:
        head = _source_head(stored, sets, len(classes), spec)
    accuracy = head.scores(sets[1]).summary()["top1"]
    start = "the class names" if head.from_names else "zero"
    log.info(
        "Linear head: from %s, penalty %g, validation top-1 %.1f%%", start, head.penalty, accuracy
    )
    facts |= {
        "head": {"penalty": head.penalty, "from_names": head.from_names, "val_top1": accuracy},
        "feature_seconds": stored.seconds_for([*used[0], *used[1], *samples_of(train, *TARGETS)]),
    }
    return Fitted(head, sets[0], sets[1], facts, adapted)


def _source_head(stored: Features, sets: list[Labelled], classes: int, spec: FittedSpec) -> Head:
    """Fit the head of `frozen`. For CLIP, it is fitted in the space that is shared with text."""
    found = {
        name: t.to(sets[0].features.device)
        for name, t in stored.of_source[0].items()
        if name in (PROJECTION, NAMES)
    }
    train, val = sets
    if PROJECTION in found:
        train, val = (s._replace(features=s.features @ found[PROJECTION].T) for s in sets)
    head = fit_head(train, val, classes, found.get(NAMES), spec.class_weights, spec.select_by)
    return head._replace(weight=head.weight @ found[PROJECTION]) if PROJECTION in found else head


def _target(task: Train, stored: Features, train: Subset, device: torch.device) -> Target:
    examples = [example for example in train.examples if example.domain in TARGETS]
    samples = [example.sample for example in examples]
    groups = task.study.targets_of(task.cell.dataset)[LABELLED].groups if task.spec.labelled else []
    firsts = {sha256: group[0] for group in groups for sha256 in group}
    return Target(
        *_labelled(stored, samples, train.classes, device),
        sites=torch.tensor([example.site for example in examples], device=device),
        groups=_numbered([firsts.get(s.sha256, s.sha256) for s in samples], device),
    )


def _cross_validation(fitted: Adapted, target: Target) -> records.Record:
    if fitted.held_out is None:
        return {}
    known = target.only(target.labels != NO_LABEL)
    hits = np.array([(fitted.held_out.argmax(dim=1) == known.labels).tolist()], float)
    estimate = proportion(hits, list(map(str, known.groups.tolist())))
    return {"cross_validation": estimate.in_percent() | {"images": len(known.labels)}}


def teacher(
    task: Train, train: Subset, val: Subset, device: torch.device
) -> tuple[Teaching, records.Record]:
    """Return the outputs of a run's teacher on its training images, and facts for its record."""
    fitted = _fit(task, train, val, device)
    assert fitted.adapted
    # The teacher's accuracy must not pass for the student's.
    facts = {k.replace("cross_v", "teacher_cross_v"): v for k, v in fitted.facts.items()}
    return teach(fitted.adapted[0], fitted.train.features, fitted.adapted[1]), facts


def fit_frozen(
    task: Train,
    model: Classifier,
    train: Subset,
    val: Subset,
    device: torch.device,
    more: records.Record,
) -> None:
    """Fit a linear head to stored features, and save it on its backbones as an ordinary run."""
    started = time.monotonic()
    head, on_train, on_val, facts, adapted = _fit(task, train, val, device)
    if adapted and adapted[0].calibration:
        facts["calibration"] = adapted[0].calibration._asdict()
    model.set_head(head.weight, head.bias)
    fit, scores = head.scores(on_train).summary(), head.scores(on_val)
    row = {"epoch": 1, "train_loss": fit["loss"], "train_top1": fit["top1"]}
    row |= {f"val_{name}": value for name, value in scores.summary().items()}
    row |= {"val_balanced": scores.balanced()} if task.spec.select_by == "balanced" else {}
    progress = Progress([row], best_weights=model.net.state_dict(), images=len(train.examples))
    progress.seconds = time.monotonic() - started
    with curves(task.folder, []) as add_to_curves:
        add_to_curves(row)
    record = run.summary(task.spec, model, train.classes, progress, device)
    run.finish(task.folder, progress, record | facts | more)


def draw_label_curve(task: LabelCurve) -> None:
    """Record the label curve of each extra test set, from its scored and its labelled images."""
    table, stored, cpu = task.photos.table(), open_features(task.features), torch.device("cpu")
    sets = [_labelled(stored, table.split(role), table.classes, cpu) for role in ("train", "val")]
    points, pooled = [], pooled_table(task.study, task.cell.dataset)
    trained = {row.cluster for role in ("train", "val") for row in table.split(role)}
    for name in (EXTRA + key for key in task.study.extra_tests[task.cell.dataset]):
        rows = [row for row in pooled.scored(name) if row.cluster not in trained]
        rows += (row for row in pooled.images_of(name) if row.role == LABELLED)
        rows = sorted(rows, key=lambda row: derive_seed(task.spec.seed, row.sha256))[:MOST_IMAGES]
        if not rows:
            continue
        site = Target(
            *_labelled(stored, rows, table.classes, cpu),
            sites=torch.zeros(len(rows), dtype=torch.long),
            groups=_numbered([row.cluster for row in rows], cpu),
        )
        problem = _problem(stored, sets, site, len(table.classes))
        for labels, accuracy in label_curve(problem, site, task.spec.seed):
            points.append({"test_set": name, "labels": labels, **accuracy.in_percent()})
            log.info("%s, %d labels: %.1f%%", name, labels, 100 * accuracy.value)
    task.write_record({"points": points})
