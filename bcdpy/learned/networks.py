"""What both devices must know of the networks. training/networks.py is their exact definition."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

WEIGHTS = Path(__file__).parent / "weights"

WELL_MEASURED = 9  # From this many batches on, the gauge leaves a pixel's noise as it was measured.
ALIGNMENT = 16  # The networks' coarsest cell, in pixels.
GAUGE_REACH, REFINER_REACH = 104, 141  # how far from a pixel the input can still change it
KERNEL_STEPS = 1, 2, 4, 8, 20  # between the taps of each of a refiner's predicted 3x3 kernels


class Layer(NamedTuple):
    weight: np.ndarray  # float16 (outputs, inputs, side, side)
    bias: np.ndarray  # float16 (outputs,)


@cache
def layers(network: str) -> dict[str, Layer]:
    """Those of "gauge", "refiner" or "preview", under their names in training/networks.py."""
    with np.load(WEIGHTS / f"{network}.npz", allow_pickle=False) as arrays:
        names = (key.removesuffix(".bias") for key in arrays if key.endswith(".bias"))
        return {name: Layer(arrays[f"{name}.weight"], arrays[f"{name}.bias"]) for name in names}
