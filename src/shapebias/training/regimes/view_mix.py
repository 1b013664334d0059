"""The regimes that show each image in one of several views."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from pkgutil import resolve_name

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from shapebias.common.progress import track
from shapebias.data.loading.batches import Batch
from shapebias.spec.config.rows import as_shares
from shapebias.spec.registry.regimes import KINDS
from shapebias.spec.registry.views import VIEWS
from shapebias.spec.specs import RunSpec, Views
from shapebias.training.regimes.regime import Losses, Regime, TrainingRun

# Each view comes with its share of a batch. The shares add up to 1.
Mix = Sequence[tuple[Callable[[Tensor], Tensor], float]]


def apply_mix(mix: Mix, images: Tensor) -> Tensor:
    """Apply a random view to each image, meeting the shares as closely as the batch allows."""
    order = torch.randperm(len(images)).to(images.device, non_blocking=True)
    offset = float(torch.rand(()))
    ends = [int(len(images) * total + offset) for total in accumulate(s for _, s in mix[:-1])]
    result = images.clone()
    for (view, _), (start, end) in zip(mix, pairwise([0, *ends, len(images)]), strict=True):
        chosen = order[start:end]
        if len(chosen):
            result[chosen] = view(images[chosen].contiguous())
    return result


def mix_of(run: TrainingRun) -> Mix:
    mix = []
    for name, share in run.spec.views or ():
        view = resolve_name(f"shapebias.training.regimes.views.{VIEWS[name].maker}")
        mix.append((view(run.spec, run.style_source), share))
    return mix


class ViewMix(Regime):
    """An optional anchor loss pulls each view's features to the original's pretrained ones.

    That keeps the accuracy on originals high. The anchors are computed once, before training.
    """

    @torch.no_grad()
    def before_training(self, run: TrainingRun) -> None:
        spec, model, self.anchor = run.spec, run.model, run.spec.anchor
        self.mix = mix_of(run)
        if self.anchor:
            device, count = model.mean.device, -(-len(run.train.examples) // spec.batch_size)
            batches = track(run.train.in_order(spec.batch_size, device), count, "Embedding")
            features = [model.eval()(batch.to(device).images)[1].cpu() for batch in batches]
            self.anchors = torch.cat(features).bfloat16()

    def transform(self, images: Tensor) -> Tensor:
        return apply_mix(self.mix, images)

    def batch_loss(self, batch: Batch, logits: Tensor, features: Tensor) -> Losses:
        if not self.anchor:
            return super().batch_loss(batch, logits, features)
        targets = self.anchors[batch.places].to(features.device, non_blocking=True)
        distance = 1 - cosine_similarity(features, targets.float()).mean()
        return self.anchor * distance, {"anchor_distance": distance}

    @classmethod
    def caption_for(cls, regime: str, views: Views | None) -> str:
        is_default = views == as_shares(KINDS[regime].views or {})
        return cls.caption if is_default else f"training in which we showed {listed_views(views)}"

    @classmethod
    def methods_text(cls, spec: RunSpec) -> list[str]:
        sentences = [f"showed {listed_views(spec.views)}"]
        if spec.anchor:
            sentences.append(
                f"added to the loss {spec.anchor:g} times the cosine distance of each view's "
                "features from those that the pretrained network gave the original image"
            )
        return sentences


def listed_views(views: Views | None) -> str:
    """Return words such as "50% of the images in greyscale, and 50% unchanged"."""
    (name, share), *others = views or ()
    if not others:
        return f"every training image {VIEWS[name].title}"
    *parts, last = (f"{100 * own:.3g}% {VIEWS[other].title}" for other, own in others)
    first = f"{100 * share:.3g}% of the training images {VIEWS[name].title}"
    return ", ".join([first, *parts, f"and {last}"])


class Shape(ViewMix):
    title = "Shape"
    caption = "training on original images, outlines, flat colours and random convolutions"
