"""Regimes that mix views, and the loss that keeps their features where pretraining put them."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from pkgutil import resolve_name

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from shapebias.common.progress import track
from shapebias.data.loading.batches import Batch, Subset
from shapebias.models.classifier import Classifier
from shapebias.spec.registry.views import VIEWS
from shapebias.spec.specs import RunSpec
from shapebias.style.bank import StyleSource
from shapebias.training.regimes.dann import Objective

Mix = Sequence[tuple[Callable[[Tensor], Tensor], float]]  # views with shares that add up to 1


def apply_mix(mix: Mix, images: Tensor) -> Tensor:
    """Each image gets one view. Every batch holds the shares, as nearly as it can."""
    order = torch.randperm(len(images)).to(images.device, non_blocking=True)
    offset = float(torch.rand(()))
    ends = [int(len(images) * total + offset) for total in accumulate(s for _, s in mix[:-1])]
    result = images.clone()
    for (view, _), (start, end) in zip(mix, pairwise([0, *ends, len(images)]), strict=True):
        if len(chosen := order[start:end]):
            result[chosen] = view(images[chosen].contiguous())
    return result


class ViewMix(Objective):
    """With an anchor, each view is also pulled towards the pretrained features of its photo.

    A drawing then means to the network what the photo did, and photos lose little. The features
    are taken once, before training, so a step costs no second network.
    """

    def __init__(self, spec: RunSpec, model: Classifier, style_source: StyleSource | None) -> None:
        super().__init__(spec, model, style_source)
        assert spec.views
        self.anchor, self.batch_size = spec.anchor, spec.batch_size
        self.mix = [
            (
                resolve_name(f"shapebias.training.regimes.views.{VIEWS[name].maker}")(
                    spec, style_source
                ),
                share,
            )
            for name, share in spec.views
        ]

    @torch.no_grad()
    def begin(self, model: Classifier, train: Subset) -> None:
        if self.anchor:
            device, count = model.mean.device, -(-len(train.examples) // self.batch_size)
            batches = track(train.in_order(self.batch_size, device), count, "Anchors")
            features = [model.eval()(batch.to(device).images)[1].cpu() for batch in batches]
            self.anchors = torch.cat(features).bfloat16()

    def show(self, images: Tensor) -> Tensor:
        return apply_mix(self.mix, images)

    def prepare(self, batch: Batch, done: float) -> Batch:
        if self.anchor:
            self.targets = self.anchors[batch.places].to(batch.images.device, non_blocking=True)
        return batch._replace(images=self.show(batch.images))

    def forward(self, features: Tensor, domains: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        if not self.anchor:
            return super().forward(features, domains)
        distance = 1 - cosine_similarity(features, self.targets.float()).mean()
        return self.anchor * distance, {"anchor_distance": distance}
