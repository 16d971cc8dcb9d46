"""The refiner's features, and what it makes of its outputs. Each kernel takes a band of rows."""

from typing import Any

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.core.progress import Report, portion
from bcdpy.learned import constants
from bcdpy.learned.constants import KNEE, LIKENESS, PART
from bcdpy.learned.cpu.formulas import (
    LEAST_LOG,
    albedo_of,
    asinh,
    brightness,
    clamp,
    compress,
    detail,
    log_guide_deviation,
    make_as_grey_as,
    normal_of,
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
from bcdpy.learned.cpu.products import Matrices, scratch
from bcdpy.learned.cpu.smoothing import LOST, RELATIVE, VARIANCE, smooth, unit_at
from bcdpy.learned.cpu.unet import all_but_last, empty_blocks, first_feature, last_in_parts, predict, unet_of
from bcdpy.learned.networks import KERNEL_STEPS, WELL_MEASURED
from bcdpy.runtime.cpu.jit import kernel, leaf
from bcdpy.runtime.cpu.lanes import LANES, exp, if_positive, load, log, splat, sqrt, store
from bcdpy.runtime.cpu.memory import empty, read_only

_TEXTURE, _FEATURES = 16, 28  # the feature that the correction adds, and how many there are
_GATE, _TEXTURE_GAIN, _DOUBT, _MIX, _LIKENESS = range(3, 8)  # of the pixel's own outputs, after the shift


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

    all_but_last(unet, blocks, portion(report, 0.1, 0.65))

    (own, *kernels), smoothing = last_in_parts(unet, PART), portion(report, 0.7, 0.95)
    image, surface = empty_planes(mirror, 3), empty_planes(mirror, 3 + LIKENESS)
    in_parts(_mix, rows, portion(report, 0.65, 0.7), image, surface, blocks, own, level, first, mirror)
    spare = np.empty_like(image)
    for index, (last, step) in enumerate(zip(kernels, KERNEL_STEPS, strict=True)):
        share = portion(smoothing, index / len(kernels), (index + 1) / len(kernels))
        in_parts(smooth, rows, share, spare, image, blocks, last, index, step, surface, windows, first, mirror)
        image, spare = spare, image
    del surface

    in_parts(_find_negatives, rows, portion(report, 0.95, 0.96), spare, level.color, mirror)
    result, doubt = empty(first.shape, 3), empty(first.shape, 1)
    inputs = image, blocks, start, own, spare, windows, level, batches, mirror
    in_parts(_finish, rows, portion(report, 0.96, 1), result, doubt, *inputs)
    return result, doubt


@leaf
def _own(noise: Array) -> Any:
    """A pixel's mean variance."""
    return (max(load(noise, 0), 0) + max(load(noise, 1), 0) + max(load(noise, 2), 0)) * (1 / 3)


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
            write_plane(windows, y, x, VARIANCE, _own(noise))
            write_plane(windows, y, x, RELATIVE, squares * (1 / 3))
            write_plane(windows, y, x, LOST, lost * (1 / 3))
        repeat_border(seen, y)
        repeat_border(windows, y)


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
    color, noise, guides, count, first = empty_run(3), empty_run(3), empty_run(8), empty_run(1), empty_run(3)
    features = empty_run(_FEATURES)
    for y in range(top, bottom):
        row = blocks[y // 2]
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, level.color, mirror, y, x)
            read_image(noise, level.noise, mirror, y, x)
            read_image(guides, level.guides, mirror, y, x)
            read_image(count, batches, mirror, y, x)
            read_image(first, estimate, mirror, y, x)
            unit, local = unit_at(windows, y, x), sqrt(read_plane(windows, y, x, VARIANCE))
            bends = squares = agreement = splat(0)
            for c in range(3):
                compressed = read_plane(seen, y, x, c)
                removed, kept = asinh((compress(load(color, c)) - compressed) / unit), detail(seen, y, x, c, 0.5 * unit)
                texture = detail(seen, y, x, 3 + c, unit + constants.TEXTURE_FLOOR)
                store(features, c, brightness(compressed))
                store(features, 3 + c, removed)
                store(features, 6 + c, kept)
                store(features, 9 + c, asinh(relative_deviation(noise, first, c) / unit) - 0.7)
                store(features, 13 + c, 2 * albedo_of(guides, c) - 1)
                store(features, _TEXTURE + c, texture)
                store(features, 19 + c, normal_of(guides, c))
                bends += abs(detail(seen, y, x, 6 + c, constants.NORMAL_DETAIL))
                squares += texture * texture
                agreement += (2 * removed + kept - texture) * texture
            store(features, 12, 0.5 * log(unit + constants.UNIT_FLOOR) + 1)
            for guide in range(2):
                store(features, 22 + guide, 0.3 * log_guide_deviation(guides, guide) + 1.3)
            store(features, 24, bends * (1 / 3) - 0.5)
            store(features, 25, 2 / sqrt(load(count, 0)) - 1)
            store(features, 26, agreement * (1 / 3) / (sqrt(squares * (1 / 3)) + constants.FAINT_TEXTURE))
            store(features, 27, asinh(4 * read_plane(windows, y, x, LOST) / (local + constants.LOCAL_FLOOR)))
            write_blocks(row, start, y, x, features)


@kernel
def _mix(
    top: int, bottom: int, image: Array, surface: Array, blocks: Array, last: Matrices, level: Level, estimate: Array,
    mirror: Mirror,
) -> None:  # fmt: skip
    """Mixes the input back into the first estimate. `surface` gets the albedo plus its floor, and the likeness."""
    color, guides, first, mix, likeness = empty_run(3), empty_run(3), empty_run(3), empty_run(1), empty_run(LIKENESS)
    outputs = scratch(blocks.shape[1], 4 * PART)
    for y in range(top, bottom):
        predict(outputs, blocks, last, y)
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, level.color, mirror, y, x)
            read_image(guides, level.guides, mirror, y, x)
            read_image(first, estimate, mirror, y, x)
            read_blocks(mix, outputs, 4 * _MIX, y, x)
            read_blocks(likeness, outputs, 4 * _LIKENESS, y, x)
            share = sigmoid(2 * load(mix, 0) - 3)
            for c in range(3):
                write_plane(image, y, x, c, load(first, c) + share * (load(color, c) - load(first, c)))
                write_plane(surface, y, x, c, albedo_of(guides, c) + constants.ALBEDO_FLOOR)
            for c in range(LIKENESS):
                write_plane(surface, y, x, 3 + c, load(likeness, c))
        repeat_border(image, y)
        repeat_border(surface, y)


@kernel
def _find_negatives(top: int, bottom: int, negatives: Array, image: Array, mirror: Mirror) -> None:
    color = empty_run(3)
    for y in range(top, bottom):
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, image, mirror, y, x)
            for c in range(3):
                write_plane(negatives, y, x, c, min(load(color, c), 0))
        repeat_border(negatives, y)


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
    blocks: Array,
    start: int,
    last: Matrices,
    negatives: Array,
    windows: Array,
    level: Level,
    batches: Array,
    mirror: Mirror,
) -> None:
    """Adds the correction, and keeps each pixel within its leeway."""
    color, noise, image, shift, texture = empty_run(3), empty_run(3), empty_run(3), empty_run(3), empty_run(3)
    count, doubt, own, outputs = empty_run(1), empty_run(1), empty_run(_MIX), scratch(blocks.shape[1], 4 * PART)
    for y in range(top, bottom):
        predict(outputs, blocks, last, y)
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, level.color, mirror, y, x)
            read_image(noise, level.noise, mirror, y, x)
            read_image(count, batches, mirror, y, x)
            read_blocks(own, outputs, 0, y, x)
            read_blocks(texture, blocks[y // 2], start + 4 * _TEXTURE, y, x)
            opening = 2 * sigmoid(2 * load(own, _GATE))
            for c in range(3):
                store(image, c, read_plane(smoothed, y, x, c))
                store(shift, c, opening * load(own, c) + load(own, _TEXTURE_GAIN) * load(texture, c))
            make_as_grey_as(image, shift)
            unit, local = unit_at(windows, y, x), sqrt(read_plane(windows, y, x, VARIANCE))
            leeway = _leeway(color, noise, count, local)
            for c in range(3):
                given, value = load(color, c), _brighten(load(image, c), 0.25 * unit * load(shift, c))
                value = if_positive(0 - box(negatives, y, x, c, 1), value, max(value, 0))  # No negatives from none.
                store(image, c, if_positive(leeway, clamp(value, given - leeway, given + leeway), given))
            log_doubt = clamp(2 * load(own, _DOUBT) - 4, LEAST_LOG, constants.LARGEST_LOG_DOUBT)
            store(doubt, 0, exp(log_doubt) * sqrt(read_plane(windows, y, x, RELATIVE)))
            write_image(result, mirror, y, x, image)
            write_image(doubts, mirror, y, x, doubt)
