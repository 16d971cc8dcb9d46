"""The gauge's features, and what it makes of its outputs. Each kernel takes a band of rows."""

from typing import Any

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.core.progress import Report, portion
from bcdpy.learned.constants import (
    ALBEDO_DETAIL,
    COLOR_DETAIL,
    DEVIATION_FLOOR,
    KNEE,
    LARGEST_LOG_DEVIATION,
    NORMAL_DETAIL,
)
from bcdpy.learned.cpu.formulas import (
    GUIDE_NOISE,
    LEAST_LOG,
    NORMAL,
    albedo_of,
    brightness,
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
)
from bcdpy.learned.cpu.parts import in_parts
from bcdpy.learned.cpu.planes import (
    Mirror,
    bands,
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
from bcdpy.runtime.cpu.lanes import LANES, exp, if_positive, load, log, store
from bcdpy.runtime.cpu.memory import read_only

_FEATURES = 24
_APART, _TRUST, _OUTPUTS = 5, 6, 8  # The first five outputs are the logarithms.


def gauge(level: Level, batches: Array, origin: tuple[int, int], report: Report) -> Level:
    unet, mirror = unet_of("gauge"), mirror_out(level.color, origin)
    given, batches, rows = Level(*map(read_only, level)), read_only(batches), bands(len(mirror.rows))
    seen, blocks = empty_planes(mirror, 9), empty_blocks(unet, len(mirror.rows), len(mirror.columns))
    in_parts(_look, rows, portion(report, 0, 0.05), seen, given, mirror)
    in_parts(_features, rows, portion(report, 0.05, 0.15), blocks, first_feature(unet), seen, given, batches, mirror)
    del seen
    all_but_last(unet, blocks, portion(report, 0.15, 0.85))
    noise, guides = np.empty_like(level.noise), np.empty_like(level.guides)
    in_parts(_estimate, rows, portion(report, 0.85, 1), noise, guides, blocks, unet["last"], given, batches, mirror)
    return Level(level.color, noise, guides)


@leaf
def _log_deviation(color: Array, noise: Array, guides: Array, c: int) -> Any:
    """Of the colour's three channels, relative to them, and then of the two guides."""
    return log(relative_deviation(noise, color, c) + DEVIATION_FLOOR) if c < 3 else log_guide_deviation(guides, c - 3)


@kernel
def _look(top: int, bottom: int, seen: Array, level: Level, mirror: Mirror) -> None:
    """The planes whose detail is a feature: the compressed colour, the albedo and the normal."""
    color, guides = empty_run(3), empty_run(8)
    for y in range(top, bottom):
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, level.color, mirror, y, x)
            read_image(guides, level.guides, mirror, y, x)
            for c in range(3):
                write_plane(seen, y, x, c, compress(load(color, c)))
                write_plane(seen, y, x, 3 + c, albedo_of(guides, c))
                write_plane(seen, y, x, 6 + c, normal_of(guides, c))
        repeat_border(seen, y)


@kernel
def _features(
    top: int, bottom: int, blocks: Array, start: int, seen: Array, level: Level, batches: Array, mirror: Mirror
) -> None:
    color, noise, guides, count, features = empty_run(3), empty_run(3), empty_run(8), empty_run(1), empty_run(_FEATURES)
    for y in range(top, bottom):
        row = blocks[y // 2]
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, level.color, mirror, y, x)
            read_image(noise, level.noise, mirror, y, x)
            read_image(guides, level.guides, mirror, y, x)
            read_image(count, batches, mirror, y, x)
            for c in range(3):
                store(features, c, brightness(read_plane(seen, y, x, c)))
                store(features, 3 + c, 0.5 * detail(seen, y, x, c, COLOR_DETAIL))
                store(features, 6 + c, 2 * albedo_of(guides, c) - 1)
                store(features, 9 + c, 0.5 * detail(seen, y, x, 3 + c, ALBEDO_DETAIL))
                store(features, 12 + c, normal_of(guides, c))
                store(features, 15 + c, 0.5 * detail(seen, y, x, 6 + c, NORMAL_DETAIL))
            for c in range(5):
                measured = _log_deviation(color, noise, guides, c)
                store(features, 18 + c, if_positive(load(count, 0) - 1, 0.5 * measured + 1.5, 0))
            store(features, 23, 2 / load(count, 0) - 1)
            write_blocks(row, start, y, x, features)


@leaf
def _replace_noise(noise: Array, guides: Array, outputs: Array, color: Array, batches: Any) -> None:
    """Each estimate lies between a prediction and the measurement. The outputs serve as scratch."""
    known, rough = batches - 1, WELL_MEASURED - batches
    in_logs = if_positive(known, sigmoid(2 * load(outputs, _TRUST) - 2), 0)
    in_decorrelation = if_positive(known, sigmoid(2 * load(outputs, _TRUST + 1) - 2), 0)
    apart = sigmoid(2 * load(outputs, _APART) - 2)
    make_as_grey_as(color, outputs)
    for c in range(5):
        logs = 2 * load(outputs, c) - 3
        logs += in_logs * (_log_deviation(color, noise, guides, c) - logs)
        deviation = max(exp(clamp(logs, LEAST_LOG, LARGEST_LOG_DEVIATION)) - DEVIATION_FLOOR, 0)
        store(outputs, c, deviation * (abs(load(color, c)) + KNEE) if c < 3 else deviation)
    for c in range(3):
        (a, b), correlation = other_two(c), 1 - apart - in_decorrelation * (decorrelation(noise, c) - apart)
        store(noise, 3 + c, if_positive(rough, load(outputs, a) * load(outputs, b) * correlation, load(noise, 3 + c)))
    for c in range(3):
        store(noise, c, if_positive(rough, load(outputs, c) * load(outputs, c), load(noise, c)))
    for guide in range(2):
        at, deviation = guide * NORMAL + GUIDE_NOISE, load(outputs, 3 + guide)
        store(guides, at, if_positive(rough, deviation * deviation, load(guides, at)))


@kernel
def _estimate(
    top: int,
    bottom: int,
    new_noise: Array,
    new_guides: Array,
    blocks: Array,
    last: Matrices,
    level: Level,
    batches: Array,
    mirror: Mirror,
) -> None:
    color, noise, guides, count, outputs = empty_run(3), empty_run(6), empty_run(8), empty_run(1), empty_run(_OUTPUTS)
    row = scratch(blocks.shape[1], 4 * _OUTPUTS)
    for y in range(top, bottom):
        if y % 2 == 0:
            multiply(row, blocks[y // 2], len(row), last, 0)
        for x in range(0, len(mirror.columns), LANES):
            read_image(color, level.color, mirror, y, x)
            read_image(noise, level.noise, mirror, y, x)
            read_image(guides, level.guides, mirror, y, x)
            read_image(count, batches, mirror, y, x)
            read_blocks(outputs, row, 0, y, x)
            _replace_noise(noise, guides, outputs, color, load(count, 0))
            write_image(new_noise, mirror, y, x, noise)
            write_image(new_guides, mirror, y, x, guides)
