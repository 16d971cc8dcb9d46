"""Runs tracer.cu."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.native import Program
from training.scenes.records import Scene

INDEPENDENT, SOBOL, BLUE_NOISE = range(3)
# A traced image has the mean colour, albedo and normal, and then their noise, as its samples and as its batches measure
# it: the six covariances of the mean colour, the two guides' summed variances, and how many values there were.
MEANS, BY_SAMPLES, BY_BATCHES, CHANNELS = slice(0, 9), slice(9, 18), slice(18, 27), 27
PROGRAM = Program(*map(Path(__file__).with_name, ("geometry.cuh", "shading.cuh", "paths.cuh", "tracer.cu")))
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
        grid, arrays = (size // _TILE, size // _TILE, len(jobs)), (*uploaded[:4], self._atlas, uploaded[4], out)
        PROGRAM.run("trace", grid, (_TILE, _TILE), *arrays, len(self._atlas), size)
        return out[torch.from_numpy(order.argsort())]
