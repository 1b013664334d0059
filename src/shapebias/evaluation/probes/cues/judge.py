"""This module checks that classes can be recognised from a single cue, such as shape alone.

The check uses a frozen pretrained network, called the judge. An image is assigned to the class
whose other images have the nearest mean features. So nothing is trained, and the check does not
depend on the model under test.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from shapebias.common.hardware.devices import channels_last
from shapebias.common.parallel import batched
from shapebias.data.transforms.tensors import stack, to_unit
from shapebias.evaluation import statistics
from shapebias.models.classifier import Classifier, pretrained
from shapebias.models.weight_files import read_state
from shapebias.spec.registry.judges import JUDGE, JUDGE_SIZE, SECOND_JUDGE
from shapebias.spec.specs import WeightsSpec

# A cue counts as recognisable if the whole interval of the judge's accuracy lies more than this
# share of the way from chance to 100%.
LEAST_LEAD = 0.1


@dataclass(frozen=True)
class Judge:
    """This holds the two pretrained networks that synthesise textures for the shape-bias test.

    The first, called the judge, also checks that classes can be recognised from shape alone and
    from texture alone.
    """

    model: Classifier  # This is the judge itself. Only its features are used, and not its head.
    size: int
    partner: Classifier  # This network only helps to synthesise textures.

    @classmethod
    def load(
        cls, networks: Sequence[tuple[WeightsSpec, Path]], size: int, device: torch.device
    ) -> "Judge":
        """Load the two pretrained networks that synthesise textures for the shape-bias test.

        The first, called the judge, also classifies images. If the user chose that network, its
        input size is `size` px.
        """
        with torch.random.fork_rng(devices=[]):
            model, partner = (
                pretrained(spec.architecture, read_state(file), 2, 0, spec.config).eval()
                for spec, file in networks
            )
        size = JUDGE_SIZE if model.architecture in (JUDGE, SECOND_JUDGE) else size
        for network in (model.resized(size), partner):
            channels_last(network, device)
        return cls(model, size, partner)

    @property
    def synthesis_networks(self) -> list[Classifier]:
        return [self.model, self.partner]

    @torch.no_grad()
    def embed(self, images: Iterable[Image.Image]) -> Tensor:
        """Return each image's pooled features from the pretrained network, on the CPU."""
        parts = []
        for batch in batched(images, 8):
            pixels = to_unit(stack(batch), self.model.mean.device)
            pixels = interpolate(pixels, self.size, mode="bilinear", antialias=True)
            parts.append(self.model.eval()(pixels)[1].float().cpu())
        return torch.cat(parts)


class ClassMeans:
    """This nearest-class-mean classifier uses the features of images that show only one cue."""

    def __init__(self, features: Tensor, labels: Sequence[str], group_ids: Sequence[str]) -> None:
        self.classes, numbers = np.unique(labels, return_inverse=True)
        self.numbers, self.group_ids = torch.from_numpy(numbers), np.asarray(group_ids)
        self.features = normalize(features)
        self.sums = self._sums(torch.ones(len(features), dtype=torch.bool))

    def _sums(self, chosen: Tensor) -> Tensor:
        """Return the sum of the chosen images' features for each class.

        An extra last column holds the number of images in each sum.
        """
        rows = torch.nn.functional.pad(self.features[chosen], (0, 1), value=1)
        return rows.new_zeros(len(self.classes), rows.shape[1]).index_add_(
            0, self.numbers[chosen], rows
        )

    def predict(self, features: Tensor, leaving_out: Sequence[str]) -> str:
        """Return the class whose mean is most similar to `features`, or "" if no image is left.

        The means exclude the groups of related images that are listed in `leaving_out`. The list
        must include the group of the image that is being classified, so that the image cannot match
        itself or a duplicate.
        """
        sums = self.sums - self._sums(torch.from_numpy(np.isin(self.group_ids, leaving_out)))
        if not (present := sums[:, -1] > 0.5).any():
            return ""
        means = sums[present, :-1] / sums[present, -1:]
        centre = means.mean(dim=0)
        similarity = normalize(means - centre) @ (normalize(features, dim=0) - centre)
        return str(self.classes[present.numpy()][int(similarity.argmax())])


def check_cue(
    hits: Sequence[bool], labels: Sequence[str], group_ids: Sequence[str]
) -> dict[str, Any]:
    """Return how well a pretrained network recognises classes from one cue, such as shape alone.

    The result holds the balanced accuracy, its interval and the chance level, all in percent, and
    whether the cue counts as recognisable.
    """
    chance = 1 / len(set(labels))
    above = statistics.above_chance(np.array([hits], float), labels)
    value, low, high = (
        chance + x for x in statistics.mean(above, group_ids, (-chance, 1 - chance))[:3]
    )
    shares = {"value": value, "low": low, "high": high, "chance": chance}
    return {name: None if np.isnan(x) else 100 * x for name, x in shares.items()} | {
        "is_there": bool(low > chance + LEAST_LEAD * (1 - chance))
    }
