"""This module selects the images on which to test a model, leaving out its training images."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import torch
from PIL import Image

from shapebias.common.errors import UserError, first_few
from shapebias.common.parallel import ordered_map
from shapebias.common.progress import track
from shapebias.data.io.depth import Rescaled, rescaled
from shapebias.data.io.images import UnreadableImage, too_many
from shapebias.data.io.survey import scaled_to_8_bits
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.data.layouts.recognise import find_labelled
from shapebias.data.splits.duplicates import thumbnail
from shapebias.data.splits.partition import Sample
from shapebias.data.splits.related import Related
from shapebias.data.splits.seen import Seen, only_train_note
from shapebias.data.splits.thumbnails import readable
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import tensor_map
from shapebias.evaluation.probes.probe import ProbeInputs
from shapebias.spec.config.datasets import ReadingKeys

SEED = 0


class AuditImages(NamedTuple):
    """This holds the images on which a model is scored, and how many were left out of the score."""

    tree: Rescaled  # This converts scientific formats in the way that the models expect.
    samples: list[Sample]
    group_ids: dict[str, str]  # The group of each image, by its id.
    left_out: int  # The number of images that were left out because the model has seen them.
    notes: list[str]

    def load(self, samples: Sequence[Sample]) -> dict[str, bytes]:
        """Read the files of the listed images, and return their bytes keyed by path."""
        return {name: read() for name, read in self.tree.read({s.path for s in samples})}

    def probe_inputs(
        self, samples: Sequence[Sample], framing: Framing, device: torch.device
    ) -> ProbeInputs:
        """Resize the listed images, and return them as input for a probe (test on edited images).

        A probe needs square images, so any other image is stretched to a square.
        """
        side = max(framing.shape)

        def square(file: tuple[str, ReadFile]) -> tuple[str, Image.Image]:
            return file[0], framing.image(file[1]()).resize((side, side))

        made = dict(tensor_map(square, self.tree.read({sample.path for sample in samples})))
        return ProbeInputs(samples, self.group_ids, lambda s: made[s.path], SEED, device=device)


def audit_images(files: Tree, keys: ReadingKeys, seen: Sequence[Seen | None]) -> AuditImages:
    """Find the readable, labelled images in `files`, and leave out those that a model has seen.

    `seen` describes each model's training images, if shapebias trained it. Any other model is
    assumed to have seen the split called `train`.
    """
    found = find_labelled(files)
    found.join_all_groups()
    tree, notes = scaled_to_8_bits(files, keys.conversion)
    notes += [f"Skipped {line}" for line in found.skipped if not line.startswith("files that")]
    digests, rejected = dict.fromkeys(found.labels, ""), dict(found.rejected)

    def small(file: tuple[str, ReadFile]) -> tuple[str, bytes]:
        try:
            digests[file[0]] = hashlib.sha256(data := file[1]()).hexdigest()
            return file[0], thumbnail(rescaled(data, tree.conversion))
        except UnreadableImage as error:
            rejected[file[0]] = str(error)
            return file[0], b""

    made = ordered_map(small, files.read(found.labels))
    thumbnails = dict(track(made, len(found.labels), "Looking for duplicates"))
    if too_many(len(rejected), total := len(found.labels) + len(found.rejected), keys.max_rejected):
        examples = first_few(f"{name} ({reason})" for name, reason in rejected.items())
        raise UserError(
            f"{len(rejected):,} of {total:,} images ({len(rejected) / total:.1%}) are rejected: "
            f"{examples}. Repair them, or allow a higher share with --max-rejected."
        )
    listed = found.samples(digests)
    related = Related(readable(listed, lambda sample: thumbnails.get(sample.path)))
    left_out = {path for each in seen if each for path in each.among(related.images)}
    notes += [each.note for each in seen if each and each.note]
    if left_out:
        notes.append(
            f"Left out {len(left_out):,} images that the run has trained or validated on, or that "
            "are copies or video frames of those."
        )
    marked = {sample.path for sample in listed if sample.official == "train"}
    if not all(each and each.images for each in seen) and 0 < len(marked) < len(listed):
        places = [n for n, sample in enumerate(related.samples) if sample.path in marked]
        copies = {related.samples[place].path for place in related.matches(places)}
        others = f", and {len(copies):,} copies or video frames of those" * bool(copies)
        notes.append(f"Left out {len(marked):,} images of the `train` split{others}.")
        left_out |= marked | copies
    elif not all(seen) and (note := only_train_note(listed)):
        notes.append(note)
    samples = [sample for sample in related.samples if sample.path not in left_out]
    unread = {s.label for s in listed if s.path not in left_out} - {s.label for s in samples}
    if unread:
        raise UserError(f"No image of the class {first_few(unread)} can be read.")
    notes += [f"Skipped {name}: {reason}" for name, reason in sorted(rejected.items())[:5]]
    notes += [f"Skipped {len(rejected) - 5:,} more images."] * (len(rejected) > 5)
    if len(labels := {sample.label for sample in samples}) < 2:
        if left_out:
            raise UserError(
                f"{len(left_out):,} of the {len(listed):,} images in {files.root} are the model's "
                f"training images or copies of them ({first_few(left_out)}). Fewer than two "
                "classes are left. Audit the model on images that it has not seen."
            )
        raise UserError(f"An audit needs two classes or more, and {files.root} has {len(labels)}.")
    return AuditImages(tree, samples, related.group_ids(), len(left_out), notes)
