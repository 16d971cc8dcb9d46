"""Compiling kernels, running them on threads, and the host's memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import numba
import numpy as np
import psutil
from numba.core import event

from bcdpy import compiling
from bcdpy.errors import OutOfMemoryError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Every relaxation except the two that assume no NaN and no Inf.
FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_LEAST_BAND, _MOST_BANDS = 12, 32  # Each task has to take the GIL, which many small ones queue for.
unsigned = numba.uint64  # As an index, it spares the test for a negative one.
_OPTIONS = {"nogil": True, "fastmath": FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the machine code on disk.

    Numba notices an edit only in the kernel's own file: `make clean` after changing a helper in another.
    """
    compiled = helper(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled.enable_caching()
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It is cached as part of them."""
    return numba.jit(**_OPTIONS)(function)


def leaf(function: Callable[..., Any]) -> Any:
    """A helper for inner loops. It may not allocate or return arrays, and so is spared Numba's reference counting."""
    return numba.jit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True)(function)


class _Announcer(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("bcdpy."):
            compiling.announce()

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Give the block a pool of its own: `count` threads, or one for each core that this process may use."""
    count = count or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count())
    pool = ThreadPoolExecutor(count, "bcdpy")
    token = _pool.set(pool)
    try:
        yield
    finally:
        _pool.reset(token)
        pool.shutdown(cancel_futures=True)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the enclosing `threads` block's pool, or on this thread outside one. Results keep their order."""
    pool = _pool.get()
    return pool.map(work, items) if pool else map(work, items)


def over_rows(rows_kernel: Callable[..., Result], height: int, *arguments: Any) -> list[Result]:
    """Call `rows_kernel(top, bottom, *arguments)` for each band. Bands do not depend on the number of threads."""
    band = max(_LEAST_BAND, -(-height // _MOST_BANDS))
    return list(in_parallel(lambda top: rows_kernel(top, min(top + band, height), *arguments), range(0, height, band)))


def free_memory() -> int:
    return int(psutil.virtual_memory().available)


@contextmanager
def memory_errors() -> Iterator[None]:
    """Turn NumPy's failure to allocate into our own error."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except MemoryError as error:
        raise OutOfMemoryError(f"the machine is out of memory ({error})") from None


class Arena:
    """The host's twin of the GPU's arena. NumPy frees an array as soon as it is dropped, so little is left to do."""

    using = allocating = staticmethod(memory_errors)

    def release(self) -> None:
        pass


@contextmanager
def working_on(array: Any, thread_count: int | None) -> Iterator[None]:
    with threads(thread_count), memory_errors():
        yield


def release_cached_memory() -> None:
    """NumPy caches nothing."""


def empty(shape: tuple[int, ...], channels: int) -> Any:
    """A float32 image with the height and width of `shape`."""
    return np.empty((shape[0], shape[1], channels), np.float32)


def read_only(array: Any) -> Any:
    """A caller's array in the one type that kernels are compiled for. An absent image becomes an empty one."""
    view = np.empty((0, 0, 0), np.float32) if array is None else array.view()
    view.flags.writeable = False
    return view
