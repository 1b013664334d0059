"""Compare the speed of both style-transfer engines with the reference AdaIN procedure.

The times include reading and writing the image files.
"""

import contextlib
import io
import random
import tempfile
from pathlib import Path

import harness
import torch
import torchvision
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode
from torchvision import transforms

from shapebias.commands import images as commands
from shapebias.data.synthetic.paintings import render_paintings
from shapebias.style import compact, vgg
from shapebias.style.stylizer import Stylizer

IMAGES_PER_PAINTING = 16


def random_weights(folder: Path) -> dict[str, tuple[Path, Path]]:
    """Save random weights for each engine, and return the paths of its encoder and decoder."""
    torch.manual_seed(0)
    files = [folder / name for name in ("encoder.pth", "decoder.pth", "r18.pth", "c.safetensors")]
    for net, path in zip((vgg.new_encoder(), vgg.new_decoder()), files, strict=False):
        for layer in net:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        torch.save(net.state_dict(), path)
    resnet = torchvision.models.resnet18().state_dict()
    torch.save(resnet, files[2])
    compact.save_decoder(files[3], compact.Decoder(), compact.Encoder(resnet), "random")
    return {"vgg": (files[0], files[1]), "compact": (files[2], files[3])}


@torch.no_grad()
def reference(
    paths: list[Path], paintings: list[Path], weights: tuple[Path, Path], out: Path, device: str
) -> None:
    """Stylize images by the reference AdaIN procedure, one at a time and in float32.

    The painting is encoded anew for every image.
    """
    encoder, decoder = vgg.new_encoder().to(device), vgg.new_decoder().to(device)
    for net, path in zip((encoder, decoder), weights, strict=True):
        net.load_state_dict(torch.load(path))
    crop = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    draw = random.Random(0)

    def encode(image: Image.Image) -> tuple[Tensor, Tensor, Tensor]:
        x = encoder(transforms.functional.to_tensor(image)[None].to(device))
        return x, x.mean((2, 3), keepdim=True), (x.var((2, 3), keepdim=True) + 1e-5).sqrt()

    for number, path in enumerate(paths):
        content, mean, std = encode(crop(Image.open(path).convert("RGB")))
        painting = Image.open(draw.choice(paintings)).convert("RGB")
        _, new_mean, new_std = encode(ImageOps.fit(painting, (224, 224), Image.LANCZOS))
        made = decoder((content - mean) / std * new_std + new_mean).clamp(0, 1)
        torchvision.utils.save_image(made, out / f"{number}.png")


def gmacs(engine: str, weights: tuple[Path, Path], share_of_paintings: float) -> float:
    """Return the billions of multiply-adds that an engine needs to stylize one image.

    The count includes the image's share of the work of encoding the paintings.
    """
    net = Stylizer(engine, *weights, 224, torch.device("cpu")).engine
    image, counts = torch.rand(1, 3, 224, 224), []
    style = net.embed(image)
    for work in (lambda: net.stylize(image, style), lambda: net.embed(image)):
        with FlopCounterMode(display=False) as counter:
            work()
        counts.append(counter.get_total_flops() / 2e9)
    return round(counts[0] + share_of_paintings * counts[1], 2)


def main(folder: Path) -> None:
    parser = harness.options(__doc__, images=96)
    parser.add_argument("--styles", type=Path, help="a folder of paintings (default: synthetic)")
    parser.add_argument("--precision", type=commands.Precision, default="float32")
    arguments = harness.parse(parser)
    paths, weights = harness.image_paths(arguments), random_weights(folder)
    for name in ("images", "reference"):
        (folder / name).mkdir()
    for number, path in enumerate(paths):
        (folder / "images" / f"{number}{path.suffix}").symlink_to(path)
    styles = arguments.styles or folder / "paintings"
    if not arguments.styles:
        render_paintings(styles, max(1, len(paths) // IMAGES_PER_PAINTING))
    paintings = [styles / name for name in harness.Folder(styles).images]
    kind = "given" if arguments.styles else "generated"
    print(f"{len(paths)} images, {len(paintings)} {kind} paintings, seeded random weights.")
    print("Each round loads the weights and encodes the paintings anew.")

    def ours(engine: str) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            commands.stylize(
                *(folder / "images", folder / engine, styles, engine, *weights[engine]),
                precision=arguments.precision,
                overwrite=True,
                device=arguments.device.type,
            )

    speeds = harness.time_in_turns(
        arguments,
        len(paths),
        vgg=lambda: ours("vgg"),
        baseline=lambda: reference(
            paths, paintings, weights["vgg"], folder / "reference", arguments.device
        ),
        compact=lambda: ours("compact"),
    )
    share = min(1, len(paintings) / len(paths))
    results = {
        engine: harness.compare(speeds[engine], speeds["baseline"])
        | {"gmac_per_image": gmacs(engine, weights[engine], share)}
        for engine in weights
    }
    limit = {"machine_gmac_per_second": harness.peak_gmacs(arguments.device)}
    harness.finish(arguments, results["vgg"] | {"compact": results["compact"]} | limit)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
