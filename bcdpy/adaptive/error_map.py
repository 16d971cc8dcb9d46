"""The error that denoising left, as the refiner expects it."""

from dataclasses import replace

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.errors import ArgumentError
from bcdpy.pipeline.denoise import Result, require_statistics, run
from bcdpy.pipeline.settings import Settings
from bcdpy.runtime.arrays import adopt, device_of, move, namespace
from bcdpy.runtime.backend import memory_on
from bcdpy.statistics import Statistics

RELATIVE_FLOOR = 0.01  # relMSE's usual one, added to the squared colour
_BAND = 2**18  # pixels that are held in float64 at once


def estimate_error(
    stats: Statistics,
    image: Array,
    *,
    relative: bool = False,
    device: str = "auto",
    max_memory: int | None = None,
    threads: int | None = None,
) -> Array:
    """Return each pixel's expected squared error after denoising, averaged over R, G and B: float32 (height, width).

    It denoises the statistics again at the default settings, and takes as long. The map is the error that the
    refiner expects of its own image, plus the squared difference of `image` from that. It is finite, and is returned
    where the statistics are, NumPy or CuPy. Any number of threads may call this at once.

    Args:
        stats: what was denoised.
        image: the result of `denoise` with any settings, (height, width, 3|4). Alpha is ignored.
        relative: divide each colour's error by its square plus 0.01, as relMSE does. That is closer to what the eye
            sees, if the image is exposed for display.
        device, max_memory, threads: as for `denoise`. It holds two colour images beyond `max_memory`.
    """
    require_statistics(stats)
    image = adopt(image, "image")
    if image.shape not in (stats.mean.shape, (*stats.count.shape, 4)):
        raise ArgumentError(f"image must be ({stats.height}, {stats.width}, 3|4) as stats are, got {image.shape}")
    if image.dtype.kind != "f":
        raise ArgumentError(f"image must hold linear floats, got {image.dtype}")
    return error_of(image, judged(stats, Settings(device=device, max_memory=max_memory, threads=threads)), relative)


def judged(stats: Statistics, like: Settings) -> Result:
    """The refined image, with its error. Of `like`, only what concerns the machine and the image's shape is used."""
    settings = Settings(device=like.device, max_memory=like.max_memory, threads=like.threads, wrap=like.wrap)
    return run(replace(stats, alpha=None, alpha_variance=None), settings, planes=["error"])


def error_of(image: Array, judge: Result, relative: bool) -> Array:
    """The map for an image, from a result that has the plane "error". NaN and Inf count as no difference."""
    device, (height, width, _) = device_of(judge.image), image.shape
    xp, rows = namespace(device), max(_BAND // width, 1)
    with memory_on(device).working_on(judge.image, 1), np.errstate(all="ignore"):
        error = xp.empty((height, width), np.float32)
        for band in (np.s_[top : top + rows, :, :3] for top in range(0, height, rows)):
            color = move(image[band], device, np.float64)
            difference = color - judge.image[band]
            known = xp.isfinite(difference)
            squared = judge.planes["error"][band] + xp.where(known, difference, 0) ** 2
            if relative:
                squared /= xp.where(known, color, 0) ** 2 + RELATIVE_FLOOR
            error[band[:2]] = squared.mean(2).clip(0, np.finfo(np.float32).max)
        return error
