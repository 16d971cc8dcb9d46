"""Launches cuda/guided.cu. The twin of bcdpy/cpu/guided.py, which describes each stage."""

from typing import Any

from bcdpy.arrays import Array
from bcdpy.gpu.runtime import cupy, empty, launch_per_pixel, macros
from bcdpy.level import Level
from bcdpy.statistics import Statistics
from bcdpy.tuning import LARGEST_COLOR, STAGES

_DEFINES = (*macros(STAGES), ("LARGEST_COLOR", LARGEST_COLOR))
VARIANTS = {"guided.cu": [_DEFINES]}


def _launch(name: str, shape: tuple[int, ...], *arguments: Any) -> None:
    launch_per_pixel(f"guided.cu:{name}", shape, *arguments, defines=_DEFINES)


def _by_value(image: Array) -> tuple[int, int]:
    return image.shape[0], image.shape[1] * image.shape[2]


def expose(stats: Statistics, exposure: float, height: int, width: int) -> Level:
    level = Level(*(empty((height, width), channels) for channels in (3, 6, 8)))
    images = (stats.mean, stats.covariance, stats.albedo, stats.albedo_variance, stats.normal, stats.normal_variance)
    sizes = (stats.width, stats.height)
    _launch("expose", (height, width), *sizes, stats.count, stats.squared_weights, *images, exposure, *level)
    return level


def tame_fireflies(level: Level) -> Level:
    color, noise = cupy.empty_like(level.color), cupy.empty_like(level.noise)
    _launch("tame_fireflies", color.shape, level.color, level.noise, color, noise)
    return Level(color, noise, level.guides)


def hold_under_ceiling(level: Level, ceiling: float) -> Level:
    color = cupy.empty_like(level.color)
    _launch("hold_under_ceiling", color.shape, level.color, ceiling, color, level.noise)
    return level._replace(color=color)


def halve(level: Level) -> Level:
    height, width = len(level.color) // 2, level.color.shape[1] // 2
    coarse = Level(*(empty((height, width), image.shape[2]) for image in level))
    for out, image, noisy in zip(coarse, level, (0, 0b111111, 0b10001000), strict=True):
        _launch("halve", _by_value(out), image.shape[2], noisy, image, out)
    return coarse


def box(image: Array, size: int) -> Array:
    for vertical in (True, False):
        out = cupy.empty_like(image)
        _launch("box", _by_value(image), image.shape[2], size // 2, vertical, image, out)
        image = out
    return image


def merge(fine: Array, coarse: Array, pilot: Array) -> Array:
    difference, surprise = empty(coarse.shape, 3), empty(coarse.shape, 1)
    _launch("compare_scales", coarse.shape, fine, coarse, pilot, difference, surprise)
    _launch("correct_scale", fine.shape, difference, box(surprise, 3), pilot, fine)
    return fine


def weigh_light(result: Array, filtered: Array, tamed: Array, original: Array) -> Array:
    magnitude, light = cupy.empty_like(result), empty(result.shape, 6)
    _launch("restore_lamps", result.shape, filtered, tamed, result, magnitude)
    _launch("weigh_light", result.shape, magnitude, box(magnitude, 3), tamed, original, light)
    return light


def return_energy(stats: Statistics, result: Array, light: Array, exposure: float) -> Array:
    image = cupy.empty_like(stats.mean)
    _launch("return_energy", image.shape, result.shape[1], stats.mean, result, light, exposure, image)
    return image
