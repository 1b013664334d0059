"""This module tells whether an image is unlike those that a model was trained on.

It measures the Mahalanobis distance from the image's features to the nearest class mean of the
training images (Lee et al., 2018). The features are scaled to unit length first (Müller and Hein,
2025). Only means and a covariance are stored, and no image's own features.
"""

import math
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
from shapebias.spec import records

FILE, FORMAT = records.FAMILIARITY, 1
FAMILIAR_SHARE = 0.95  # So many of the images from the training distribution are not flagged.


class Familiarity(NamedTuple):
    """This holds a model's feature statistics on its training images, to flag unusual images."""

    whitening: Tensor  # This matrix gives the features an identity covariance within each class.
    means: Tensor  # These are the class means, after whitening.
    threshold: Tensor

    @classmethod
    def fit(cls, train: Tensor, labels: Tensor, val: Tensor) -> Self:
        """Fit class means and a covariance to the features of the training images.

        The distance above which an image is flagged as unusual is then set on validation images.
        """
        from sklearn.covariance import ledoit_wolf  # scikit-learn is slow to import.

        train, (_, classes) = normalize(train).double(), labels.unique(return_inverse=True)
        means = torch.stack(
            [train[classes == n].mean(dim=0) for n in range(int(classes.max()) + 1)]
        )
        # Shrinkage keeps the covariance invertible with fewer images than features.
        covariance = torch.tensor(ledoit_wolf((train - means[classes]).numpy())[0])
        variances, axes = torch.linalg.eigh(covariance)
        whitening = (axes / variances.clamp_min(1e-12).sqrt()).float()
        fitted = cls(whitening, means.float() @ whitening, torch.tensor(math.inf))
        return fitted._replace(threshold=_upper_limit(fitted.distances(val)))

    def distances(self, features: Tensor) -> Tensor:
        """Return each image's Mahalanobis distance from the nearest class mean."""
        return torch.cdist(normalize(features.float().cpu()) @ self.whitening, self.means).amin(
            dim=1
        )

    def is_unfamiliar(self, features: Tensor) -> Tensor:
        return self.distances(features) > self.threshold

    def write(self, folder: Path, public: bool = False) -> None:
        """Save these feature statistics in the model's folder, with a hash of its weights."""
        about = {"format": str(FORMAT), "model": file_digest(folder / records.MODEL)}
        tensors = {name: value.contiguous() for name, value in self._asdict().items()}
        write_bytes(folder / FILE, save(tensors, about), public)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return a model folder's feature statistics, or None if missing, damaged or outdated."""
        try:
            with safe_open(folder / FILE, "pt") as file:
                about = file.metadata() or {}
        except (OSError, SafetensorError):
            return None
        check_format(folder / FILE, about.get("format"), FORMAT)
        is_current = about["model"] == file_digest(folder / records.MODEL)
        return cls(**load_file(folder / FILE)) if is_current else None


def _upper_limit(distances: Tensor) -> Tensor:
    """Return the distance that a new image of the same kind exceeds with a probability of 5%.

    The limit is a quantile of the given distances. If there are too few for that quantile, it is
    estimated from a log-normal distribution.
    """
    count, logs = len(distances), distances.clamp_min(1e-9).log()
    if (rank := math.ceil(FAMILIAR_SHARE * (count + 1))) <= count:
        return distances.kthvalue(rank).values
    margin = float(stdtrit(count - 1, FAMILIAR_SHARE)) * math.sqrt(1 + 1 / count)
    return (logs.mean() + margin * logs.std()).exp().fmax(distances.max())
