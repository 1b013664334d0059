"""The engine `compact`, which applies AdaIN at layer1 and layer2 of ResNet-18."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval
from torchvision.models import resnet18

from shapebias.common.errors import UserError
from shapebias.common.files import check_format, write_bytes
from shapebias.models.preprocessing import IMAGENET
from shapebias.models.weight_files import load_all, read_state
from shapebias.style.adain import Engine

DECODER_FORMAT = 1


class Encoder(nn.Module):
    """ResNet-18 up to layer2, frozen. It pads by reflection, as zeros would leave a frame."""

    mean: Tensor
    std: Tensor

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        net = resnet18().eval()
        del net.layer3, net.layer4, net.fc
        load_all(net, weights, "ResNet-18", unused=("layer3.", "layer4.", "fc."))
        values = torch.cat([parameter.detach().flatten() for parameter in net.parameters()])
        self.fingerprint = hashlib.sha256(values.numpy().tobytes()).hexdigest()
        pairs = [(net, "conv1", "bn1"), (net.layer2[0].downsample, "0", "1")]
        for block in (*net.layer1, *net.layer2):
            pairs += [(block, "conv1", "bn1"), (block, "conv2", "bn2")]
        for parent, conv, norm in pairs:
            fused = fuse_conv_bn_eval(getattr(parent, conv), getattr(parent, norm))
            fused.padding_mode = "reflect"
            setattr(parent, conv, fused)
            setattr(parent, norm, nn.Identity())
        self.stem = nn.Sequential(net.conv1, net.relu)
        self.layer1 = nn.Sequential(net.maxpool, net.layer1)
        self.layer2 = net.layer2
        self.register_buffer("mean", torch.tensor(IMAGENET.mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(IMAGENET.std).view(3, 1, 1))
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the normalised pixels, and the feature maps of the stem, layer1 and layer2."""
        levels = [(images - self.mean) / self.std]
        for stage in (self.stem, self.layer1, self.layer2):
            levels.append(stage(levels[-1]))
        return levels


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")


class Decoder(nn.Module):
    """Layer2 supplies the brushwork, and a narrow connection from layer1 keeps the outlines."""

    scale1: Tensor
    scale2: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale1", torch.ones(64, 1, 1))
        self.register_buffer("scale2", torch.ones(128, 1, 1))
        self.coarse = nn.Sequential(
            *(_conv(128, 128), nn.ReLU(), _conv(128, 128), nn.ReLU()),
            *(nn.Conv2d(128, 64, 1), nn.Upsample(scale_factor=2)),
        )
        self.fine = nn.Conv2d(64, 64, 1)
        self.merged = nn.Sequential(
            *(nn.ReLU(), _conv(64, 64), nn.ReLU(), _conv(64, 64), nn.ReLU()),
            *(_conv(64, 64), nn.ReLU(), nn.PixelShuffle(2), _conv(16, 12), nn.PixelShuffle(2)),
        )

    def forward(self, layer1: Tensor, layer2: Tensor) -> Tensor:
        coarse = self.coarse(layer2)[..., : layer1.shape[2], : layer1.shape[3]]
        return self.merged(coarse + self.fine(layer1)).float() + 0.5


class CompactEngine(Engine):
    def __init__(self, encoder_file: Path, decoder_file: Path) -> None:
        super().__init__()
        self.encoder = load_encoder(encoder_file)
        self.decoder, fingerprint = load_decoder(decoder_file)
        if fingerprint != self.encoder.fingerprint:
            raise UserError(
                "The compact decoder was trained on other encoder weights than those given, and "
                "would output noise. The shipped decoder needs resnet18.a1_in1k."
            )

    def encode(self, images: Tensor) -> list[Tensor]:
        *_, layer1, layer2 = self.encoder(images)
        return [layer1 / self.decoder.scale1, layer2 / self.decoder.scale2]

    def decode(self, features: list[Tensor]) -> Tensor:
        return self.decoder(*features)


def save_decoder(path: Path, decoder: Decoder, encoder: Encoder, how_made: str) -> None:
    tensors = {key: value.cpu().contiguous() for key, value in decoder.state_dict().items()}
    metadata = {"format": str(DECODER_FORMAT), "encoder": encoder.fingerprint, "how_made": how_made}
    write_bytes(path, save(tensors, metadata))


def load_encoder(path: Path) -> Encoder:
    return Encoder(read_state(path))


def load_decoder(path: Path) -> tuple[Decoder, str]:
    """Return a decoder, and the fingerprint of the encoder that it was trained with."""
    decoder = Decoder()
    load_all(decoder, read_state(path), "the compact decoder")
    if path.suffix != ".safetensors":
        raise UserError(f"{path} must be the .safetensors file of `shapebias train-decoder`.")
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    check_format(path, metadata.get("format"), DECODER_FORMAT)
    return decoder, metadata["encoder"]
