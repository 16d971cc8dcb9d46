"""`denoise`: options, exposure, damaged pixels, alpha, progress and cancelling. The methods do the filtering."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bcdpy.arrays import Array, move, namespace, require_integer, require_number
from bcdpy.classic import Classic, ClassicOptions
from bcdpy.devices import backend, choose_device
from bcdpy.errors import ArgumentError, BcdWarning, Cancelled, OutOfMemoryError
from bcdpy.guided import Guided
from bcdpy.method import Method, Report, asks_to_stop, portion
from bcdpy.regions import Region
from bcdpy.repair import FILL_REACH, REPAIR_MARGIN, repair
from bcdpy.statistics import Statistics
from bcdpy.survey import Survey, survey
from bcdpy.tiles import TooSmall, plan_tiles
from bcdpy.tuning import QUALITIES, UNGUIDED

MAX_STRENGTH = 4
_FREE_SHARE = 0.85  # of the device's free memory, by default
_ALWAYS_FITS = 2**23  # Up to this many pixels, a GPU is not asked for its free memory first: asking costs more.


def denoise(
    stats: Statistics,
    method: str = "guided",
    *,
    quality: str = "default",
    strength: float = 1.0,
    device: str = "auto",
    options: ClassicOptions | None = None,
    progress: Callable[[float], object] | None = None,
    max_memory: int | None = None,
    threads: int | None = None,
) -> Array:
    """Return the denoised image: float32 (height, width, 3), or 4 with alpha.

    The image is where the statistics are, NumPy or CuPy, whichever device computed it. The same statistics give the
    same bytes on one device. Any number of threads may call this at once.

    Args:
        stats: what is known of the samples. Pixels with NaN or Inf are filled from around them, with a `BcdWarning`.
        method: "guided", or "classic", the 2017 paper's, which needs histograms.
        quality: "default", or "fast" for previews with the guided method.
        strength: from 0 to 4. 1 has the least error on average. Less mixes the input back in, until 0 returns it;
            more treats the noise as that many times its variance, which is smoother.
        device: "cpu", "cuda", or "auto" for CUDA where it works.
        options: the classic method's parameters.
        progress: called on this thread with the share that is done, from 0 to 1. Returning False raises `Cancelled`.
        max_memory: bytes that the call may hold on the device, besides the statistics and the result. Larger images
            are denoised in overlapping tiles. By default, what the device has free.
        threads: how many threads the CPU uses. By default, one a core.
    """
    if not isinstance(stats, Statistics):
        raise ArgumentError(f"stats must be Statistics, from an Accumulator or a file, got {type(stats).__name__}")
    if progress is not None and not callable(progress):
        raise ArgumentError(f"progress must be callable, got {progress!r}")
    for name, value in (("max_memory", max_memory), ("threads", threads)):
        if value is not None:
            require_integer(name, value, 1)
    chosen = _choose_method(method, quality, options, stats.albedo is not None or stats.normal is not None)
    color = chosen.select(stats if stats.alpha is None else replace(stats, alpha=None, alpha_variance=None))
    job = _Job(
        choose_device(device), require_number("strength", strength, MAX_STRENGTH), max_memory, _reporter(progress)
    )

    with backend(job.device, "runtime").working_on(stats.mean, threads):
        job.report(0)
        image, damaged = job.run(chosen, color, 0, 1 if stats.alpha is None else 0.6)
        if stats.alpha is not None:
            image, damaged_alpha = _with_alpha(job, Guided(UNGUIDED[quality]), image, stats)
            damaged = max(damaged, damaged_alpha)
        job.report(1)
    if damaged:
        pixels = "1 pixel holds" if damaged == 1 else f"{damaged:,} pixels hold"
        mended = f"replaced from good pixels up to {FILL_REACH} away, or else by black"
        warnings.warn(f"{pixels} NaN or Inf, which is {mended}", BcdWarning, stacklevel=2)
    return image


def _choose_method(method: str, quality: str, options: ClassicOptions | None, has_guides: bool) -> Method:
    if quality not in tuple(QUALITIES):
        raise ArgumentError(f"quality must be one of {', '.join(QUALITIES)}, got {quality!r}")
    if method == "guided":
        if options is not None:
            raise ArgumentError("options belong to the classic method, and the method is guided")
        return Guided((QUALITIES if has_guides else UNGUIDED)[quality])
    if method != "classic":
        raise ArgumentError(f"method must be one of guided, classic, got {method!r}")
    if quality != "default":
        raise ArgumentError(f"quality {quality!r} belongs to the guided method, and the method is classic")
    if not isinstance(options, ClassicOptions | None):
        raise ArgumentError(f"options must be ClassicOptions, got {type(options).__name__}")
    return Classic(options or ClassicOptions())


def _reporter(progress: Callable[[float], object] | None) -> Report:
    """Reports that never go back, not even when work is done again in smaller tiles."""
    reached = 0.0

    def report(done: float) -> None:
        nonlocal reached
        reached = min(max(reached, done), 1.0)
        if progress is not None and asks_to_stop(progress(reached)):
            raise Cancelled("denoising was cancelled")

    return report


class _Job:
    """Takes an image through a method on one device, within a memory budget."""

    def __init__(self, device: str, strength: float, max_memory: int | None, report: Report) -> None:
        self.device, self.report, self._strength, self._max_memory = device, report, strength, max_memory
        self._runtime = backend(device, "runtime")

    def run(self, method: Method, stats: Statistics, start: float, end: float) -> tuple[Array, int]:
        """The denoised colour, and how many pixels were damaged. Out of memory, it tries again with half."""
        # Two copies of a tile's statistics can exist at once: one cropped or uploaded, and one repaired.
        stored = sum(array.nbytes for array in stats._arrays().values()) // stats.count.size
        cost = method.bytes_per_pixel(self.device) + 2 * stored
        if self._max_memory is None and self.device == "cuda" and stats.count.size <= _ALWAYS_FITS:
            budget = cost * _ALWAYS_FITS
        else:
            budget = self._max_memory or int(_FREE_SHARE * self._runtime.free_memory())
        failed = 0  # the last budget that did not fit
        while True:
            try:
                with self._runtime.memory_errors():
                    return self._attempt(method, stats, budget // cost, portion(self.report, start, end))
            except TooSmall as error:
                if error.pixels * cost < failed:
                    budget = error.pixels * cost
                    continue
                needed = f"the smallest tile needs {-(-error.pixels * cost // 2**20)} MB"
                if self._max_memory is not None and not failed:
                    raise ArgumentError(f"max_memory is too small: {needed}") from None
                raise OutOfMemoryError(f"the {self.device} device is out of memory: {needed}") from None
            except OutOfMemoryError:
                failed = min(budget, cost * stats.count.size)
                budget = failed // 2
            self._runtime.release_cached_memory()

    def _attempt(self, method: Method, stats: Statistics, pixels: int, report: Report) -> tuple[Array, int]:
        home = stats.device
        if stats.count.size <= pixels:
            stats = stats.to(self.device)
        found = survey(stats, self.device, pixels)
        if found.sampled is None or not (found.noisy or found.damaged or found.empty):
            return move(stats.mean, home).copy(), 0

        area, frame = found.sampled, found.frame
        tiles = plan_tiles(area, pixels, method.margin(frame) + REPAIR_MARGIN, method.alignment(frame))
        if tiles[0].kept == Region(0, 0, stats.width, stats.height):
            return move(self._denoise_tile(method, stats.to(self.device), found, report), home), found.damaged

        image = move(stats.mean, home).copy()
        for index, tile in enumerate(tiles):
            self._runtime.release_cached_memory()  # Tiles differ in size, so what one left does not suit the next.
            part = stats.crop(**tile.read._asdict()).to(self.device)
            share = portion(report, index / len(tiles), (index + 1) / len(tiles))
            part = self._denoise_tile(method, part, found, share)
            image[tile.kept.slices] = move(part[tile.kept_within_read.slices], home)
            del part
        return image, found.damaged

    def _denoise_tile(self, method: Method, tile: Statistics, found: Survey, report: Report) -> Array:
        clean, strength = repair(tile, found), self._strength
        if not (found.noisy and strength):
            image = clean.mean.copy()
        elif strength > 1:
            image = method.denoise(
                replace(clean, squared_weights=clean.squared_weights * strength), found.frame, report
            )
        else:
            image = method.denoise(clean, found.frame, report)
            if strength < 1:
                image = image * strength + clean.mean * (1 - strength)
        if found.empty:
            backend(tile.device, "repair").restore_unsampled(image, tile)
        return image


def _with_alpha(job: _Job, method: Method, color: Array, stats: Statistics) -> tuple[Array, int]:
    """Alpha is denoised as a grey image without guides. If its variance is unknown, it is only repaired."""
    xp = namespace(stats.device)
    variance = xp.zeros_like(stats.count) if stats.alpha_variance is None else stats.alpha_variance
    weights = xp.zeros_like(stats.count) if stats.alpha_variance is None else stats.squared_weights
    grey = Statistics(
        stats.count,
        xp.repeat(stats.alpha[..., None], 3, 2),  # type: ignore[index]
        xp.repeat(variance[..., None], 6, 2),
        squared_weights=weights,
    )
    alpha, damaged = job.run(method, grey, 0.6, 1)
    del grey
    image = xp.empty((stats.height, stats.width, 4), np.float32)
    backend(stats.device, "repair").attach_alpha(image, color, alpha, stats.alpha)
    return image, damaged
