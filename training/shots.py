"""Short shots of moving random scenes, as plain files have them: with guides, and with no variance."""

import multiprocessing
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from training.renders import meter, to_half, worth_tracing
from training.scenes.chance import Chance
from training.scenes.staging import scene
from training.scenes.textures import texture
from training.sizes import SIZES
from training.tracer import BLUE_NOISE, INDEPENDENT, MEANS, SOBOL, Job, Tracer

FRAMES = 5
_SIDES, _CONVERGED = {"cuda": 96, "cpu": 32}, {"cuda": 1024, "cpu": 32}


class Shots(NamedTuple):
    """Float16, exposed as their targets are."""

    frames: np.ndarray  # (shots, FRAMES, height, width, 9): colour, albedo and normal
    targets: np.ndarray  # (shots, height, width, 3): the middle frame, converged
    samples: np.ndarray  # (shots,) in each frame


def trace_shots(seeds: range, device: str) -> Shots:
    """Of those seeds whose views are worth it. Half have motion blur."""
    with multiprocessing.get_context("spawn").Pool() as pool:
        atlas, scenes = pool.map(texture, range(SIZES[device].textures)), pool.map(partial(scene, lively=True), seeds)
    tracer, chance = Tracer(np.stack(atlas), device), Chance(seeds.start, 3)
    scenes, jobs = worth_tracing(tracer, scenes, chance), []
    for index in range(len(scenes)):
        samples, sampler = 2 ** chance.whole(2, 7), chance.pick({INDEPENDENT: 0.3, SOBOL: 0.4, BLUE_NOISE: 0.3})
        shutter = chance.happens(0.5) * 0.5 / FRAMES
        renders = [*((frame, samples, sampler) for frame in range(FRAMES)), (FRAMES // 2, _CONVERGED[device], SOBOL)]
        jobs += [
            Job(index, count, count, kind, chance.whole(0, 2**31 - 1), opening=frame / FRAMES, shutter=shutter)
            for frame, count, kind in renders
        ]
    traced = tracer.trace(scenes, jobs, _SIDES[device])[:, MEANS].unflatten(0, (len(scenes), FRAMES + 1))
    traced[:, :, :3] *= meter(traced[:, -1, :3])[:, None]
    images = torch.movedim(to_half(traced), 2, -1).cpu().numpy()
    return Shots(images[:, :-1], images[:, -1, ..., :3], np.array([job.samples for job in jobs[:: FRAMES + 1]]))
