"""The guided method's stages. docs/guided.md says why each is there, and tests/guided/oracle.py defines it exactly.

Images are float32 (height, width, channels), in exposed units.
"""

from collections.abc import Callable
from typing import Protocol

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.core.progress import Coarse, Fine, Report
from bcdpy.core.stage import stage
from bcdpy.guided.constants import FIREFLY_RADIUS, RETURN_RADIUS, SHRINK_RADIUS
from bcdpy.guided.tuning import FilterTuning, StageTuning
from bcdpy.statistics import Statistics


def _group_reach(tuning: FilterTuning) -> int:
    """From a pixel to the farthest seed that estimates it, and on to that seed's farthest candidate."""
    return (1 + tuning.spread) + (tuning.search + 1)


class Stages(Protocol):
    @stage(stats=0)
    def expose(self, stats: Statistics, exposure: float, height: int, width: int) -> Level:
        """The statistics in exposed units, mirrored out to `height` and `width`. Absent planes are zeros."""

    @stage(stats=0)
    def count_batches(self, stats: Statistics, height: int, width: int) -> Array:
        """How many values measured each pixel's noise, or 1 if none did, mirrored out as in `expose`."""

    @stage(level=FIREFLY_RADIUS)
    def tame_fireflies(self, level: Level, ceiling: float, tuning: StageTuning) -> tuple[Array, Array, Array]:
        """Colour, noise, and what is set aside: the colour above the ceiling, and the summed light of the fireflies."""

    @stage(guides=3)
    def clean_guides(self, guides: Array, tuning: StageTuning) -> Array:
        """Each pixel's guides, averaged with those of its neighbours that differ by no more than noise."""

    @stage(level=1, halves=True)
    def halve(self, level: Level) -> Level: ...

    @stage(level=_group_reach, pilot=_group_reach)
    def collaborate(self, level: Level, pilot: Array | None, tuning: FilterTuning, report: Report) -> Array:
        """The first pass returns the pilot: colour and smoothed summed variance. The second returns colour."""

    @stage(level=SHRINK_RADIUS, pilot=SHRINK_RADIUS)
    def shrink(self, level: Level, pilot: Array, tuning: StageTuning) -> Array:
        """The colour drawn toward the pilot, plus the share of light that its surroundings have lost that way."""

    @stage(fine=4, coarse=2, pilot=4)
    def merge(self, fine: Array, coarse: Array, pilot: Array, tuning: StageTuning) -> Array:
        """`fine`, corrected in place toward the coarser scale's result."""

    @stage(result=0, level=0, aside=0)
    def weigh_light(self, result: Array, level: Level, aside: Array, tuning: StageTuning) -> tuple[Array, Array]:
        """The result with its lamps back and no new negative value, then its claim on the fireflies' light, 0 to 1.

        Also the light that each pixel lost, and the light that stayed times its claim.
        """

    @stage(refined=0, first=0, whole=0, color=0)
    def weigh_loss(
        self, refined: Array, first: Array, whole: Array, color: Array, tuning: StageTuning
    ) -> tuple[Array, Array]:
        """As `weigh_light`, for what the refiner dropped of the light that took the filter's `whole` to `first`.

        A pixel that the refiner left at its input `color` has no claim.
        """

    @stage(result=0, light=RETURN_RADIUS)
    def return_energy(self, result: Array, light: Array, tuning: StageTuning) -> Array:
        """The colour, brightened by its claim on the light that the pixels around it lost."""

    @stage(stats=0, image=0)
    def unexpose(self, stats: Statistics, image: Array, exposure: float) -> Array:
        """At the size and exposure of the statistics. What is unchanged or out of range is exactly their mean."""

    def both_scales(
        self, finer: Callable[[Report], Fine], coarser: Callable[[Report], Coarse], report: Report
    ) -> tuple[Fine, Coarse]: ...


def stages_on(device: str) -> Stages:
    if device == "cuda":
        from bcdpy.guided import gpu

        return gpu
    from bcdpy.guided import cpu

    return cpu
