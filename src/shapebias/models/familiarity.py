"""This module tells whether an image is unlike those that a model was trained on.

At several depths of the network, it measures the Mahalanobis distance from the image's features to
the nearest class mean of the training images (Lee et al., 2018). The features are scaled to unit
length first (Müller and Hein, 2025). Only means and covariances are stored.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from scipy.special import stdtrit
from torch import Tensor
from torch.nn.functional import normalize

from shapebias.common.files import check_format, write_bytes
from shapebias.common.hashing import file_digest
from shapebias.models.blocks import last_block_by_stride
from shapebias.models.classifier import Classifier
from shapebias.spec import records

FILE, FORMAT = records.FAMILIARITY, 1
FAMILIAR_SHARE = 0.95  # So many of the images from the training distribution are not flagged.
# The last features of a fine-tuned network drop much that is irrelevant to its classes, so the
# feature maps at these strides are used too, where a network has them.
STRIDES = (4, 8, 16)

Layers = Sequence[Tensor]  # This holds the pooled features of a batch at each depth.


@contextmanager
def with_layers(
    model: Classifier, size: int
) -> Iterator[Callable[[Tensor], tuple[Tensor, Layers]]]:
    """Yield a function that returns a batch's logits, and its pooled features at several depths."""
    blocks, pooled = last_block_by_stride(model, size), list[Tensor]()

    @torch.no_grad()
    def run(images: Tensor) -> tuple[Tensor, Layers]:
        pooled.clear()
        logits, features = model(images)
        return logits, [layer.float().cpu() for layer in (*pooled, features)]

    with ExitStack() as hooks:
        for block in (blocks[stride] for stride in STRIDES if stride in blocks):
            hook = block.register_forward_hook(
                lambda _, __, out: pooled.append(out.mean(dim=(2, 3)))
            )
            hooks.enter_context(hook)
        yield run


class Familiarity(NamedTuple):
    """This record describes a model's training images in that model's features, at each depth."""

    whitenings: Layers  # Each matrix gives its features an identity covariance within a class.
    means: Layers  # These are the class means, after whitening.
    typical: Tensor  # Its rows are the mean and std of the validation images' log distances.
    threshold: Tensor

    @classmethod
    def fit(cls, train: Layers, labels: Tensor, val: Layers) -> Self:
        """Describe the training images' features, and set the threshold on validation images."""
        whitenings, means = zip(*(_gaussian(layer, labels) for layer in train), strict=True)
        fitted = cls(whitenings, means, torch.empty(0), torch.empty(0))
        logs = fitted.log_distances(val)
        typical = torch.stack([logs.mean(dim=0), logs.std(dim=0).nan_to_num().clamp_min(1e-3)])
        fitted = fitted._replace(typical=typical)
        return fitted._replace(threshold=_upper_limit(fitted.scores(val), len(train)))

    def log_distances(self, layers: Layers) -> Tensor:
        """Return the log of each image's distance from the nearest class mean, at each depth."""
        # The record of a frozen model describes only its last features.
        parts = zip(layers[-len(self.means) :], self.whitenings, self.means, strict=True)
        distances = [torch.cdist(normalize(x) @ w, means).amin(dim=1) for x, w, means in parts]
        return torch.stack(distances, dim=1).clamp_min(1e-9).log()

    def scores(self, layers: Layers) -> Tensor:
        """Return by how many stds each image lies beyond a typical one, at its oddest depth."""
        return ((self.log_distances(layers) - self.typical[0]) / self.typical[1]).amax(dim=1)

    def is_unfamiliar(self, layers: Layers) -> Tensor:
        return self.scores(layers) > self.threshold

    def write(self, folder: Path, public: bool = False) -> None:
        """Store this record beside the model in a folder, tied to the content of its weights."""
        about = {"format": str(FORMAT), "model": file_digest(folder / records.MODEL)}
        tensors = {"typical": self.typical, "threshold": self.threshold}
        for depth, (whitening, means) in enumerate(zip(self.whitenings, self.means, strict=True)):
            tensors |= {f"whitening{depth}": whitening.contiguous(), f"means{depth}": means}
        write_bytes(folder / FILE, save(tensors, about), public)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return the record in a model's folder, or None if it is missing, damaged or outdated."""
        try:
            with safe_open(folder / FILE, "pt") as file:
                about = file.metadata() or {}
        except (OSError, SafetensorError):
            return None
        check_format(folder / FILE, about.get("format"), FORMAT)
        if about["model"] != file_digest(folder / records.MODEL):
            return None
        stored = load_file(folder / FILE)
        depths = range(stored["typical"].shape[1])
        whitenings, means = (
            [stored[f"{name}{n}"] for n in depths] for name in ("whitening", "means")
        )
        return cls(whitenings, means, stored["typical"], stored["threshold"])


def _gaussian(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the matrix that whitens features within a class, and the whitened class means."""
    from sklearn.covariance import ledoit_wolf  # scikit-learn is slow to import.

    features, (names, classes) = normalize(features).double(), labels.unique(return_inverse=True)
    means = torch.stack([features[classes == n].mean(dim=0) for n in range(len(names))])
    # Shrinkage keeps the covariance invertible with fewer images than features.
    covariance = torch.tensor(ledoit_wolf((features - means[classes]).numpy())[0])
    variances, axes = torch.linalg.eigh(covariance)
    whitening = axes / variances.clamp_min(1e-12).sqrt()
    return whitening.float(), (means @ whitening).float()


def _upper_limit(scores: Tensor, depths: int) -> Tensor:
    """Return the score that a new image of the same kind exceeds with a probability of about 5%.

    That is a rank among the validation images' scores. With too few images for a rank, it is the
    prediction limit of a normal distribution, with Bonferroni's correction for the depths.
    """
    count = len(scores)
    if (rank := math.ceil(FAMILIAR_SHARE * (count + 1))) <= count:
        return scores.kthvalue(rank).values
    limit = stdtrit(max(1, count - 1), 1 - (1 - FAMILIAR_SHARE) / depths) * math.sqrt(1 + 1 / count)
    return torch.tensor(float(limit))
