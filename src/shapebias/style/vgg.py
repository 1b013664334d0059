"""The engine `vgg`, the original AdaIN network, which applies AdaIN at relu4_1 of VGG-19.

Its layers are numbered as in the published weight files, so that those load unchanged.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import conv_transpose2d, pad

from shapebias.models.weight_files import load_all, read_state
from shapebias.style.adain import Engine

ENCODER = (64, 64, "pool", 128, 128, "pool", 256, 256, 256, 256, "pool", 512)
DECODER = (256, "up", 256, 256, 256, 128, "up", 128, 64, "up", 64, 3)
# The weight file also has these layers, which come after relu4_1.
UNUSED = tuple(f"{index}." for index in (32, 35, 38, 42, 45, 48, 51))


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


def new_encoder() -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(3, 3, 1), *_layers(3, ENCODER))


def new_decoder() -> nn.Sequential:
    return nn.Sequential(*_layers(512, DECODER)[:-1])


def load_encoder(path: Path) -> nn.Sequential:
    encoder = new_encoder()
    load_all(encoder, read_state(path), "the vgg encoder (vgg_normalised.pth)", UNUSED)
    return encoder


def load_decoder(path: Path) -> nn.Sequential:
    decoder = new_decoder()
    load_all(decoder, read_state(path), "the vgg decoder (decoder.pth)")
    return decoder


class UpsampledConvolution(nn.Module):
    """2x upsampling, reflection padding and a 3x3 convolution, in 4/9 of the multiplications.

    Upsampling repeats each pixel, so weights that meet the same pixel are added beforehand.
    Reflecting the upsampled image is the same as repeating the edge of the small one.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        weight = convolution.weight.detach().flip(2, 3).transpose(0, 1)
        shifts = [pad(weight, (x, 1 - x, y, 1 - y)) for x in (0, 1) for y in (0, 1)]
        self.weight, self.bias = nn.Parameter(torch.stack(shifts).sum(0)), convolution.bias

    def forward(self, features: Tensor) -> Tensor:
        padded = pad(features, (1, 1, 1, 1), mode="replicate")
        return conv_transpose2d(padded, self.weight, self.bias, stride=2, padding=3)


def _fold_upsampling(decoder: nn.Sequential) -> nn.Sequential:
    layers: list[nn.Module] = []
    for layer in decoder:
        if isinstance(layer, nn.Conv2d) and len(layers) > 1 and isinstance(layers[-2], nn.Upsample):
            layers[-2:] = [UpsampledConvolution(layer)]
        else:
            layers.append(layer)
    return nn.Sequential(*layers)


class VggEngine(Engine):
    def __init__(self, encoder_file: Path, decoder_file: Path) -> None:
        super().__init__()
        self.encoder = load_encoder(encoder_file)
        self.decoder = _fold_upsampling(load_decoder(decoder_file))

    def encode(self, images: Tensor) -> list[Tensor]:
        return [self.encoder(images)]

    def decode(self, features: list[Tensor]) -> Tensor:
        return self.decoder(features[0])
