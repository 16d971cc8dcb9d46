"""Merges a frame's window into it, wherever the window fits. Its callers decide which frames to hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from bcdpy.core.arrays import require_integer
from bcdpy.core.progress import Report
from bcdpy.errors import ArgumentError
from bcdpy.pipeline.settings import Settings
from bcdpy.pipeline.survey import Evidence
from bcdpy.runtime.backend import memory_on
from bcdpy.runtime.devices import choose_device
from bcdpy.statistics import Statistics
from bcdpy.temporal.merging import Merger
from bcdpy.temporal.neighbours import judge, trail
from bcdpy.temporal.seeds import SAME_SEED, share_noise
from bcdpy.temporal.study import BACK, FORTH, Study, study

MAX_RADIUS = 8

# Bytes a pixel: that a study holds beside its statistics; more for alpha and for each pass; that merging works in.
_STUDY_BYTES, _ALPHA_BYTES, _PASS_BYTES, _WORK_BYTES = 44, 36, 24, 320
_SMALLEST_TILE, _TILE_BYTES = 800**2, 480  # No method needs more pixels at once, or more bytes for each.
_FREE_SHARE = 0.5  # of a GPU's free memory, which a window may take


class Merged(NamedTuple):
    stats: Statistics
    settings: Settings  # to denoise them with, in the memory that the window leaves
    home: str  # the device that the frame came from
    neighbours: int  # how many took part
    notes: list[str]
    warnings: list[str]


class _Room(NamedTuple):
    device: str  # that holds the window, and merges it
    settings: Settings


class Shot:
    def __init__(self, settings: Settings, radius: int, windows: int = 1) -> None:
        """`windows` are held at once, as for the several images of one file."""
        self.radius = require_integer("radius", radius, 0, MAX_RADIUS)
        self.settings, self._device, self._windows = settings, choose_device(settings.device), windows
        self._free: int | None = None

    @property
    def is_idle(self) -> bool:
        """Whether every frame stays alone."""
        return not (self.radius and self.settings.strength)

    def study(self, stats: Statistics, report: Report) -> Study:
        """`report` only gives the chance to cancel."""
        if self.settings.method == "classic":
            self.settings.for_color(Evidence()).select(stats)
        elif stats.histogram is not None:
            stats = replace(stats, histogram=None)
        with self._working_on(stats):
            room = self._room(replace(stats, motion=None, batches=None))
            return study(stats, room.device, room.settings, report)

    def merge(self, own: Study, before: Sequence[Study], after: Sequence[Study], report: Report) -> Merged:
        """The frames to each side come nearest first, with no gaps. Nothing else decides the result."""
        taken, merger, repeated = [own], None, False
        with self._working_on(own.stats):
            room = self._room(own.stats)
            for pair in zip_longest(trail(own, before, BACK), trail(own, after, FORTH)):
                report(0)
                found = []
                for frame, motion in filter(None, pair):
                    if not any(share_noise(frame.noise, each.noise) for each in taken):
                        taken.append(frame)
                        found.append((frame, motion))
                    repeated |= frame not in taken and share_noise(frame.noise, own.noise)
                for neighbour in judge(own, found) if found else ():
                    merger = merger or Merger(own)
                    merger.add(neighbour._replace(trust=neighbour.trust * min(self.settings.strength, 1)))
            stats = merger.statistics() if merger else own.stats
        notes = ["the neighbouring frames do not fit on the GPU, so the CPU merges them, which is slower"]
        return Merged(
            stats,
            room.settings,
            own.home,
            len(taken) - 1,
            notes * (room.device != self._device),
            [SAME_SEED] * repeated,
        )

    @contextmanager
    def _working_on(self, stats: Statistics) -> Iterator[None]:
        threads = self.settings.threads
        with memory_on("cpu").working_on(None, threads), memory_on(self._device).working_on(stats.mean, threads):
            yield

    def _room(self, stats: Statistics) -> _Room:
        """For a full window, even at a shot's ends, so that a frame's tiles do not depend on its place in a range."""
        stored, pixels = sum(array.nbytes for array in stats._all_arrays()), stats.count.size
        each = pixels * (_STUDY_BYTES + _ALPHA_BYTES * (stats.alpha is not None) + _PASS_BYTES * len(stats.passes))
        held = (2 * self.radius + 1) * self._windows * (each + stored * (self._device == "cuda")) + stored
        tile = min(pixels, _SMALLEST_TILE) * (_TILE_BYTES + 2 * stored // pixels)
        needed, settings = held + max(pixels * _WORK_BYTES, tile), self.settings
        if settings.max_memory is None:
            if self._device == "cuda" and self._free is None:
                self._free = memory_on("cuda").free_memory()
            return _Room(
                "cpu" if self._free is not None and needed > _FREE_SHARE * self._free else self._device, settings
            )
        if needed <= settings.max_memory:
            return _Room(self._device, replace(settings, max_memory=settings.max_memory - held))
        if self._device == "cuda":
            return _Room("cpu", settings)
        frames = f"{2 * self.radius + 1} frames of {stats.width}x{stats.height}"
        raise ArgumentError(f"max_memory is too small: merging {frames} needs {-(-needed // 2**20)} MB")
