"""Compare the time of a training step in `shape`, `adapt` and the baselines with a plain one."""

import tempfile
from dataclasses import replace
from pathlib import Path

import harness
import torch
import torchvision
import training_data
from training_data import run_spec

from shapebias.data.transforms.framing import Framing
from shapebias.models import classifier
from shapebias.spec.registry.regimes import BASE, REGIMES, UNLABELLED
from shapebias.training.frozen.teacher import Teaching
from shapebias.training.loop import Trainer

SIZE, BATCH = 128, 32


def main(folder: Path) -> None:
    arguments = harness.parse(harness.options(__doc__, images=BATCH))
    device, paths = arguments.device, harness.image_paths(arguments)
    subset = replace(training_data.our_subset(arguments.data, paths, folder), framing=Framing(SIZE))
    print(f"ResNet-18 with random weights, at {SIZE} px and {BATCH} images a step.")
    model = classifier.pretrained("resnet18", torchvision.models.resnet18().state_dict(), 2, seed=0)
    batches = list(subset.augmented(subset.epoch(0, 1, BATCH), training_data.DVC, 0, 1, device))
    # For `adapt`, half of the images count as unlabelled, so a step has as many images in all.
    half = len(paths) // 2
    target = [example._replace(domain=UNLABELLED) for example in subset.examples[half:]]
    both = replace(subset, examples=subset.examples[:half]).with_target(target, subset.shards[BASE])
    halved = list(both.augmented(both.epoch(0, 1, BATCH // 2), training_data.DVC, 0, 1, device))
    is_target = torch.arange(len(paths)) >= half
    taught = is_target[:, None] * torch.full((1, 2), 0.5)
    teaching = Teaching(torch.randn(len(paths), 2304), taught, is_target / 2)

    def steps(regime: str):
        kind = REGIMES[regime]
        views = [
            (name, part / sum(kind.views.values())) for name, part in (kind.views or {}).items()
        ]
        fields = {"regime": regime, "views": views, "anchor": kind.anchor, "image_size": SIZE}
        fields |= {"average_weights": kind.average_weights}
        spec = run_spec("resnet18", "float32").model_copy(update=fields)
        trainer = Trainer(
            spec, model, both if kind.has_teacher else subset, subset, device, teaching=teaching
        )
        model.train()
        own = halved if kind.has_teacher else batches
        return lambda: [trainer._step(trainer.regime.prepare_batch(b.to(device), 0)) for b in own]

    mixing = [name for name, kind in REGIMES.items() if kind.views]
    speeds = harness.time_in_turns(
        arguments, len(paths), **{n: steps(n) for n in ("base", *mixing)}
    )
    costs = {name: harness.compare(speeds["base"], speeds[name]) for name in mixing}
    harness.finish(arguments, {n: {k: c[k] for k in ("ratio", "spread")} for n, c in costs.items()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
