"""Launches cuda/guided/outliers.cu."""

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.guided.constants import SHRINK_RADIUS
from bcdpy.guided.gpu.macros import STAGE_VARIANTS, launch_stage
from bcdpy.guided.tuning import StageTuning
from bcdpy.runtime.gpu.blur import local_ratio
from bcdpy.runtime.gpu.memory import empty

VARIANTS = {"guided/outliers.cu": STAGE_VARIANTS}


def tame_fireflies(level: Level, ceiling: float, tuning: StageTuning) -> tuple[Array, Array, Array]:
    color, noise, aside = outputs = [empty(level.color.shape, channels) for channels in (3, 6, 4)]
    launch_stage("guided/outliers.cu:tame_fireflies", tuning, color.shape, level.color, level.noise, ceiling, *outputs)
    return color, noise, aside


def shrink(level: Level, pilot: Array, tuning: StageTuning) -> Array:
    pairs, out, inputs = empty(pilot.shape, 2), empty(pilot.shape, 3), (level.color, level.noise, pilot)
    launch_stage("guided/outliers.cu:measure_shrinking", tuning, out.shape, *inputs, pairs)
    launch_stage("guided/outliers.cu:shrink", tuning, out.shape, *inputs, local_ratio(pairs, SHRINK_RADIUS), out)
    return out
