"""This module audits trained classifiers: it tests whether they rely on shape or on texture.

It does so by showing them the edited images of the probe `cues`.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
import torch

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import inference_batch_size
from shapebias.common.parallel import batched
from shapebias.common.progress import track
from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.data.io.trees import Tree
from shapebias.data.sampling import one_per_group, spread_over_classes
from shapebias.data.sets.reading import Files, check_keys_are_used, read_set
from shapebias.data.sets.roles import Seen
from shapebias.data.sets.table import ImageTable
from shapebias.data.transforms.edits import ColourMap, Edit
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
from shapebias.evaluation import assumptions
from shapebias.evaluation.audit.conflict_cache import SynthesisNetworks, cached_conflicts
from shapebias.evaluation.audit.result import LARGER, SMALLER, Audit, Example
from shapebias.evaluation.audit.shifted import ShiftedSet, read_shifted
from shapebias.evaluation.audit.unseen import SEED, audit_table, probe_inputs
from shapebias.evaluation.causes.evidence import explain
from shapebias.evaluation.causes.experiment import Drawn, Experiment
from shapebias.evaluation.predictions import stimulus_rows
from shapebias.evaluation.probes.cues import heat_maps, verdict
from shapebias.evaluation.probes.cues.evidence import conflict_classes
from shapebias.evaluation.probes.cues.isolation import single_cue_images
from shapebias.evaluation.probes.measures import Measure, Measures, by_seed
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import (
    CLEAN,
    CONFLICT,
    Checks,
    Stimuli,
    read_checks,
    read_stimuli,
)
from shapebias.models.given.classes import SORTED
from shapebias.models.given.model import GivenModel
from shapebias.models.given.row import GivenClassifier
from shapebias.models.preprocessing import LUMA
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.registry.judges import same_family_warnings
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE
from shapebias.spec.specs import PLAIN

EXAMPLE_CLASSES, EXAMPLE_CONFLICTS, MISTAKES = 4, 8, 9
EDITS = {
    "accuracy_in_grey": Edit(colours=ColourMap(torch.tensor([LUMA] * 3), torch.zeros(3))),
    "accuracy_smaller": Edit(zoom=SMALLER),
    "accuracy_larger": Edit(zoom=LARGER),
}


class Audited(NamedTuple):
    """This holds a model to test, with its class names and training images if they are known."""

    model: GivenModel
    listed: Sequence[str] | None = None  # The class of each output, if the user gave a list.
    seen: Seen | None = None  # The model's training images, if shapebias trained it.


def run_audit(
    models: Sequence[Audited],
    tree: Tree,
    networks: SynthesisNetworks,
    limit: verdict.Limit,
    device: torch.device,
    keys: ImageKeys,
    shifted_trees: Sequence[Tree] = (),
) -> Iterator[Audit]:
    """Test models for shape bias on the same images, and yield the results so far after each step.

    The accuracies come first, then the causes of a drop on each shifted set, the scores with each
    cue alone, and last the shape bias and the verdict. The object that is yielded holds the first
    model's results, and its attribute `against` holds those of the other models.
    """
    conversions = {each.model.preprocessing.conversion for each in models} - {PLAIN}
    if len(conversions) > 1:
        raise UserError("These models convert images to 8 bits differently. Audit each by itself.")
    files = read_set(tree, keys, like=next(iter(conversions), PLAIN), classes=())
    seen = [each.seen for each in models]
    table = audit_table(files, seen)
    classes = sorted({sample.label for sample in table.scored(BASE)})
    shifted = [read_shifted(each, files, classes, seen) for each in shifted_trees]
    check_keys_are_used(keys, [files, *(each.files for each in shifted)])
    samples, subjects = (
        table.scored(BASE),
        [_Subject(each, files, table, device) for each in models],
    )
    # Edited images can be reduced for a model with a smaller input, but not enlarged without blur.
    framings = (each.model.preprocessing.framing for each in models)
    first, framing = subjects[0].audit, max(framings, key=lambda each: max(each.shape))
    first.against = [subject.audit for subject in subjects[1:]]
    first.warnings += [*table.notes, *(line for each in shifted for line in each.notes)]
    first.rejected = files.images.found.rejected
    for subject in subjects:
        subject.audit.record("accuracy", subject.checked_accuracy(files), first)
    yield first

    for subject in subjects:
        subject.test_edits(files, shifted, limit.images, first)
    yield first

    probed = spread_over_classes(samples, SEED, limit.images)
    mapped = heat_maps.chosen_paths((sample.path, sample.label) for sample in probed)
    _show(single_cue_images(probe_inputs(files, probed, framing, device)), subjects, (), mapped)
    for subject in subjects:
        subject.audit.record_cues(measures := subject.measures({}), first)
        subject.audit.warnings += subject.warnings(measures)
    yield first

    assert limit.conflicts
    entry = cached_conflicts(
        files, samples, framing, networks, (limit.images, limit.conflicts[1]), device
    )
    items, shards, checks = read_stimuli(entry), Shards([entry]), read_checks(entry)
    made = ((item, decode(shards[item.key])) for item in items)
    _show(made, subjects, conflict_classes(items, subjects[0].classes))
    for subject in subjects:
        audit = subject.audit
        audit.record_conflicts(measures := subject.measures(checks), first)
        audit.judge = checks[CONFLICT]
        audit.warnings += same_family_warnings([subject.given.model.architecture], networks.names)
        audit.record_verdict(verdict.verdict_of(measures, limit))
    yield first


class _Subject:
    """This collects one model's predictions during an audit."""

    def __init__(
        self, audited: Audited, files: Files, table: ImageTable, device: torch.device
    ) -> None:
        self.samples = table.scored(BASE)
        self.classes = sorted({sample.label for sample in self.samples})
        self.given = GivenClassifier(audited.model, self.classes, audited.listed, device)
        assumptions.settle_single_output(self.given, self.samples, files.images.load)
        self.rows: list[dict[str, Any]] = []
        self.audit = Audit(
            model=audited.model.title,
            data=str(files.tree.root),
            inputs=self.given.lines(),
            warnings=[],
            n=len(self.samples),
            groups=len({sample.cluster for sample in self.samples}),
            left_out=len(table.rows) - len(self.samples),
        )

    def checked_accuracy(self, files: Files) -> Measure:
        """Return the model's accuracy when it may predict any of its own classes.

        Raise `WrongAssumption` if another class order or preprocessing is clearly more accurate.
        """
        model, by_path, order = self.given.model, {s.path: s for s in self.samples}, []

        def contents() -> Iterator[bytes]:
            for name, read in track(files.read(by_path), len(by_path), "Accuracy"):
                order.append(by_path[name])
                yield read()

        pixels = tensor_map(model.preprocessing.framing, contents())
        found = assumptions.top_outputs(model, pixels, self.given.device)
        tops = dict(zip(order, found.tolist(), strict=True))
        independent = one_per_group(self.samples)
        self.audit.warnings += assumptions.check_assumptions(
            self.given, {sample: tops[sample] for sample in independent}, files.images.load
        )
        hits = [tops[s] in self.given.classes.outputs[s.label] for s in self.samples]
        groups = [sample.cluster for sample in self.samples]
        return Measure(by_seed({SEED: pd.Series(hits)}), groups, len(hits))

    def test_edits(
        self, files: Files, shifted: Sequence[ShiftedSet], most: int, first: Audit
    ) -> None:
        """Score the model in grey and at other scales, and test why it fails on shifted sets."""
        model, device = self.given.model, self.given.device
        names = {n: name for name, own in self.given.classes.outputs.items() for n in own}

        def predict(images: torch.Tensor) -> list[str]:
            return [names.get(n, "") for n in model.logits(images).argmax(dim=1).tolist()]

        framing = model.preprocessing.framing
        source = Drawn(self.samples, files.images.load, framing, most)
        self.audit.edited_images = len(source.samples)
        for name, edit in EDITS.items():
            rows = source.predictions(predict, edit, device)
            hits = by_seed({SEED: rows.predicted == rows.label})
            self.audit.record(name, Measure(hits, list(rows.unit), len(rows)), first)
        self.audit.warnings += self.audit.sensitivities()
        if shifted:
            experiment = Experiment(predict, source, device)
            for each in shifted:
                trial = experiment.on(Drawn(each.samples, each.files.images.load, framing))
                self.audit.explanations[each.name] = explain(trial.differences, trial.predictions)
                self.audit.pictures[each.name] = trial.pictures

    def keep(self, example: Example) -> None:
        """Keep an image if the report needs it as an example, a heat map or a confident mistake."""
        row, kept = example.row, [each.row for each in self.audit.examples]
        if row["condition"] == CONFLICT:
            is_wanted = sum(each["condition"] == CONFLICT for each in kept) < EXAMPLE_CONFLICTS
        else:
            paths = {each["label"]: each["path"] for each in kept}
            has_room = len(paths) < EXAMPLE_CLASSES
            is_wanted = paths.get(row["label"], has_room and row["path"]) == row["path"]
        self.audit.examples += [example] * is_wanted
        self.audit.heat_maps += [example] * (heat_maps.HEAT in row)
        if row["condition"] == CLEAN:
            self.audit.confusion[row["label"], row["predicted"]] += 1
            wrong = self.audit.mistakes + [example] * (row["label"] != row["predicted"])
            self.audit.mistakes = sorted(wrong, key=lambda each: -each.row["confidence"])[:MISTAKES]

    def measures(self, checks: Checks) -> Measures:
        return measures_of(CUES, {SEED: pd.DataFrame(self.rows)}, checks)

    def warnings(self, measures: Measures) -> Iterator[str]:
        """Yield warnings about a model that is near chance, or that predicts only one class."""
        if not verdict.is_near_chance(measures):
            yield from verdict.only_predictions(measures)
        elif self.audit.probe_photos >= verdict.MIN_IMAGES:
            assumed = sorted(self.given.model.preprocessing.assumed)
            assumed += ["class order"] * (self.given.classes.origin == SORTED)
            yield (
                "Accuracy is near chance. These images may be too unlike the model's training "
                "images, as under a shift to another lab or camera. To see what it relies on, "
                "audit it on held-out images from its own training data."
            ) + f" Also check what was assumed: {', '.join(assumed)}." * bool(assumed)


def _show(
    made: Stimuli,
    subjects: Sequence[_Subject],
    in_conflicts: Sequence[str],
    mapped: Collection[str] = (),
) -> None:
    """Run every model on the edited test images, and collect the predictions."""
    device = subjects[0].given.device
    for batch in batched(made, inference_batch_size(device)):
        items, images = zip(*batch, strict=True)
        pixels = to_unit(stack(images), device)
        for subject in subjects:
            rows = stimulus_rows(
                subject.given, subject.classes, items, pixels, in_conflicts, mapped
            )
            subject.rows += rows
            for image, row in zip(images, rows, strict=True):
                subject.keep(Example(image, row))
