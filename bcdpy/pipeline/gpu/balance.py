"""Launches cuda/pipeline/balance.cu. The twin of bcdpy/pipeline/cpu/balance.py."""

from collections.abc import Sequence
from itertools import chain

import cupy
import numpy as np

from bcdpy.core.passes import Part
from bcdpy.pipeline.constants import LARGEST_PART
from bcdpy.runtime.gpu.launch import launch_per_pixel

_DEFINES = (("LARGEST_PART", LARGEST_PART),)
VARIANTS = {"pipeline/balance.cu": [_DEFINES]}


def balance(beauty: Part, splits: Sequence[Sequence[Part]], exposure: float, max_memory: int | None) -> None:
    """It needs no memory."""
    parts = cupy.asarray(np.array([_record(part) for part in chain([beauty], *splits)], np.int64))
    bounds = cupy.asarray(np.cumsum([1, *map(len, splits)], dtype=np.int32))
    height, width, channels = beauty.image.shape
    arguments = parts, bounds, len(splits), float(exposure)
    launch_per_pixel("pipeline/balance.cu:balance", (height, width * channels), *arguments, defines=_DEFINES)


def _record(part: Part) -> tuple[int, int, int, int]:
    """An image is contiguous, or the colour of one that has alpha too."""
    image, deviation = part.image, 0 if part.deviation is None else part.deviation.data.ptr
    return image.data.ptr, deviation, 3 if image.flags.c_contiguous else 4, part.sign
