"""Takes the sampling noise out of albedo and normal. Each kernel takes the rows from `top` to `bottom`."""

import math

import numpy as np

from bcdpy.arrays import Array
from bcdpy.cpu.runtime import empty, kernel, leaf, unsigned
from bcdpy.cpu.threads import over_rows
from bcdpy.tuning import Stages

_FORWARD = ((0, 1), (1, -1), (1, 0), (1, 1))  # Each pair of neighbours is compared once, at its earlier pixel.


def compare_neighbours(guides: Array, tuning: Stages) -> Array:
    """Each pixel's squared distance, in variances, to four of its neighbours."""
    distances = empty(guides.shape, 4)
    over_rows(_compare_neighbours, len(guides), distances, guides)
    return distances


def average_neighbours(guides: Array, distances: Array, tuning: Stages) -> Array:
    cleaned = np.empty_like(guides)
    over_rows(_average_neighbours, len(guides), cleaned, guides, distances, tuning)
    return cleaned


@leaf
def _step(guides: Array, y: int, x: int, v: int, u: int, first: int) -> tuple[float, float, float]:
    return (
        guides[v, u, first] - guides[y, x, first],
        guides[v, u, first + 1] - guides[y, x, first + 1],
        guides[v, u, first + 2] - guides[y, x, first + 2],
    )


@kernel
def _compare_neighbours(top: int, bottom: int, distances: Array, guides: Array) -> None:
    height, width, _ = guides.shape
    for y in range(top, bottom):
        for x in range(width):
            for index, (dy, dx) in enumerate(_FORWARD):
                v, u = unsigned(min(y + dy, height - 1)), unsigned(min(max(x + dx, 0), width - 1))
                distance = np.float32(0)
                for first in range(0, 8, 4):
                    a, b, c = _step(guides, y, x, v, u, first)
                    noise = guides[y, x, first + 3] + guides[v, u, first + 3] + np.float32(2e-4)
                    distance += (a * a + b * b + c * c) / noise
                distances[y, x, index] = distance


@kernel
def _average_neighbours(top: int, bottom: int, cleaned: Array, guides: Array, distances: Array, tuning: Stages) -> None:
    height, width, _ = guides.shape
    steps, rate, slack = np.empty(8, np.float32), np.float32(tuning.guide_rate), np.float32(tuning.guide_slack)
    for y in range(top, bottom):
        for x in range(width):
            total = np.float32(1)
            for c in range(8):
                steps[c] = 0
            for index, (dy, dx) in enumerate(_FORWARD):
                for sign in (1, -1):
                    if not (0 <= y + sign * dy < height and 0 <= x + sign * dx < width):
                        continue
                    v, u = unsigned(y + sign * dy), unsigned(x + sign * dx)
                    distance = distances[y, x, index] if sign == 1 else distances[v, u, index]
                    weight = math.exp(max(rate * (slack - distance), np.float32(-40))) if distance > slack else 1.0
                    total += np.float32(weight)
                    for c in range(8):
                        steps[c] += np.float32(weight) * (guides[v, u, c] - guides[y, x, c])
            for first in range(0, 8, 4):
                noise = cleaned[y, x, first + 3] = guides[y, x, first + 3]
                squares = steps[first] ** 2 + steps[first + 1] ** 2 + steps[first + 2] ** 2
                scale = 1 / math.sqrt(total * total + squares / (tuning.guide_limit * noise + 1e-9))
                for c in range(first, first + 3):
                    cleaned[y, x, c] = guides[y, x, c] + scale * steps[c]
