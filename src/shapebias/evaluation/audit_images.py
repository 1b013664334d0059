"""This module selects the images for an audit, leaving out those that the model trained on."""

import hashlib
from functools import partial
from typing import NamedTuple

from shapebias.common.errors import UserError, first_few
from shapebias.data.io.depth import rescaled, scaled_to_8_bits
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.layouts.recognise import find_labelled
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Related
from shapebias.data.splits.seen import Seen, only_train_note
from shapebias.data.splits.thumbnails import readable, thumbnails_of


class AuditImages(NamedTuple):
    """This record holds the images that an audit scores, and says which were left out."""

    tree: Tree  # This scales 16-bit files by the right white level.
    samples: list[Sample]
    group_ids: dict[str, str]  # The group of each image, by its id.
    left_out: int  # The number of images that were left out because the model has seen them.
    rejected: dict[str, str]
    notes: list[str]


def audit_images(files: Tree, white_level: int | None, seen: Seen | None) -> AuditImages:
    """Find the labelled images in `files`, and leave out those that the model has already seen.

    `seen` describes the training images of a model that shapebias trained. Any other model is
    assumed to have seen the split called `train`.
    """
    found = find_labelled(files)
    found.join_all_groups()
    tree, notes = scaled_to_8_bits(files, white_level)
    notes += [f"Skipped {line}" for line in found.skipped if not line.startswith("files that")]
    digests = dict.fromkeys(found.labels, "")

    def load(name: str, read: ReadFile) -> bytes:
        digests[name] = hashlib.sha256(data := read()).hexdigest()
        return rescaled(data, tree.white_level)

    loaders = ((name, partial(load, name, read)) for name, read in files.read(found.labels))
    thumbnails = dict(thumbnails_of(loaders, len(found.labels)))
    listed = found.samples(digests)
    related = Related(readable(listed, thumbnails))
    left_out = set(seen.among(related.images) if seen else ())
    notes += [seen.note] if seen and seen.note else []
    if left_out:
        notes.append(
            f"Left out {len(left_out):,} images that the run has trained or validated on, or that "
            "are copies or video frames of those."
        )
    marked = {sample.path for sample in listed if sample.official == "train"}
    if not (seen and seen.images) and 0 < len(marked) < len(listed):
        places = [n for n, sample in enumerate(related.samples) if sample.path in marked]
        copies = {related.samples[place].path for place in related.matches(places)}
        others = f", and {len(copies):,} copies or video frames of those" * bool(copies)
        notes.append(f"Left out {len(marked):,} images of the `train` split{others}.")
        left_out |= marked | copies
    elif not seen and (note := only_train_note(listed)):
        notes.append(note)
    samples = [sample for sample in listed if sample.path not in left_out]
    if len(labels := {sample.label for sample in samples}) < 2:
        if left_out:
            raise UserError(
                f"{len(left_out):,} of the {len(listed):,} images in {files.root} are the model's "
                f"training images or copies of them ({first_few(left_out)}). Fewer than two "
                "classes are left. Audit the model on images that it has not seen."
            )
        raise UserError(f"An audit needs two classes or more, and {files.root} has {len(labels)}.")
    return AuditImages(
        tree, samples, related.group_ids(), len(left_out), dict(found.rejected), notes
    )
