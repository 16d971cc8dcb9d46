"""The Numba kernels of denoising across frames."""

from bcdpy.temporal.cpu.flow import choose, describe, halve, search, smooth, spread
from bcdpy.temporal.cpu.trust import compare, temper, weigh
from bcdpy.temporal.cpu.warp import align, blend, blend_guide, follow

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
