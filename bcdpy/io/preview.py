"""A before and after picture that any viewer can show."""

from typing import BinaryIO

import numpy as np

_MIDDLE_GREY = 0.18


def encode(stream: BinaryIO, before: np.ndarray, after: np.ndarray) -> None:
    """Write a PNG of two (H, W, 3) images side by side, with one exposure that suits the second."""
    from PIL import Image

    brightness = after.max(axis=2)
    lit = brightness[(brightness > 0) & np.isfinite(brightness)]
    exposure = _MIDDLE_GREY / float(np.median(lit)) if lit.size else 1.0
    picture = np.concatenate([_tone_map(before, exposure), _tone_map(after, exposure)], axis=1)
    Image.fromarray(picture).save(stream, "PNG", compress_level=3)
    stream.flush()


def _tone_map(image: np.ndarray, exposure: float) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        light = np.nan_to_num(image * exposure).clip(0, 1e6)
    return ((light / (1 + light)) ** (1 / 2.2) * 255 + 0.5).astype(np.uint8)
