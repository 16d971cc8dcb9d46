"""What the gauge and the refiner both compute, on lanes and runs. The names are those of training/networks.py."""

from typing import Any

from bcdpy.core.arrays import Array
from bcdpy.learned.constants import DEVIATION_FLOOR, GREY_WITHIN, KNEE, LARGEST_COMPRESSED, LARGEST_DEVIATION
from bcdpy.learned.cpu.planes import box, read_plane
from bcdpy.runtime.cpu.jit import leaf
from bcdpy.runtime.cpu.lanes import exp, if_positive, load, log, sqrt, store

ALBEDO, NORMAL, GUIDE_NOISE = 0, 4, 3  # channels of the guides. Each guide's noise is that far behind its first.
LEAST_LOG = -60.0  # Anything smaller is lost in a sum with 1, and would lead to slow denormal numbers.
_LEAST_PAIR = 1e-36  # Dividing by less could overflow.


@leaf
def clamp(value: Any, least: Any, most: Any) -> Any:
    return min(max(value, least), most)


@leaf
def with_sign(size: Any, sign: Any) -> Any:
    return if_positive(0 - sign, 0 - size, size)


@leaf
def sigmoid(value: Any) -> Any:
    return 1 / (1 + exp(clamp(0 - value, LEAST_LOG, -LEAST_LOG)))


@leaf
def asinh(value: Any) -> Any:
    return with_sign(log(abs(value) + sqrt(value * value + 1)), value)


@leaf
def compress(color: Any) -> Any:
    return with_sign(log(1 + abs(color) * (1 / KNEE)), color)


@leaf
def brightness(compressed: Any) -> Any:
    return 0.5 * clamp(compressed, -LARGEST_COMPRESSED, LARGEST_COMPRESSED) - 1


@leaf
def detail(planes: Array, y: int, x: int, c: int, unit: Any) -> Any:
    return asinh((read_plane(planes, y, x, c) - box(planes, y, x, c, 1)) / unit)


@leaf
def albedo_of(guides: Array, c: int) -> Any:
    return clamp(load(guides, ALBEDO + c), 0, 1)


@leaf
def normal_of(guides: Array, c: int) -> Any:
    return clamp(load(guides, NORMAL + c), -1, 1)


@leaf
def deviation_of(variances: Array, c: int) -> Any:
    return sqrt(max(load(variances, c), 0))


@leaf
def relative_deviation(noise: Array, color: Array, c: int) -> Any:
    return min(deviation_of(noise, c) / (abs(load(color, c)) + KNEE), LARGEST_DEVIATION)


@leaf
def log_guide_deviation(guides: Array, guide: int) -> Any:
    """Of the albedo at 0, and of the normal at 1."""
    return log(min(deviation_of(guides, guide * NORMAL + GUIDE_NOISE), LARGEST_DEVIATION) + DEVIATION_FLOOR)


@leaf
def other_two(c: int) -> tuple[int, int]:
    """The channels of gb, rb and rg."""
    return (c + 1) % 3, (c + 2) % 3


@leaf
def decorrelation(noise: Array, c: int) -> Any:
    """1 less the correlation of the other two channels' noise, or 1 where either has none."""
    a, b = other_two(c)
    pair = deviation_of(noise, a) * deviation_of(noise, b)
    return 1 - if_positive(pair, clamp(load(noise, 3 + c) / max(pair, _LEAST_PAIR), -1, 1), 0)


@leaf
def make_as_grey_as(color: Array, outputs: Array) -> None:
    """Makes the first three outputs equal where the colour's channels are."""
    red, green, blue = load(color, 0), load(color, 1), load(color, 2)
    most, least = max(max(red, green), blue), min(min(red, green), blue)
    # Fused multiplications may round the two logarithms differently, so exact grey is tested for.
    share = if_positive(most - least, min((compress(most) - compress(least)) * (1 / GREY_WITHIN), 1), 0)
    mean = (load(outputs, 0) + load(outputs, 1) + load(outputs, 2)) * (1 / 3)
    for c in range(3):
        store(outputs, c, mean + share * share * (load(outputs, c) - mean))
