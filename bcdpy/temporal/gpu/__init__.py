"""Launches cuda/temporal/."""

from bcdpy.temporal.gpu.flow import choose, describe, halve, search, smooth, spread
from bcdpy.temporal.gpu.trust import compare, temper, weigh
from bcdpy.temporal.gpu.warp import align, blend, blend_guide, follow

__all__ = [
    "align",
    "blend",
    "blend_guide",
    "choose",
    "compare",
    "describe",
    "follow",
    "halve",
    "search",
    "smooth",
    "spread",
    "temper",
    "weigh",
]
