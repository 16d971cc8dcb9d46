"""One of the refiner's predicted kernels. It has eight predicted weights, and a weight of 1 in the centre."""

from typing import Any

from bcdpy.core.arrays import Array
from bcdpy.learned import constants
from bcdpy.learned.constants import KNEE, LIKENESS, PART
from bcdpy.learned.cpu.formulas import LEAST_LOG, clamp, make_as_grey_as, sigmoid
from bcdpy.learned.cpu.planes import Mirror, empty_run, read_blocks, read_image, read_plane, repeat_border, write_plane
from bcdpy.learned.cpu.products import Matrices, scratch
from bcdpy.learned.cpu.unet import predict
from bcdpy.runtime.cpu.jit import kernel, leaf
from bcdpy.runtime.cpu.lanes import LANES, exp, load, log, splat, sqrt, store

VARIANCE, RELATIVE, LOST = range(3)  # the planes of means over each pixel's window
_TAPS = 8
_CARRY, _BY_BRIGHTNESS, _BY_ALBEDO, _BY_LIKENESS = range(_TAPS, PART)  # outputs, after the taps' logits


@leaf
def unit_at(windows: Array, y: int, x: int) -> Any:
    return max(sqrt(read_plane(windows, y, x, RELATIVE)), constants.SMALLEST_UNIT)


@leaf
def _place(tap: int, step: int, y: int, x: int) -> tuple[int, int]:
    down, across = divmod(tap + (tap >= _TAPS // 2), 3)
    return y + (down - 1) * step, x + (across - 1) * step


@leaf
def _strictness(outputs: Array, which: int) -> Any:
    return exp(clamp(2 * load(outputs, which) - 2, LEAST_LOG, constants.LARGEST_LOG_STRICTNESS))


@leaf
def _brightness(image: Array, y: int, x: int) -> Any:
    return (read_plane(image, y, x, 0) + read_plane(image, y, x, 1) + read_plane(image, y, x, 2)) * (1 / 3)


@leaf
def _surface_distances(surface: Array, y: int, x: int, v: int, u: int) -> tuple[Any, Any]:
    """In albedo, and in likeness."""
    apart = together = unlike = splat(0)
    for c in range(3):
        own, other = read_plane(surface, y, x, c), read_plane(surface, v, u, c)
        apart += abs(other - own)
        together += other + own
    for c in range(3, 3 + LIKENESS):
        difference = read_plane(surface, v, u, c) - read_plane(surface, y, x, c)
        unlike += difference * difference
    return apart / together, unlike


@leaf
def _weigh(
    weights: Array, outputs: Array, image: Array, surface: Array, unit: Any, level: int, step: int, y: int, x: int
) -> Any:
    """Returns the weights' sum, with the centre's."""
    by_brightness = _strictness(outputs, _BY_BRIGHTNESS) / (unit + constants.UNIT_FLOOR)
    by_albedo, by_likeness = _strictness(outputs, _BY_ALBEDO), _strictness(outputs, _BY_LIKENESS)
    own, offset, total = _brightness(image, y, x), log(unit + constants.TAP_UNIT_FLOOR) - (4 + level), splat(1)
    for tap in range(_TAPS):
        v, u = _place(tap, step, y, x)
        other, (in_albedo, in_likeness) = _brightness(image, v, u), _surface_distances(surface, y, x, v, u)
        in_brightness = abs(other - own) / (abs(other) + abs(own) + KNEE)
        distance = by_brightness * in_brightness + by_albedo * in_albedo + by_likeness * in_likeness
        logit = 3 * load(outputs, tap) + offset - distance
        store(weights, tap, exp(clamp(logit, LEAST_LOG, constants.LARGEST_LOG_TAP)))
        total += load(weights, tap)
    return total


@kernel
def smooth(
    top: int, bottom: int, out: Array, image: Array, blocks: Array, last: Matrices, level: int, step: int,
    surface: Array, windows: Array, estimate: Array, mirror: Mirror,
) -> None:  # fmt: skip
    """`surface` has the albedo plus its floor, and the likeness. `estimate` is the first one."""
    outputs, weights, first = empty_run(PART), empty_run(_TAPS), empty_run(3)
    means, changes, row = empty_run(3), empty_run(3), scratch(blocks.shape[1], 4 * PART)
    for y in range(top, bottom):
        predict(row, blocks, last, y)
        for x in range(0, len(mirror.columns), LANES):
            read_blocks(outputs, row, 0, y, x)
            read_image(first, estimate, mirror, y, x)
            total = _weigh(weights, outputs, image, surface, unit_at(windows, y, x), level, step, y, x)
            floor = sqrt(read_plane(windows, y, x, VARIANCE)) + KNEE
            for c in range(3):
                plain = carried = read_plane(image, y, x, c)
                own, limit = read_plane(surface, y, x, c), constants.BRIGHTEST_TAP * (abs(load(first, c)) + floor)
                for tap in range(_TAPS):
                    v, u = _place(tap, step, y, x)
                    value, ratio = read_plane(image, v, u, c), own / read_plane(surface, v, u, c)
                    plain += load(weights, tap) * clamp(value, 0 - limit, limit)
                    carried += load(weights, tap) * clamp(value * ratio, 0 - limit, limit)
                store(means, c, plain / total)
                store(changes, c, (carried - plain) / total)
            make_as_grey_as(means, changes)
            carry = sigmoid(2 * load(outputs, _CARRY))
            for c in range(3):
                write_plane(out, y, x, c, load(means, c) + carry * load(changes, c))
        repeat_border(out, y)
