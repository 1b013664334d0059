"""The judge, which checks that classes can be recognised from a single cue.

An image goes to the class whose other images have the nearest mean features. So nothing is trained,
and the check does not depend on the model under test.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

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
    model: Classifier  # Only its features are used, and not its head.
    size: int
    partner: Classifier  # It only helps to synthesise textures.

    @classmethod
    def load(
        cls, networks: Sequence[tuple[WeightsSpec, Path]], size: int, device: torch.device
    ) -> "Judge":
        """Load the judge and its partner. `size` is the input size for a judge of the user's."""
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
        """Return each image's pooled features, on the CPU."""
        parts = []
        for batch in batched(images, 8):
            pixels = to_unit(stack(batch), self.model.mean.device)
            pixels = interpolate(pixels, self.size, mode="bilinear", antialias=True)
            parts.append(self.model.eval()(pixels)[1].float().cpu())
        return torch.cat(parts)


def nearest_mean_hits(
    features: Tensor, labels: Sequence[str], group_ids: Sequence[str]
) -> list[bool]:
    """Return whether each image lies nearest to its own class's mean.

    The means exclude the image's group, so that it cannot match itself or a duplicate.
    """
    classes, numbers = np.unique(labels, return_inverse=True)
    groups, places = np.asarray(group_ids), torch.from_numpy(numbers)
    rows = pad(normalize(features), (0, 1), value=1)  # The last column counts the images.
    total = rows.new_zeros(len(classes), rows.shape[1]).index_add_(0, places, rows)

    def is_hit(image: Tensor, label: str, group: str) -> bool:
        own = torch.from_numpy(groups == group)
        sums = total - torch.zeros_like(total).index_add_(0, places[own], rows[own])
        present = sums[:, -1] > 0.5
        if not present.any():
            return False
        means = sums[present, :-1] / sums[present, -1:]
        centre = means.mean(dim=0)
        similarity = normalize(means - centre) @ (normalize(image, dim=0) - centre)
        return str(classes[present.numpy()][int(similarity.argmax())]) == label

    return list(map(is_hit, features, labels, group_ids))


def check_cue(
    hits: Sequence[bool], labels: Sequence[str], group_ids: Sequence[str]
) -> dict[str, Any]:
    """Return the judge's balanced accuracy in percent, and whether the cue is recognisable."""
    chance = 1 / len(set(labels))
    above = statistics.above_chance(np.array([hits], float), labels)
    lead = statistics.mean(above, group_ids, (-chance, 1 - chance))
    value, low, high = (chance + each for each in lead[:3])
    shares = {"value": value, "low": low, "high": high, "chance": chance}
    percent = {name: None if np.isnan(x) else 100 * x for name, x in shares.items()}
    return percent | {"is_there": bool(low > chance + LEAST_LEAD * (1 - chance))}
