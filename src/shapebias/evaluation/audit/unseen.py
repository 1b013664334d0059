"""The images of an audit and of its shifted sets, without those that a model has seen."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from PIL import Image

from shapebias.common.errors import UserError, first_few, first_line
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.layouts.labelled import class_matcher
from shapebias.data.sets import roles
from shapebias.data.sets.reading import Files, read_set, too_many_rejected
from shapebias.data.sets.relating import Related, RelatedInSet
from shapebias.data.sets.roles import Seen
from shapebias.data.sets.table import ImageTable
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import tensor_map
from shapebias.evaluation.probes.probe import ProbeInputs
from shapebias.spec.registry.regimes import BASE

SEED = 0


def unseen_table(files: Files, models: Sequence[Seen | None], trusts_marks: bool) -> ImageTable:
    """Leave out what a model has seen, which with `trusts_marks` includes a split `train`."""
    images, keys, found = files.images, files.keys, files.images.found
    if problem := too_many_rejected(len(images.samples), found.rejected, keys.max_rejected):
        raise UserError(f"{problem} Repair them, or allow a higher share with --max-rejected.")
    seen = {str(number): each or Seen() for number, each in enumerate(models)}
    related = Related({BASE: RelatedInSet(images, keys)}, keys, outside=roles.outside_sets(seen))
    rows = related.samples[: related.count]
    groups = roles.Groups(related, rows)
    only_train = roles.only_train_note(rows) if trusts_marks else ""
    left_out: dict[int, str] = {}
    for name, each in seen.items():
        # The marks count only for a model from elsewhere, whose images are not known.
        also_marked = trusts_marks and not (each.images or only_train)
        left_out |= groups.seen_by(name, each, also_marked)
    rows = [
        row._replace(role="test", cluster=rows[groups.firsts[n]].id, cause=left_out.get(n, ""))
        for n, row in enumerate(rows)
    ]
    notes = [*found.notes, *(each.note for each in seen.values() if each.note)]
    notes += [f"Skipped {line}" for line in found.skipped if not line.startswith("files that")]
    if left_out:
        notes.append(
            f"Left out {len(left_out):,} images that a model has trained or validated on, that are "
            "in the `train` split, or that share a group with those, as copies and video frames do."
        )
    if only_train and not all(models):
        notes.append(only_train)
    notes += [f"Skipped {name}: {reason}" for name, reason in list(found.rejected.items())[:5]]
    if len(found.rejected) > 5:
        notes.append(f"Skipped {len(found.rejected) - 5:,} more images.")
    return ImageTable(rows, notes=notes)


def audit_table(files: Files, models: Sequence[Seen | None]) -> ImageTable:
    """Return the table of the audited images, which must leave two classes to test on."""
    table = unseen_table(files, models, trusts_marks=True)
    rows, root = table.rows, files.tree.root
    if unread := set(files.images.found.labels.values()) - {row.label for row in rows}:
        raise UserError(f"No image of the class {first_few(unread)} can be read.")
    labels = {row.label for row in rows if not row.cause}
    if len(labels) >= 2:
        return table
    if left_out := [row.path for row in rows if row.cause]:
        raise UserError(
            f"{len(left_out):,} of the {len(rows):,} images in {root} are the model's training "
            f"images or copies of them ({first_few(left_out)}). Fewer than two classes are left. "
            "Audit the model on images that it has not seen."
        )
    raise UserError(f"An audit needs two classes or more, and {root} has {len(labels)}.")


class ShiftedSet(NamedTuple):
    files: Files
    samples: list[Sample]  # Their labels are empty if the set has none.
    notes: list[str]


def read_shifted(
    tree: Tree, source: Files, classes: Sequence[str], models: Sequence[Seen | None]
) -> ShiftedSet:
    """Read a shifted set, with its labels if any of them is one of the source's `classes`."""
    class_of = class_matcher(classes)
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


def probe_inputs(
    files: Files, samples: Sequence[Sample], framing: Framing, device: torch.device
) -> ProbeInputs:
    """Frame some images for a probe. It needs squares, so any other frame is stretched."""
    side = max(framing.shape)

    def square(file: tuple[str, ReadFile]) -> tuple[str, Image.Image]:
        return file[0], framing.image(file[1]()).resize((side, side))

    made = dict(tensor_map(square, files.read({sample.path for sample in samples})))
    groups = {sample.id: sample.cluster for sample in samples}
    return ProbeInputs(samples, groups, lambda sample: made[sample.path], SEED, device=device)
