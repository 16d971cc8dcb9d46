"""Denoise path-traced images from the renderer's own sample statistics.

The names below are the whole public API; every submodule is private.
"""

from bcdpy.accumulator import Accumulator
from bcdpy.classic import ClassicOptions
from bcdpy.denoiser import denoise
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
from bcdpy.statistics import Binning, Statistics

__version__ = "0.1.0"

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
    "denoise",
    "read_statistics",
    "write_statistics",
]
