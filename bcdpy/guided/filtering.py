"""The Bayesian collaborative filter: orders its stages for both devices. tests/guided/oracle.py defines it exactly."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.core.metering import Metering
from bcdpy.core.progress import Report, portion
from bcdpy.guided.backend import Stages
from bcdpy.guided.tuning import Tuning

_SMALLEST_SCALE = 6  # pixels a side
_PILOT_SHARE = 0.3  # of the work on a scale


def room_for_scales(metering: Metering) -> int:
    return max((min(metering.width, metering.height) // _SMALLEST_SCALE).bit_length(), 1)


def block_of(tuning: Tuning) -> int:
    """The side of the smallest square in which the seeds of all scales repeat."""
    steps = math.lcm(tuning.first.step, tuning.second.step)
    return steps if tuning.scales == 1 else math.lcm(steps, 2 * block_of(tuning.coarser))


class Filtered(NamedTuple):
    image: Array
    pilot: Array
    noise: Array
    whole: Array  # the image before the fireflies' light came back, and each pixel's claim on that


@dataclass(frozen=True)
class Filter:
    stages: Stages
    tuning: Tuning

    def run(self, level: Level, ceiling: float, noisy_guides: bool, report: Report) -> Filtered:
        """The level's sides are whole blocks."""
        stages, tuning = self.stages, self.tuning.stages
        color, noise, aside = stages.tame_fireflies(level, ceiling, tuning)
        cleaning = noisy_guides and self.tuning.cleaning
        level = Level(color, noise, stages.clean_guides(level.guides, tuning) if cleaning else level.guides)
        result, pilot = self._filter(level, self.tuning, report)
        whole, light = stages.weigh_light(result, level, aside, tuning)
        return Filtered(stages.return_energy(whole, light, tuning), pilot, noise, whole)

    def _filter(self, level: Level, tuning: Tuning, report: Report) -> tuple[Array, Array]:
        """This scale's result, corrected by the coarser ones, and its pilot."""
        if tuning.scales == 1:
            return self._two_passes(level, tuning, report)
        (fine, pilot), (coarse, _) = self.stages.both_scales(
            partial(self._two_passes, level, tuning),
            lambda report: self._filter(self.stages.halve(level), tuning.coarser, report),
            report,
        )
        return self.stages.merge(fine, coarse, pilot, tuning.stages), pilot

    def _two_passes(self, level: Level, tuning: Tuning, report: Report) -> tuple[Array, Array]:
        pilot = self.stages.collaborate(level, None, tuning.first, portion(report, 0, _PILOT_SHARE))
        steadied = level._replace(color=self.stages.shrink(level, pilot, tuning.stages))
        return self.stages.collaborate(steadied, pilot, tuning.second, portion(report, _PILOT_SHARE, 1)), pilot
