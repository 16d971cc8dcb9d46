"""The guided method's stages before and after the filter. Each kernel takes the rows from `top` to `bottom`."""

import math

import numpy as np

from bcdpy.arrays import Array
from bcdpy.cpu.pixels import median3x3, mirror
from bcdpy.cpu.runtime import empty, kernel, leaf, over_rows, read_only, unsigned
from bcdpy.level import Level
from bcdpy.statistics import Statistics
from bcdpy.tuning import LARGEST_COLOR, STAGES, Stages


def expose(stats: Statistics, exposure: float, height: int, width: int) -> Level:
    """The statistics in exposed units, mirrored out to `height` and `width`."""
    level = Level(*(empty((height, width), channels) for channels in (3, 6, 8)))
    images = (stats.mean, stats.covariance, stats.albedo, stats.albedo_variance, stats.normal, stats.normal_variance)
    inputs = (read_only(stats.count), read_only(stats.squared_weights), *map(read_only, images))
    over_rows(_expose, height, *level, *inputs, exposure)
    return level


def tame_fireflies(level: Level) -> Level:
    color, noise = np.empty_like(level.color), np.empty_like(level.noise)
    over_rows(_tame_fireflies, len(color), color, noise, level.color, level.noise, STAGES)
    return Level(color, noise, level.guides)


def hold_under_ceiling(level: Level, ceiling: float) -> Level:
    """Scales the noise in place."""
    color = np.empty_like(level.color)
    over_rows(_hold_under_ceiling, len(color), color, level.noise, level.color, ceiling)
    return level._replace(color=color)


def halve(level: Level) -> Level:
    height, width = len(level.color) // 2, level.color.shape[1] // 2
    coarse = Level(*(empty((height, width), image.shape[2]) for image in level))
    for out, image, noisy in zip(coarse, level, ([0] * 3, [1] * 6, [0, 0, 0, 1] * 2), strict=True):
        over_rows(_halve, height, out, image, np.where(noisy, 1 / 16, 1 / 4).astype(np.float32))
    return coarse


def box(image: Array, size: int) -> Array:
    """The mean over a square, counting only pixels inside the image."""
    out = np.empty_like(image)
    over_rows(_box, len(image), out.reshape(len(image), -1), image.reshape(len(image), -1), image.shape[2], size // 2)
    return out


def merge(fine: Array, coarse: Array, pilot: Array) -> Array:
    """Corrects `fine` in place."""
    difference, surprise = empty(coarse.shape, 3), empty(coarse.shape, 1)
    over_rows(_compare_scales, len(coarse), difference, surprise, fine, coarse, pilot)
    over_rows(_correct_scale, len(fine), fine, difference, box(surprise, 3), pilot, STAGES)
    return fine


def weigh_light(result: Array, filtered: Array, tamed: Array, original: Array) -> Array:
    """Adds the light above the ceiling to `result`. Returns the light that fireflies lost, and what stayed."""
    magnitude, light = np.empty_like(result), empty(result.shape, 6)
    over_rows(_restore_lamps, len(result), result, magnitude, filtered, tamed)
    over_rows(_weigh_light, len(result), light, magnitude, box(magnitude, 3), tamed, original, STAGES)
    return light


def return_energy(stats: Statistics, result: Array, light: Array, exposure: float) -> Array:
    """The finished image, at the size and exposure of the statistics."""
    image = np.empty_like(stats.mean)
    over_rows(_return_energy, stats.height, image, read_only(stats.mean), result, light, exposure, STAGES)
    return image


@kernel
def _expose(
    top: int, bottom: int, color: Array, noise: Array, guides: Array, count: Array, squared_weights: Array, mean: Array,
    covariance: Array, albedo: Array, albedo_variance: Array, normal: Array, normal_variance: Array, exposure: float,
) -> None:  # fmt: skip
    for y in range(top, bottom):
        for x in range(color.shape[1]):
            v, u = mirror(y, len(count)), mirror(x, count.shape[1])
            of_mean = max(squared_weights[v, u], 0.0) / np.float64(count[v, u]) ** 2
            for c in range(3):
                color[y, x, c] = min(max(mean[v, u, c] * exposure, -LARGEST_COLOR), LARGEST_COLOR)
                noise[y, x, c] = min(max(covariance[v, u, c], 0.0) * of_mean * exposure**2, LARGEST_COLOR**2)
            for c in range(3):
                limit = math.sqrt(np.float64(noise[y, x, (c + 1) % 3]) * noise[y, x, (c + 2) % 3])
                noise[y, x, 3 + c] = min(max(covariance[v, u, 3 + c] * of_mean * exposure**2, -limit), limit)
            _expose_guide(guides, y, x, 0, albedo, albedo_variance, v, u, of_mean)
            _expose_guide(guides, y, x, 4, normal, normal_variance, v, u, of_mean)


@leaf
def _expose_guide(
    guides: Array, y: int, x: int, first: int, mean: Array, variance: Array, v: int, u: int, of_mean: float
) -> None:
    noise = 0.0
    for c in range(3):
        guides[y, x, first + c] = min(max(mean[v, u, c], -1e4), 1e4) if len(mean) else 0
        noise += max(variance[v, u, c], 0.0) if len(variance) else 0
    guides[y, x, first + 3] = min(noise * of_mean, 1e8)


@kernel
def _tame_fireflies(
    top: int, bottom: int, tamed: Array, tamed_noise: Array, color: Array, noise: Array, tuning: Stages
) -> None:
    height, width, _ = color.shape
    sigma = np.empty((bottom - top + 6, width + 6), np.float32)
    for row, column in np.ndindex(sigma.shape):
        v, u = mirror(top + row - 3, height), mirror(column - 3, width)
        sigma[row, column] = math.sqrt(noise[v, u, 0] + noise[v, u, 1] + noise[v, u, 2] + np.float32(1e-12))
    around = np.empty(width, np.float32)
    for y in range(top, bottom):
        for x in range(width):
            around[x] = 0
        for index in range(49):
            for x in range(width if index != 24 else 0):
                around[x] += sigma[unsigned(y - top + index // 7), unsigned(x + index % 7)]
        for x in range(width):
            own, keep = sigma[y - top + 3, x + 3], 1.0
            median = color[y, x, 0], color[y, x, 1], color[y, x, 2]
            if own > tuning.firefly_excess * around[x] / 48:  # Otherwise the median cannot matter.
                median = median3x3(color, y, x, 0), median3x3(color, y, x, 1), median3x3(color, y, x, 2)
                distance = 0.0
                for c in range(3):
                    distance += (color[y, x, c] - median[c]) ** 2
                if distance < tuning.firefly_significance * own**2:
                    usual = around[x] / 48 + 1e-3 * abs(median[0] + median[1] + median[2]) / 3 + 1e-5
                    keep = min(tuning.firefly_excess * usual / own, 1.0)
            for c in range(3):
                tamed[y, x, c] = median[c] + keep * (np.float64(color[y, x, c]) - median[c])
            for c in range(6):
                tamed_noise[y, x, c] = noise[y, x, c] * keep * keep


@kernel
def _hold_under_ceiling(top: int, bottom: int, held: Array, noise: Array, color: Array, ceiling: float) -> None:
    for y in range(top, bottom):
        for x in range(color.shape[1]):
            peak = max(abs(color[y, x, 0]), abs(color[y, x, 1]), abs(color[y, x, 2]))
            share = ceiling / peak if peak > ceiling else 1.0
            for c in range(3):
                held[y, x, c] = color[y, x, c] * share
            for c in range(6):
                noise[y, x, c] *= share * share


@leaf
def _sum2x2(image: Array, y: int, x: int, c: int) -> float:
    top, left = unsigned(2 * y), unsigned(2 * x)
    bottom, right = unsigned(2 * y + 1), unsigned(2 * x + 1)
    return (image[top, left, c] + image[bottom, left, c]) + (image[top, right, c] + image[bottom, right, c])


@kernel
def _halve(top: int, bottom: int, out: Array, image: Array, factors: Array) -> None:
    for y in range(top, bottom):
        for x in range(out.shape[1]):
            for c in range(len(factors)):
                out[y, x, c] = _sum2x2(image, y, x, c) * factors[c]


@kernel
def _box(top: int, bottom: int, out: Array, image: Array, channels: int, radius: int) -> None:
    """Rows are flat. Plain sums: a running sum would drag a lamp's rounding error into the dark beside it."""
    height, length = image.shape
    width = length // channels
    columns = np.zeros(length + 2 * radius * channels, np.float32)
    inner = columns[radius * channels :]
    for y in range(top, bottom):
        first, last, row = max(y - radius, 0), min(y + radius + 1, height), out[y]
        for i in range(length):
            inner[i] = row[i] = 0
        for v in range(first, last):
            source = image[v]
            for i in range(length):
                inner[i] += source[i]
        for shift in range(2 * radius + 1):
            source = columns[shift * channels :]
            for i in range(length):
                row[i] += source[i]
        for x in range(width):
            scale = np.float32(1 / ((last - first) * (min(x + radius + 1, width) - max(x - radius, 0))))
            for c in range(channels):
                row[unsigned(x * channels + c)] *= scale


@kernel
def _compare_scales(
    top: int, bottom: int, difference: Array, surprise: Array, fine: Array, coarse: Array, pilot: Array
) -> None:
    for y in range(top, bottom):
        for x in range(coarse.shape[1]):
            squares, expected = 0.0, 1e-9
            for c in range(3):
                difference[y, x, c] = coarse[y, x, c] - _sum2x2(fine, y, x, c) / 4
                squares += difference[y, x, c] ** 2 / 3
                expected += _sum2x2(pilot, y, x, 3 + c) / 48
            surprise[y, x, 0] = squares / expected


@kernel
def _correct_scale(
    top: int, bottom: int, fine: Array, difference: Array, surprise: Array, pilot: Array, tuning: Stages
) -> None:
    height, width, _ = difference.shape
    for y in range(top, bottom):
        rows = unsigned(y // 2), unsigned(min(max(y // 2 + y % 2 * 2 - 1, 0), height - 1))
        for x in range(2 * width):
            columns = unsigned(x // 2), unsigned(min(max(x // 2 + x % 2 * 2 - 1, 0), width - 1))
            r = g = b = 0.0
            for corner in range(4):
                v, u = rows[corner // 2], columns[corner % 2]
                trust = (9, 3, 3, 1)[corner] / 16 * tuning.merge_gain / (1 + tuning.merge_doubt * surprise[v, u, 0])
                r, g, b = (
                    r + trust * difference[v, u, 0],
                    g + trust * difference[v, u, 1],
                    b + trust * difference[v, u, 2],
                )
            for c, step in enumerate((r, g, b)):
                by_noise = tuning.merge_noise_limit * math.sqrt(pilot[y, x, 3 + c] + np.float32(1e-9))
                by_color = tuning.merge_color_limit * (abs(fine[y, x, c]) + 1e-3)
                excess = np.float32(step * (by_noise + by_color) / (by_noise * by_color))
                fine[y, x, c] += step / math.sqrt(np.float32(1) + excess * excess)


@kernel
def _restore_lamps(top: int, bottom: int, result: Array, magnitude: Array, filtered: Array, tamed: Array) -> None:
    for y in range(top, bottom):
        for x in range(result.shape[1]):
            for c in range(3):
                if tamed[y, x, c] != filtered[y, x, c]:
                    result[y, x, c] += tamed[y, x, c] - filtered[y, x, c]
                magnitude[y, x, c] = abs(result[y, x, c])


@kernel
def _weigh_light(
    top: int, bottom: int, light: Array, magnitude: Array, around: Array, tamed: Array, original: Array, tuning: Stages
) -> None:
    for y in range(top, bottom):
        for x in range(light.shape[1]):
            for c in range(3):
                light[y, x, c] = min(original[y, x, c] - tamed[y, x, c], tuning.return_limit * around[y, x, c])
                light[y, x, 3 + c] = magnitude[y, x, c]


@kernel
def _return_energy(
    top: int, bottom: int, image: Array, mean: Array, result: Array, light: Array, exposure: float, tuning: Stages
) -> None:
    for y in range(top, bottom):
        for x in range(image.shape[1]):
            for c in range(3):
                gain = 1 + min(max(light[y, x, c] / (light[y, x, 3 + c] + 1e-4), 0), tuning.return_gain)
                in_range = abs(mean[y, x, c]) * exposure < LARGEST_COLOR
                image[y, x, c] = result[y, x, c] * gain / exposure if in_range else mean[y, x, c]
