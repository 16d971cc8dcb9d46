"""The refiner's features, and what it makes of its outputs. Each kernel takes a band of rows."""

from typing import Any

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.core.progress import Report, portion
from bcdpy.learned import constants
from bcdpy.learned.constants import KERNELS, KNEE
from bcdpy.learned.cpu.formulas import (
    LEAST_LOG,
    albedo_of,
    asinh,
    clamp,
    compress,
    decorrelation,
    detail,
    log_guide_deviation,
    make_as_grey_as,
    normal_of,
    other_two,
    relative_deviation,
    sigmoid,
    with_sign,
)
from bcdpy.learned.cpu.parts import in_parts
from bcdpy.learned.cpu.planes import (
    Mirror,
    bands,
    box,
    boxed,
    empty_planes,
    empty_run,
    mirror_out,
    read_blocks,
    read_image,
    read_plane,
    repeat_border,
    write_blocks,
    write_image,
    write_plane,
)
from bcdpy.learned.cpu.products import Matrices, multiply, scratch
from bcdpy.learned.cpu.unet import all_but_last, empty_blocks, first_feature, unet_of
from bcdpy.learned.networks import WELL_MEASURED
from bcdpy.runtime.cpu.jit import kernel, leaf
from bcdpy.runtime.cpu.lanes import LANES, exp, if_positive, load, log, splat, sqrt, store
from bcdpy.runtime.cpu.memory import empty, read_only

_TEXTURE, _FEATURES = 16, 28  # the feature that the correction adds, and how many there are
_MIX, _TAPS = 3, 4  # outputs, after the shift
_GATE, _CARRY, _TEXTURE_GAIN, _DOUBT, _OUTPUTS = range(_TAPS + 8 * KERNELS, _TAPS + 8 * KERNELS + 5)
_OWN, _RELATIVE, _LOST = range(3)  # planes that are averaged over windows


def refine(
    network: str, level: Level, batches: Array, first: Array, origin: tuple[int, int], report: Report
) -> tuple[Array, Array]:
    unet, mirror = unet_of(network), mirror_out(level.color, origin)
    level, batches, first = Level(*map(read_only, level)), read_only(batches), read_only(first)
    rows, start = bands(len(mirror.rows)), first_feature(unet)

    seen, windows = empty_planes(mirror, 9), empty_planes(mirror, 3)
    in_parts(_look, rows, portion(report, 0, 0.02), seen, windows, level, first, mirror)
    windows = boxed(boxed(windows, 1, portion(report, 0.02, 0.025)), 2, portion(report, 0.025, 0.03))
    blocks = empty_blocks(unet, len(mirror.rows), len(mirror.columns))
    in_parts(_features, rows, portion(report, 0.03, 0.1), blocks, start, seen, windows, level, batches, first, mirror)
    del seen

    all_but_last(unet, blocks, portion(report, 0.1, 0.72))

    image, sizes, negatives, surface = planes = [empty_planes(mirror, 3) for _ in range(4)]
    in_parts(_mix, rows, portion(report, 0.72, 0.86), *planes, blocks, start, unet["last"], level, first, mirror)
    del planes
    smoothed, smoothing = np.empty_like(image), portion(report, 0.86, 0.98)
    for index in range(KERNELS):
        one_kernel = portion(smoothing, index / KERNELS, (index + 1) / KERNELS)
        in_parts(_smooth, rows, one_kernel, smoothed, image, blocks, index, sizes, surface, windows)
        image, smoothed = smoothed, image
    del smoothed, sizes, surface

    result, doubt = empty(first.shape, 3), empty(first.shape, 1)
    inputs = image, blocks, negatives, windows, level, batches, mirror
    in_parts(_finish, rows, portion(report, 0.98, 1), result, doubt, *inputs)
    return result, doubt


@leaf
def _own(noise: Array) -> Any:
    """A pixel's mean variance."""
    return (max(load(noise, 0), 0) + max(load(noise, 1), 0) + max(load(noise, 2), 0)) * (1 / 3)


@leaf
def _unit(windows: Array, y: int, x: int) -> Any:
    return max(sqrt(read_plane(windows, y, x, _RELATIVE)), constants.SMALLEST_UNIT)


@kernel
def _look(top: int, bottom: int, seen: Array, windows: Array, level: Level, estimate: Array, mirror: Mirror) -> None:
    """The planes whose detail is a feature (the start, the albedo's logarithm, the normal), and those for windows."""
    color, noise, guides, first = empty_run(3), empty_run(3), empty_run(7), empty_run(3)
    for y in range(top, bottom):
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, level.color, mirror, y, x)
            read_image(noise, level.noise, mirror, y, x)
            read_image(guides, level.guides, mirror, y, x)
            read_image(first, estimate, mirror, y, x)
            squares = lost = splat(0)
            for c in range(3):
                write_plane(seen, y, x, c, compress(load(first, c)))
                write_plane(seen, y, x, 3 + c, log(albedo_of(guides, c) + constants.ALBEDO_FLOOR))
                write_plane(seen, y, x, 6 + c, normal_of(guides, c))
                relative = relative_deviation(noise, first, c)
                squares += relative * relative
                lost += load(color, c) - load(first, c)
            write_plane(windows, y, x, _OWN, _own(noise))
            write_plane(windows, y, x, _RELATIVE, squares * (1 / 3))
            write_plane(windows, y, x, _LOST, lost * (1 / 3))
        repeat_border(seen, y)
        repeat_border(windows, y)


@leaf
def _mean_decorrelation(noise: Array, first: Array) -> Any:
    total = weights = splat(0)
    for c in range(3):
        a, b = other_two(c)
        pair = relative_deviation(noise, first, a) * relative_deviation(noise, first, b)
        total += pair * decorrelation(noise, c)
        weights += pair
    return total / (weights + constants.PAIRS_FLOOR)


@kernel
def _features(
    top: int,
    bottom: int,
    blocks: Array,
    start: int,
    seen: Array,
    windows: Array,
    level: Level,
    batches: Array,
    estimate: Array,
    mirror: Mirror,
) -> None:
    color, noise, guides, count, first = empty_run(3), empty_run(6), empty_run(8), empty_run(1), empty_run(3)
    features = empty_run(_FEATURES)
    for y in range(top, bottom):
        row = blocks[y // 2]
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, level.color, mirror, y, x)
            read_image(noise, level.noise, mirror, y, x)
            read_image(guides, level.guides, mirror, y, x)
            read_image(count, batches, mirror, y, x)
            read_image(first, estimate, mirror, y, x)
            unit, local, bends = _unit(windows, y, x), sqrt(read_plane(windows, y, x, _OWN)), splat(0)
            for c in range(3):
                compressed = read_plane(seen, y, x, c)
                store(features, c, 0.5 * compressed - 1)
                store(features, 3 + c, asinh((compress(load(color, c)) - compressed) / unit))
                store(features, 6 + c, detail(seen, y, x, c, 0.5 * unit))
                store(features, 9 + c, asinh(relative_deviation(noise, first, c) / unit) - 0.7)
                store(features, 13 + c, 2 * albedo_of(guides, c) - 1)
                store(features, _TEXTURE + c, detail(seen, y, x, 3 + c, unit + constants.TEXTURE_FLOOR))
                store(features, 19 + c, normal_of(guides, c))
                bends += abs(detail(seen, y, x, 6 + c, constants.NORMAL_DETAIL))
            store(features, 12, 0.5 * log(unit + constants.UNIT_FLOOR) + 1)
            for guide in range(2):
                store(features, 22 + guide, 0.3 * log_guide_deviation(guides, guide) + 1.3)
            store(features, 24, bends * (1 / 3) - 0.5)
            store(features, 25, 2 / sqrt(load(count, 0)) - 1)
            store(features, 26, 2 * sqrt(_mean_decorrelation(noise, first) + constants.DECORRELATION_FLOOR) - 0.5)
            store(features, 27, asinh(4 * read_plane(windows, y, x, _LOST) / (local + constants.LOCAL_FLOOR)))
            write_blocks(row, start, y, x, features)


@kernel
def _mix(
    top: int,
    bottom: int,
    image: Array,
    sizes: Array,
    negatives: Array,
    surface: Array,
    blocks: Array,
    start: int,
    last: Matrices,
    level: Level,
    estimate: Array,
    mirror: Mirror,
) -> None:
    """Runs the last layer, and mixes the input back into the first estimate.

    The outputs take the blocks' place, so the texture is added to the shift here. Later kernels read `sizes`, which is
    |first|, and the neighbours of `negatives`, the input's part below zero, and of `surface`, the albedo and its floor.
    """
    color, guides, first, shift, texture = empty_run(3), empty_run(3), empty_run(3), empty_run(3), empty_run(3)
    mix, gate, gain, outputs = empty_run(1), empty_run(1), empty_run(1), scratch(blocks.shape[1], 4 * _OUTPUTS)
    for pair in range(top // 2, bottom // 2):
        row = blocks[pair]
        multiply(outputs, row, len(row), last, 0)
        for y in range(2 * pair, 2 * pair + 2):
            for x in range(0, len(mirror.columns), LANES):
                read_image(color, level.color, mirror, y, x)
                read_image(guides, level.guides, mirror, y, x)
                read_image(first, estimate, mirror, y, x)
                read_blocks(mix, outputs, 4 * _MIX, y, x)
                share = sigmoid(2 * load(mix, 0) - 3)
                for c in range(3):
                    write_plane(image, y, x, c, load(first, c) + share * (load(color, c) - load(first, c)))
                    write_plane(sizes, y, x, c, abs(load(first, c)))
                    write_plane(negatives, y, x, c, min(load(color, c), 0))
                    write_plane(surface, y, x, c, albedo_of(guides, c) + constants.ALBEDO_FLOOR)

                read_blocks(shift, outputs, 0, y, x)
                read_blocks(gate, outputs, 4 * _GATE, y, x)
                read_blocks(gain, outputs, 4 * _TEXTURE_GAIN, y, x)
                read_blocks(texture, row, start + 4 * _TEXTURE, y, x)
                opening = 2 * sigmoid(2 * load(gate, 0))
                for c in range(3):
                    store(shift, c, opening * load(shift, c) + load(gain, 0) * load(texture, c))
                write_blocks(outputs, 0, y, x, shift)
            for planes in (image, negatives, surface):
                repeat_border(planes, y)
        for block in range(len(row)):
            for c in range(0, 4 * _OUTPUTS, LANES):
                store(row, (block, c), load(outputs, (block, c)))


@kernel
def _smooth(
    top: int, bottom: int, out: Array, image: Array, outputs: Array, index: int, sizes: Array, surface: Array,
    windows: Array,
) -> None:  # fmt: skip
    """One of the kernels. It has eight predicted weights, and a weight of 1 in the centre."""
    weights, carry, means, changes, step = empty_run(8), empty_run(1), empty_run(3), empty_run(3), 1 << index
    for y in range(top, bottom):
        row = outputs[y // 2]
        for x in range(0, 2 * len(row), LANES):
            read_blocks(weights, row, 4 * (_TAPS + 8 * index), y, x)
            offset, total = log(_unit(windows, y, x) + constants.TAP_UNIT_FLOOR) - (4 + index), splat(1)
            for tap in range(8):
                store(weights, tap, exp(clamp(3 * load(weights, tap) + offset, LEAST_LOG, constants.LARGEST_LOG_TAP)))
                total += load(weights, tap)
            floor = sqrt(read_plane(windows, y, x, _OWN)) + KNEE
            for c in range(3):
                plain = carried = read_plane(image, y, x, c)
                own = read_plane(surface, y, x, c)
                limit = constants.BRIGHTEST_TAP * (read_plane(sizes, y, x, c) + floor)
                for tap in range(8):
                    down, across = divmod(tap + (tap >= 4), 3)
                    v, u = y + (down - 1) * step, x + (across - 1) * step
                    value, ratio = read_plane(image, v, u, c), own / read_plane(surface, v, u, c)
                    plain += load(weights, tap) * clamp(value, 0 - limit, limit)
                    carried += load(weights, tap) * clamp(value * ratio, 0 - limit, limit)
                store(means, c, plain / total)
                store(changes, c, (carried - plain) / total)
            make_as_grey_as(means, changes)
            read_blocks(carry, row, 4 * _CARRY, y, x)
            share = sigmoid(2 * load(carry, 0))
            for c in range(3):
                write_plane(out, y, x, c, load(means, c) + share * load(changes, c))
        repeat_border(out, y)


@leaf
def _brighten(color: Any, step: Any) -> Any:
    """The colour moved by a step in compressed units, with the slope that compression has there."""
    growth = exp(clamp(with_sign(step, color), LEAST_LOG, constants.LARGEST_STEP)) - 1
    return color + with_sign((abs(color) + KNEE) * growth, color)


@leaf
def _leeway(color: Array, noise: Array, count: Array, local: Any) -> Any:
    red, green, blue = load(color, 0), load(color, 1), load(color, 2)
    light, own = sqrt((red * red + green * green + blue * blue) * (1 / 3)), sqrt(_own(noise))
    is_lamp = min(light - constants.LAMP, constants.LAMP_NOISE * light - own)
    is_lamp = if_positive(WELL_MEASURED - load(count, 0), 0, is_lamp)
    usual = constants.OWN_LEEWAY * own + constants.LOCAL_LEEWAY * local
    return if_positive(is_lamp, constants.LAMP_LEEWAY * own, usual)


@kernel
def _finish(
    top: int,
    bottom: int,
    result: Array,
    doubts: Array,
    smoothed: Array,
    outputs: Array,
    negatives: Array,
    windows: Array,
    level: Level,
    batches: Array,
    mirror: Mirror,
) -> None:
    """Adds the correction, and keeps each pixel within its leeway."""
    color, noise, image, shift = empty_run(3), empty_run(3), empty_run(3), empty_run(3)
    count, doubt = empty_run(1), empty_run(1)
    for y in range(top, bottom):
        row = outputs[y // 2]
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, level.color, mirror, y, x)
            read_image(noise, level.noise, mirror, y, x)
            read_image(count, batches, mirror, y, x)
            read_blocks(shift, row, 0, y, x)
            read_blocks(doubt, row, 4 * _DOUBT, y, x)
            for c in range(3):
                store(image, c, read_plane(smoothed, y, x, c))
            make_as_grey_as(image, shift)
            unit, leeway = _unit(windows, y, x), _leeway(color, noise, count, sqrt(read_plane(windows, y, x, _OWN)))
            for c in range(3):
                given, value = load(color, c), _brighten(load(image, c), 0.25 * unit * load(shift, c))
                value = if_positive(0 - box(negatives, y, x, c, 1), value, max(value, 0))  # No negatives from none.
                store(image, c, if_positive(leeway, clamp(value, given - leeway, given + leeway), given))
            log_doubt = clamp(2 * load(doubt, 0) - 4, LEAST_LOG, constants.LARGEST_LOG_DOUBT)
            store(doubt, 0, exp(log_doubt) * sqrt(read_plane(windows, y, x, _RELATIVE)))
            write_image(result, mirror, y, x, image)
            write_image(doubts, mirror, y, x, doubt)
