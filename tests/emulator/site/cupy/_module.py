"""Compiles CUDA text with g++, and checks each launch more strictly than a card would."""

import ctypes
import hashlib
import math
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from cupy._array import ndarray
from cupy.cuda import OPTIONS, SHARED_BYTES

_EMULATOR = Path(__file__).parents[2]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "bcdpy-emulator"
_FLAGS = ["-std=c++17", "-O2", "-mavx2", "-mfma", "-mf16c", "-fno-strict-aliasing", "-fno-math-errno", "-w"]
_FLAGS += ["-shared", "-fPIC", "-fvisibility=hidden", "-fno-gnu-unique", "-fcf-protection=none"]
if "sanitize" in OPTIONS:  # The sanitizer cannot follow the fibers' stacks; `bounds` covers local and shared arrays.
    _FLAGS += ["-g", "-fsanitize=address,alignment,bounds", "-fno-sanitize-recover=all", "--param=asan-stack=0"]

_KERNEL = re.compile(r"__global__\s+(?:void\s+|__launch_bounds__\s*\(((?:[^()]|\([^()]*\))*)\)\s*)+(\w+)\s*\(")
_DYNAMIC_SHARED = re.compile(r"extern\s+__shared__\s+(?:(?:__align__|alignas)\(\w+\)\s+)?([\w ]+?)\s+(\w+)\[\];")


def _build(text):
    headers = "".join((_EMULATOR / name).read_text() for name in ("block.h", "cuda.h"))
    stem = _CACHE / hashlib.sha256(f"{_FLAGS}{headers}{text}".encode()).hexdigest()[:24]
    source, library = stem.with_suffix(".cpp"), stem.with_suffix(".so")
    if not library.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as folder:  # Other processes may be building the same text.
            draft = Path(folder, "draft")
            draft.write_text(text, encoding="utf-8")
            draft.replace(source)
            run = subprocess.run(["g++", *_FLAGS, f"-I{_EMULATOR}", source, "-o", draft], capture_output=True)
            if run.returncode:
                raise RuntimeError(run.stderr.decode())
            draft.replace(library)
    return ctypes.CDLL(str(library))


@cache
def _scheduler():
    run_grid = _build((_EMULATOR / "scheduler.cpp").read_text()).run_grid
    run_grid.restype = ctypes.c_char_p
    return run_grid


class RawModule:
    def __init__(self, *, code, options=()):
        self._code, self._library = code, None

    def compile(self):
        if self._library is None:
            code = _DYNAMIC_SHARED.sub(r"\1* const \2 = (\1*)emulator::block->dynamic_shared;", self._code)
            exports = (f"EXPORT_KERNEL({name}, {bounds or 1024})\n" for bounds, name in _KERNEL.findall(code))
            self._library = _build(f'#include "cuda.h"\n{code}\n{"".join(exports)}')

    def get_function(self, name):
        self.compile()
        return _Kernel(name, self._library)


class _Kernel:
    def __init__(self, name, library):
        self.name, self.max_dynamic_shared_size_bytes = name, 48 * 1024
        self._entry, self._locate_block = library[f"enter_{name}"], library["locate_block"]
        description = (ctypes.c_int * 256)()
        library[f"describe_{name}"](description)
        self.max_threads_per_block, count = description[:2]
        self._parameters = [(chr(description[i]), description[i + 1]) for i in range(2, 2 + 2 * count, 2)]

    def __call__(self, grid, block, arguments, *, shared_mem=0, stream=None):
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        if min(grid + block) < 1 or max(grid[1:]) > 65535 or math.prod(block) > self.max_threads_per_block:
            raise RuntimeError(f"{self.name} cannot be launched with grid {grid} and block {block}")
        if not shared_mem <= self.max_dynamic_shared_size_bytes <= SHARED_BYTES:
            raise RuntimeError(f"{self.name} cannot have {shared_mem} bytes of shared memory")
        if len(arguments) != len(self._parameters):
            raise TypeError(f"{self.name} takes {len(self._parameters)} arguments, got {len(arguments)}")
        values = [self._pack(position, argument) for position, argument in enumerate(arguments)]
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        shape = (ctypes.c_uint * 6)(*grid, *block)
        if error := _scheduler()(self._entry, self._locate_block, addresses, shape, shared_mem, "reverse" in OPTIONS):
            raise RuntimeError(f"{self.name}: {error.decode()}")

    def _pack(self, position, argument):
        """The bytes of an argument. The kinds of parameter are listed in cuda.h."""
        kind, size = self._parameters[position]
        if isinstance(argument, ndarray):
            value = np.array(argument.data.ptr, np.uint64)
            given = f"{'an' if argument.flags.c_contiguous else 'a strided'} array of {argument.dtype}"
            elements = {"F": argument.dtype == np.float32, "D": argument.dtype == np.float64, "P": True}
            fits = argument.flags.c_contiguous and elements.get(kind) and argument.data.ptr % size == 0
        else:
            value = np.array(argument)
            given = f"{value.dtype} {value.shape} from the host"
            if kind.isupper():
                fits = value.dtype == np.uint64 and value.size == 1
            else:
                fits = (
                    value.size == 1
                    and value.nbytes == size
                    and value.dtype.kind in {"f": "f", "i": "biu"}.get(kind, "V")
                )
        if not fits:
            raise TypeError(f"argument {position} of {self.name} is of kind {kind}{size}, got {given}")
        return value
