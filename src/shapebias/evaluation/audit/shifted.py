"""Reads the images from another site on which an audit tests why a model fails."""

from collections.abc import Sequence
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few, first_line
from shapebias.data.io.trees import Tree
from shapebias.data.sets.reading import Files, read_set
from shapebias.data.sets.roles import Seen
from shapebias.data.splits.partition import Sample
from shapebias.evaluation.audit.unseen import unseen_table
from shapebias.spec.registry.regimes import BASE


class ShiftedSet(NamedTuple):
    files: Files
    samples: list[Sample]  # Their labels are empty if the set has none.
    notes: list[str]

    @property
    def name(self) -> str:
        return str(self.files.tree.root)


def read_shifted(
    tree: Tree, source: Files, classes: Sequence[str], models: Sequence[Seen | None]
) -> ShiftedSet:
    """Read a shifted set, with its labels if any of them is one of the source's `classes`."""
    known = {name.casefold(): name for name in classes} | {name: name for name in classes}

    def class_of(label: str) -> str:
        return known.get(label) or known.get(label.casefold(), "")

    try:
        files = read_set(tree, source.keys, like=source.conversion, classes=classes)
        labels = set(files.found.labels.values())
        problem = f"None of its labels ({first_few(sorted(labels))}) is an audited class."
    except UserError as error:  # An error that is not about labels is raised again below.
        labels, problem = set(), first_line(error)
    has_labels, notes = any(map(class_of, labels)), []
    if not has_labels:
        files = read_set(tree, source.keys, like=source.conversion, labelled=False)
        notes.append(f"It is used without labels, so its accuracy is not known. {problem}")
    elif others := sorted(label for label in labels if not class_of(label)):
        notes.append(f"Left out the classes that the audited images lack: {first_few(others)}.")
    table = unseen_table(files, models, trusts_marks=False)
    samples = [sample._replace(label=class_of(sample.label)) for sample in table.scored(BASE)]
    samples = [sample for sample in samples if sample.label or not has_labels]
    if not samples:
        raise UserError(f"{tree.root} has only images that the model was trained on.")
    return ShiftedSet(files, samples, [f"{tree.root}: {line}" for line in (*notes, *table.notes)])
