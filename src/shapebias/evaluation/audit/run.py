"""The steps of an audit, which end with the images of the probe `cues`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
import torch

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import inference_batch_size
from shapebias.common.parallel import batched
from shapebias.common.progress import track
from shapebias.data.io.images import decode
from shapebias.data.io.shards import Shards
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.sampling import one_per_group, spread_over_classes
from shapebias.data.sets.reading import Files, check_keys_are_used, read_set
from shapebias.data.sets.roles import Seen
from shapebias.data.sets.table import ImageTable
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.colour import LUMA
from shapebias.data.transforms.edits import ColourMap, Edit
from shapebias.data.transforms.tensors import stack, tensor_map, to_unit
from shapebias.evaluation import assumptions
from shapebias.evaluation.audit.conflict_cache import SynthesisNetworks, cached_conflicts
from shapebias.evaluation.audit.result import LARGER, SMALLER, Audit, Example
from shapebias.evaluation.audit.unseen import (
    SEED,
    ShiftedSet,
    audit_table,
    probe_inputs,
    read_shifted,
)
from shapebias.evaluation.causes.evidence import explain
from shapebias.evaluation.causes.experiment import Drawn, Experiment
from shapebias.evaluation.predictions import stimulus_rows
from shapebias.evaluation.probes import stimuli
from shapebias.evaluation.probes.cues import heat_maps, verdict
from shapebias.evaluation.probes.cues.evidence import conflict_classes
from shapebias.evaluation.probes.cues.isolation import single_cue_images
from shapebias.evaluation.probes.measures import Measure, Measures, by_seed
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import CLEAN, CONFLICT, Checks, Stimuli
from shapebias.models.given.classes import SORTED
from shapebias.models.given.model import GivenModel
from shapebias.models.given.row import GivenClassifier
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
    """Audit models on the same images, and yield the results so far after each step.

    The accuracies come first, then the causes of a drop on each shifted set, the scores with each
    cue alone, and last the shape bias and the verdict.
    """
    conversions = {each.model.preprocessing.conversion for each in models} - {PLAIN}
    if len(conversions) > 1:
        raise UserError("These models convert images to 8 bits differently. Audit each by itself.")
    files = read_set(tree, keys, like=next(iter(conversions), PLAIN), classes=())
    seen = [each.seen for each in models]
    table = audit_table(files, seen)
    samples = table.scored(BASE)
    classes = sorted({sample.label for sample in samples})
    shifted = [read_shifted(each, files, classes, seen) for each in shifted_trees]
    check_keys_are_used(keys, [files, *(each.files for each in shifted)])
    subjects = [_Subject(each, files, table, limit.images, device) for each in models]
    first = subjects[0].audit
    first.against = [subject.audit for subject in subjects[1:]]
    for other in first.against:
        other.first_scores = first.scores
    first.warnings += [*table.notes, *(line for each in shifted for line in each.notes)]
    first.rejected = files.images.found.rejected
    for subject in subjects:
        subject.test_accuracy(files)
    yield first

    for subject in subjects:
        subject.test_edits(shifted)
    yield first

    # Edited images can be reduced for a model with a smaller input, but not enlarged without blur.
    framing = max((subject.framing for subject in subjects), key=lambda each: max(each.shape))
    probed = spread_over_classes(samples, SEED, limit.images)
    mapped = heat_maps.chosen_paths((sample.path, sample.label) for sample in probed)
    _show(single_cue_images(probe_inputs(files, probed, framing, device)), subjects, (), mapped)
    for subject in subjects:
        measures = subject.measures({})
        subject.audit.record_cues(measures)
        subject.audit.warnings += subject.warnings(measures)
    yield first

    assert limit.conflicts
    limits = limit.images, limit.conflicts[1]
    entry = cached_conflicts(files, samples, framing, networks, limits, device)
    items, shards, checks = stimuli.read_stimuli(entry), Shards([entry]), stimuli.read_checks(entry)
    made = ((item, decode(shards[item.key])) for item in items)
    _show(made, subjects, conflict_classes(items, classes))
    for subject in subjects:
        audit, measures = subject.audit, subject.measures(checks)
        audit.record_conflicts(measures)
        audit.judge = checks[CONFLICT]
        audit.warnings += same_family_warnings([subject.given.model.architecture], networks.names)
        audit.record_verdict(verdict.verdict_of(measures, limit))
    yield first


class _Subject:
    """One model's predictions during an audit."""

    def __init__(
        self, audited: Audited, files: Files, table: ImageTable, most: int, device: torch.device
    ) -> None:
        self.samples = table.scored(BASE)
        self.classes = sorted({sample.label for sample in self.samples})
        self.given = GivenClassifier(audited.model, self.classes, audited.listed, device)
        assumptions.settle_single_output(self.given, self.samples, files.images.load)
        self.framing = audited.model.preprocessing.framing
        self.drawn = Drawn(self.samples, files.images.load, self.framing, most)
        self.rows: list[dict[str, Any]] = []
        self.audit = Audit(
            model=audited.model.title,
            data=str(files.tree.root),
            inputs=self.given.lines(),
            n=len(self.samples),
            groups=len({sample.cluster for sample in self.samples}),
            left_out=len(table.rows) - len(self.samples),
        )

    def test_accuracy(self, files: Files) -> None:
        """Score the model among all of its own classes, and check what was assumed about it."""
        given, by_path, order = self.given, {sample.path: sample for sample in self.samples}, []
        decoded = dict(zip(self.drawn.samples, self.drawn.pixels, strict=True))

        def listed() -> Iterator[tuple[Sample, ReadFile]]:
            for path, read in track(files.read(by_path), len(by_path), "Accuracy"):
                order.append(by_path[path])
                yield by_path[path], read

        def framed(file: tuple[Sample, ReadFile]) -> torch.Tensor:
            return decoded[file[0]] if file[0] in decoded else self.framing(file[1]())

        found = assumptions.top_outputs(given.model, tensor_map(framed, listed()), given.device)
        tops = dict(zip(order, found.tolist(), strict=True))
        independent = {sample: tops[sample] for sample in one_per_group(self.samples)}
        self.audit.warnings += assumptions.check_assumptions(given, independent, files.images.load)
        hits = [tops[sample] in given.classes.outputs[sample.label] for sample in self.samples]
        self._record("accuracy", hits, self.samples)

    def _record(self, name: str, hits: Iterable[bool], samples: Sequence[Sample]) -> None:
        groups = [sample.cluster for sample in samples]
        self.audit.record(name, Measure(by_seed({SEED: pd.Series(hits)}), groups, len(groups)))

    def test_edits(self, shifted: Sequence[ShiftedSet]) -> None:
        """Score the model in grey and at other scales, and test why it fails on shifted sets."""
        model, device = self.given.model, self.given.device
        names = {n: name for name, own in self.given.classes.outputs.items() for n in own}

        def predict(images: torch.Tensor) -> list[str]:
            return [names.get(n, "") for n in model.logits(images).argmax(dim=1).tolist()]

        self.audit.edited_images = len(self.drawn.samples)
        for name, edit in EDITS.items():
            rows = self.drawn.predictions(predict, edit, device)
            self._record(name, rows.predicted == rows.label, self.drawn.samples)
        self.audit.warnings += self.audit.sensitivities()
        experiment = Experiment(predict, self.drawn, device)
        for files, samples, _ in shifted:
            trial = experiment.on(Drawn(samples, files.images.load, self.framing))
            name = str(files.tree.root)
            self.audit.explanations[name] = explain(trial.differences, trial.predictions)
            self.audit.pictures[name] = trial.pictures

    def keep(self, example: Example) -> None:
        audit, row, kept = self.audit, example.row, [each.row for each in self.audit.examples]
        paths = {each["label"]: each["path"] for each in kept}  # Each class shows one image.
        if row["condition"] == CONFLICT:
            is_wanted = sum(each["condition"] == CONFLICT for each in kept) < EXAMPLE_CONFLICTS
        elif row["label"] in paths:
            is_wanted = paths[row["label"]] == row["path"]
        else:
            is_wanted = len(paths) < EXAMPLE_CLASSES
        if is_wanted:
            audit.examples.append(example)
        if heat_maps.HEAT in row:
            audit.heat_maps.append(example)
        if row["condition"] == CLEAN:
            audit.confusion[row["label"], row["predicted"]] += 1
            if row["label"] != row["predicted"]:
                wrong = sorted([*audit.mistakes, example], key=lambda each: -each.row["confidence"])
                audit.mistakes = wrong[:MISTAKES]

    def measures(self, checks: Checks) -> Measures:
        return measures_of(CUES, {SEED: pd.DataFrame(self.rows)}, checks)

    def warnings(self, measures: Measures) -> Iterator[str]:
        if not verdict.is_near_chance(measures):
            yield from verdict.only_predictions(measures)
        elif self.audit.probe_photos >= verdict.MIN_IMAGES:
            assumed = sorted(self.given.model.preprocessing.assumed)
            if self.given.classes.origin == SORTED:
                assumed.append("class order")
            check = f" Also check what was assumed: {', '.join(assumed)}." if assumed else ""
            yield (
                "Accuracy is near chance. These images may be too unlike the model's training "
                "images, as under a shift to another lab or camera. To see what it relies on, "
                f"audit it on held-out images from its own training data.{check}"
            )


def _show(
    made: Stimuli,
    subjects: Sequence[_Subject],
    in_conflicts: Sequence[str],
    mapped: Collection[str] = (),
) -> None:
    device = subjects[0].given.device
    for batch in batched(made, inference_batch_size(device)):
        items, images = zip(*batch, strict=True)
        pixels = to_unit(stack(images), device)
        for each in subjects:
            rows = stimulus_rows(each.given, each.classes, items, pixels, in_conflicts, mapped)
            each.rows += rows
            for image, row in zip(images, rows, strict=True):
                each.keep(Example(image, row))
