"""Colour jitter for one image with OpenCV, as torch is slower on a CPU."""

import numpy as np
import torch
from torch import Tensor

from shapebias.common.opencv import cv2
from shapebias.data.transforms.colour import HUE, Jitter, blend


def recolour_one(image: Tensor, thumbnail: Tensor, jitter: Jitter) -> Tensor:
    """Apply colour jitter, rounding to uint8 after each step as Pillow does."""
    rows = [part.numpy().transpose(1, 2, 0).reshape(1, -1, 3) for part in (image, thumbnail)]
    pixels, area = np.concatenate(rows, axis=1), rows[0].shape[1]
    for step in jitter.order:
        if step == HUE:  # Eight bits are too coarse for a hue, so this step uses floats.
            floats = pixels.astype(np.float32)
            cv2.cvtColor(floats, cv2.COLOR_RGB2HSV, floats)
            cv2.add(floats, np.array([360 * (jitter.changes[step] % 1), 0, 0, 0]), floats)
            cv2.convertScaleAbs(cv2.cvtColor(floats, cv2.COLOR_HSV2RGB, floats), pixels)
        else:
            *matrix, of_mean = blend(step, jitter.changes[step])
            offset = np.dot(of_mean, cv2.mean(pixels[:, area:])[:3]) if any(of_mean) else 0
            pixels = cv2.transform(pixels, np.array([[*row, offset] for row in matrix]))
    planes = np.empty((3, 1, area), np.uint8)  # Channels-first batches normalise faster.
    cv2.split(pixels[:, :area], list(planes))
    return torch.from_numpy(planes.reshape(image.shape))
