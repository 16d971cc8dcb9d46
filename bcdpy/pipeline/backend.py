"""The stages around a method."""

from collections.abc import Sequence
from typing import Protocol

from bcdpy.core.arrays import Array
from bcdpy.core.passes import Part
from bcdpy.core.stage import stage
from bcdpy.pipeline.constants import EDGE_REACH, FILL_REACH, WIDEST_GAP
from bcdpy.statistics import Statistics


class Stages(Protocol):
    def tally(self, stats: Statistics) -> Array:
        """On the host, in the slots that constants.py lists."""

    @stage(array=FILL_REACH, count=FILL_REACH)
    def fill_missing(self, array: Array, count: Array, fallback: float) -> Array:
        """A pixel with no samples, NaN or Inf becomes the mean of the nearest ring that has values, or `fallback`."""

    @stage(image=0, stats=WIDEST_GAP)
    def restore_unsampled(self, image: Array, stats: Statistics) -> None:
        """Puts the input back, in place, where a gap is too wide to have been rendered."""

    @stage(stats=EDGE_REACH, color=0, denoised=0)
    def attach_alpha(self, stats: Statistics, color: Array, denoised: Array, keep: bool) -> Array:
        """RGBA from the denoised colour and grey alpha. With `keep`, the colour follows the input's alpha."""

    def balance(self, beauty: Part, splits: Sequence[Sequence[Part]], exposure: float, max_memory: int | None) -> None:
        """In place, each split adds up to the beauty again. No part is in two splits, unless it must stay."""


def stages_on(device: str) -> Stages:
    if device == "cuda":
        from bcdpy.pipeline import gpu

        return gpu
    from bcdpy.pipeline import cpu

    return cpu
