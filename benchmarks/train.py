"""Compare the time of one epoch, with validation, in our training loop and a plain float32 one."""

import tempfile
from dataclasses import replace
from pathlib import Path

import harness
import torch
import torchvision
import training_data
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
    device, paths = arguments.device, harness.image_paths(arguments)
    architecture = arguments.model or ("resnet34" if device.type == "cuda" else "squeezenet1_1")
    print(f"{architecture} with seeded random weights; {len(paths)} images, 20% for validation.")
    torch.manual_seed(0)
    net = torchvision.models.get_model(architecture, num_classes=2)
    model = classifier.pretrained(architecture, net.state_dict(), 2, seed=0)
    subset, cut = training_data.our_subset(arguments.data, paths, folder), len(paths) * 4 // 5
    train, val = (
        replace(subset, examples=part) for part in (subset.examples[:cut], subset.examples[cut:])
    )
    plain_train = training_data.plain_loader(paths[:cut], True, arguments.workers, device)
    plain_val = training_data.plain_loader(paths[cut:], False, arguments.workers, device)
    optimizer = torch.optim.Adam(net.to(device).parameters(), 1e-4, weight_decay=1e-4)
    spec, checkpoints = (
        training_data.run_spec(architecture, arguments.precision),
        Checkpoints(folder / "run"),
    )
    trainer = Trainer(spec, model, train, val, device)
    # The first epoch is not timed, as only it decodes the images and captures the CUDA graphs.
    trainer.fit(checkpoints, StopRequest(), until=1)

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

    speeds = harness.time_in_turns(arguments, len(paths), ours=ours, baseline=baseline)
    about = {"model": architecture, "precision": arguments.precision}
    harness.finish(arguments, harness.compare(speeds["ours"], speeds["baseline"]) | about)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
