"""Moves pixels between the layouts of the features and tails, whose lanes hold 16 neighbours in a row.

- Images are the caller's, (height, width, channels). Kernels count pixels in the image as it is mirrored out.
- A run is scratch for the channels of 16 pixels, (channels, LANES).
- Planes are for looking at neighbours: (height, channels, width), with the border pixel repeated on either side.
- Blocks are the U-Net's.
"""

from typing import Any, NamedTuple

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.progress import Report
from bcdpy.learned.cpu.parts import in_parts
from bcdpy.learned.networks import ALIGNMENT, KERNEL_STEPS
from bcdpy.runtime.cpu.jit import helper, kernel, leaf, unsigned
from bcdpy.runtime.cpu.lanes import LANES, load, store

_MARGIN = max(KERNEL_STEPS)  # the longest step to a neighbour


class Mirror(NamedTuple):
    """An image, mirrored out to whole cells."""

    rows: Array  # the image's row at each of ours
    columns: Array
    top: int  # where the image itself starts
    left: int


def mirror_out(image: Array, origin: tuple[int, int]) -> Mirror:
    def indices(size: int, before: int) -> Array:
        return np.pad(np.arange(size, dtype=np.uint32), (before, -(before + size) % ALIGNMENT), "symmetric")

    left, top = (int(each) % ALIGNMENT for each in origin)
    return Mirror(indices(image.shape[0], top), indices(image.shape[1], left), top, left)


def bands(height: int) -> range:
    """Rows for `in_parts`, in steps that split no block."""
    return range(0, height, 8)


def empty_planes(mirror: Mirror, channels: int) -> Array:
    return np.empty((len(mirror.rows), channels, len(mirror.columns) + 2 * _MARGIN), np.float32)


@helper
def empty_run(channels: int) -> Array:
    return np.empty((channels, LANES), np.float32)


@leaf
def read_image(run: Array, image: Array, mirror: Mirror, y: int, x: int) -> None:
    """As many of the first channels as the run has."""
    row = mirror.rows[y]
    for c in range(len(run)):
        for i in range(LANES):
            run[c, i] = image[row, mirror.columns[unsigned(x + i)], c]


@leaf
def write_image(image: Array, mirror: Mirror, y: int, x: int, run: Array) -> None:
    """Those pixels that are no mirrored copies."""
    row, column = y - mirror.top, x - mirror.left
    if 0 <= row < len(image):
        for i in range(max(-column, 0), min(LANES, image.shape[1] - column)):
            for c in range(len(run)):
                image[unsigned(row), unsigned(column + i), c] = run[c, unsigned(i)]


@leaf
def read_blocks(run: Array, row: Array, first: int, y: int, x: int) -> None:
    """From a row of blocks, and its channel `first` on."""
    for c in range(len(run)):
        for i in range(LANES):
            run[c, i] = row[unsigned(x // 2 + i // 2), unsigned(first + 4 * c + 2 * (y % 2) + i % 2)]


@leaf
def write_blocks(row: Array, first: int, y: int, x: int, run: Array) -> None:
    for c in range(len(run)):
        for i in range(LANES):
            row[unsigned(x // 2 + i // 2), unsigned(first + 4 * c + 2 * (y % 2) + i % 2)] = run[c, i]


@leaf
def read_plane(planes: Array, y: int, x: int, c: int) -> Any:
    """Beyond the border it repeats the border."""
    return load(planes, (min(max(y, 0), len(planes) - 1), c, x + _MARGIN))


@leaf
def write_plane(planes: Array, y: int, x: int, c: int, value: Any) -> None:
    store(planes, (y, c, x + _MARGIN), value)


@leaf
def repeat_border(planes: Array, y: int) -> None:
    """Completes a row whose neighbours will be read."""
    end = planes.shape[2] - _MARGIN
    for c in range(planes.shape[1]):
        for i in range(_MARGIN):
            planes[y, c, i], planes[y, c, end + i] = planes[y, c, _MARGIN], planes[y, c, end - 1]


@leaf
def box(planes: Array, y: int, x: int, c: int, step: int) -> Any:
    """The mean of 3x3 taps."""
    total = read_plane(planes, y - step, x - step, c)
    for tap in range(1, 9):
        total += read_plane(planes, y + (tap // 3 - 1) * step, x + (tap % 3 - 1) * step, c)
    return total * (1 / 9)


def boxed(planes: Array, step: int, report: Report) -> Array:
    out = np.empty_like(planes)
    in_parts(_box, bands(len(planes)), report, out, planes, step)
    return out


@kernel
def _box(top: int, bottom: int, out: Array, planes: Array, step: int) -> None:
    for y in range(top, bottom):
        for c in range(planes.shape[1]):
            for x in range(0, planes.shape[2] - 2 * _MARGIN, LANES):
                write_plane(out, y, x, c, box(planes, y, x, c, step))
        repeat_border(out, y)
