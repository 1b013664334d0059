"""MixStyle (Zhou et al., 2021), which mixes the feature statistics of a batch's images."""

import torch
from torch import Tensor, nn

from shapebias.common.errors import UserError
from shapebias.models.blocks import last_block_by_stride
from shapebias.models.classifier import Classifier
from shapebias.spec.specs import RunSpec
from shapebias.style.adain import moments
from shapebias.training.regimes.regime import Regime, TrainingRun

PROBABILITY, CONCENTRATION = 0.5, 0.1  # These are the values of the MixStyle paper.
STRIDES = (4, 8)


class MixStyle(Regime):
    title, caption = "MixStyle", "training with MixStyle"
    changes_network = True

    def before_training(self, run: TrainingRun) -> None:
        for stage in early_stages(run.model, run.spec.image_size):
            stage.register_forward_hook(lambda module, _, out: mix(out) if module.training else out)

    @classmethod
    def check_model(cls, model: Classifier, size: int) -> None:
        early_stages(model, size)

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        return ["mixed the feature statistics of the original images (Zhou et al., 2021)"]


def mix(features: Tensor) -> Tensor:
    """In half of the calls, blend each image's means and stds with those of a random other."""
    if torch.rand(()) >= PROBABILITY:
        return features
    own, count = moments(features.detach()), len(features)
    share = torch.distributions.Beta(CONCENTRATION, CONCENTRATION).sample((count, 1, 1))
    others = own[torch.randperm(count, device=own.device)]
    mean, std = own[..., None, None].unbind(1)
    new = own.lerp(others, share.to(own.device, non_blocking=True))
    new_mean, new_std = new[..., None, None].unbind(1)
    return ((features - mean) * (new_std / std) + new_mean).to(features.dtype)


def early_stages(model: Classifier, size: int) -> list[nn.Module]:
    """Return the last blocks at strides 4 and 8, such as ResNet's layer1 and layer2."""
    last = last_block_by_stride(model, size)
    if not all(stride in last for stride in STRIDES):
        raise UserError(f"mixstyle needs a convolutional network, unlike {model.architecture}.")
    return [last[stride] for stride in STRIDES]
