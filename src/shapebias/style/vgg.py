"""The `vgg` engine: the paper's AdaIN at relu4_1, in the layout of the published weight files."""

from pathlib import Path

from torch import Tensor, nn

from shapebias.style.adain import Engine
from shapebias.weights import load_all, read_state

ENCODER = (64, 64, "pool", 128, 128, "pool", 256, 256, 256, 256, "pool", 512)
DECODER = (256, "up", 256, 256, 256, 128, "up", 128, 64, "up", 64, 3)
UNUSED = tuple(f"{index}." for index in (32, 35, 38, 42, 45, 48, 51))  # past relu4_1


def _layers(channels: int, plan: tuple[int | str, ...]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for step in plan:
        if isinstance(step, int):
            layers += [nn.ReflectionPad2d(1), nn.Conv2d(channels, step, 3), nn.ReLU(inplace=True)]
            channels = step
        elif step == "pool":
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        else:
            layers.append(nn.Upsample(scale_factor=2))
    return layers


def load_encoder(path: Path) -> nn.Sequential:
    encoder = nn.Sequential(nn.Conv2d(3, 3, 1), *_layers(3, ENCODER))
    load_all(encoder, read_state(path), "the vgg encoder (vgg_normalised.pth)", UNUSED)
    return encoder


def load_decoder(path: Path) -> nn.Sequential:
    decoder = nn.Sequential(*_layers(512, DECODER)[:-1])
    load_all(decoder, read_state(path), "the vgg decoder (decoder.pth)")
    return decoder


class VggEngine(Engine):
    def __init__(self, encoder_file: Path, decoder_file: Path) -> None:
        super().__init__()
        self.encoder = load_encoder(encoder_file)
        self.decoder = load_decoder(decoder_file)

    def encode(self, images: Tensor) -> list[Tensor]:
        return [self.encoder(images)]

    def decode(self, features: list[Tensor]) -> Tensor:
        return self.decoder(features[0])
