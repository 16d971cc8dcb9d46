"""Clocks and meters for the speed benchmark, and large frames made from a small render."""

import math
import pkgutil
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import bcdpy
from bcdpy import Statistics
from bcdpy.core.arrays import Array
from bcdpy.runtime.arrays import device_of, namespace
from bcdpy.runtime.gpu.source import KERNELS, Defines

MOST_RUNS = 15
ENOUGH_SECONDS = 0.25


def mirror_array(array: Array, width: int, height: int) -> Array:
    """Reflect an image at its edges until it fills the size, so that no seam is added. A smaller size crops it."""
    xp = namespace(device_of(array))
    for axis, length in ((1, width), (0, height)):
        forward = np.arange(array.shape[axis], dtype=np.int32)
        array = array.take(xp.asarray(np.resize(np.concatenate([forward, forward[::-1]]), length)), axis=axis)
    return array


def mirror(stats: Statistics, width: int, height: int) -> Statistics:
    return stats._map(lambda array: mirror_array(array, width, height))


def seconds(work: Callable[[], object], device: str, *, warm_up: bool = True) -> float:
    """The median wall-clock time until the device has finished. Slow work runs once, and quick work many times."""
    finish = namespace("cuda").cuda.runtime.deviceSynchronize if device == "cuda" else lambda: None
    if warm_up:
        work()
    finish()
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        work()
        finish()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def gpu_modules() -> list[ModuleType]:
    """Every module that may launch kernels."""
    names = (found.name for found in pkgutil.walk_packages(bcdpy.__path__, "bcdpy."))
    return [import_module(name) for name in names if "gpu" in name.split(".")]


def kernel_variants() -> Iterator[tuple[str, Defines]]:
    """Every kernel file, with each set of defines that a module lists for it in `VARIANTS = {"job/file.cu": [...]}`."""
    listed: dict[str, list[Defines]] = {}
    for module in gpu_modules():
        for file, variants in getattr(module, "VARIANTS", {}).items():
            listed.setdefault(file, []).extend(variants)
    for file in sorted({path.relative_to(KERNELS).as_posix() for path in KERNELS.rglob("*.cu")} | listed.keys()):
        for defines in listed.get(file, [()]):
            yield file, defines


@contextmanager
def _around_launches(wrapper: Callable[..., AbstractContextManager[None]]) -> Iterator[None]:
    """Put `wrapper`, with its arguments, around every launch in each module that has imported `launch`."""
    from bcdpy.runtime.gpu.launch import launch

    def wrapped(kernel: str, *arguments: Any, **options: Any) -> None:
        with wrapper(kernel, *arguments, **options):
            launch(kernel, *arguments, **options)

    with ExitStack() as stack:
        for module in gpu_modules():
            if getattr(module, "launch", None) is launch:
                stack.enter_context(mock.patch.object(module, "launch", wrapped))
        yield


class Launch(NamedTuple):
    kernel: str
    defines: tuple[tuple[str, float], ...]
    threads: int
    bytes: int  # of the arrays that it was given
    seconds: float  # Below about 10 microseconds, this is the cost of launching.


def record_launches(work: Callable[[], object]) -> list[Launch]:
    cuda = namespace("cuda").cuda
    spans = []

    @contextmanager
    def timed(kernel: str, grid: Any, block: Any, *arguments: Any, defines: Any = (), **_: Any) -> Iterator[None]:
        size = sum(array.nbytes for array in arguments if hasattr(array, "flags"))
        start, end = cuda.Event(), cuda.Event()
        start.record()
        yield
        end.record()
        spans.append(((kernel, defines, math.prod(grid + block), size), start, end))

    with _around_launches(timed):
        work()
    cuda.runtime.deviceSynchronize()
    return [Launch(*facts, cuda.get_elapsed_time(start, end) / 1000) for facts, start, end in spans]


def peak_memory(work: Callable[[], object]) -> tuple[int, int]:
    """The most bytes that `work` adds: to the arrays in use, and to what the driver counts.

    The second includes the slack of CuPy's pool, newly loaded code, and whatever other processes take meanwhile.
    """
    cupy = namespace("cuda")
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    readings = []

    def read() -> None:
        free, total = cupy.cuda.runtime.memGetInfo()
        readings.append((pool.used_bytes(), total - free))

    @contextmanager
    def metered(*_: Any, **__: Any) -> Iterator[None]:
        yield
        read()

    read()
    with _around_launches(metered):
        work()
    read()
    arrays, driver = np.max(readings, axis=0) - readings[0]
    return int(arrays), int(driver)
