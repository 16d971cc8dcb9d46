"""Launches cuda/learned/gauge.cu."""

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.core.progress import Report, portion
from bcdpy.learned.gpu.patches import FEATURE_THREADS, HIDDEN_SPAN, LAST_THREADS, Ends, Patches, layers_on_card
from bcdpy.learned.gpu.unet import hidden_layers
from bcdpy.runtime.gpu.launch import cupy

_ENDS = Ends("learned/gauge.cu", features=24, hidden=32, outputs=8)
VARIANTS = {_ENDS.file: [_ENDS.defines]}


def gauge(level: Level, batches: Array, origin: tuple[int, int], report: Report) -> Level:
    layers, patches = layers_on_card("gauge", _ENDS), Patches(_ENDS, level.color, origin)
    features = patches.empty_features()
    patches.launch("gauge_features", FEATURE_THREADS, *level, batches, features)
    hidden = hidden_layers(layers, features, portion(report, *HIDDEN_SPAN))
    noise, guides, last = cupy.empty_like(level.noise), cupy.empty_like(level.guides), layers["last"]
    inputs = hidden, features, last.weights, last.bias, *level, batches
    patches.launch("gauge_noise", LAST_THREADS, *inputs, noise, guides)
    report(1)
    return Level(level.color, noise, guides)
