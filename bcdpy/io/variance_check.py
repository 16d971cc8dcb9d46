"""Holds the noise that statistics claim against the noise that their image shows, in a sample of small blocks.

A difference of four pixels, (a - b) - (c - d) at the corners of a square, cancels gradients and level edges, and leaves
noise and texture. It is compared with those pixels' own variances, so a firefly weighs no more than any other pixel.
Texture can only add to what is seen, and stratified samples can only take from it, so each verdict needs more than
either of them explains.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from bcdpy.runtime.arrays import move, namespace
from bcdpy.statistics import TWO_SAMPLES, Statistics

_BLOCK, _BLOCKS = 16, 12  # at most 12x12 blocks of 16x16 pixels
_LEAST_BLOCKS = 4
_WHITE = 0.75  # The whiteness of noise is 1. That of a texture, which the pixel's area blurs, is below this.
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
_FAR = 4  # Variances that differ by less than this factor agree.
# Deviations, as shares of the brightness: that of rounding, that of plain grain, and that of only a few samples.
_FLAT, _GRAINY, _WILD = 1e-3, 0.03, 0.4


class Mismatch(Enum):
    ZERO = auto()  # on a grainy image
    TOO_LOW = auto()  # by about the number of samples
    TOO_HIGH = auto()
    REPEATED = auto()  # too low by less, on a grainy image


class _Blocks(NamedTuple):
    """One number for each block. Deviations are shares of its brightness."""

    seen: np.ndarray  # the deviation in the image
    claimed: np.ndarray  # that which the statistics give a pixel
    excess: np.ndarray  # the variance that is seen, over that which is claimed
    whiteness: np.ndarray  # the variance that is seen between next neighbours, over that across two pixels
    zero: np.ndarray  # whether no pixel claims any
    textured: np.ndarray  # whether the guides are rough enough to explain what is seen
    samples: np.ndarray  # in a pixel


def find_mismatch(stats: Statistics) -> Mismatch | None:
    """How the image plainly contradicts its variance, if it does. An image of under four blocks never does."""
    if stats.covariance is None or min(stats.width, stats.height) < _BLOCK:
        return None
    with np.errstate(all="ignore"):
        blocks = _measure(stats)
    if len(blocks.seen) < _LEAST_BLOCKS:
        return None
    # Stratifying gains this much only with many samples of smooth light, whose pixels claim little noise.
    # A wide pixel filter calms the image too, and shows as noise that is not white.
    if np.mean((blocks.excess < blocks.whiteness.clip(0.5, 1) / _FAR) & (blocks.claimed > _WILD)) > 0.5:
        return Mismatch.TOO_HIGH
    if np.median(blocks.whiteness) < _WHITE or np.mean(blocks.textured) > 0.5:
        return None
    if np.mean(blocks.zero) > 0.5:
        return Mismatch.ZERO if np.median(blocks.seen[blocks.zero]) > _GRAINY else None
    # Even the smoothest blocks are about as rough as single samples are said to be, which textures seldom are.
    rough = blocks.excess > np.maximum(blocks.samples / _FAR, _FAR)
    if np.mean(rough) > 0.9:
        return Mismatch.TOO_LOW
    return Mismatch.REPEATED if np.mean((blocks.excess > _FAR) & (blocks.seen > _GRAINY)) > 0.9 else None


def _measure(stats: Statistics) -> _Blocks:
    """Leaves out the blocks that say nothing: those that are flat, damaged or too thinly sampled."""
    xp, steps = namespace(stats.device), np.arange(_BLOCK)
    tops, lefts = (
        np.linspace(0, side - _BLOCK, min(_BLOCKS, side // _BLOCK)).astype(int) for side in (stats.height, stats.width)
    )
    pixels = xp.asarray((tops[:, None, None, None] + steps[:, None]) * stats.width + lefts[:, None, None] + steps)

    def sample(name: str) -> np.ndarray:
        taken = getattr(stats, name).reshape(stats.height * stats.width, -1).take(pixels.ravel(), axis=0)
        return move(taken, "cpu", np.float64).reshape(-1, _BLOCK, _BLOCK, taken.shape[1])[..., :3]

    mean, share = sample("mean"), sample("squared_weights") / sample("count") ** 2
    noise = sample("covariance") * share
    seen, claimed = _roughness(mean), np.mean(_corners(noise), axis=0).sum(axis=-1)
    brightness = _median(np.square(mean).sum(axis=-1))
    grain = _median(seen) / brightness

    in_guides = np.zeros(len(mean))
    if stats.albedo is not None:
        albedo = sample("albedo")
        in_guides += np.nan_to_num(_median(_roughness(albedo)) / _median(np.square(albedo).sum(axis=-1)))
    if stats.normal is not None:
        in_guides += _median(_roughness(sample("normal")))

    blocks = _Blocks(
        seen=np.sqrt(grain / _MEDIAN_SQUARE),
        claimed=np.sqrt(_median(claimed) / brightness),
        excess=_median(np.where(seen + claimed > 0, seen / claimed, 1)) / _MEDIAN_SQUARE,
        whiteness=_median(_roughness(mean, 1)) / _median(seen),
        zero=~noise.any(axis=(1, 2, 3)),
        textured=in_guides > grain / _FAR,
        samples=1 / _median(share[..., 0]),
    )
    sound = (np.isfinite(mean + noise) & (share <= TWO_SAMPLES)).all(axis=(1, 2, 3))
    return _Blocks(*(each[sound & (brightness > 0) & (blocks.seen > _FLAT)] for each in blocks))


def _corners(blocks: np.ndarray, side: int = 2) -> list[np.ndarray]:
    """Of every square. They are two pixels apart, because a pixel filter shares its noise between next neighbours."""
    ends = slice(None, -side), slice(side, None)
    return [blocks[:, rows, columns] for rows in ends for columns in ends]


def _roughness(blocks: np.ndarray, side: int = 2) -> np.ndarray:
    """For independent noise this is, on average, the sum of the channels' variances."""
    a, b, c, d = _corners(blocks, side)
    return np.square((a - b) - (c - d)).sum(axis=-1) / 4


def _median(values: np.ndarray) -> np.ndarray:
    return np.median(values, axis=(1, 2))
