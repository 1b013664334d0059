"""The views that look like drawings: black outlines on white, or areas of flat colour."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, max_pool2d, one_hot, pad

from shapebias.training.regimes.views.basic import View, uniform

# These ranges of blur stds are in pixels for a 224 px image, and scale with the image size.
EDGE_BLUR, COLOUR_BLUR = (1.2, 3.5), (2.0, 4.0)
EDGE_DENSITY = (0.02, 0.06)  # This share of the pixels lies on an edge in a 224 px image.
PALETTE = 6


class Outline(View):
    def __call__(self, images: Tensor) -> Tensor:
        return (1 - _strokes(images)).expand_as(images)


class FlatColour(View):
    """Reduce each image to a few colours by k-means, shift those, and usually add outlines."""

    def __call__(self, images: Tensor) -> Tensor:
        scale = images.shape[3] / 224
        pixels = _blur(images, *(scale * x for x in COLOUR_BLUR)).flatten(2).mT
        sample = pixels[:, ::13]
        starts = torch.randint(sample.shape[1], (PALETTE,)).to(images.device, non_blocking=True)
        palette = sample[:, starts]
        for _ in range(3):
            members = one_hot(torch.cdist(sample, palette).argmin(dim=2), PALETTE).float()
            palette = (members.mT @ sample + palette) / (members.sum(dim=1)[..., None] + 1)
        regions = (-1000 * torch.cdist(pixels, palette).square()).softmax(dim=2)
        # A colour that lies mostly along the border is background, which a drawing leaves white.
        border = (_from_centre(images).abs().amax(dim=0) > 0.8).flatten().float()
        at_border = (regions * border[:, None]).sum(dim=1) / (regions.sum(dim=1) + 1)
        white = (at_border > border.mean())[..., None] & (uniform(images, 0, 1, 1, 1) < 0.7)
        palette = palette.lerp(uniform(images, 0, 1, PALETTE, 3), uniform(images, 0, 0.9, 1, 1))
        flat = (regions @ palette.masked_fill(white, 1)).mT.reshape(images.shape)
        return (flat * (1 - _strokes(images) * (uniform(images, 0, 1) < 0.8))).clamp(0, 1)


def _strokes(images: Tensor) -> Tensor:
    """Draw the edges with a random width and darkness, from 0 for blank to 1 for dark."""
    return (_blur(_edges(images), 0.3, 0.8) * uniform(images, 0.9, 2)).clamp(0, 1)


def _edges(images: Tensor) -> Tensor:
    """Detect edges by Canny's method, with thresholds that select a random share of the pixels."""
    scale, area = images.shape[3] / 224, images.shape[2] * images.shape[3]
    strength = _edge_strength(_blur(images, *(scale * x for x in EDGE_BLUR)))
    # Weaken edges near the border, where clutter is more likely than the object.
    strength *= (-uniform(images, 0, 1.5) * _from_centre(images).square().sum(dim=0)).exp()
    least, most = (min(0.3, share / scale) * area for share in EDGE_DENSITY)
    strongest = strength.flatten(1).topk(int(most) + 1).values
    places = uniform(images, least, most, 1).long()
    threshold = strongest.gather(1, places)[..., None, None].clamp_min(0.01)
    weak = (strength > 0.6 * threshold).float()
    is_long = avg_pool2d(weak, 5, stride=1, padding=2) > 4.5 / 25
    lines = ((strength > 1.3 * threshold) & is_long).float()
    for _ in range(6):  # This is Canny's hysteresis: strong edges extend along weak ones.
        lines = max_pool2d(lines, 3, stride=1, padding=1) * weak
    return lines


def _edge_strength(images: Tensor) -> Tensor:
    """Return the gradient's magnitude in its strongest channel, thinned to lines of one pixel."""
    height, width = images.shape[2:]
    padded = pad(images, (1, 1, 1, 1), mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    strength, channel = torch.hypot(across, down).max(dim=1, keepdim=True)
    angle = torch.atan2(down.gather(1, channel), across.gather(1, channel))
    around = pad(strength, (1, 1, 1, 1))

    def shifted(y: int, x: int) -> Tensor:
        return around[..., 1 + y : 1 + y + height, 1 + x : 1 + x + width]

    steps = ((0, 1), (1, 1), (1, 0), (1, -1))
    neighbours = torch.cat([torch.maximum(shifted(y, x), shifted(-y, -x)) for y, x in steps], dim=1)
    return strength * (strength >= neighbours.gather(1, (angle * 4 / math.pi).round().long() % 4))


def _blur(images: Tensor, least: float, most: float) -> Tensor:
    """Blur each image with a Gaussian whose std is drawn between `least` and `most`."""
    count, reach = images.shape[0] * images.shape[1], math.ceil(2.5 * most)
    steps = torch.arange(-reach, reach + 1, device=images.device) / uniform(images, least, most, 1)
    taps = (-steps.square() / 2).softmax(dim=1).repeat_interleave(images.shape[1], dim=0)
    planes = pad(images.reshape(1, count, *images.shape[2:]), (reach,) * 4, mode="replicate")
    planes = conv2d(planes, taps[:, None, None, :], groups=count)
    return conv2d(planes, taps[:, None, :, None], groups=count).reshape(images.shape)


def _from_centre(images: Tensor) -> Tensor:
    """Return each pixel's row and column coordinates, scaled to run from -1 to 1."""
    axes = (torch.linspace(-1, 1, side, device=images.device) for side in images.shape[2:])
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))
