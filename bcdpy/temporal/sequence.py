"""`denoise_sequence`: a window that slides over the frames."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count, islice
from operator import itemgetter
from typing import TypeVar

from bcdpy.classic import ClassicOptions
from bcdpy.core.arrays import Array, require_switch
from bcdpy.core.passes import BEAUTY
from bcdpy.core.progress import Report
from bcdpy.errors import ArgumentError, BcdWarning, Cancelled
from bcdpy.pipeline.denoise import reporter
from bcdpy.pipeline.passes.driver import run_passes
from bcdpy.pipeline.settings import Settings
from bcdpy.runtime.arrays import move
from bcdpy.statistics import Statistics
from bcdpy.temporal.shot import Merged, Shot
from bcdpy.temporal.study import Study

Progress = Callable[[float], object]
Yielded = TypeVar("Yielded")


def denoise_sequence(
    frames: Iterable[Statistics],
    radius: int = 2,
    *,
    passes: bool = False,
    method: str = "guided",
    quality: str = "default",
    strength: float = 1.0,
    device: str = "auto",
    options: ClassicOptions | None = None,
    progress: Progress | None = None,
    max_memory: int | None = None,
    threads: int | None = None,
    wrap: bool = False,
    refine: bool = True,
) -> Iterator[Array | dict[str, Array]]:
    """Yield each frame's image as `denoise` would, with the samples of its neighbours merged into it.

    A neighbour counts only where it shows the same thing, so cuts and changes of light leave no ghost. Motion comes
    from `Statistics.motion`, and from the images where that is absent or contradicts them. An image depends only on
    the frames within `radius` of its own. If `frames` raises, the images of the frames before that come first.

    The arguments that are not listed are those of `denoise`.

    Args:
        frames: consecutive frames, each rendered with a seed of its own. It is read `radius` frames ahead, and the
            arrays of the last `2 * radius + 1` must stay as they are. A mean that is overwritten is an error.
        radius: how many frames on each side lend their samples, from 0 to 8.
        passes: yield for each frame what `denoise_passes` returns, in place of an image.
        progress: called with the share that is done of the image under way. Returning False raises `Cancelled`.
        max_memory: also covers what is held of the neighbours. If that does not fit on a GPU, the CPU merges them.
    """
    settings = Settings(method, quality, strength, device, options, max_memory, threads, wrap, refine)
    shot = Shot(settings, radius)
    if not isinstance(frames, Iterable):
        raise ArgumentError(f"frames must be an iterable of Statistics, got {type(frames).__name__}")
    if require_switch("passes", passes) and method != "guided":
        raise ArgumentError("passes have no histograms, so only the guided method denoises them")
    reporter(progress)
    results = _results(_checked(iter(frames), passes), shot, progress)
    return _until_an_error(results if passes else map(itemgetter(BEAUTY), results))


def _until_an_error(results: Iterator[Yielded]) -> Iterator[Yielded]:
    """A `map` would go on after it, and each later image would be taken for that of the frame before."""
    yield from results


def _checked(frames: Iterator[Statistics], passes: bool) -> Iterator[Statistics]:
    for index, stats in enumerate(frames):
        if not isinstance(stats, Statistics):
            raise ArgumentError(f"frame {index} must be Statistics, got {type(stats).__name__}")
        yield stats if passes else replace(stats, passes={}, pass_covariances={})


def _results(frames: Iterator[Statistics], shot: Shot, progress: Progress | None) -> Iterator[dict[str, Array]]:
    said: set[str] = set()

    def check(_: float) -> None:
        reporter(progress)(0.0)

    def images_of(index: int, merged: Merged) -> dict[str, Array]:
        result = run_passes(merged.stats, merged.settings, progress)
        for warning in [each for each in merged.warnings if each not in said] + result.warnings:
            warnings.warn(f"frame {index}: {warning}", BcdWarning, stacklevel=3)
        said.update(merged.warnings)
        return {name: move(image, merged.home) for name, image in {BEAUTY: result.image, **result.passes}.items()}

    if shot.is_idle:
        return map(images_of, count(), (Merged(stats, shot.settings, stats.device, 0, [], []) for stats in frames))
    return map(images_of, count(), _slide((shot.study(stats, check) for stats in frames), shot, check))


def _slide(studies: Iterator[Study], shot: Shot, check: Report) -> Iterator[Merged]:
    behind: deque[Study] = deque(maxlen=shot.radius)
    ahead: deque[Study] = deque()
    failure: Exception | None = None
    while True:
        try:
            ahead.extend(islice(studies, shot.radius + 1 - len(ahead)))
        except Cancelled:
            raise
        except Exception as error:
            failure = error
        if not ahead:
            break
        own = ahead.popleft()
        if (behind[-1] if behind else own).is_overwritten():  # Buffers that go round reach the oldest first.
            held = f"the last {2 * shot.radius + 1} frames"
            raise ArgumentError(f"a frame's mean has changed, but {held} are still in use; give each its own arrays")
        yield shot.merge(own, behind, ahead, check)
        behind.appendleft(own)
    if failure:
        raise failure
