"""The stages that take rare bright samples out of a pixel's colour. Each kernel takes the rows from `top` to `bottom`.

A pixel's own variance tells how much of its colour a few samples brought, which the colour alone cannot.
"""

import math

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.guided.constants import (
    FIREFLY_FLOOR,
    FIREFLY_NEIGHBOURS,
    FIREFLY_RADIUS,
    FIREFLY_RELATIVE_FLOOR,
    FIREFLY_SIDE,
    SHRINK_DARK,
    SHRINK_RADIUS,
    TINY,
    VARIANCE_FLOOR,
)
from bcdpy.guided.tuning import StageTuning
from bcdpy.runtime.cpu.blur import local_ratio
from bcdpy.runtime.cpu.jit import kernel, leaf, unsigned
from bcdpy.runtime.cpu.memory import empty
from bcdpy.runtime.cpu.pixels import median3x3, mirror, sum3
from bcdpy.runtime.cpu.threads import over_rows


def tame_fireflies(level: Level, ceiling: float, tuning: StageTuning) -> tuple[Array, Array, Array]:
    color, noise, aside = (empty(level.color.shape, channels) for channels in (3, 6, 4))
    over_rows(_tame_fireflies, len(color), color, noise, aside, level.color, level.noise, ceiling, tuning)
    return color, noise, aside


def shrink(level: Level, pilot: Array, tuning: StageTuning) -> Array:
    pairs, out = empty(level.color.shape, 2), empty(level.color.shape, 3)
    over_rows(_measure_shrinking, len(out), pairs, level.color, level.noise, pilot, tuning)
    over_rows(_shrink, len(out), out, level.color, level.noise, pilot, local_ratio(pairs, SHRINK_RADIUS), tuning)
    return out


@kernel
def _tame_fireflies(
    top: int, bottom: int, held: Array, held_noise: Array, aside: Array, color: Array, noise: Array, ceiling: float,
    tuning: StageTuning,
) -> None:  # fmt: skip
    height, width, _ = color.shape
    sigma = np.empty((bottom - top + 2 * FIREFLY_RADIUS, width + 2 * FIREFLY_RADIUS), np.float32)
    for row, column in np.ndindex(sigma.shape):
        v, u = mirror(top + row - FIREFLY_RADIUS, height), mirror(column - FIREFLY_RADIUS, width)
        sigma[row, column] = math.sqrt(sum3(noise, v, u) + np.float32(TINY))
    around = np.empty(width, np.float32)
    for y in range(top, bottom):
        for x in range(width):
            around[x] = 0
        for index in range(FIREFLY_SIDE**2):
            for x in range(width if index != FIREFLY_NEIGHBOURS // 2 else 0):
                around[x] += sigma[unsigned(y - top + index // FIREFLY_SIDE), unsigned(x + index % FIREFLY_SIDE)]
        for x in range(width):
            own, keep = sigma[y - top + FIREFLY_RADIUS, x + FIREFLY_RADIUS], 1.0
            median = color[y, x, 0], color[y, x, 1], color[y, x, 2]
            if own > tuning.firefly_excess * around[x] / FIREFLY_NEIGHBOURS:  # Otherwise the median cannot matter.
                median = median3x3(color, y, x, 0), median3x3(color, y, x, 1), median3x3(color, y, x, 2)
                distance = 0.0
                for c in range(3):
                    distance += (color[y, x, c] - median[c]) ** 2
                if distance < tuning.firefly_significance * own**2:
                    by_color = FIREFLY_RELATIVE_FLOOR * abs(median[0] + median[1] + median[2]) / 3
                    usual = around[x] / FIREFLY_NEIGHBOURS + by_color + FIREFLY_FLOOR
                    keep = min(tuning.firefly_excess * usual / own, 1.0)
            red = median[0] + keep * (np.float64(color[y, x, 0]) - median[0])
            green = median[1] + keep * (np.float64(color[y, x, 1]) - median[1])
            blue = median[2] + keep * (np.float64(color[y, x, 2]) - median[2])
            peak = max(abs(red), abs(green), abs(blue))
            share, lost = ceiling / peak if peak > ceiling else 1.0, 0.0
            for c, tamed in enumerate((red, green, blue)):
                held[y, x, c], aside[y, x, c] = tamed * share, tamed * (1 - share)
                lost += color[y, x, c] - tamed
            aside[y, x, 3] = lost
            for c in range(6):
                held_noise[y, x, c] = noise[y, x, c] * (keep * share) ** 2


@leaf
def _shrinkage(noise: Array, pilot: Array, y: int, x: int, tuning: StageTuning) -> float:
    own = tuning.shrink_rate * sum3(noise, y, x)
    return own / (own + pilot[y, x, 3] + VARIANCE_FLOOR)


@kernel
def _measure_shrinking(
    top: int, bottom: int, pairs: Array, color: Array, noise: Array, pilot: Array, tuning: StageTuning
) -> None:
    """The light that shrinking takes from each pixel, and the pilot's."""
    for y in range(top, bottom):
        for x in range(color.shape[1]):
            excess, size = 0.0, SHRINK_DARK
            for c in range(3):
                step = color[y, x, c] - pilot[y, x, c]
                excess += -step if pilot[y, x, c] < 0 else step
                size += abs(pilot[y, x, c])
            weight = 1 / (1 + tuning.shrink_doubt * math.sqrt(pilot[y, x, 3]))
            pairs[y, x, 0], pairs[y, x, 1] = weight * excess * _shrinkage(noise, pilot, y, x, tuning), weight * size


@kernel
def _shrink(
    top: int, bottom: int, out: Array, color: Array, noise: Array, pilot: Array, lost: Array, tuning: StageTuning
) -> None:
    for y in range(top, bottom):
        for x in range(color.shape[1]):
            share = _shrinkage(noise, pilot, y, x, tuning)
            for c in range(3):
                value, target = color[y, x, c], pilot[y, x, c]
                out[y, x, c] = value - share * (value - target) + lost[y, x, 0] * target
