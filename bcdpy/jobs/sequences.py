"""Denoising a file with the frames around it. Jobs share those through a `Reel`, so that each is read once."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from bcdpy.core.progress import Report
from bcdpy.errors import ArgumentError, BcdError, FileError
from bcdpy.io import loading
from bcdpy.io.source import Source
from bcdpy.jobs.denoising import denoise_image, device_turn, outcome_of, reporter_of
from bcdpy.jobs.job import Input, Job, Outcome
from bcdpy.jobs.reading import Frame, find_images
from bcdpy.jobs.writing import Output
from bcdpy.runtime.devices import choose_device
from bcdpy.statistics import Statistics
from bcdpy.temporal.shot import Shot
from bcdpy.temporal.study import Study

_ALONE = "no frame beside it could lend samples. Neighbours have the next numbers, and the same size and layers"


class _Held:
    """One file of the shot. Any thread may read and interleave it, and the job whose turn it is studies it."""

    def __init__(self, job: Job) -> None:
        self._job, self._lock = job, threading.Lock()
        self._read: Frame | str | None = None  # or why it cannot be
        self.studies: dict[str, Study] = {}  # by the names of its images, as the next two
        self._loaded: dict[str, Statistics] = {}  # until they are studied
        self.doubts: dict[str, list[str]] = {}
        self.has_vectors = False

    def frame(self) -> Frame:
        with self._lock:
            if self._read is None:
                try:
                    self._read = Frame(self._job, find_images(self._job), choose_device(self._job.device))
                except FileError as error:
                    self._read = str(error)  # Its traceback would hold the whole window.
        if isinstance(self._read, str):
            raise FileError(self._read)
        return self._read

    def prepare(self) -> Frame:
        """All that needs no turn. A fault in an image is left for `study` to meet."""
        frame = self.frame()
        with self._lock, suppress(BcdError):
            for source in frame.sources:
                if source.name not in self.studies:
                    self._statistics(frame, source)
        return frame

    def study(self, name: str, shot: Shot, report: Report) -> Study | None:
        frame = self.frame()
        source = next((source for source in frame.sources if source.name == name), None)
        if source and name not in self.studies:
            with self._lock:
                stats = self._statistics(frame, source)
            self.studies[name] = shot.study(stats, report)
            with self._lock:
                del self._loaded[name]
        return self.studies.get(name)

    def _statistics(self, frame: Frame, source: Source) -> Statistics:
        if source.name not in self._loaded:
            stats = frame.statistics(source)
            self.doubts[source.name] = loading.doubts(source, stats)
            self.has_vectors |= stats.motion is not None
            self._loaded[source.name] = stats
        return self._loaded[source.name]


class Reel:
    """The frames of one run. Its jobs read and write side by side, and denoise in the order of their tickets.

    A frame is dropped once no job with a ticket needs it, so jobs in the order of their frames hold one window.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: dict[object, Job] = {}
        self._users: dict[Input, int] = {}
        self._held: dict[Input, _Held] = {}
        self._shots: dict[int, Shot] = {}  # by the number of images in a file

    def ticket(self, job: Job) -> Callable[..., Outcome]:
        """What runs the job, given `denoise_file`'s `progress`. No later job denoises until it has been called."""
        ticket = object()
        with self._changed:
            self._queue[ticket] = job
            for each in job.window:
                self._users[each] = self._users.get(each, 0) + 1
        return partial(self._denoise, job, ticket)

    def tidy(self) -> None:
        with self._changed:
            self._held = {each: held for each, held in self._held.items() if each in self._users}

    def _denoise(self, job: Job, ticket: object, progress: Callable[[float], object] | None = None) -> Outcome:
        started = time.perf_counter()
        with self._leaving(ticket):
            frame, output, used = self._borrow_and_denoise(job, ticket, progress)
        output.write(frame, partial(reporter_of(job, progress, 1), 1))
        outcome = outcome_of(frame, output, started)
        return replace(outcome, used=outcome.used + used)

    def _borrow_and_denoise(
        self, job: Job, ticket: object, progress: Callable[[float], object] | None
    ) -> tuple[Frame, Output, list[str]]:
        reporter_of(job, progress, 1)(0)
        own = self._hold(job, Input(job.input, job.selection))
        frame = copy(own.prepare())
        output, report = Output(job, frame.sources), reporter_of(job, progress, len(frame.sources))
        sides = [self._read(job, side, output) for side in (job.before, job.after)]
        with self._changed:
            self._changed.wait_for(lambda: next(iter(self._queue)) is ticket)
        self.tidy()

        shot, lent = self._shots.setdefault(len(frame.sources), Shot(job.settings, job.temporal, len(frame.sources))), 0
        for index, source in enumerate(frame.sources):
            check = partial(_checkpoint, partial(report, index))
            with device_turn:
                study = own.study(source.name, shot, check)
                assert study
                before, after = (list(_studies(side, source, shot, check, output)) for side in sides)
                merged = shot.merge(study, before, after, check)
            output.warnings += own.doubts[source.name] + merged.warnings
            output.notes += merged.notes + [_ALONE] * (not merged.neighbours and not merged.warnings)
            frame.job, lent = replace(job, max_memory=merged.settings.max_memory), max(lent, merged.neighbours)
            denoise_image(frame, source, study.stats, output, partial(report, index), merged.stats)
            del merged
        motion = "their motion vectors" if own.has_vectors else "motion from the images"
        return frame, output, [f"{lent} neighbouring frame{'s' * (lent > 1)}", motion] if lent else []

    def _hold(self, job: Job, each: Input) -> _Held:
        with self._changed:
            return self._held.setdefault(each, _Held(replace(job, input=each.path, selection=each.selection)))

    def _read(self, job: Job, side: Sequence[Input], output: Output) -> list[_Held]:
        """Up to the first that cannot be read. One that does not exist is the shot's end, and no fault."""
        frames = []
        for each in side:
            held = self._hold(job, each)
            try:
                held.prepare()
            except FileError as error:
                if Path(each.path).exists():
                    output.warnings.append(f"a neighbouring frame is left out: {error}")
                break
            frames.append(held)
        return frames

    @contextmanager
    def _leaving(self, ticket: object) -> Iterator[None]:
        try:
            yield
        finally:
            with self._changed:
                for each in self._queue.pop(ticket).window:
                    self._users[each] -= 1
                    if not self._users[each]:
                        del self._users[each]
                self._changed.notify_all()


def _checkpoint(report: Report, _: float) -> None:
    report(0)


def _studies(side: list[_Held], source: Source, shot: Shot, report: Report, output: Output) -> Iterator[Study]:
    """Of one image in each frame, up to the first that lacks it."""
    for held in side:
        try:
            study = held.study(source.name, shot, report)
        except (FileError, ArgumentError) as error:
            output.warnings.append(f"a neighbouring frame is left out: {error}")
            return
        if not study:
            return
        yield study
