"""Estimates the error that denoising left, from the statistics and the result alone.

A denoiser removes noise by averaging, so it leaves the most where the input was noisy and the result has detail, which
gave it little to average. The estimate is noise^(2/3) * detail^(1/3), and never more than the noise:

- Noise is measured over a window, because one pixel's variance misses the rare bright paths that its neighbours found.
  It includes the window's mean change, which is light that the denoiser removed or moved. Each pixel takes a share by
  its brightness, so that a lamp's noise does not land on the dark wall beside it.
- Detail is the mean squared step from a pixel of the result to its four neighbours.

The constants are fitted to the guided method at strength 1. benchmarks/adaptive.py scores them.
"""

from bcdpy.arrays import Array, adopt, move
from bcdpy.devices import backend
from bcdpy.errors import ArgumentError
from bcdpy.statistics import Statistics

GAIN = 0.15
CHANGE_WEIGHT = 30.0  # of the window's squared mean change, beside the variance
LEAST_DETAIL = 1e-4  # as a share of the noise: even a flat result is not exact
RELATIVE_FLOOR = 0.01  # relMSE's usual one, added to the squared colour
LARGEST_VALUE = 1e15  # Its square has to be a float32, with room to spare.
_WINDOW = 11

# The clues of a pixel: for each colour its noise as a deviation, its change and its brightness; then 1 if it has
# samples and finite values. Otherwise all are 0.
DEVIATION, CHANGE, BRIGHTNESS, KNOWN, CLUES = 0, 3, 6, 9, 10


def estimate_error(stats: Statistics, image: Array, *, relative: bool = False) -> Array:
    """Return each pixel's expected squared error after denoising, averaged over R, G and B: float32 (height, width).

    It is computed and returned where the statistics are, NumPy or CuPy. It is finite, and 0 where no pixel within five
    has samples. Any number of threads may call this at once.

    Args:
        stats: what was denoised. Where they hold no variance, what the denoiser removed stands for the noise.
        image: the result of `denoise`, (height, width, 3|4). Alpha is ignored.
        relative: divide each colour's error by its square plus 0.01, as relMSE does. That is closer to what the eye
            sees, if the image is exposed for display.
    """
    if not isinstance(stats, Statistics):
        raise ArgumentError(f"stats must be Statistics, from an Accumulator or a file, got {type(stats).__name__}")
    image = adopt(image, "image")
    if image.shape not in (stats.mean.shape, (*stats.count.shape, 4)):
        raise ArgumentError(f"image must be ({stats.height}, {stats.width}, 3|4) as stats are, got {image.shape}")
    if image.dtype.kind != "f":
        raise ArgumentError(f"image must hold linear floats, got {image.dtype}")

    kernels, box = backend(stats.device, "error_map"), backend(stats.device, "blur").box
    with backend(stats.device, "runtime").working_on(stats.mean, None):
        image = move(image, stats.device)
        return kernels.weigh_clues(box(kernels.gather_clues(stats, image), _WINDOW), image, bool(relative))
