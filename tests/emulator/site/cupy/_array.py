"""Device arrays: NumPy arrays in a wrapper that is as strict as CuPy about mixing the two."""

import operator
from types import SimpleNamespace

import numpy as np

from cupy.cuda import Device
from cupy.cuda.memory import charge

_ATTRIBUTES = {"T", "base", "dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"}
_HOST_METHODS = {"item", "tobytes", "tolist"}


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):  # A reduction gives an array without axes, not a number.
        wrapped = object.__new__(ndarray)
        wrapped._host = np.asarray(value)
        charge(wrapped._host)
        return wrapped
    return type(value)(map(_wrap, value)) if type(value) in (tuple, list) else value


def _unwrap(value, *, strict=True):
    if isinstance(value, ndarray):
        return value._host
    if strict and isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return type(value)(_unwrap(item, strict=strict) for item in value) if type(value) in (tuple, list) else value


def forwarded(function):
    def call(*arguments, **keywords):
        with np.errstate(all="ignore"):
            return _wrap(function(*_unwrap(arguments), **{key: _unwrap(value) for key, value in keywords.items()}))

    return call


class ndarray:
    __slots__ = ("__weakref__", "_host")
    __hash__ = None

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._host, name)
        if name in _ATTRIBUTES or name in _HOST_METHODS:
            return _wrap(value)
        if not callable(value):
            raise AttributeError(f"a CuPy array has no {name}")
        return forwarded(value)

    @property
    def device(self):
        return Device(0)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data)

    def get(self, stream=None, order="C", out=None, blocking=True):
        if out is None:
            return self._host.copy(order)
        np.copyto(out, self._host, casting="no")
        return out

    def set(self, source, stream=None):
        np.copyto(self._host, source, casting="no")

    def __getitem__(self, index):
        return _wrap(self._host[_unwrap(index, strict=False)])

    def __setitem__(self, index, value):
        self._host[_unwrap(index, strict=False)] = _unwrap(value)

    def __iter__(self):
        return map(_wrap, self._host)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        return forwarded(getattr(ufunc, method))(*arguments, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        return forwarded(function)(*arguments, **keywords)

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, **keywords):
        return self._host.__dlpack__()


def _define_operators():
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
        for form in (f"__{name}__", f"__r{name}__", f"__i{name}__"):
            setattr(ndarray, form, forwarded(getattr(np.ndarray, form)))
    for name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert"):
        setattr(ndarray, f"__{name}__", forwarded(getattr(operator, name)))
    for convert in (bool, int, float, len, repr, str, format):
        setattr(ndarray, f"__{convert.__name__}__", forwarded(convert))


_define_operators()


def array(value, dtype=None, copy=True, order="K"):
    copy = True if copy or not isinstance(value, ndarray) else None
    host = np.array(_unwrap(value, strict=False), dtype, copy=copy, order=order or "K")
    if host.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {host.dtype}")
    return value if isinstance(value, ndarray) and host is value._host else _wrap(host)


def asarray(value, dtype=None, order=None, *, blocking=False):
    return array(value, dtype, copy=False, order=order)


def asnumpy(value):
    return value.get() if isinstance(value, ndarray) else np.asarray(value)


def from_dlpack(value):
    capsule = value.__dlpack__()
    return _wrap(np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (1, 0))))


def empty(shape, dtype=float, order="C"):
    """Every bit is set: NaN as a float, -1 as an integer."""
    result = _wrap(np.empty(shape, dtype, order))
    result._host.reshape(-1, order="A").view(np.uint8).fill(0xFF)
    return result


def empty_like(prototype, dtype=None, shape=None):
    return empty(prototype.shape if shape is None else shape, dtype or prototype.dtype)
