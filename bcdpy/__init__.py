"""Denoise path-traced images from the renderer's own sample statistics.

The names below are the whole public API; every submodule is private, except `bcdpy.mitsuba`.
"""

from bcdpy.accumulate.accumulator import Accumulator
from bcdpy.adaptive.allocate import allocate_samples
from bcdpy.adaptive.error_map import estimate_error
from bcdpy.classic import ClassicOptions
from bcdpy.errors import (
    ArgumentError,
    BcdError,
    BcdWarning,
    Cancelled,
    ClosedError,
    DeviceError,
    FileError,
    OutOfMemoryError,
)
from bcdpy.io.statistics_file import read_statistics, write_statistics
from bcdpy.pipeline.denoise import denoise
from bcdpy.pipeline.passes.driver import denoise_passes
from bcdpy.statistics import Binning, Statistics
from bcdpy.temporal.sequence import denoise_sequence

__version__ = "0.2.0"

__all__ = [
    "Accumulator",
    "ArgumentError",
    "BcdError",
    "BcdWarning",
    "Binning",
    "Cancelled",
    "ClassicOptions",
    "ClosedError",
    "DeviceError",
    "FileError",
    "OutOfMemoryError",
    "Statistics",
    "allocate_samples",
    "denoise",
    "denoise_passes",
    "denoise_sequence",
    "estimate_error",
    "read_statistics",
    "write_statistics",
]
