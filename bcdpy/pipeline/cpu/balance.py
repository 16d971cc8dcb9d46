"""Makes each split add up to the beauty again, after all were denoised apart.

The beauty and each split's sum are estimates of one image, so the beauty becomes their mean, weighted by the inverse
of their errors. Each part then takes a share of its split's difference from that, by its own error.
"""

from collections.abc import Sequence

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.passes import Part
from bcdpy.pipeline.constants import LARGEST_PART

_BAND = 2**15  # pixels at once, which stay in a core's cache
_IMAGE_BYTES, _SCRATCH_IMAGES = 12, 10


def balance(beauty: Part, splits: Sequence[Sequence[Part]], exposure: float, max_memory: int | None) -> None:
    height, width = beauty.image.shape[:2]
    cost = _IMAGE_BYTES * (_SCRATCH_IMAGES + sum(len(split) + 3 for split in splits))
    rows = max(min(_BAND, (max_memory or 2**62) // cost) // width, 1)
    for top in range(0, height, rows):
        band = slice(top, top + rows)
        with np.errstate(all="ignore"):
            sums = [_Sum([_rows(part, band) for part in split], exposure) for split in splits]
            _balance(_rows(beauty, band), sums, exposure)


def _error_of(part: Part, exposure: float) -> Array:
    """In proportion to the squared error. It is 0 where the image is black, so no light is put where there is none."""
    return np.fmin(abs(part.image) * exposure, LARGEST_PART) * part.deviation


def _rows(part: Part, band: slice) -> Part:
    return Part(part.image[band], None if part.deviation is None else part.deviation[band], part.sign)


def _balance(beauty: Part, sums: list["_Sum"], exposure: float) -> None:
    image, error = beauty.image, _error_of(beauty, exposure)
    for each in sums:
        trust = _share(error, error + each.error)
        image, error = np.where(trust > 0, image + trust * (each.total() - image), image), trust * each.error
    for each in sums:
        image = each.nearest(image)
    for each in sums:
        if each.free:
            each.become(image)
    beauty.image[...] = image


def _share(part: Array, whole: Array) -> Array:
    return np.where(whole > 0, part / whole, 0)


class _Sum:
    """The parts of one split."""

    def __init__(self, parts: list[Part], exposure: float) -> None:
        zeros = np.zeros_like(parts[0].image)
        self.free = [part for part in parts if part.deviation is not None]
        self._fixed = _signed_sum([part for part in parts if part.deviation is None], zeros)
        self._errors = [_error_of(part, exposure) for part in self.free]
        self.error = sum(self._errors, zeros)

    def total(self) -> Array:
        return _signed_sum(self.free, self._fixed)

    def nearest(self, image: Array) -> Array:
        """What the sum can be without lighting a black part, or changing a part's sign."""
        rises = falls = np.zeros(image.shape, bool)
        for part in self.free:
            above, below = part.image > 0, part.image < 0
            rises, falls = (rises | above, falls | below) if part.sign > 0 else (rises | below, falls | above)
        beyond = ((image > self._fixed) & ~rises) | ((image < self._fixed) & ~falls)
        return np.where(beyond, self._fixed, image)

    def become(self, image: Array) -> None:
        """By the errors, up to half of each part. What is left is shared by size."""
        gap = self._gap(image)
        for part, error in zip(self.free, self._errors, strict=True):
            limit = abs(part.image) / 2
            part.image[...] += np.minimum(np.maximum(_share(error, self.error) * gap, -limit), limit) * part.sign
        gap = self._gap(image)
        # All shrink by a share of their size, at most to 0. Those that close the gap by growing then make up the rest.
        helps = [np.fmax(part.image * np.sign(gap) * part.sign, 0) for part in self.free]
        all_help, size = sum(helps), sum(abs(part.image) for part in self.free)
        shrink = np.fmin(_share(abs(gap), size), 1)
        rest = gap + np.sign(gap) * shrink * (2 * all_help - size)
        for part, its_help in zip(self.free, helps, strict=True):
            part.image[...] = part.image * (1 - shrink) + _share(its_help, all_help) * rest * part.sign

    def _gap(self, image: Array) -> Array:
        gap = image - self.total()
        return np.where(np.isfinite(gap), gap, 0)  # Pixels that were not rendered may hold anything.


def _signed_sum(parts: list[Part], total: Array) -> Array:
    for part in parts:
        total = total + part.image if part.sign > 0 else total - part.image
    return total
