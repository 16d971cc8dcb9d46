"""Launches the guided method's stages around the filter, with their constants compiled in."""

from functools import cache
from typing import Any

from bcdpy.guided.constants import MACROS
from bcdpy.guided.tuning import StageTuning
from bcdpy.runtime.gpu.launch import launch_per_pixel, macros
from bcdpy.runtime.gpu.source import Defines
from bcdpy.statistics import TWO_SAMPLES


@cache
def stage_macros(tuning: StageTuning) -> Defines:
    return (*macros(tuning), *MACROS, ("TWO_SAMPLES", TWO_SAMPLES))


STAGE_VARIANTS = [stage_macros(StageTuning())]


def launch_stage(kernel: str, tuning: StageTuning, shape: tuple[int, ...], *arguments: Any) -> None:
    launch_per_pixel(kernel, shape, *arguments, defines=stage_macros(tuning))
