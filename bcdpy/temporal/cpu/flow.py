"""Finds motion in the images. Each kernel takes the rows from `top` to `bottom`."""

import math

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.runtime.cpu.blur import box
from bcdpy.runtime.cpu.jit import kernel, leaf, unsigned
from bcdpy.runtime.cpu.memory import empty, read_only
from bcdpy.runtime.cpu.threads import over_rows
from bcdpy.temporal.cpu.places import clamp, destination
from bcdpy.temporal.tuning import (
    GUESS_STEP,
    LARGEST_FEATURE,
    LEAST_EXCESS,
    OVERHANG,
    PATCH,
    SMOOTHING,
    STRIDE,
    WIDE,
    FlowTuning,
)

_FEATURES = 4
_PIXELS, _ROW = PATCH * PATCH, PATCH * _FEATURES
_PITCH = (PATCH + 2) * _FEATURES  # of a window, which holds a patch and its rim
_GUESSES = ((0, 0), (0, -GUESS_STEP), (0, GUESS_STEP), (-GUESS_STEP, 0), (GUESS_STEP, 0))
_OWN, _SLOPE_X, _SLOPE_Y, _MISS = range(4)  # a patch's rows of scratch


def describe(pilot: Array, albedo: Array | None, normal: Array | None, typical: float, tuning: FlowTuning) -> Array:
    features = empty(pilot.shape, _FEATURES)
    over_rows(_describe, len(pilot), features, *map(read_only, (pilot, albedo, normal)), typical, tuning)
    return features


def halve(features: Array) -> Array:
    half = empty(tuple(-(-side // 2) for side in features.shape), _FEATURES)
    over_rows(_halve, len(half), half, features)
    return half


def search(own: Array, other: Array, guess: Array | None, tuning: FlowTuning) -> Array:
    patches = empty(tuple(-(-side // STRIDE) for side in own.shape), 2)
    over_rows(_search, len(patches), patches, own, other, read_only(guess), tuning)
    return patches


def smooth(patches: Array, tuning: FlowTuning) -> Array:
    smoothed = np.empty_like(patches)
    over_rows(_smooth, len(patches), smoothed, patches, tuning)
    return smoothed


def spread(own: Array, other: Array, patches: Array, tuning: FlowTuning) -> Array:
    motion = empty(own.shape, 2)
    over_rows(_spread, len(own), motion, own, other, patches, tuning)
    return motion


def choose(own: Array, other: Array, given: Array, found: Array, tuning: FlowTuning) -> Array:
    excess = empty(own.shape, 1)
    over_rows(_measure_excess, len(own), excess, own, other, given, found, tuning)
    return np.where(box(excess, 2 * WIDE + 1) > LEAST_EXCESS, found, given)


@leaf
def _tamed(feature: float) -> float:
    return feature if abs(feature) < LARGEST_FEATURE else 0.0


@leaf
def _mixed(image: Array, y: int, x: int) -> float:
    """With unequal weights, so that few edges vanish."""
    return 0.3 * image[y, x, 0] + 0.5 * image[y, x, 1] + 0.2 * image[y, x, 2] if len(image) else 0.0


@kernel
def _describe(
    top: int, bottom: int, features: Array, pilot: Array, albedo: Array, normal: Array, typical: float,
    tuning: FlowTuning,
) -> None:  # fmt: skip
    for y in range(top, bottom):
        for x in range(pilot.shape[1]):
            red, blue = abs(pilot[y, x, 0]) / typical + tuning.dark, abs(pilot[y, x, 2]) / typical + tuning.dark
            features[y, x, 0] = _tamed(math.log(abs(_mixed(pilot, y, x)) / typical + tuning.dark))
            features[y, x, 1] = _tamed(tuning.hue_gain * math.log(red / blue))
            features[y, x, 2] = _tamed(tuning.albedo_gain * _mixed(albedo, y, x))
            features[y, x, 3] = _tamed(tuning.normal_gain * _mixed(normal, y, x))


@kernel
def _halve(top: int, bottom: int, half: Array, features: Array) -> None:
    height, width, _ = features.shape
    tent = (0.125, 0.375, 0.375, 0.125)
    for y in range(top, bottom):
        for x in range(half.shape[1]):
            for c in range(_FEATURES):
                total = 0.0
                for j in range(4):
                    for i in range(4):
                        total += (
                            tent[j] * tent[i] * features[clamp(2 * y + j - 1, height), clamp(2 * x + i - 1, width), c]
                        )
                half[y, x, c] = total


@leaf
def _gather(window: Array, features: Array, top: int, left: int, side: int) -> None:
    for j in range(side):
        v = clamp(top + j, len(features))
        for i in range(side):
            u = clamp(left + i, features.shape[1])
            for c in range(_FEATURES):
                window[unsigned(j * _PITCH + i * _FEATURES + c)] = features[v, u, c]


@leaf
def _product(patch: Array, a: int, b: int, tuning: FlowTuning) -> float:
    """The mean product of two rows, with a share of their mean brightness taken out."""
    total = first = second = np.float32(0)
    for i in range(_PIXELS * _FEATURES):
        total += patch[a, i] * patch[b, i]
    for i in range(_PIXELS):
        first, second = first + patch[a, i * _FEATURES], second + patch[b, i * _FEATURES]
    return float(total - tuning.light_share * first * second / _PIXELS) / _PIXELS


@leaf
def _cost(
    patch: Array, window: Array, other: Array, top: int, left: int, across: float, down: float, tuning: FlowTuning
) -> float:
    """Of this motion. It leaves the differences in the patch."""
    dx, dy = math.floor(across), math.floor(down)
    right, lower = np.float32(across - dx), np.float32(down - dy)
    _gather(window, other, top + dy, left + dx, PATCH + 1)
    for j in range(PATCH):
        for i in range(_ROW):
            at, own = unsigned(j * _PITCH + i), unsigned(j * _ROW + i)
            under, beside = at + unsigned(_PITCH), unsigned(_FEATURES)
            above = window[at] + right * (window[at + beside] - window[at])
            below = window[under] + right * (window[under + beside] - window[under])
            patch[_MISS, own] = above + lower * (below - above) - patch[_OWN, own]
    return _product(patch, _MISS, _MISS, tuning)


@leaf
def _load_patch(patch: Array, window: Array, own: Array, top: int, left: int) -> None:
    _gather(window, own, top - 1, left - 1, PATCH + 2)
    for j in range(PATCH):
        for i in range(_ROW):
            at = (j + 1) * _PITCH + _FEATURES + i
            patch[_OWN, j * _ROW + i] = window[at]
            patch[_SLOPE_X, j * _ROW + i] = (window[at + _FEATURES] - window[at - _FEATURES]) * np.float32(0.5)
            patch[_SLOPE_Y, j * _ROW + i] = (window[at + _PITCH] - window[at - _PITCH]) * np.float32(0.5)


@kernel
def _search(top: int, bottom: int, patches: Array, own: Array, other: Array, guess: Array, tuning: FlowTuning) -> None:
    patch, window = np.empty((4, _PIXELS * _FEATURES), np.float32), np.empty((PATCH + 2) * _PITCH, np.float32)
    for row in range(top, bottom):
        for column in range(patches.shape[1]):
            y, x = row * STRIDE - OVERHANG, column * STRIDE - OVERHANG
            _load_patch(patch, window, own, y, x)
            across = down = 0.0
            least = start = _cost(patch, window, other, y, x, across, down, tuning)
            least *= tuning.rest_bias
            for index in range(len(_GUESSES) if len(guess) else 0):
                v = clamp((y + PATCH // 2) // 2 + _GUESSES[index][0], len(guess))
                u = clamp((x + PATCH // 2) // 2 + _GUESSES[index][1], guess.shape[1])
                tried = 2.0 * guess[v, u, 0], 2.0 * guess[v, u, 1]
                cost = _cost(patch, window, other, y, x, tried[0], tried[1], tuning)
                if cost < least:
                    least, start, (across, down) = cost, cost, tried
            patches[row, column, 0], patches[row, column, 1] = across, down

            damping, xy = tuning.damping + tuning.cost_damping * start, _product(patch, _SLOPE_X, _SLOPE_Y, tuning)
            xx = _product(patch, _SLOPE_X, _SLOPE_X, tuning) + damping
            yy = _product(patch, _SLOPE_Y, _SLOPE_Y, tuning) + damping
            scale = 1 / max(xx * yy - xy * xy, damping * damping)
            for step in range(tuning.steps + 1):
                cost = _cost(patch, window, other, y, x, across, down, tuning)
                if step < tuning.steps:
                    by_x, by_y = _product(patch, _SLOPE_X, _MISS, tuning), _product(patch, _SLOPE_Y, _MISS, tuning)
                    across -= min(max(scale * (yy * by_x - xy * by_y), -1.0), 1.0)
                    down -= min(max(scale * (xx * by_y - xy * by_x), -1.0), 1.0)
                elif cost < tuning.least_gain * start:
                    patches[row, column, 0], patches[row, column, 1] = across, down


@kernel
def _smooth(top: int, bottom: int, smoothed: Array, patches: Array, tuning: FlowTuning) -> None:
    height, width, _ = patches.shape
    for y in range(top, bottom):
        for x in range(width):
            across = down = total = 0.0
            for v in range(max(y - SMOOTHING, 0), min(y + SMOOTHING + 1, height)):
                for u in range(max(x - SMOOTHING, 0), min(x + SMOOTHING + 1, width)):
                    dx, dy = patches[v, u, 0] - patches[y, x, 0], patches[v, u, 1] - patches[y, x, 1]
                    weight = 1 / (tuning.edge**2 + dx * dx + dy * dy) ** 2
                    across, down, total = across + weight * dx, down + weight * dy, total + weight
            smoothed[y, x, 0], smoothed[y, x, 1] = patches[y, x, 0] + across / total, patches[y, x, 1] + down / total


@leaf
def _pixel_cost(own: Array, other: Array, y: int, x: int, across: float, down: float) -> np.float32:
    dx, dy = math.floor(across), math.floor(down)
    right, lower, cost = np.float32(across - dx), np.float32(down - dy), np.float32(0)
    v, below = clamp(y + dy, len(own)), clamp(y + dy + 1, len(own))
    u, beside = clamp(x + dx, own.shape[1]), clamp(x + dx + 1, own.shape[1])
    for c in range(_FEATURES):
        first = other[v, u, c] + right * (other[v, beside, c] - other[v, u, c])
        second = other[below, u, c] + right * (other[below, beside, c] - other[below, u, c])
        cost += (first + lower * (second - first) - own[y, x, c]) ** 2
    return cost


@kernel
def _spread(top: int, bottom: int, motion: Array, own: Array, other: Array, patches: Array, tuning: FlowTuning) -> None:
    for y in range(top, bottom):
        for x in range(own.shape[1]):
            across = down = total = 0.0
            for index in range(4):
                row = clamp((y + OVERHANG) // STRIDE - index // 2, len(patches))
                column = clamp((x + OVERHANG) // STRIDE - index % 2, patches.shape[1])
                dx, dy = patches[row, column, 0], patches[row, column, 1]
                weight = 1 / (_pixel_cost(own, other, y, x, dx, dy) + tuning.cost_floor)
                across, down, total = across + weight * dx, down + weight * dy, total + weight
            motion[y, x, 0], motion[y, x, 1] = across / total, down / total


@kernel
def _measure_excess(
    top: int, bottom: int, excess: Array, own: Array, other: Array, given: Array, found: Array, tuning: FlowTuning
) -> None:
    """How much more the given motion costs than the found one. Motion that is NaN or leaves the frame tells nothing."""
    for y in range(top, bottom):
        for x in range(own.shape[1]):
            excess[y, x, 0] = 0
            if destination(given, y, x)[0]:
                cost = tuning.given_bias * _pixel_cost(own, other, y, x, given[y, x, 0], given[y, x, 1])
                excess[y, x, 0] = cost - _pixel_cost(own, other, y, x, found[y, x, 0], found[y, x, 1])
