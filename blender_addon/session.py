"""The state machine that owns the worker, the shared memory and the accumulators. Needs no `bpy`.

    IDLE --open--> READY --begin--> ACCUMULATING --finish--> HOLDING --forget--> READY, or ACCUMULATING if views remain
                   READY --recall--------------------------> HOLDING

`release` leads from any state to IDLE, where nothing is allocated, and so does every error and cancellation.
Images are float32 (height, width, channels), top row first.
"""

import enum
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .link import Link, Message, Watch, WorkerError

# The shared memory is a ring of slots. It holds a whole 1080p batch, so Cycles goes on while the worker adds it up.
SLOTS = 8
SLOT_BYTES = 16 << 20
_PIXEL_BYTES = 4 * (4 + 3 + 3)  # colour, albedo, normal


class State(enum.Enum):
    IDLE = enum.auto()
    READY = enum.auto()  # a worker, and memory for images of one size
    ACCUMULATING = enum.auto()  # and an accumulator for each unfinished view
    HOLDING = enum.auto()  # and one view's statistics


class Session:
    """One thread drives it. `release` may come from any other, and makes the driver's next step a `WorkerError`."""

    def __init__(self) -> None:
        self.state = State.IDLE
        self.link: Link | None = None
        self._lock = threading.Lock()
        self._watch: Watch = _ignore
        self._width = self._height = self._rows = self._slot = self._views = 0

    def open(self, python: str, width: int, height: int, watch: Watch) -> None:
        """Be ready for images of this size. The frames of an animation share a worker."""
        if self.state is not State.READY or (width, height) != (self._width, self._height):
            self.release()
            self._width, self._height = width, height
            self._rows = min(max(SLOT_BYTES // (width * _PIXEL_BYTES), 1), height)
            with self._lock:
                self.link, self.state = Link(python, SLOTS * self._slot_bytes), State.READY
        self._watch = watch

    def unwatch(self) -> None:
        """Let go of the `watch` given to `open`."""
        self._watch = _ignore

    def begin(self, views: int, device: str, histograms: bool) -> None:
        with self._step(State.READY, State.ACCUMULATING) as link:
            link.send(
                "begin", width=self._width, height=self._height, views=views, device=device, histograms=histograms
            )
            self._views = views

    def add(self, view: int, color: np.ndarray, albedo: np.ndarray, normal: np.ndarray, samples: int) -> None:
        """Hand over one batch, the mean of so many samples. Waits only while the ring is full."""
        with self._step(State.ACCUMULATING) as link:
            self._send_rows(link, "add", [(color, 4), (albedo, 3), (normal, 3)], view=view, samples=samples)

    def finish(self, view: int, mean: np.ndarray | None = None) -> None:
        """Take a view's statistics. `mean` is its true colour, if that is not the mean of the batches."""
        with self._step(State.ACCUMULATING, State.HOLDING) as link:
            link.send("finish", view=view)
            self._views -= 1
            if mean is not None:
                self._send_rows(link, "correct", [(mean, 4)])
            link.wait(self._watch)

    def save(self, path: str) -> str | None:
        """Write the statistics as an EXR. Returns the problem, if there was one."""
        return self._ask("save", State.HOLDING, path=path).get("problem")

    def keep(self, path: str) -> str | None:
        """Put the statistics aside for `recall`. Returns the problem, if there was one."""
        return self._ask("keep", State.HOLDING, path=path).get("problem")

    def recall(self, path: str) -> None:
        self._ask("recall", State.READY, State.HOLDING, path=path)
        self._views = 0

    def denoise(self, **options: Any) -> tuple[np.ndarray, Message]:
        """The RGBA image, and the worker's word on the "device" that ran and its "notes"."""
        outcome = self._ask("denoise", State.HOLDING, **options)
        image = np.empty((self._height, self._width, 4), np.float32)
        with self._step(State.HOLDING) as link:
            for y in range(0, self._height, self._rows):
                rows = image[y : y + self._rows]
                link.send("fetch", y=y, rows=len(rows), offset=0)
                link.wait(self._watch)
                rows[:] = _view(link, 0, rows.shape)
        return image, outcome

    def forget(self) -> None:
        self._ask("forget", State.HOLDING, State.ACCUMULATING if self._views else State.READY)

    def denoise_file(self, source: str, target: str, **options: Any) -> Message:
        return self._ask("denoise_file", State.READY, None, source=source, target=target, **options)

    def release(self) -> None:
        with self._lock:
            link, self.link, self.state = self.link, None, State.IDLE
        if link:
            link.close()

    @property
    def _slot_bytes(self) -> int:
        return self._rows * self._width * _PIXEL_BYTES

    @contextmanager
    def _step(self, before: State, after: State | None = None) -> Iterator[Link]:
        with self._lock:
            link, state = self.link, self.state
        try:
            if link is None:
                raise WorkerError("it was turned off")
            if state is not before:
                raise WorkerError(f"a step for the state {before.name} came in the state {state.name}")
            yield link
        except BaseException:
            self.release()
            raise
        with self._lock:
            if after and self.link is link:
                self.state = after

    def _ask(self, do: str, before: State, after: State | None = None, **arguments: Any) -> Message:
        with self._step(before, after) as link:
            link.send(do, **arguments)
            return link.wait(self._watch)

    def _send_rows(self, link: Link, do: str, images: list[tuple[np.ndarray, int]], **arguments: Any) -> None:
        for image, channels in images:
            if image.shape != (shape := (self._height, self._width, channels)):
                raise WorkerError(f"pixels of shape {image.shape} came for an image of shape {shape}")
        for y in range(0, self._height, self._rows):
            link.wait(self._watch, SLOTS - 1)  # Answers come in order, so the oldest slot is free now.
            self._slot = (self._slot + 1) % SLOTS
            start = offset = self._slot * self._slot_bytes
            for image, _ in images:
                rows = image[y : y + self._rows]
                _view(link, offset, rows.shape)[:] = rows
                offset += 4 * rows.size
            link.send(do, y=y, rows=len(rows), offset=start, **arguments)


def _ignore(message: Message) -> None:
    pass


def _view(link: Link, offset: int, shape: tuple[int, ...]) -> np.ndarray:
    if (memory := link.memory) is None:
        raise WorkerError("it was turned off")
    return np.ndarray(shape, np.float32, memory, offset)
