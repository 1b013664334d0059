"""The features that frozen backbones give a study's images: computed, stored and looked up."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import pad

from shapebias.common.errors import UserError
from shapebias.common.files import check_format
from shapebias.common.hardware.devices import channels_last, inference_batch_size
from shapebias.common.progress import track
from shapebias.data.loading.batches import Subset
from shapebias.data.splits.partition import Sample
from shapebias.models.classifier import Classifier
from shapebias.models.joined import feature_blocks

FORMAT, FILE, HASHES = 2, "features.safetensors", "images.json"
BLOCKS = ("pooled", "patches")  # Only a transformer has the second.
# Only CLIP has these two: the matrix that takes its pooled features into the space that it shares
# with text, and the class names' embeddings in that space.
PROJECTION, NAMES = "projection", "names"


@torch.no_grad()
def embed(model: Classifier, images: Subset, device: torch.device) -> dict[str, Tensor]:
    """Return a row of each block for each image, in the images' order and without augmentation."""
    channels_last(model.eval(), device)
    size = inference_batch_size(device)
    batches = track(images.in_order(size, device), -(-len(images.examples) // size), "Embedding")
    # The features of a transformer are a view of all its tokens, which the copy lets go of.
    parts = [
        [block.to("cpu", copy=True) for block in feature_blocks(model, batch.to(device).images)]
        for batch in batches
    ]
    blocks = [torch.cat(block) for block in zip(*parts, strict=True)]
    if not all(block.isfinite().all() for block in blocks):
        raise UserError(f"{model.architecture} gives NaN on some images.")
    return dict(zip(BLOCKS, blocks, strict=False))


def write_features(
    folder: Path, tensors: Mapping[str, Tensor], hashes: Sequence[str], seconds: float
) -> None:
    about = {"format": str(FORMAT), "seconds": f"{seconds:.2f}"}
    save_file({name: t.cpu().contiguous() for name, t in tensors.items()}, folder / FILE, about)
    (folder / HASHES).write_text(json.dumps(list(hashes)))


class Stored:
    """One backbone's features of one pack."""

    def __init__(self, folder: Path) -> None:
        with safe_open(folder / FILE, "pt") as file:
            about = file.metadata()
        check_format(folder / FILE, about["format"], FORMAT)
        self.tensors = load_file(folder / FILE)
        self.rows = {key: n for n, key in enumerate(json.loads((folder / HASHES).read_text()))}
        self.seconds_each = float(about["seconds"]) / len(self.rows)


class Features:
    """What a head reads: one backbone's pooled features, or all blocks of several, by set."""

    def __init__(self, backbones: Sequence[Mapping[str, Stored]], source: str) -> None:
        self.backbones = backbones
        names = BLOCKS if len(backbones) > 1 else BLOCKS[:1]
        self.blocks = [(own, n) for own in backbones for n in names if n in own[source].tensors]
        self.of_source = [own[source].tensors for own, _ in self.blocks]
        self.widths = [own[source].tensors[name].shape[1] for own, name in self.blocks]

    def of(self, samples: Sequence[Sample]) -> Tensor:
        def rows(backbone: Mapping[str, Stored], name: str) -> Tensor:
            found = ((backbone[sample.set], sample.sha256) for sample in samples)
            return torch.stack([own.tensors[name][own.rows[key]] for own, key in found])

        return torch.cat([rows(*block) for block in self.blocks], dim=1)

    def seconds_for(self, samples: Sequence[Sample]) -> float:
        return sum(own[sample.set].seconds_each for own in self.backbones for sample in samples)

    def zero_shot(self) -> Tensor | None:
        """Return the weights of a head that compares the first CLIP's features with class names."""
        for number, tensors in enumerate(self.of_source):
            if NAMES in tensors:
                margins = sum(self.widths[:number]), sum(self.widths[number + 1 :])
                return pad(tensors[NAMES] @ tensors[PROJECTION], margins)
        return None
