"""Launches cuda/pipeline/."""

from bcdpy.pipeline.gpu.alpha import attach_alpha
from bcdpy.pipeline.gpu.balance import balance
from bcdpy.pipeline.gpu.repair import fill_missing, restore_unsampled, tally

__all__ = ["attach_alpha", "balance", "fill_missing", "restore_unsampled", "tally"]
