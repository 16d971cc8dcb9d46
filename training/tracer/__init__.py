"""Runs tracer.cu: through NVRTC on a GPU, or through g++ for tests and a look at the scenes."""

import ctypes
import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.scenes.records import Scene

INDEPENDENT, SOBOL, BLUE_NOISE = range(3)
# A traced image has the mean colour, albedo and normal, and then their noise, as its samples and as its batches measure
# it: the six covariances of the mean colour, the two guides' summed variances, and how many values there were.
MEANS, BY_SAMPLES, BY_BATCHES, CHANNELS = slice(0, 9), slice(9, 18), slice(18, 27), 27
NVRTC_OPTIONS = "--use_fast_math", "--std=c++17"
_FILES = "vectors.cuh", "geometry.cuh", "shading.cuh", "paths.cuh", "tracer.cu"
_TILE = 8


class Job(NamedTuple):
    scene: int
    samples: int
    batch_length: int
    sampler: int
    seed: int
    uneven: bool = False  # whether parts of the image get far fewer samples
    threshold: float = 0.0  # of adaptive sampling: the relative deviation at which a batch ends early
    opening: float = 0.0  # when the shutter opens. A scene moves from 0 to 1.
    shutter: float = 1.0  # how long it stays open


def source() -> str:
    """The files as one text, so that all of them are in the key of CuPy's cache."""
    text = "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in _FILES)
    return re.sub(r'#include ".+"|#pragma once', "", text)


class Tracer:
    def __init__(self, atlas: np.ndarray, device: str) -> None:
        self.device, self._atlas = device, torch.from_numpy(atlas).to(device)

    def trace(self, scenes: Sequence[Scene], jobs: Sequence[Job], size: int) -> Tensor:
        """(jobs, CHANNELS, size, size). The size is a multiple of 8."""
        settings, parts, nodes, materials = (np.concatenate(each) for each in zip(*scenes, strict=True))
        for name in ("part", "node", "material"):
            lengths = np.array([len(getattr(scene, f"{name}s")) for scene in scenes])
            settings[f"first_{name}"] = lengths.cumsum() - lengths
        order = np.argsort([-job.samples for job in jobs], kind="stable")  # so that no long job is left running alone
        records = np.array([tuple(jobs[index]) for index in order], "i4,i4,i4,i4,i4,i4,f4,f4,f4")

        uploaded = [
            torch.from_numpy(a.view("u1")).to(self.device) for a in (settings, parts, nodes, materials, records)
        ]
        out = torch.empty(len(jobs), CHANNELS, size, size, device=self.device)
        addresses = [array.data_ptr() for array in (*uploaded[:4], self._atlas, uploaded[4], out)]
        if self.device == "cuda":
            arguments = *map(np.uint64, addresses), np.int32(len(self._atlas)), np.int32(size)
            _gpu_kernel()((size // _TILE, size // _TILE, len(jobs)), (_TILE, _TILE), arguments)
        else:
            _cpu_function()(*map(ctypes.c_void_p, addresses), len(self._atlas), size, len(jobs))
        return out[torch.from_numpy(order.argsort())]


@cache
def _gpu_kernel() -> Any:
    import cupy

    return cupy.RawKernel(source(), "trace", options=NVRTC_OPTIONS)


@cache
def _cpu_function() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/tracer.so"
        command = "g++", "-std=c++17", "-O2", "-fno-math-errno", "-shared", "-fPIC", "-x", "c++", "-", "-o", library
        subprocess.run(command, input=source(), text=True, check=True)
        return ctypes.CDLL(library).trace
