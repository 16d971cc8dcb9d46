"""Launches cuda/guided/."""

from bcdpy.core.progress import scale_by_scale as both_scales
from bcdpy.guided.gpu.exposure import count_batches, expose, return_energy, unexpose, weigh_light, weigh_loss
from bcdpy.guided.gpu.filter import collaborate
from bcdpy.guided.gpu.guides import clean_guides
from bcdpy.guided.gpu.outliers import shrink, tame_fireflies
from bcdpy.guided.gpu.pyramid import halve, merge

__all__ = [
    "both_scales",
    "clean_guides",
    "collaborate",
    "count_batches",
    "expose",
    "halve",
    "merge",
    "return_energy",
    "shrink",
    "tame_fireflies",
    "unexpose",
    "weigh_light",
    "weigh_loss",
]
