"""Runs kernels on threads. No result depends on how many there are."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from bcdpy.core.progress import FINER_SHARE, Report, portion
from bcdpy.errors import Cancelled
from bcdpy.runtime.cores import cores

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")

_LEAST_BAND, _MOST_BANDS = 16, 16  # Each task has to take the GIL, which many small ones queue for.
_POLL_SECONDS = 0.05

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def thread_pool(count: int | None) -> Iterator[None]:
    """Give the block a pool of its own: `count` threads, or one for each core that this process may use."""
    with ThreadPoolExecutor(count or cores(), "bcdpy") as pool:
        token = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(token)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the enclosing `thread_pool` block's pool, or on this thread outside one. Results keep their order."""
    pool = _pool.get()
    return pool.map(work, items) if pool else map(work, items)


def over_rows(rows_kernel: Callable[..., Result], height: int, *arguments: Any) -> list[Result]:
    """Call `rows_kernel(top, bottom, *arguments)` for each band."""
    band = max(_LEAST_BAND, -(-height // _MOST_BANDS))
    return list(in_parallel(lambda top: rows_kernel(top, min(top + band, height), *arguments), range(0, height, band)))


def both_scales(
    finer: Callable[[Report], Result], coarser: Callable[[Report], Other], report: Report
) -> tuple[Result, Other]:
    """The scales share the pool, so that each fills the gaps between the other's stages."""
    ended, reached = threading.Event(), 0.0

    def note(done: float) -> None:
        nonlocal reached
        reached = done
        if ended.is_set():
            raise Cancelled("the finer scale has failed or was cancelled")

    with ThreadPoolExecutor(1, "bcdpy-scale") as feeder:
        try:
            coarse = feeder.submit(copy_context().run, coarser, note)
            fine = finer(portion(report, 0, FINER_SHARE))
            while wait([coarse], _POLL_SECONDS).not_done:
                portion(report, FINER_SHARE, 1)(reached)
            return fine, coarse.result()
        finally:
            ended.set()
