"""The guided method's Numba kernels."""

from bcdpy.guided.cpu.exposure import count_batches, expose, return_energy, unexpose, weigh_light, weigh_loss
from bcdpy.guided.cpu.filter import collaborate
from bcdpy.guided.cpu.guides import clean_guides
from bcdpy.guided.cpu.outliers import shrink, tame_fireflies
from bcdpy.guided.cpu.pyramid import halve, merge
from bcdpy.runtime.cpu.threads import both_scales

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
