"""The few things that we do to an array without caring which device holds it."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.errors import ArgumentError

_DLPACK_CUDA = (2, 13)  # device memory and managed memory
_LARGE_BYTES = 2**22


def device_of(array: Any) -> str:
    """Where an array from any DLPack library lives: "cuda" or "cpu"."""
    on_gpu = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _DLPACK_CUDA
    return "cuda" if on_gpu else "cpu"


def namespace(device: str) -> Any:
    """The array library of a device: numpy or cupy."""
    if device == "cpu":
        return np
    from bcdpy.runtime.gpu.launch import cupy

    return cupy


def adopt(value: Any, name: str) -> Array:
    """A NumPy or CuPy view of a caller's array, on the device where it already is."""
    try:
        if device_of(value) == "cpu":
            array = np.asarray(value)
        else:
            xp = namespace("cuda")
            array = value if isinstance(value, xp.ndarray) else xp.from_dlpack(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise ArgumentError(f"{name} cannot be read as an array: {error}") from error
    drjit = sys.modules.get("drjit")
    if drjit and drjit.is_array_v(value) and not drjit.is_tensor_v(value):
        return array.T  # A Dr.Jit Color3f of n colours exports itself as (3, n).
    return array


def move(array: Array, device: str, dtype: Any = np.float32) -> Array:
    """The array on `device`, C-contiguous and of `dtype`. Copies only if it has to."""
    if device == "cpu" and device_of(array) == "cuda":
        array = _transfer().download(array) if _is_worth_threads(array) else array.get()
    elif device == "cuda" and isinstance(array, np.ndarray) and _is_worth_threads(array):
        (array,) = _transfer().upload([array])
    with np.errstate(over="ignore"):  # A float64 too large for float32 becomes Inf, which is handled as any other.
        return namespace(device).asarray(array, dtype=dtype, order="C")


def mover(arrays: Iterable[Array], device: str) -> Callable[[Array], Array]:
    """`move` for these arrays of the other device, which go up to a card faster together."""
    large = {id(array): array for array in arrays if device == "cuda" and _is_worth_threads(array)}
    moved = dict(zip(large, _transfer().upload([*large.values()]), strict=True)) if large else {}
    return lambda array: moved[id(array)] if id(array) in moved else move(array, device)


def _is_worth_threads(array: Array) -> bool:
    return array.nbytes >= _LARGE_BYTES and array.flags.c_contiguous and array.dtype == np.float32


def _transfer() -> Any:
    from bcdpy.runtime.gpu import transfer

    return transfer
