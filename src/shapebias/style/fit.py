"""Training the decoder of `compact`, with a frozen encoder."""

import copy
import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, mse_loss, pixel_unshuffle

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import channels_last
from shapebias.data.transforms.tensors import stack, to_unit
from shapebias.style.adain import adain, moments
from shapebias.style.compact import Decoder, Encoder

# These weight the style loss on the pixels (the palette), the stem, layer1 and layer2.
LEVEL_WEIGHTS = (4, 2, 2, 2)


@dataclass(frozen=True)
class Recipe:
    steps: int = 20_000
    batch_size: int = 8
    crop: int = 96
    learning_rate: float = 1e-3
    style_weight: float = 2.0
    layer1_weight: float = 0.3  # A higher one keeps more of the original texture.
    smoothness: float = 2.0
    mesh_weight: float = 300.0  # This weights the penalty on grid artefacts.
    style_views: int = 4_000  # This many random crops of paintings are embedded as styles.
    validations: int = 12
    bfloat16: bool = False
    seed: int = 0


class DecoderLoss:
    """The content and style losses, and penalties on artefacts."""

    def __init__(self, encoder: Encoder, reference: Tensor, recipe: Recipe) -> None:
        self.encoder, self.recipe = encoder, recipe
        # ResNet's channels differ a hundredfold in size, so a few would dominate the loss.
        self.scales = [
            (level.std(dim=(0, 2, 3)) + 0.2 * level.std())[:, None, None]
            for level in encoder(reference)
        ]

    def features(self, images: Tensor) -> list[Tensor]:
        levels = self.encoder(images)
        return [level / scale for level, scale in zip(levels, self.scales, strict=True)]

    def embed(self, paintings: Tensor) -> Tensor:
        return torch.cat([moments(level) for level in self.features(paintings)], dim=2)

    def __call__(self, decoder: Decoder, images: Tensor, styles: Tensor, alpha: Tensor) -> Tensor:
        with torch.no_grad():
            content = self.features(images)
            parts = styles.split([level.shape[1] for level in content], dim=2)
            targets = [moments(c).lerp(s, alpha) for c, s in zip(content, parts, strict=True)]
            layer1, layer2 = adain(content[2], targets[2]), adain(content[3], targets[3])
        output = decoder(layer1, layer2)
        actual = self.features(output)
        recipe = self.recipe
        loss = mse_loss(actual[3], layer2) + recipe.layer1_weight * mse_loss(actual[2], layer1)
        for level, target, weight in zip(actual, targets, LEVEL_WEIGHTS, strict=True):
            loss = loss + recipe.style_weight * weight * mse_loss(moments(level), target)
        roughness = output.diff(dim=2).square().mean() + output.diff(dim=3).square().mean()
        overshoot = mse_loss(output, output.detach().clamp(0, 1))
        loss = loss + recipe.smoothness * roughness + 10 * overshoot
        return loss + recipe.mesh_weight * _grid_artefacts(output)


def _grid_artefacts(images: Tensor) -> Tensor:
    """Measure detail that repeats every 8 pixels, a decoder's easiest way to fake texture."""
    # On a GPU, older PyTorch computes this pooling's gradient wrongly for channels-last input.
    images = images.contiguous()
    detail = images - avg_pool2d(images, 5, stride=1, padding=2, count_include_pad=False)
    return pixel_unshuffle(detail, 8).mean(dim=(2, 3)).square().mean()


def _random_crop(image: Image.Image, size: int, min_side: float, rng: random.Random) -> Image.Image:
    """Crop a square of at least `min_side` times the shorter side, and flip half of them."""
    side = min(image.size) * rng.uniform(min_side, 1)
    left, top = rng.uniform(0, image.width - side), rng.uniform(0, image.height - side)
    box = (left, top, min(left + side, image.width), min(top + side, image.height))
    view = image.resize((size, size), Image.Resampling.BILINEAR, box)
    return view.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else view


def _new_decoder(loss_of: DecoderLoss) -> Decoder:
    decoder = Decoder()
    convolutions = [m for m in decoder.modules() if isinstance(m, nn.Conv2d)]
    with torch.no_grad():
        for convolution in convolutions:
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        # Equal weights for the four outputs of a pixel shuffle avoid checkerboards at the start.
        for index in (-2, -1):
            weight = convolutions[index].weight
            weight.copy_(weight[::4].repeat_interleave(4, dim=0))
        convolutions[-1].weight.mul_(0.05)
    decoder.scale1, decoder.scale2 = loss_of.scales[2:]
    return decoder


def fit_decoder(
    encoder: Encoder,
    train: Sequence[Image.Image],
    val: Sequence[Image.Image],
    paintings: Sequence[Image.Image],
    recipe: Recipe,
    device: torch.device,
) -> tuple[Decoder, int, float]:
    """Return the decoder with the lowest validation loss, its step, and that loss."""
    torch.manual_seed(recipe.seed)
    rng = random.Random(recipe.seed)
    batch = recipe.batch_size

    def views(images: Sequence[Image.Image], count: int, size: int, min_side: float) -> Tensor:
        chosen = rng.choices(images, k=count)
        return to_unit(stack(_random_crop(image, size, min_side, rng) for image in chosen), device)

    def style_batch() -> Tensor:
        pixels = views(paintings, batch, rng.choice((128, 160, 224)), 0.6)
        # Swapping colour channels gives palettes that a few hundred paintings lack.
        return pixels[:, rng.sample(range(3), 3)] if rng.random() < 0.25 else pixels

    channels_last(encoder, device)
    reference = torch.cat([views(train, 64, 128, 0.6), views(paintings, 64, 128, 0.6)])
    loss_of = DecoderLoss(encoder, reference, recipe)
    styles = torch.cat([loss_of.embed(style_batch()) for _ in range(0, recipe.style_views, batch)])
    val_set = [
        (views(val, batch, 128, 0.8), styles[torch.randint(len(styles), (batch,))])
        for _ in range(0, min(len(val), 256), batch)
    ]
    decoder = _new_decoder(loss_of)
    channels_last(decoder, device)
    optimizer = torch.optim.Adam(decoder.parameters(), recipe.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 200, 1 - step / recipe.steps)
    )
    full = torch.ones(batch, 1, 1, device=device)
    best, best_step, lowest, started = decoder, 0, math.inf, time.monotonic()
    for step in range(1, recipe.steps + 1):
        content = views(train, batch, recipe.crop, 0.35)
        alpha = full.clone()
        # One image in each batch teaches the decoder style strengths below 1.
        alpha[0] = rng.random()
        with torch.autocast(device.type, torch.bfloat16, enabled=recipe.bfloat16):
            loss = loss_of(decoder, content, styles[torch.randint(len(styles), (batch,))], alpha)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(decoder.parameters(), 5.0)
        optimizer.step()
        schedule.step()
        if step % max(1, recipe.steps // recipe.validations) == 0 or step == recipe.steps:
            with torch.no_grad():
                score = sum(float(loss_of(decoder, *c, full)) for c in val_set) / len(val_set)
            minutes = (time.monotonic() - started) / 60
            line = f"step {step}/{recipe.steps}: validation loss {score:.4f}, {minutes:.1f} min"
            print(line, flush=True)
            if score < lowest:
                best, best_step, lowest = copy.deepcopy(decoder), step, score
    if not best_step:
        raise UserError("Decoder training diverged: no validation loss was finite.")
    return best, best_step, lowest
