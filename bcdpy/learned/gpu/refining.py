"""Launches cuda/learned/refiner.cu, which describes the arrays between its kernels."""

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.core.progress import Report, portion
from bcdpy.learned.constants import PART
from bcdpy.learned.gpu.patches import FEATURE_THREADS, HIDDEN_SPAN, LAST_THREADS, Ends, Patches, layers_on_card
from bcdpy.learned.gpu.unet import hidden_layers
from bcdpy.learned.networks import KERNEL_STEPS
from bcdpy.runtime.gpu.launch import cupy, launch_per_pixel
from bcdpy.runtime.gpu.memory import empty

_ENDS = Ends("learned/refiner.cu", features=28, hidden=64, outputs=PART * (1 + len(KERNEL_STEPS)))
VARIANTS = {_ENDS.file: [_ENDS.defines]}


def refine(
    network: str, level: Level, batches: Array, first: Array, origin: tuple[int, int], report: Report
) -> tuple[Array, Array]:
    layers, patches = layers_on_card(network, _ENDS), Patches(_ENDS, level.color, origin)
    shape, last = patches.shape, layers["last"]
    features, bounds, leeway = patches.empty_features(), empty(shape, 4), empty(shape, 1)
    patches.launch("refiner_features", FEATURE_THREADS, *level, batches, first, features, bounds, leeway)
    hidden = hidden_layers(layers, features, portion(report, *HIDDEN_SPAN))

    estimate, kernels = empty(shape, 4), cupy.empty((len(KERNEL_STEPS), PART // 4, *shape, 4), np.float16)
    surface, correction = (cupy.empty((*shape, halves), np.float16) for halves in (8, 4))
    inputs = hidden, features, last.weights, last.bias, level.color, level.guides, first
    patches.launch("predict_and_mix", LAST_THREADS, *inputs, estimate, surface, correction, kernels)
    del hidden, features, inputs

    *steps, widest = KERNEL_STEPS
    for index, step in enumerate(steps):
        before, estimate = estimate, empty(shape, 4)
        _launch("smooth", shape, index, step, before, surface, kernels[index], bounds, estimate)
    image, doubt = cupy.empty_like(level.color), empty(level.color.shape, 1)
    padded = *patches.corner, *reversed(shape), widest, estimate, surface, kernels[-1], bounds, correction, leeway
    _launch("smooth_and_correct", image.shape, *padded, level.color, image, doubt)
    report(1)
    return image, doubt


def _launch(kernel: str, shape: tuple[int, ...], *arguments: object) -> None:
    launch_per_pixel(f"{_ENDS.file}:{kernel}", shape, *arguments, defines=_ENDS.defines)
