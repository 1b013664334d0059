"""Temperature scaling (Guo et al., 2017), which makes a model's confidence match its accuracy.

The logits are divided by one number, the temperature. That changes no prediction.
"""

from torch import Tensor
from torch.nn.functional import cross_entropy

from shapebias.spec.calibration import Calibration


def best_scale(logits: Tensor, labels: Tensor) -> float:
    """Return the factor for held-out logits that minimises their cross-entropy.

    The labels are smoothed, so that the factor stays finite if the model makes no mistake.
    """
    smoothing = 1 / (len(labels) + 1)
    return min(
        (2 ** (step / 4) for step in range(-12, 33)),
        key=lambda s: float(cross_entropy(s * logits, labels, label_smoothing=smoothing)),
    )


def calibrate(logits: Tensor, labels: Tensor, fitted_on: str) -> Calibration:
    return Calibration(1 / best_scale(logits, labels), fitted_on, len(labels))
