"""Tells whether an image is unlike those that a model was trained on.

At several depths of the network, it measures the Mahalanobis distance from the image's features,
scaled to unit length (Müller and Hein, 2025), to the nearest class mean (Lee et al., 2018). Each
site of target images has its own means and threshold. An unfamiliar image is unlike the source and
unlike every site. Only means and covariances are stored.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import scipy
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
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
FOLDS = 10  # A site has no validation images, so its threshold is cross-validated.

Layers = Sequence[Tensor]  # a batch's pooled features at each depth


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
            hook = block.register_forward_hook(lambda _, __, out: pooled.append(out.mean((2, 3))))
            hooks.enter_context(hook)
        yield run


class Region(NamedTuple):
    """Where the images of the source, or of one site, lie in the whitened features."""

    means: Layers  # The class means.
    typical: Tensor  # Its rows are the mean and std of held-out images' log distances.
    threshold: Tensor

    @classmethod
    def around(cls, means: Layers, held_out: Tensor) -> Self:
        """Return the region that holds most images whose log distances are like `held_out`."""
        spread = held_out.std(dim=0).nan_to_num().clamp_min(1e-3)
        region = cls(means, torch.stack([held_out.mean(dim=0), spread]), torch.empty(0))
        return region._replace(threshold=_upper_limit(region.scores(held_out), len(means)))

    def scores(self, log_distances: Tensor) -> Tensor:
        """Return by how many stds each image lies beyond a typical one, at its oddest depth."""
        return ((log_distances - self.typical[0]) / self.typical[1]).amax(dim=1)

    def excludes(self, whitened: Layers) -> Tensor:
        return self.scores(_log_distances(whitened, self.means)) > self.threshold


class Familiarity(NamedTuple):
    """A model's training images in that model's features, at each depth."""

    whitenings: Layers  # Each matrix gives the source an identity covariance within a class.
    source: Region
    sites: Sequence[Region] = ()

    @classmethod
    def fit(cls, train: Layers, labels: Tensor, val: Layers) -> Self:
        """Describe the source's training images, and set the threshold on validation images."""
        whitenings, means = zip(*(_gaussian(layer, labels) for layer in train), strict=True)
        held_out = _log_distances(_whitened(val, whitenings), means)
        return cls(whitenings, Region.around(means, held_out))

    def with_site(self, layers: Layers, classes: Tensor, groups: Tensor) -> Self:
        """Return a copy that also knows a site, from its images' features, classes and groups.

        Each fallback for a small site gives a tighter threshold, and so errs towards flagging.
        """
        whitened = _whitened(layers, self.whitenings)
        means = [_class_means(layer, classes) for layer in whitened]
        if len(classes) < FOLDS:
            return self._replace(sites=[*self.sites, self.source._replace(means=means)])
        names, numbers = groups.unique(return_inverse=True)
        folds = (numbers if len(names) >= FOLDS else torch.arange(len(classes))) % FOLDS
        held_out = []
        for is_out in (folds == fold for fold in range(FOLDS)):
            others = [_class_means(layer[~is_out], classes[~is_out]) for layer in whitened]
            held_out.append(_log_distances([layer[is_out] for layer in whitened], others))
        return self._replace(sites=[*self.sites, Region.around(means, torch.cat(held_out))])

    def is_unfamiliar(self, layers: Layers) -> Tensor:
        whitened = _whitened(layers, self.whitenings)
        return torch.stack([own.excludes(whitened) for own in (self.source, *self.sites)]).all(0)

    def write(self, folder: Path, public: bool = False) -> None:
        """Write the file beside a model, tied to the content of its weights."""
        about = {"format": str(FORMAT), "model": file_digest(folder / records.MODEL)}
        tensors = {f"whitening{depth}": each for depth, each in enumerate(self.whitenings)}
        regions = {"": self.source} | {f"site{n}.": site for n, site in enumerate(self.sites)}
        for prefix, own in regions.items():
            tensors |= {f"{prefix}typical": own.typical, f"{prefix}threshold": own.threshold}
            tensors |= {f"{prefix}means{depth}": each for depth, each in enumerate(own.means)}
        # safetensors refuses tensors that share memory.
        copies = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
        write_bytes(folder / FILE, save(copies, about), public)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Read the file beside a model. Return None if it is missing, damaged or outdated."""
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

        def region(prefix: str) -> Region:
            means = [stored[f"{prefix}means{depth}"] for depth in depths]
            return Region(means, stored[f"{prefix}typical"], stored[f"{prefix}threshold"])

        sites = [region(f"site{n}.") for n in range(sum(".typical" in name for name in stored))]
        return cls([stored[f"whitening{depth}"] for depth in depths], region(""), sites)


def _whitened(layers: Layers, whitenings: Layers) -> Layers:
    # A frozen model is described only by its last features.
    return [normalize(x) @ w for x, w in zip(layers[-len(whitenings) :], whitenings, strict=True)]


def _log_distances(whitened: Layers, means: Layers) -> Tensor:
    """Return the log of each image's distance from the nearest class mean, at each depth."""
    distances = [torch.cdist(x, own).amin(dim=1) for x, own in zip(whitened, means, strict=True)]
    return torch.stack(distances, dim=1).clamp_min(1e-9).log()


def _class_means(features: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([features[labels == label].mean(dim=0) for label in labels.unique()])


def _gaussian(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the matrix that whitens features within a class, and the whitened class means."""
    from sklearn.covariance import ledoit_wolf  # scikit-learn is slow to import.

    features, classes = normalize(features).double(), labels.unique(return_inverse=True)[1]
    means = _class_means(features, classes)
    # Shrinkage keeps the covariance invertible with fewer images than features.
    covariance = torch.tensor(ledoit_wolf((features - means[classes]).numpy())[0])
    variances, axes = torch.linalg.eigh(covariance)
    whitening = axes / variances.clamp_min(1e-12).sqrt()
    return whitening.float(), (means @ whitening).float()


def _upper_limit(scores: Tensor, depths: int) -> Tensor:
    """Return the score that a new image of the same kind exceeds with a probability of about 5%.

    That is a rank among held-out images' scores. With too few images for a rank, it is the
    prediction limit of a normal distribution, with Bonferroni's correction for the depths.
    """
    count = len(scores)
    rank = math.ceil(FAMILIAR_SHARE * (count + 1))
    if rank <= count:
        return scores.kthvalue(rank).values
    limit = scipy.special.stdtrit(max(1, count - 1), 1 - (1 - FAMILIAR_SHARE) / depths)
    return torch.tensor(float(limit * math.sqrt(1 + 1 / count)))
