"""The `vgg` engine, compared with a plain reference implementation of AdaIN."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import picture, save
from torch.nn import functional
from torchvision import transforms


def convolve(state, index, x):
    x = functional.pad(x, (1, 1, 1, 1), mode="reflect")
    return functional.conv2d(x, state[f"{index}.weight"], state[f"{index}.bias"])


def encode(state, x):
    x = functional.conv2d(x, state["0.weight"], state["0.bias"])
    for index in (2, 5, 9, 12, 16, 19, 22, 25, 29):
        x = convolve(state, index, x).relu()
        if index in (5, 12, 25):
            x = functional.max_pool2d(x, 2, ceil_mode=True)
    return x


def decode(state, x):
    for index in (1, 5, 8, 11, 14, 18, 21, 25):
        x = convolve(state, index, x).relu()
        if index in (1, 14, 21):
            x = functional.interpolate(x, scale_factor=2, mode="nearest")
    return convolve(state, 28, x)


def plain_adain(inputs, photo, painting, size, alpha):
    encoder, decoder = (torch.load(inputs / n) for n in ("vgg_normalised.pth", "decoder.pth"))
    photo = transforms.CenterCrop(size)(transforms.Resize(round(size * 256 / 224))(photo))
    side = min(painting.size)
    left, top = (painting.width - side) // 2, (painting.height - side) // 2
    painting = painting.crop((left, top, left + side, top + side))
    painting = painting.resize((size, size), Image.Resampling.LANCZOS)
    content, style = (encode(encoder, transforms.ToTensor()(i)[None]) for i in (photo, painting))

    def statistics(x):
        return x.mean((2, 3), keepdim=True), (x.var((2, 3), keepdim=True) + 1e-5).sqrt()

    (mean, std), (new_mean, new_std) = statistics(content), statistics(style)
    target = (content - mean) / std * new_std + new_mean
    made = decode(decoder, alpha * target + (1 - alpha) * content).clamp(0, 1)
    return 255 * made[0, :, :size, :size].permute(1, 2, 0).numpy()


@pytest.fixture
def stylize(cli, inputs, tmp_path_factory):
    def run(photo, painting, size=64, alpha=1.0):
        folder = tmp_path_factory.mktemp("vgg")
        save(folder / "in/a.png", photo)
        save(folder / "styles/b.png", painting)
        weights = ["--encoder", inputs / "vgg_normalised.pth", "--decoder", inputs / "decoder.pth"]
        options = ["--styles", folder / "styles", "--size", size, "--alpha", alpha]
        cli("stylize", folder / "in", folder / "out", *weights, *options)
        return np.asarray(Image.open(folder / "out/a.png"), float)

    return run


@pytest.mark.parametrize(("size", "alpha"), [(224, 1.0), (64, 0.5), (50, 1.0)])
def test_every_pixel_is_within_2_of_255(stylize, inputs, size, alpha):
    photo, painting = picture("photo", (401, 300)), picture("painting", (250, 333))
    expected = plain_adain(inputs, photo, painting, size, alpha)
    assert expected.std(axis=(0, 1)).min() > 10, "a flat image would pass whatever the code does"
    assert ((expected > 0) & (expected < 255)).mean() > 0.9
    assert np.abs(stylize(photo, painting, size, alpha) - expected).max() <= 2


def test_output_depends_on_photo_and_on_painting(stylize):
    photos = [picture(seed, (90, 80)) for seed in "ab"]
    paintings = [picture(seed, (90, 80), tint) for tint, seed in enumerate("cd")]
    first = stylize(photos[0], paintings[0])
    assert np.abs(first - stylize(photos[1], paintings[0])).mean() > 5
    assert np.abs(first - stylize(photos[0], paintings[1])).mean() > 5
