"""Statistics to test with: crops of the demo render, and synthetic ones whose truth is known."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import bcdpy

GUIDES = ("albedo", "albedo_variance", "normal", "normal_variance")


@cache
def _cornell():
    return bcdpy.read_statistics(Path(__file__).parent.parent / "data" / "cornell.exr")


def cornell(width=48, height=36, x=200, y=130):
    return _cornell().crop(x=x, y=y, width=width, height=height)


def without(stats, *names):
    return replace(stats, **dict.fromkeys(names))


def changed(stats, name, where, value):
    array = getattr(stats, name).copy()
    array[where] = value
    return replace(stats, **{name: array})


def pattern(width=48, height=36):
    """A colour ramp with a brighter disc."""
    y, x = np.mgrid[:height, :width]
    disc = np.hypot(x - width / 2, y - height / 2) < min(width, height) / 3
    return np.stack([0.3 + x / 200, 0.4 + y / 200, np.full(x.shape, 0.2)], 2) * (1 + disc[..., None])


def samples_of(truth, spp, seed=0):
    """Skewed like a path tracer's, with the channels partly in step."""
    random, shape = np.random.default_rng(seed), (*truth.shape[:2], spp)
    noise = random.gamma(2, 1 / 2, (*shape, 1)) * random.gamma(16, 1 / 16, (*shape, 3))
    return (truth[:, :, None] * noise).astype(np.float32)


def accumulated(samples, **others):
    with bcdpy.Accumulator(samples.shape[1], samples.shape[0], "cpu") as film:
        film.add_tile(samples, **others)
        return film.statistics()


def render(truth, spp=16, seed=0):
    return accumulated(samples_of(truth, spp, seed))


def relative_mse(image, truth):
    return float(np.mean((image - truth) ** 2 / (truth**2 + 0.01)))


def relative_l2(image, expected):
    return float(np.linalg.norm(image - expected.astype(float)) / np.linalg.norm(expected.astype(float)))
