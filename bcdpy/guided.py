"""The guided method: orders its stages for both devices. tests/oracles/guided.py is its exact definition."""

from dataclasses import dataclass, replace
from typing import Any

from bcdpy.arrays import Array
from bcdpy.devices import backend
from bcdpy.level import Level
from bcdpy.method import Frame, Report, portion
from bcdpy.statistics import Statistics
from bcdpy.tuning import RETURN_BOX, Tuning

_SMALLEST_SCALE = 6  # pixels a side


@dataclass(frozen=True)
class Guided:
    tuning: Tuning

    def margin(self, frame: Frame) -> int:
        grid, coarsest = self.tuning.grid, 2 ** (self._scales(frame) - 1)
        one_pass, merges, fireflies = grid.spread + grid.search + 2, 4 * coarsest, 6
        return max(2 * one_pass * coarsest + merges, RETURN_BOX) + fireflies

    def alignment(self, frame: Frame) -> int:
        return int(self.tuning.grid.step * 2 ** (self._scales(frame) - 1))

    def bytes_per_pixel(self, device: str) -> int:
        return 400 if device == "cuda" else 280

    def select(self, stats: Statistics) -> Statistics:
        return stats if stats.histogram is None else replace(stats, histogram=None)

    def denoise(self, tile: Statistics, frame: Frame, report: Report) -> Array:
        stages = backend(tile.device, "guided")
        block = self.alignment(frame)
        level = stages.expose(
            tile, frame.exposure, tile.height + -tile.height % block, tile.width + -tile.width % block
        )
        original = level.color
        for _ in range(2):
            level = stages.tame_fireflies(level)
        tamed = level.color
        level = stages.hold_under_ceiling(level, frame.ceiling)
        result = self._filter(stages, tile.device, level, self._scales(frame), report)

        light = stages.weigh_light(result, level.color, tamed, original)
        del level
        for _ in range(2):
            light = stages.box(light, RETURN_BOX)
        return stages.return_energy(tile, result, light, frame.exposure)

    def _filter(self, stages: Any, device: str, level: Level, scales: int, report: Report) -> Array:
        """Two passes over this scale, corrected by the coarser ones."""
        coarse_share = 0.25 if scales > 1 else 0
        if scales > 1:
            coarse = self._filter(stages, device, stages.halve(level), scales - 1, portion(report, 0, coarse_share))
        collaborate, halfway = backend(device, "collaborate").collaborate, (1 + coarse_share) / 2
        pilot = collaborate(level, None, self.tuning.grid, self.tuning.first, portion(report, coarse_share, halfway))
        fine = collaborate(level, pilot, self.tuning.grid, self.tuning.second, portion(report, halfway, 1))
        return stages.merge(fine, coarse, pilot) if scales > 1 else fine

    def _scales(self, frame: Frame) -> int:
        return max(1, min(self.tuning.scales, (min(frame.width, frame.height) // _SMALLEST_SCALE).bit_length()))
