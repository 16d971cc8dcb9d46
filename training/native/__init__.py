"""Runs training's own kernels: through NVRTC on a GPU, or through g++ for tests and trials."""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

NVRTC_OPTIONS = "--use_fast_math", "--std=c++17"
_SHARED = Path(__file__).with_name("vectors.cuh")


class Program:
    def __init__(self, *files: Path, **constants: float) -> None:
        """The files become one text, so that all of them are in the key of CuPy's cache."""
        text = "".join(path.read_text(encoding="utf-8") for path in (_SHARED, *files))
        macros = "".join(f"#define {name} {type(value).__name__}({value})\n" for name, value in constants.items())
        self.source = macros + re.sub(r'#include ".+"|#pragma once', "", text)

    def run(self, name: str, grid: tuple[int, int, int], block: tuple[int, int], *arguments: Tensor | int) -> None:
        """On the device of the first argument. The CPU's function gets the grid's depth after the others."""
        if isinstance(arguments[0], Tensor) and arguments[0].is_cuda:
            import cupy

            values = [np.uint64(each.data_ptr()) if isinstance(each, Tensor) else np.int32(each) for each in arguments]
            with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
                _for_gpu(self.source).get_function(name)(grid, block, tuple(values))
        else:
            given = (ctypes.c_void_p(each.data_ptr()) if isinstance(each, Tensor) else each for each in arguments)
            _for_cpu(self.source)[name](*given, grid[2])


@cache
def _for_gpu(source: str) -> Any:
    import cupy

    return cupy.RawModule(code=source, options=NVRTC_OPTIONS)


@cache
def _for_cpu(source: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/program.so"
        command = "g++", "-std=c++17", "-O2", "-fno-math-errno", "-shared", "-fPIC", "-x", "c++", "-", "-o", library
        subprocess.run(command, input=source, text=True, check=True)
        return ctypes.CDLL(library)
