"""The Numba kernels around a method."""

from bcdpy.pipeline.cpu.alpha import attach_alpha
from bcdpy.pipeline.cpu.balance import balance
from bcdpy.pipeline.cpu.repair import fill_missing, restore_unsampled, tally

__all__ = ["attach_alpha", "balance", "fill_missing", "restore_unsampled", "tally"]
