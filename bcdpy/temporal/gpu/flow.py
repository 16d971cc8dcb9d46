"""Launches cuda/temporal/flow.cu."""

from typing import Any

from bcdpy.core.arrays import Array
from bcdpy.runtime.gpu.blur import box
from bcdpy.runtime.gpu.launch import launch_per_pixel, macros
from bcdpy.runtime.gpu.memory import empty
from bcdpy.temporal.tuning import MACROS, STRIDE, WIDE, FlowTuning

_WARP = 32
VARIANTS = {"temporal/flow.cu": [MACROS + macros(FlowTuning())]}


def describe(pilot: Array, albedo: Array | None, normal: Array | None, typical: float, tuning: FlowTuning) -> Array:
    features = empty(pilot.shape, 4)
    _launch("describe", tuning, pilot.shape, pilot, albedo, normal, typical, features)
    return features


def halve(features: Array) -> Array:
    half = empty(tuple(-(-side // 2) for side in features.shape), 4)
    _launch("halve", FlowTuning(), half.shape, *features.shape[1::-1], features, half)
    return half


def search(own: Array, other: Array, guess: Array | None, tuning: FlowTuning) -> Array:
    rows, columns = (-(-side // STRIDE) for side in own.shape[:2])
    patches = empty((rows, columns), 2)
    _launch("search", tuning, (rows, columns * _WARP), *own.shape[1::-1], own, other, guess, patches)
    return patches


def smooth(patches: Array, tuning: FlowTuning) -> Array:
    smoothed = empty(patches.shape, 2)
    _launch("smooth", tuning, patches.shape, patches, smoothed)
    return smoothed


def spread(own: Array, other: Array, patches: Array, tuning: FlowTuning) -> Array:
    motion = empty(own.shape, 2)
    _launch("spread", tuning, own.shape, own, other, patches, motion)
    return motion


def choose(own: Array, other: Array, given: Array, found: Array, tuning: FlowTuning) -> Array:
    excess, motion = empty(own.shape, 1), empty(own.shape, 2)
    _launch("measure_excess", tuning, own.shape, own, other, given, found, excess)
    _launch("choose", tuning, own.shape, box(excess, 2 * WIDE + 1), given, found, motion)
    return motion


def _launch(name: str, tuning: FlowTuning, shape: tuple[int, ...], *arguments: Any) -> None:
    launch_per_pixel(f"temporal/flow.cu:{name}", shape, *arguments, defines=MACROS + macros(tuning))
