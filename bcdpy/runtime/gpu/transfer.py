"""Copies of large arrays, to the card and back.

The card can only reach pinned memory, and one thread fills that at a fifth of the bus's speed. So several fill it, and
they go on to the next array while one is on the bus.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.runtime.cores import cores
from bcdpy.runtime.gpu.launch import cupy

_THREADS = min(cores(), 8)  # More only queue for the GIL and the memory.
_PART_BYTES, _PAGE_BYTES = 2**21, 2**12
_threads = ThreadPoolExecutor(_THREADS, "bcdpy-copy")


def upload(arrays: Sequence[np.ndarray]) -> list[Array]:
    """Of C-contiguous arrays, on the current stream. They may change as soon as this returns."""
    try:
        return [_sent(*staged) for staged, _next in pairwise(chain(map(_staged, arrays), [None])) if staged]
    except RuntimeError:  # The system will pin no more, or the pool has ended with the main thread.
        return [cupy.asarray(array) for array in arrays]


def download(array: Array) -> np.ndarray:
    """Of a C-contiguous array. Touching the result's new pages takes longest, so that is done while the card works."""
    result = np.empty(array.shape, array.dtype)
    try:
        pinned = _pinned_like(result)
        list(_threads.map(lambda part: part.view(np.uint8)[::_PAGE_BYTES].fill(0), _parts(result)))
        list(_threads.map(np.copyto, _parts(result), _parts(array.get(out=pinned))))
    except RuntimeError:
        array.get(out=result)
    return result


def _staged(array: np.ndarray) -> tuple[np.ndarray, Iterator[None]]:
    pinned = _pinned_like(array)
    return pinned, _threads.map(np.copyto, _parts(pinned), _parts(array))


def _sent(pinned: np.ndarray, copies: Iterator[None]) -> Array:
    list(copies)
    return cupy.asarray(pinned)


def _pinned_like(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(array.nbytes), array.dtype, array.size).reshape(array.shape)


def _parts(array: np.ndarray) -> list[np.ndarray]:
    return np.array_split(array.reshape(-1), -(-array.nbytes // _PART_BYTES))
