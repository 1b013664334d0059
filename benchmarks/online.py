"""Compare the time of a training step in the `online` regime with that of an ordinary step."""

import tempfile
from pathlib import Path

import harness
import torch
import torchvision
import training_data
from stylize import random_weights
from training_data import run_spec

from shapebias.data.io.trees import Folder
from shapebias.data.synthetic.paintings import render_paintings
from shapebias.models import classifier
from shapebias.spec import specs
from shapebias.spec.config.sections import Train
from shapebias.style import bank
from shapebias.style.bank import StyleSource
from shapebias.style.stylizer import Stylizer
from shapebias.training.loop import Trainer


def main(folder: Path) -> None:
    arguments = harness.parse(harness.options(__doc__, images=training_data.BATCH))
    device, subset = (
        arguments.device,
        training_data.our_subset(arguments.data, harness.image_paths(arguments), folder),
    )
    print(
        "ResNet-34 at 224 px and the compact engine, with random weights and generated paintings."
    )
    stylizer = Stylizer("compact", *random_weights(folder)["compact"], training_data.SIZE, device)
    render_paintings(folder / "paintings", 8)
    paintings = Folder(folder / "paintings")
    bank.write_shard(folder, bank.embed_paintings(paintings, paintings.images, stylizer))
    plain, defaults = run_spec("resnet34", "float32"), Train()
    settings = {
        "share": defaults.online_share,
        "alpha": defaults.online_alpha,
        "precision": "float32",
    }
    online = plain.model_copy(
        update={"regime": "online", "online": specs.OnlineSpec.model_construct(**settings)}
    )
    model = classifier.pretrained("resnet34", torchvision.models.resnet34().state_dict(), 2, seed=0)
    batches = list(subset.in_order(training_data.BATCH, device))

    def steps(spec: specs.RunSpec):
        trainer = Trainer(
            spec, model.train(), subset, subset, device, StyleSource(stylizer, bank.Bank([folder]))
        )
        return lambda: [
            trainer._step(trainer.regime.prepare_batch(b.to(device), 0)) for b in batches
        ]

    torch.manual_seed(0)
    speeds = harness.time_in_turns(
        arguments, len(subset.examples), online=steps(online), plain=steps(plain)
    )
    result = harness.compare(speeds["plain"], speeds["online"])
    result["online_images_per_second"] = result.pop("baseline_images_per_second")
    harness.finish(arguments, result)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
