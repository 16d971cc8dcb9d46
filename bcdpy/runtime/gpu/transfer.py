"""Uploads of large arrays.

The card can only read pinned memory, and one thread fills that at a fifth of the bus's speed. So several fill it, and
one array is on the bus while the next is being staged.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.runtime.cores import cores
from bcdpy.runtime.gpu.launch import cupy

_THREADS = min(cores(), 6)  # More only queue for the GIL.
_threads = ThreadPoolExecutor(_THREADS, "bcdpy-copy")


def upload(array: np.ndarray) -> Array:
    """Of a C-contiguous array, on the current stream. The array may change as soon as this returns."""
    try:
        pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(array.nbytes), array.dtype, array.size)
        list(_threads.map(np.copyto, np.array_split(pinned, _THREADS), np.array_split(array.reshape(-1), _THREADS)))
    except RuntimeError:  # The system will pin no more, or the pool has ended with the main thread.
        return cupy.asarray(array)
    return cupy.asarray(pinned).reshape(array.shape)
