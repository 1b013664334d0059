"""These tests compare the tensor that we feed a model with the one that its own library makes."""

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

from shapebias.common.errors import UserError
from shapebias.data.io.images import encode
from shapebias.models.given.hub_models import of_processor
from shapebias.models.libraries import Timm, library_of
from shapebias.models.library_transforms import preprocessing_of

# Noise shows any difference in resampling, which a smooth image would hide.
IMAGES = [
    Image.fromarray(np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8))
    for size in ((301, 452), (333, 150))
]


def assert_same(preprocessing, transform):
    for image in IMAGES:
        ours = preprocessing.normalisation(preprocessing.pixels(encode(image, "png"))[None] / 255)
        torch.testing.assert_close(ours[0], transform(image), atol=1e-4, rtol=0)


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize("crop_pct", [0.875, 1.0])
@pytest.mark.parametrize("size", [(3, 96, 96), (3, 64, 160), (1, 96, 96)], ids=str)
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_timm(crop_mode, crop_pct, size, interpolation):
    config = {"input_size": size, "crop_mode": crop_mode, "crop_pct": crop_pct}
    config |= {"mean": (0.4, 0.5, 0.6)[: size[0]], "std": (0.2, 0.3, 0.25)[: size[0]]}
    config |= {"interpolation": interpolation}
    transform, mode = timm.data.create_transform(**config), "RGB" if size[0] == 3 else "L"
    preprocessing = Timm.preprocessing_in(config)
    assert_same(preprocessing, lambda image: transform(image.convert(mode)))
    if size[1] == size[2]:
        assert bool(preprocessing.framing.crop) == (crop_mode == "center")


@pytest.mark.parametrize("name", ["resnet18", "efficientnet_b3", "inception_v3"])
def test_torchvision(name):
    transform = torchvision.models.get_model_weights(name)["IMAGENET1K_V1"].transforms()
    assert_same(library_of(name).preprocessing(), transform)


PROCESSORS = [
    *("Beit", "Bit", "CLIP", "ConvNext", "DeiT", "EfficientNet", "Levit", "MobileNetV1"),
    *("MobileNetV2", "MobileViT", "PoolFormer", "PPLCNet", "Pvt", "Siglip", "ViT"),
]


@pytest.mark.parametrize("name", PROCESSORS)
def test_transformers(name):
    import transformers

    processor = getattr(transformers, f"{name}ImageProcessor")()
    assert_same(
        of_processor(processor), lambda i: processor(i, return_tensors="pt").pixel_values[0]
    )


def test_a_transform_that_standardises_each_image_is_refused():
    def standardised(image):
        pixels = torchvision.transforms.functional.to_tensor(image.resize((32, 32)))
        return pixels - pixels.mean()

    with pytest.raises(UserError, match="colours"):
        preprocessing_of(standardised, "The transform")
