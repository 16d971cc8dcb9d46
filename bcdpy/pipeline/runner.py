"""Takes an image through a method on one device, whole or in tiles, within a memory budget."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from bcdpy.core.arrays import MAX_PIXELS, Array
from bcdpy.core.metering import Estimate, Metering
from bcdpy.core.progress import Report, portion
from bcdpy.core.regions import Region
from bcdpy.errors import ArgumentError, OutOfMemoryError
from bcdpy.pipeline.backend import stages_on
from bcdpy.pipeline.constants import FILL_REACH
from bcdpy.pipeline.method import Method
from bcdpy.pipeline.repair import REPAIR_MARGIN, repair
from bcdpy.pipeline.settings import Settings
from bcdpy.pipeline.survey import Evidence, Survey, survey
from bcdpy.pipeline.tiles import Tile, TooSmall, plan_tiles
from bcdpy.runtime.arrays import device_of, move, namespace
from bcdpy.runtime.backend import memory_on
from bcdpy.runtime.devices import choose_device
from bcdpy.statistics import Statistics

Planes = dict[str, Array]
Choose = Callable[[Evidence], Method]

FREE_SHARE = 0.85  # of the device's free memory, by default
_ALWAYS_FITS = 2**23  # Up to this many pixels, a GPU is not asked for its free memory first: asking costs more.
_SLOW = 2  # Tiles that read this many times the image get a note.
_FADE = 16  # pixels


class Runner:
    """Serves one call, and gathers what there is to say of its images."""

    def __init__(self, settings: Settings) -> None:
        self.device, self._settings = choose_device(settings.device), settings
        self._memory = memory_on(self.device)
        self._damaged, self._slowdown = 0, 1.0
        self._cost = 0  # bytes for each pixel of a tile
        self.metering: Metering | None = None  # of the last image

    def notes(self) -> list[str]:
        if self._slowdown < _SLOW:
            return []
        cause = "the memory limit" if self._settings.max_memory else f"the {self.device} device's lack of free memory"
        return [f"{cause} makes the tiles so small that their overlap is {self._slowdown:.0f} times the work"]

    def warnings(self) -> list[str]:
        pixels = "1 pixel holds" if self._damaged == 1 else f"{self._damaged:,} pixels hold"
        mended = f"replaced from good pixels up to {FILL_REACH} away, or else by black"
        return [f"{pixels} NaN or Inf, which is {mended}"] if self._damaged else []

    def run(
        self, choose: Choose, stats: Statistics, names: Sequence[str], report: Report, like: Metering | None = None
    ) -> Planes:
        """The named planes, at the exposure of `like` if that is given. Out of memory, it tries again with half."""
        # The image may turn out to need less than this.
        self._cost, max_memory = self._cost_of(choose(Evidence()), stats), self._settings.max_memory
        if max_memory is None and self.device == "cuda" and stats.count.size <= _ALWAYS_FITS:
            budget = self._cost * _ALWAYS_FITS
        else:
            budget = max_memory or int(FREE_SHARE * self._memory.free_memory())
        failed = 0  # the last budget that did not fit
        while True:
            try:
                with self._memory.memory_errors():
                    return self._attempt(choose, stats, names, budget, report, like)
            except TooSmall as error:
                if error.pixels * self._cost < failed:
                    budget = error.pixels * self._cost
                    continue
                needed = f"the smallest tile needs {-(-error.pixels * self._cost // 2**20)} MB"
                if max_memory is not None and not failed:
                    raise ArgumentError(f"max_memory is too small: {needed}") from None
                raise OutOfMemoryError(f"the {self.device} device is out of memory: {needed}") from None
            except OutOfMemoryError:
                failed = min(budget, self._cost * stats.count.size)
                budget = failed // 2
            self._memory.release_cached_memory()

    def _cost_of(self, method: Method, stats: Statistics) -> int:
        """Two copies of a tile's statistics can exist at once: one cropped or uploaded, and one repaired."""
        stored = sum(array.nbytes for array in stats._arrays().values()) // stats.count.size
        return method.bytes_per_pixel(self.device, stats) + 2 * stored

    def _attempt(
        self,
        choose: Choose,
        stats: Statistics,
        names: Sequence[str],
        budget: int,
        report: Report,
        like: Metering | None,
    ) -> Planes:
        home, pixels = stats.device, budget // self._cost
        if stats.count.size <= pixels and not self._settings.wrap:
            stats = stats.to(self.device)
        found = survey(stats, self.device, pixels)
        if like:
            found = found._replace(metering=found.metering._replace(exposure=like.exposure, ceiling=like.ceiling))
        self.metering = found.metering
        self._damaged = max(self._damaged, found.damaged)
        if found.sampled is None or not (found.noisy or found.damaged or found.empty):
            return _planes_of(_unchanged(move(stats.mean, home)), names)

        area, metering, method = found.sampled, found.metering, choose(found.evidence)
        self._cost, wrap = self._cost_of(method, stats), self._settings.wrap and area.width == stats.width
        tiles = self._plan(method, metering, area, budget // self._cost, wrap)
        if tiles[0].read == tiles[0].kept == Region(0, 0, stats.width, stats.height):
            estimate = self._denoise_tile(method, stats.to(self.device), (0, 0), found, report)
            return {name: move(estimate.plane(name), home) for name in names}

        planes = _planes_of(_unchanged(move(stats.mean, home)), names)
        for index, tile in enumerate(tiles):
            self._memory.release_cached_memory()  # Tiles differ in size, so what one left does not suit the next.
            part = _read(stats, tile.read).to(self.device)
            share = portion(report, index / len(tiles), (index + 1) / len(tiles))
            estimate = self._denoise_tile(method, part, (tile.read.x - area.x, tile.read.y - area.y), found, share)
            for name, plane in planes.items():
                made = estimate.plane(name)
                plane[tile.kept.slices] = move(made[tile.kept_within_read.slices], home)
                if wrap and tile.kept.x + tile.kept.width == stats.width:
                    _fade_over_seam(plane, made, tile)
                del made
            del part, estimate
        return planes

    def _plan(self, method: Method, metering: Metering, area: Region, pixels: int, wrap: bool) -> list[Tile]:
        """The tiles that come closest to the untiled result, of those that fit and do not double the work."""
        if area.width * area.height <= pixels and not wrap:
            return [Tile(area, area)]
        plan, more = partial(plan_tiles, area, wrap=wrap), REPAIR_MARGIN + _FADE * wrap
        exact = partial(plan, margin=method.margin(metering) + more, alignment=method.alignment(metering))
        margin, alignment = method.lean_tiling(metering)
        tiles = plan(pixels, margin + more, alignment)
        # On a GPU, tiles that are out of step with the frame differ from it in every pixel.
        wider = -(-(margin + more) // alignment) * alignment  # as a lean tile has on its left
        in_step = [partial(exact, margin=wider)] if self.device == "cuda" else []
        most_work = _SLOW * _work(tiles)
        for closer in (*in_step, exact):
            with suppress(TooSmall):
                better = closer(pixels)
                tiles = better if _work(better) < most_work else tiles
        self._slowdown = max(self._slowdown, _work(tiles) / _work(exact(MAX_PIXELS**2)))
        return tiles

    def _denoise_tile(
        self, method: Method, tile: Statistics, origin: tuple[int, int], found: Survey, report: Report
    ) -> Estimate:
        clean, strength = repair(tile) if found.damaged or found.empty else tile, self._settings.strength
        if not (found.noisy and strength):
            estimate = _unchanged(clean.mean)
        else:
            estimate = method.denoise(clean, found.metering, report, origin)
            if tile.count.size == 1:  # A lone pixel has nothing to borrow from.
                strength = 0
            if strength < 1:
                estimate = estimate._replace(image=estimate.image * strength + clean.mean * (1 - strength))
        if found.empty:
            stages_on(tile.device).restore_unsampled(estimate.image, tile)
        return estimate


def _unchanged(mean: Array) -> Estimate:
    """For pixels that no method sees."""
    zeros = partial(namespace(device_of(mean)).zeros_like, mean)
    return Estimate(mean.copy(), mean.copy, zeros, zeros)


def _planes_of(estimate: Estimate, names: Sequence[str]) -> Planes:
    return {name: estimate.plane(name) for name in names}


def _fade_over_seam(plane: Array, made: Array, last: Tile) -> None:
    """The grids of the filter and the networks do not close around a panorama, so its two ends differ a little.

    What the last tile of a row made beyond the right side fades into the left.
    """
    within, device = last.kept_within_read, device_of(plane)
    xp, width = namespace(device), min(_FADE, plane.shape[1])
    beyond = move(made[within._replace(x=within.x + within.width, width=width).slices], device)
    start = plane[last.kept._replace(x=0, width=width).slices]
    shares = xp.linspace(1, 0, width, endpoint=False, dtype=np.float32)[:, None]
    with np.errstate(invalid="ignore"):  # Pixels that were not rendered may hold anything.
        start += xp.where(beyond == start, 0, (beyond - start) * shares)


def _work(tiles: list[Tile]) -> int:
    return sum(tile.read.width * tile.read.height for tile in tiles)


def _read(stats: Statistics, region: Region) -> Statistics:
    """A crop that goes on at the other side where it passes the left or right one."""
    if 0 <= region.x <= stats.width - region.width:
        return stats.crop(**region._asdict())
    columns = namespace(stats.device).arange(region.x, region.x + region.width) % stats.width
    return stats._map(lambda array: array[region.slices[0]].take(columns, axis=1))
