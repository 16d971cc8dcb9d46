"""The guided method's first and last stages. Each kernel takes the rows from `top` to `bottom`."""

import math

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.level import IS_NOISE, Level
from bcdpy.guided.constants import (
    LARGEST_COLOR,
    LARGEST_GUIDE,
    MOST_BATCHES,
    RATIO_DARK,
    RETURN_DARK,
    RETURN_RADIUS,
    SECOND_CLAIM,
    TINY,
)
from bcdpy.guided.tuning import StageTuning
from bcdpy.runtime.cpu.blur import local_ratio
from bcdpy.runtime.cpu.jit import kernel, leaf
from bcdpy.runtime.cpu.memory import empty, read_only
from bcdpy.runtime.cpu.pixels import mirror, sum3
from bcdpy.runtime.cpu.threads import over_rows
from bcdpy.statistics import TWO_SAMPLES, Statistics


def expose(stats: Statistics, exposure: float, height: int, width: int) -> Level:
    level = Level(*(empty((height, width), channels) for channels in map(len, IS_NOISE)))
    images = (stats.mean, stats.covariance, stats.albedo, stats.albedo_variance, stats.normal, stats.normal_variance)
    inputs = (read_only(stats.count), read_only(stats.squared_weights), *map(read_only, images))
    over_rows(_expose, height, *level, *inputs, exposure)
    return level


def count_batches(stats: Statistics, height: int, width: int) -> Array:
    batches, weights = empty((height, width), 1), map(read_only, (stats.count, stats.squared_weights))
    over_rows(_count_batches, height, batches, *weights, stats.covariance is not None)
    return batches


def weigh_light(result: Array, level: Level, aside: Array, tuning: StageTuning) -> tuple[Array, Array]:
    whole, light = empty(result.shape, 4), empty(result.shape, 2)
    over_rows(_weigh_light, len(result), whole, light, result, level.color, level.noise, aside, tuning)
    return whole, light


def weigh_loss(refined: Array, first: Array, whole: Array, color: Array, tuning: StageTuning) -> tuple[Array, Array]:
    claimed, light = empty(refined.shape, 4), empty(refined.shape, 2)
    over_rows(_weigh_loss, len(refined), claimed, light, refined, first, whole, color, tuning)
    return claimed, light


def return_energy(result: Array, light: Array, tuning: StageTuning) -> Array:
    lost, image = local_ratio(light, RETURN_RADIUS), empty(result.shape, 3)
    over_rows(_return_energy, len(image), image, result, lost, tuning)
    return image


def unexpose(stats: Statistics, image: Array, exposure: float) -> Array:
    out = np.empty_like(stats.mean)
    over_rows(_unexpose, stats.height, out, read_only(stats.mean), image, exposure)
    return out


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
                variance = max(covariance[v, u, c], 0.0) if len(covariance) else 0.0
                noise[y, x, c] = min(variance * of_mean * exposure**2, LARGEST_COLOR**2)
            for c in range(3):
                limit = math.sqrt(np.float64(noise[y, x, (c + 1) % 3]) * noise[y, x, (c + 2) % 3])
                mixed = covariance[v, u, 3 + c] if len(covariance) else 0.0
                noise[y, x, 3 + c] = min(max(mixed * of_mean * exposure**2, -limit), limit)
            _expose_guide(guides, y, x, 0, albedo, albedo_variance, v, u, of_mean)
            _expose_guide(guides, y, x, 4, normal, normal_variance, v, u, of_mean)


@leaf
def _expose_guide(
    guides: Array, y: int, x: int, first: int, mean: Array, variance: Array, v: int, u: int, of_mean: float
) -> None:
    noise = 0.0
    for c in range(3):
        guides[y, x, first + c] = min(max(mean[v, u, c], -LARGEST_GUIDE), LARGEST_GUIDE) if len(mean) else 0
        noise += max(variance[v, u, c], 0.0) if len(variance) else 0
    guides[y, x, first + 3] = min(noise * of_mean, LARGEST_GUIDE**2)


@kernel
def _count_batches(top: int, bottom: int, batches: Array, count: Array, squared_weights: Array, measured: bool) -> None:
    for y in range(top, bottom):
        for x in range(batches.shape[1]):
            v, u = mirror(y, len(count)), mirror(x, count.shape[1])
            of_mean = squared_weights[v, u] / np.float64(count[v, u]) ** 2
            batches[y, x, 0] = 1 / max(of_mean, 1 / MOST_BATCHES) if measured and of_mean <= TWO_SAMPLES else 1


@kernel
def _weigh_light(
    top: int, bottom: int, whole: Array, light: Array, result: Array, color: Array, noise: Array, aside: Array,
    tuning: StageTuning,
) -> None:  # fmt: skip
    for y in range(top, bottom):
        for x in range(result.shape[1]):
            kept = 0.0
            for c in range(3):
                whole[y, x, c] = (result[y, x, c] if color[y, x, c] < 0 else max(result[y, x, c], 0)) + aside[y, x, c]
                kept += abs(whole[y, x, c])
            variance, size = sum3(noise, y, x) + TINY, abs(color[y, x, 0]) + abs(color[y, x, 1]) + abs(color[y, x, 2])
            claim = whole[y, x, 3] = variance / (variance + tuning.return_noise * size * size)
            light[y, x, 0] = min(aside[y, x, 3], tuning.return_limit * (kept + RETURN_DARK), tuning.return_most)
            light[y, x, 1] = claim * kept + RATIO_DARK


@kernel
def _weigh_loss(
    top: int, bottom: int, claimed: Array, light: Array, refined: Array, first: Array, whole: Array, color: Array,
    tuning: StageTuning,
) -> None:  # fmt: skip
    for y in range(top, bottom):
        for x in range(refined.shape[1]):
            kept = given = before = 0.0
            changed = False
            for c in range(3):
                claimed[y, x, c] = refined[y, x, c]
                kept, given = kept + abs(refined[y, x, c]), given + abs(first[y, x, c])
                before, changed = before + abs(whole[y, x, c]), changed or refined[y, x, c] != color[y, x, c]
            earlier = whole[y, x, 3] if changed else 0
            claim = claimed[y, x, 3] = earlier / (earlier + SECOND_CLAIM * (1 - earlier))
            lost = min(max(given - kept, before - given), given - before)
            light[y, x, 0], light[y, x, 1] = lost - tuning.refiner_loss * claim * kept, claim * kept + RATIO_DARK


@kernel
def _return_energy(top: int, bottom: int, image: Array, result: Array, lost: Array, tuning: StageTuning) -> None:
    for y in range(top, bottom):
        for x in range(image.shape[1]):
            gain = 1 + result[y, x, 3] * min(max(lost[y, x, 0], 0), tuning.return_gain)
            for c in range(3):
                image[y, x, c] = result[y, x, c] * gain


@kernel
def _unexpose(top: int, bottom: int, out: Array, mean: Array, image: Array, exposure: float) -> None:
    for y in range(top, bottom):
        for x in range(out.shape[1]):
            for c in range(3):
                exposed = np.float32(mean[y, x, c] * exposure)
                changed = image[y, x, c] != exposed and abs(exposed) < LARGEST_COLOR
                out[y, x, c] = image[y, x, c] / exposure if changed else mean[y, x, c]
