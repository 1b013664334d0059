"""An epoch of our loop, with its validation, against a plain float32 loop."""

import tempfile
from dataclasses import replace
from pathlib import Path

import feeds
import harness
import torch
import torchvision
from torch.nn.functional import cross_entropy

from shapebias.models import classifier
from shapebias.training.checkpoints import Checkpoints
from shapebias.training.loop import Trainer
from shapebias.training.stopping import StopRequest


def main(folder: Path) -> None:
    parser = harness.options(__doc__, images=640)
    parser.add_argument("--model", help="default: squeezenet1_1 on a CPU, resnet34 on a GPU")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    arguments = harness.parse(parser)
    device, photos = arguments.device, harness.photos(arguments)
    architecture = arguments.model or ("resnet34" if device.type == "cuda" else "squeezenet1_1")
    print(f"{architecture} with seeded random weights; {len(photos)} photos, a fifth to validate.")
    torch.manual_seed(0)
    net = torchvision.models.get_model(architecture, num_classes=2)
    model = classifier.pretrained(architecture, net.state_dict(), 2, seed=0)
    subset, cut = feeds.our_subset(arguments.data, photos, folder), len(photos) * 4 // 5
    train, val = (
        replace(subset, examples=part) for part in (subset.examples[:cut], subset.examples[cut:])
    )
    plain_train = feeds.plain_loader(photos[:cut], True, arguments.workers, device)
    plain_val = feeds.plain_loader(photos[cut:], False, arguments.workers, device)
    optimizer = torch.optim.Adam(net.to(device).parameters(), 1e-4, weight_decay=1e-4)
    spec, checkpoints = (
        feeds.run_spec(architecture, arguments.precision),
        Checkpoints(folder / "run"),
    )
    trainer = Trainer(spec, model, train, val, device)
    trainer.fit(checkpoints, StopRequest(), until=1)  # decodes and captures, once for a whole run

    def ours() -> None:
        trainer._run_epoch(StopRequest())

    def baseline() -> int:
        net.train()
        for images, labels in plain_train:
            loss = cross_entropy(net(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        net.eval()
        with torch.no_grad():
            hits = sum(int((net(x.to(device)).argmax(1).cpu() == y).sum()) for x, y in plain_val)
        return hits

    rates = harness.race(arguments, len(photos), ours=ours, baseline=baseline)
    about = {"model": architecture, "precision": arguments.precision}
    harness.finish(arguments, harness.compare(rates["ours"], rates["baseline"]) | about)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
