"""`denoise`: colour, then alpha, with progress and cancelling."""

import warnings
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import NamedTuple

from bcdpy.classic import ClassicOptions
from bcdpy.core.arrays import Array
from bcdpy.core.metering import Metering
from bcdpy.core.passes import Passes
from bcdpy.core.progress import Report, asks_to_stop, portion
from bcdpy.errors import ArgumentError, BcdWarning, Cancelled
from bcdpy.pipeline import alpha
from bcdpy.pipeline.backend import stages_on
from bcdpy.pipeline.runner import Planes, Runner
from bcdpy.pipeline.settings import Settings
from bcdpy.pipeline.survey import Evidence
from bcdpy.runtime.backend import memory_on
from bcdpy.statistics import Statistics

_COLOR_SHARE = 0.6  # of the work on an image with alpha


class Result(NamedTuple):
    planes: Planes  # where the statistics are
    notes: list[str]  # about how the work went
    warnings: list[str]  # about the pixels
    metering: Metering | None = None  # of the colour
    passes: Passes = MappingProxyType({})

    @property
    def image(self) -> Array:
        return self.planes["image"]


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
    wrap: bool = False,
    refine: bool = True,
) -> Array:
    """Return the denoised image: float32 (height, width, 3), or 4 with alpha.

    The image is where the statistics are, NumPy or CuPy, whichever device computed it. The same statistics give the
    same bytes on one device, unless its free memory calls for other tiles. Any number of threads may call this
    at once.

    Args:
        stats: what is known of the samples. Pixels with NaN or Inf are filled from around them, with a `BcdWarning`.
        method: "guided", or "classic", the 2017 paper's, which needs histograms.
        quality: of the guided method: "default", "fast", or "preview", which is a network with no filter before it.
        strength: from 0 to 4. 1 has the least error on average. Less mixes the input back in, until 0 returns it;
            more treats the noise as that many times its variance, which is smoother.
        device: "cpu", "cuda", or "auto" for CUDA where it works.
        options: the classic method's parameters.
        progress: called on this thread with the share that is done, from 0 to 1. Returning False raises `Cancelled`.
        max_memory: bytes that the call may hold on the device, besides the statistics and the result. Larger images
            are denoised in overlapping tiles. By default, what the device has free.
        threads: how many threads the CPU uses. By default, one a core.
        wrap: the image is a panorama, whose left and right edges meet.
        refine: a small network finishes the guided filter's result. False is the filter alone. The classic method
            has nothing learned either way.
    """
    result = run(
        stats, Settings(method, quality, strength, device, options, max_memory, threads, wrap, refine), progress
    )
    for warning in result.warnings:
        warnings.warn(warning, BcdWarning, stacklevel=2)
    return result.image


def run(
    stats: Statistics,
    settings: Settings,
    progress: Callable[[float], object] | None = None,
    planes: Sequence[str] = (),
) -> Result:
    """`denoise` for our own front ends, which put its messages beside the file or frame that they are about.

    `planes` names what else of `Estimate` to return beside the image.
    """
    require_statistics(stats)
    report, runner = reporter(progress), Runner(settings)
    if "error" in planes and not settings.learned:
        raise ArgumentError("only the refiner knows the error of its image, and it does not run")
    stats = stats._beauty()
    color = settings.for_color(Evidence()).select(stats._color())
    with memory_on(runner.device).working_on(stats.mean, settings.threads):
        report(0)
        share = 1 if stats.alpha is None else _COLOR_SHARE
        made = runner.run(settings.for_color, color, ["image", *planes], portion(report, 0, share))
        metering = runner.metering
        if stats.alpha is not None:
            grey = alpha.as_grey(stats, gauged=settings.method == "guided")
            grey = runner.run(settings.for_alpha, grey, ["image"], portion(report, share, 1))["image"]
            made["image"] = stages_on(stats.device).attach_alpha(stats, made["image"], grey, settings.keep_alpha)
        report(1)
    return Result(made, runner.notes(), runner.warnings(), metering)


def require_statistics(stats: object) -> None:
    if not isinstance(stats, Statistics):
        raise ArgumentError(f"stats must be Statistics, from an Accumulator or a file, got {type(stats).__name__}")


def reporter(progress: Callable[[float], object] | None) -> Report:
    """Reports that never go back, not even when work is done again in smaller tiles."""
    if progress is not None and not callable(progress):
        raise ArgumentError(f"progress must be callable, got {progress!r}")
    reached = 0.0

    def report(done: float) -> None:
        nonlocal reached
        reached = min(max(reached, done), 1.0)
        if progress is not None and asks_to_stop(progress(reached)):
            raise Cancelled("denoising was cancelled")

    return report
