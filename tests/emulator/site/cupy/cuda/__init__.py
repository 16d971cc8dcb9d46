"""One card, on which every launch has finished when it returns, so streams and events have nothing to do."""

import os
import time
from contextlib import AbstractContextManager
from types import SimpleNamespace

from cupy.cuda import memory
from cupy.cuda.memory import MemoryPool, using_allocator

__all__ = ["Device", "Event", "MemoryPool", "Stream", "memory", "runtime", "using_allocator"]

OPTIONS = os.environ.get("BCD_EMULATE_CUDA", "").split(",")
_MAJOR, _MINOR, SHARED_BYTES = (9, 0, 227 * 1024) if "hopper" in OPTIONS else (7, 5, 64 * 1024)


class _Idle(AbstractContextManager):
    done = True

    def __exit__(self, *error):
        pass

    def use(self):
        return self

    def synchronize(self):
        pass


class Device(_Idle):
    id = 0
    compute_capability = f"{_MAJOR}{_MINOR}"

    def __init__(self, device=None):
        self.attributes = {"MaxSharedMemoryPerBlockOptin": SHARED_BYTES, "MultiProcessorCount": 2}

    def __eq__(self, other):
        return isinstance(other, Device)

    @property
    def mem_info(self):
        return runtime.memGetInfo()


class Event(_Idle):
    def __init__(self, block=False, disable_timing=False):
        self.seconds = None

    def record(self, stream=None):
        self.seconds = time.perf_counter()


class Stream(_Idle):
    ptr = 0

    def __init__(self, null=False, non_blocking=False, ptds=False):
        pass

    def record(self, event=None):
        event = event or Event()
        event.record()
        return event

    def wait_event(self, event):
        pass


Stream.null = Stream.ptds = Stream()


def alloc_pinned_memory(size):
    return bytearray(size)


def get_current_stream(device_id=-1):
    return Stream.null


def get_elapsed_time(start, end):
    return 1000 * (end.seconds - start.seconds)


runtime = SimpleNamespace(
    CUDARuntimeError=type("CUDARuntimeError", (RuntimeError,), {}),
    deviceSynchronize=lambda: None,
    driverGetVersion=lambda: 13000,
    runtimeGetVersion=lambda: 13000,
    getDevice=lambda: 0,
    getDeviceCount=lambda: 1,
    getDeviceProperties=lambda card: {
        "name": b"emulated card",
        "major": _MAJOR,
        "minor": _MINOR,
        "totalGlobalMem": memory.CARD_BYTES,
    },
    memGetInfo=lambda: (memory.CARD_BYTES - memory.allocated_bytes(), memory.CARD_BYTES),
)
