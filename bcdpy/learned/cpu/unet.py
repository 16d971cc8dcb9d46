"""The U-Net's layers, in their order.

It works on blocks of 2x2 pixels, (height / 2, width / 2, channels). One array holds what the last layer reads: first
the finest level's channels, and then the features. Channel 4c + 2y + x of the features is feature c of pixel (x, y).
"""

from functools import cache
from typing import TypeAlias

from bcdpy.core.arrays import Array
from bcdpy.core.progress import Report, portion
from bcdpy.learned.cpu.parts import in_parts
from bcdpy.learned.cpu.products import Matrices, multiply, pack, scratch
from bcdpy.learned.cpu.winograd import TILE, convolve, transform_layer
from bcdpy.learned.networks import layers
from bcdpy.runtime.cpu.jit import kernel, leaf
from bcdpy.runtime.cpu.lanes import LANES, add_to, aligned_zeros, load, store

UNet: TypeAlias = dict[str, Matrices]

_SMALLEST_SLAB = 2048  # tiles
_SLABS = 2  # at the finest level, where memory peaks. After each, the threads wait for the slowest.


@cache
def unet_of(network: str) -> UNet:
    return {
        name: transform_layer(layer) if layer.weight.shape[2] == 3 else pack(layer.weight[None, ..., 0, 0], layer.bias)
        for name, layer in layers(network).items()
    }


def first_feature(unet: UNet) -> int:
    """The channel of the blocks at which the features start."""
    return _outputs(unet["up.0.1"])


def empty_blocks(unet: UNet, height: int, width: int) -> Array:
    return aligned_zeros(height // 2, width // 2, unet["last"].weights.shape[2])


def all_but_last(unet: UNet, blocks: Array, report: Report) -> None:
    """From the blocks' features to their first channels. The last layer is left to the kernel that uses its outputs."""
    _pair(unet, "down.0", blocks, first_feature(unet), portion(report, 0, 0.35), _SLABS)
    _add_coarser(unet, 0, blocks, portion(report, 0.35, 0.75))
    _pair(unet, "up.0", blocks, 0, portion(report, 0.75, 1), _SLABS)


def last_in_parts(unet: UNet, outputs: int) -> list[Matrices]:
    """The last layer, cut into layers of that many outputs a pixel. All at once would take too much memory."""
    (weights, biases), panels = unet["last"], 4 * outputs // LANES
    parts = (slice(at, at + panels) for at in range(0, weights.shape[1], panels))
    return [Matrices(weights[:, part], biases[:, part]) for part in parts]


@leaf
def predict(outputs: Array, blocks: Array, last: Matrices, y: int) -> None:
    """A last layer's outputs for the blocks of a row of pixels. An odd row has those of the row before."""
    if y % 2 == 0:
        multiply(outputs, blocks[y // 2], blocks.shape[1], last, 0)


def _outputs(layer: Matrices) -> int:
    return int(layer.biases[0].size)


def _add_coarser(unet: UNet, level: int, skip: Array, report: Report) -> None:
    """Adds to a level what all the coarser ones make of it."""
    coarser, narrow = level + 1, unet[f"narrow.{level}"]
    height, width = skip.shape[0] // 2, skip.shape[1] // 2
    rows, x = range(0, height, TILE), aligned_zeros(height, width, narrow.weights.shape[2])
    in_parts(_pool, rows, portion(report, 0, 0.05), x, skip, _outputs(narrow))
    _pair(unet, f"down.{coarser}", x, 0, portion(report, 0.05, 0.35))
    if f"narrow.{coarser}" in unet:
        _add_coarser(unet, coarser, x, portion(report, 0.35, 0.65))
        _pair(unet, f"up.{coarser}", x, 0, portion(report, 0.65, 0.95))
    in_parts(_add_doubled, rows, portion(report, 0.95, 1), skip, x, narrow)


def _pair(unet: UNet, name: str, x: Array, first: int, report: Report, slabs: int = 1) -> None:
    """Two convolutions, from the channels from `first` on to the first channels, in place.

    They take turns on `slabs` bands of rows, and only one band of what lies between them is held. The second stays a
    row of tiles behind the first, which then finds its input not yet overwritten.
    """
    (height, width, _), one, two = x.shape, unet[f"{name}.0"], unet[f"{name}.1"]
    rows = -(-height // TILE)
    slab = max(-(-rows // slabs), _SMALLEST_SLAB * TILE // width + 1)
    between = aligned_zeros(min(TILE * (slab + 2), height), width, _outputs(one))
    for top in range(0, rows, slab):
        bottom = min(top + slab, rows)
        behind, turn = range(max(top - 1, 0), bottom - (bottom < rows)), portion(report, top / rows, bottom / rows)
        convolve(between, x, first, height, range(top, bottom), one, portion(turn, 0, 0.5))
        convolve(x, between, 0, height, behind, two, portion(turn, 0.5, 1))


@kernel
def _pool(top: int, bottom: int, coarse: Array, fine: Array, channels: int) -> None:
    for y in range(top, bottom):
        for x in range(coarse.shape[1]):
            for c in range(0, channels, LANES):
                upper = load(fine, (2 * y, 2 * x, c)) + load(fine, (2 * y, 2 * x + 1, c))
                lower = load(fine, (2 * y + 1, 2 * x, c)) + load(fine, (2 * y + 1, 2 * x + 1, c))
                store(coarse, (y, x, c), (upper + lower) * 0.25)


@kernel
def _add_doubled(top: int, bottom: int, fine: Array, coarse: Array, narrow: Matrices) -> None:
    width, channels = coarse.shape[1], narrow.weights.shape[1] * LANES
    narrowed = scratch(width, channels)
    for y in range(top, bottom):
        multiply(narrowed, coarse[y], width, narrow, 0)
        for v in range(2 * y, 2 * y + 2):
            for u in range(2 * width):
                for c in range(0, channels, LANES):
                    add_to(fine, (v, u, c), load(narrowed, (u // 2, c)))
