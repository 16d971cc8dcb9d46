"""Launches cuda/guided/exposure.cu."""

import cupy

from bcdpy.core.arrays import Array
from bcdpy.core.level import IS_NOISE, Level
from bcdpy.guided.constants import RETURN_RADIUS
from bcdpy.guided.gpu.macros import STAGE_VARIANTS, launch_stage
from bcdpy.guided.tuning import StageTuning
from bcdpy.runtime.gpu.blur import local_ratio
from bcdpy.runtime.gpu.memory import empty
from bcdpy.statistics import Statistics

VARIANTS = {"guided/exposure.cu": STAGE_VARIANTS}


def expose(stats: Statistics, exposure: float, height: int, width: int) -> Level:
    level = Level(*(empty((height, width), channels) for channels in map(len, IS_NOISE)))
    images = (stats.mean, stats.covariance, stats.albedo, stats.albedo_variance, stats.normal, stats.normal_variance)
    inputs = (stats.width, stats.height, stats.count, stats.squared_weights, *images)
    launch_stage("guided/exposure.cu:expose", StageTuning(), (height, width), *inputs, exposure, *level)
    return level


def count_batches(stats: Statistics, height: int, width: int) -> Array:
    batches = empty((height, width), 1)
    inputs = (stats.width, stats.height, stats.count, stats.squared_weights, stats.covariance is not None)
    launch_stage("guided/exposure.cu:count_batches", StageTuning(), batches.shape, *inputs, batches)
    return batches


def weigh_light(result: Array, level: Level, aside: Array, tuning: StageTuning) -> tuple[Array, Array]:
    whole, light = empty(result.shape, 4), empty(result.shape, 2)
    launch_stage("guided/exposure.cu:weigh_light", tuning, result.shape, result, *level[:2], aside, whole, light)
    return whole, light


def weigh_loss(refined: Array, first: Array, whole: Array, color: Array, tuning: StageTuning) -> tuple[Array, Array]:
    claimed, light = empty(refined.shape, 4), empty(refined.shape, 2)
    launch_stage("guided/exposure.cu:weigh_loss", tuning, refined.shape, refined, first, whole, color, claimed, light)
    return claimed, light


def return_energy(result: Array, light: Array, tuning: StageTuning) -> Array:
    lost, image = local_ratio(light, RETURN_RADIUS), empty(result.shape, 3)
    launch_stage("guided/exposure.cu:return_energy", tuning, image.shape, result, lost, image)
    return image


def unexpose(stats: Statistics, image: Array, exposure: float) -> Array:
    out, inputs = cupy.empty_like(stats.mean), (image.shape[1], stats.mean, image, exposure)
    launch_stage("guided/exposure.cu:unexpose", StageTuning(), out.shape, *inputs, out)
    return out
