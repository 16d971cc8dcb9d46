"""The guided method: gauge the noise where it was not well measured, filter, refine."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.core.metering import Estimate, Metering
from bcdpy.core.progress import Report, portion
from bcdpy.core.stage import Footprint, tracer
from bcdpy.guided import backend
from bcdpy.guided.filtering import Filter, block_of, room_for_scales
from bcdpy.guided.tuning import QUALITIES, Tuning
from bcdpy.learned import backend as learned
from bcdpy.learned.constants import KNEE
from bcdpy.runtime.arrays import namespace
from bcdpy.statistics import Statistics

_GAUGE_WORK, _FILTER_WORK, _REFINER_WORK = 1, 8, 3  # about their times, for reporting progress
_LEAN = 0.8  # of the filter's margin, so that the smallest tile needs no more memory with the networks than without


@dataclass(frozen=True)
class Guided:
    tuning: Tuning | None  # None leaves the filter out, as preview does
    gauge: bool = False
    refine: bool = False
    noise_factor: float = 1.0  # The noise is taken to be this many times its variance.

    def margin(self, metering: Metering) -> int:
        return _reach(self._fitted(metering).method)

    def alignment(self, metering: Metering) -> int:
        """A GPU adds up two seeds a side at once. Another order rounds otherwise, which the networks magnify."""
        return self._fitted(metering).block * (2 if self.tuning and self.refine else 1)

    def lean_tiling(self, metering: Metering) -> tuple[int, int]:
        """Little of what the networks do comes from as far as they can reach."""
        has_networks = self.gauge or self.refine
        margin = int(_LEAN * Guided(QUALITIES["default"]).margin(metering)) if has_networks else self.margin(metering)
        return margin, self._fitted(metering).block

    def bytes_per_pixel(self, device: str, stats: Statistics) -> int:
        if self.gauge or self.refine:
            return 480 if device == "cuda" else 400
        return 400 if device == "cuda" else 280

    def select(self, stats: Statistics) -> Statistics:
        return stats if stats.histogram is None else replace(stats, histogram=None)

    def denoise(
        self, tile: Statistics, metering: Metering, report: Report, origin: tuple[int, int] = (0, 0)
    ) -> Estimate:
        stages, (method, block), exposure = backend.stages_on(tile.device), self._fitted(metering), metering.exposure
        size = tile.height + -tile.height % block, tile.width + -tile.width % block
        noisy_guides = self.gauge or tile.albedo_variance is not None or tile.normal_variance is not None
        networks = learned.stages_on(tile.device)
        exposed, pilot, noise, doubt = method._run(stages, networks, tile, size, origin, metering, noisy_guides, report)
        image, inside = stages.unexpose(tile, exposed, exposure), (slice(tile.height), slice(tile.width), slice(3))

        def error() -> Array:
            with np.errstate(over="ignore"):
                deviation = namespace(tile.device).sqrt(doubt[inside]) * (abs(image) + KNEE / exposure)
                return (deviation * deviation).clip(0, np.finfo(np.float32).max)

        return Estimate(
            image,
            lambda: pilot[inside] / exposure,
            lambda: noise[inside] / exposure / exposure,
            error if self.refine else None,
        )

    def _fitted(self, metering: Metering) -> "_Fitted":
        return _fit(self, room_for_scales(metering))

    def _run(
        self, stages: backend.Stages, networks: learned.Stages, tile: Any, size: tuple[int, int],
        origin: tuple[int, int], metering: Metering, noisy_guides: bool, report: Report,
    ) -> tuple[Array, Array, Array, Array]:  # fmt: skip
        """The image, the pilot, the noise and the refiner's doubt, all exposed."""
        work = _GAUGE_WORK * self.gauge, _FILTER_WORK * bool(self.tuning), _REFINER_WORK * self.refine
        gauged, filtered = work[0] / sum(work), (work[0] + work[1]) / sum(work)
        batches: Any = stages.count_batches(tile, *size) if self.gauge or self.refine else None

        def exposed() -> Level:
            level = stages.expose(tile, metering.exposure, *size)
            if self.gauge:
                level = networks.gauge(level, batches, origin, portion(report, 0, gauged))
            if self.gauge and not self.refine and not isinstance(batches, Footprint):
                level = level.with_noise_times(1 + 1 / batches)  # Alone, the filter leaves specks at a typical noise.
            return level if self.noise_factor == 1 else level.with_noise_times(self.noise_factor)

        if not self.tuning:
            level = exposed()
            image, doubt = networks.refine("preview", level, batches, level.color, origin, portion(report, gauged, 1))
            return image, image, level.noise, doubt
        filter_, share = Filter(stages, self.tuning), portion(report, gauged, filtered)
        if not self.refine:  # Nothing else holds the level, so the filter can free it.
            return *filter_.run(exposed(), metering.ceiling, noisy_guides, share)[:3], None
        level, tuning = exposed(), self.tuning.stages
        first, pilot, noise, whole = filter_.run(level, metering.ceiling, noisy_guides, share)
        del noise
        image, doubt = networks.refine("refiner", level, batches, first, origin, portion(report, filtered, 1))
        image = stages.return_energy(*stages.weigh_loss(image, first, whole, level.color, tuning), tuning)
        return image, pilot, level.noise, doubt


class _Fitted(NamedTuple):
    method: Guided  # with as many scales as the image has room for
    block: int


@lru_cache  # A GPU stands idle meanwhile.
def _fit(method: Guided, room: int) -> _Fitted:
    if not method.tuning:
        return _Fitted(method, 1)
    tuning = method.tuning._replace(scales=min(method.tuning.scales, room))
    return _Fitted(replace(method, tuning=tuning), block_of(tuning))


@cache
def _reach(method: Guided) -> int:
    tracers, nowhere = (tracer(backend.Stages), tracer(learned.Stages)), (0, 0)
    method = replace(method, noise_factor=1)
    return method._run(*tracers, Footprint(), nowhere, nowhere, Metering(0, 0, 1, 1), True, lambda done: None)[0].reach
