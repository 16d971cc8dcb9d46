"""Recovers batches of samples from a renderer that exposes only its running sums."""

import numpy as np

from bcdpy.arrays import Array, move, namespace
from bcdpy.errors import ArgumentError
from bcdpy.regions import Region
from bcdpy.samples import Samples


class RunningSums:
    """The totals that each pixel last reported. Callers hold the region that they pass."""

    def __init__(self, width: int, height: int, like: Samples, device: str) -> None:
        self._device, self._xp = device, namespace(device)
        self._count = self._xp.zeros((height, width), np.float64)
        self._totals = [
            None if a is None else self._xp.zeros((height, width, a.shape[2]), np.float64) for a in like[:3]
        ]

    def advance(self, region: Region, totals: Samples, count: Array) -> Samples:
        """The mean of the samples that are new since the last call, weighted by how many they are."""
        xp = self._xp
        count = move(count, self._device, np.float64)
        fresh = count - self._count[region.slices]
        if (fresh < 0).any():
            raise ArgumentError(
                "count went down: it must be the number of samples so far, not the number in this pass. "
                "If the renderer has restarted, use a new Accumulator"
            )
        grew = (fresh > 0)[..., None]
        means: list[Array | None] = []
        for total, known in zip(totals[:3], self._totals, strict=True):
            if total is None or known is None:
                means.append(None)
                continue
            total, known = move(total, self._device, np.float64), known[region.slices]
            with np.errstate(invalid="ignore"):  # A sum that holds NaN or Inf gives samples that are dropped.
                means.append(xp.where(grew, (total - known) / xp.where(grew, fresh[..., None], 1), 0))
            known[...] = xp.where(grew, total, known)
        self._count[region.slices] = count
        return Samples(means[0], means[1], means[2], fresh)
