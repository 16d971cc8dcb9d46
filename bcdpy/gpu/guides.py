"""Launches cuda/guides.cu. The twin of bcdpy/cpu/guides.py, which describes each stage."""

from bcdpy.arrays import Array
from bcdpy.gpu.runtime import cupy, empty
from bcdpy.gpu.stages import launch_stage, stage_macros
from bcdpy.tuning import Stages

VARIANTS = {"guides.cu": [stage_macros(Stages())]}


def compare_neighbours(guides: Array, tuning: Stages) -> Array:
    distances = empty(guides.shape, 4)
    launch_stage("guides.cu:compare_neighbours", tuning, guides.shape, guides, distances)
    return distances


def average_neighbours(guides: Array, distances: Array, tuning: Stages) -> Array:
    cleaned = cupy.empty_like(guides)
    launch_stage("guides.cu:average_neighbours", tuning, guides.shape, guides, distances, cleaned)
    return cleaned
