"""A stand-in for the part of CuPy that bcdpy and its tests use. See tests/emulator/__init__.py."""

import types

import numpy as np

from cupy import cuda
from cupy._array import array, asarray, asnumpy, empty, empty_like, forwarded, from_dlpack, ndarray
from cupy._module import RawModule
from cupy.cuda.memory import MemoryPool, get_default_memory_pool

__version__ = "14.0.0+emulated"
__all__ = ["RawModule", "array", "asarray", "asnumpy", "cuda", "empty", "empty_like", "from_dlpack", "ndarray"]
__all__ += ["get_default_memory_pool", "get_default_pinned_memory_pool"]

_NEEDS_CUBLAS = ("dot", "einsum", "matmul", "tensordot")  # which a user's installation lacks


def get_default_pinned_memory_pool():
    return MemoryPool()


def __getattr__(name):
    """Types and constants are NumPy's own. Functions are NumPy's too, but take and return device arrays."""
    if name.startswith("_") or name in _NEEDS_CUBLAS or isinstance(getattr(np, name), types.ModuleType):
        raise AttributeError(f"the emulated CuPy has no {name}")
    value = getattr(np, name)
    return forwarded(value) if callable(value) and not isinstance(value, type) else value
