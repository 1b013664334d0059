"""Temperature scaling (Guo et al., 2017), which makes confidence match accuracy."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from shapebias.spec.calibration import Calibration


def best_scale(logits: Tensor, labels: Tensor) -> float:
    """Return the factor for held-out logits that minimises their cross-entropy."""
    smoothing = 1 / (len(labels) + 1)  # It keeps the factor finite if there is no mistake.
    return min(
        (2 ** (step / 4) for step in range(-12, 33)),
        key=lambda s: float(cross_entropy(s * logits, labels, label_smoothing=smoothing)),
    )


def calibrate(logits: Tensor, labels: Tensor, fitted_on: str) -> Calibration:
    return Calibration(1 / best_scale(logits, labels), fitted_on, len(labels))
