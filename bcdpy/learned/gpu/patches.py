"""A network's two ends, where pixels meet cells: the host's side of cuda/learned/patch.cuh."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.learned import constants, networks
from bcdpy.learned.gpu.unet import LAYOUT, PLANE, Packed, activations, upload
from bcdpy.learned.networks import ALIGNMENT, KERNEL_STEPS, WELL_MEASURED, Layer
from bcdpy.runtime.gpu.launch import cupy, launch
from bcdpy.runtime.gpu.source import Defines

HIDDEN_SPAN = 0.1, 0.8  # of a network's work, for its hidden layers
FEATURE_THREADS, LAST_THREADS = ALIGNMENT**2, ALIGNMENT**2 // 2  # for a patch: one pixel each, and two
_CELL_PIXELS = 4


@dataclass(frozen=True)
class Ends:
    """What the kernels at a network's two ends are compiled for."""

    file: str
    features: int  # of a pixel
    hidden: int  # channels of a cell that the last layer reads
    outputs: int  # of a pixel

    @cached_property
    def defines(self) -> Defines:
        shared = ("ALIGNMENT", ALIGNMENT), ("WELL_MEASURED", WELL_MEASURED), ("KERNELS", len(KERNEL_STEPS))
        return (*constants.MACROS, *LAYOUT, *shared, ("FEATURES", self.features), ("HIDDEN", self.hidden))


class Patches:
    """The whole patches that an image is mirrored out to."""

    def __init__(self, ends: Ends, image: Array, origin: tuple[int, int]) -> None:
        (height, width), (left, top) = image.shape[:2], (int(each) % ALIGNMENT for each in origin)
        self._ends, self._image = ends, (width, height, left, top)
        self._grid = -(-(left + width) // ALIGNMENT), -(-(top + height) // ALIGNMENT)
        self.corner = left, top  # of the image in them
        self.shape = self._grid[1] * ALIGNMENT, self._grid[0] * ALIGNMENT

    def empty_features(self) -> Array:
        return activations(self._ends.features * _CELL_PIXELS // PLANE, self.shape[0] // 2, self.shape[1] // 2)

    def launch(self, kernel: str, threads: int, *arguments: Array) -> None:
        """Launch a block for each patch. The kernel takes the image's width, height, left and top first."""
        name = f"{self._ends.file}:{kernel}"
        launch(name, self._grid, (threads,), *self._image, *arguments, defines=self._ends.defines)


def layers_on_card(network: str, ends: Ends) -> dict[str, Packed]:
    return _layers(network, ends, cupy.cuda.runtime.getDevice())


@cache
def _layers(network: str, ends: Ends, card: int) -> dict[str, Packed]:
    """Features and outputs are reordered, so that a lane's channels are those of its own pixel."""
    features = _by_pixel(np.arange(ends.features), PLANE // _CELL_PIXELS)
    inputs = np.concatenate([np.arange(ends.hidden), ends.hidden + features])
    outputs = _by_pixel(np.arange(ends.outputs), PLANE)
    layers = dict(networks.layers(network))
    first, last = layers["down.0.0"], layers["last"]
    layers["down.0.0"] = Layer(first.weight[:, features], first.bias)
    layers["last"] = Layer(last.weight[outputs][:, inputs], last.bias[outputs])
    return {name: upload(layer) for name, layer in layers.items()}


def _by_pixel(channels: np.ndarray, together: int) -> np.ndarray:
    """The model's channels of a cell, in runs of `together` channels of one pixel."""
    return (_CELL_PIXELS * channels.reshape(-1, 1, together) + np.arange(_CELL_PIXELS)[:, None]).ravel()
