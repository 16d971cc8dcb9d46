"""Launches cuda/guided/filter.cu."""

from functools import cache
from typing import NamedTuple

import cupy
import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.level import Level
from bcdpy.core.progress import Report
from bcdpy.guided.constants import MACROS
from bcdpy.guided.tuning import QUALITIES, UNGUIDED, FilterTuning
from bcdpy.runtime.gpu.launch import launch, launch_per_pixel, macros
from bcdpy.runtime.gpu.memory import empty
from bcdpy.runtime.gpu.source import Defines


class _Block(NamedTuple):
    seeds_x: int
    seeds_y: int
    blocks_at_once: int  # on one multiprocessor, which limits the registers


def _block(tuning: FilterTuning) -> _Block:
    """Each fits the 64 KB of an sm_75 card. Hopper holds four narrow ones at once, or five wide ones."""
    return _Block(2, 2, 4) if tuning.search <= 4 else _Block(2, 1, 5)


@cache
def _shared_bytes(defines: Defines, card: int) -> int:
    size = cupy.empty(1, np.int32)
    launch("guided/filter.cu:count_shared_bytes", (1,), (1,), size, defines=defines)
    return int(size.get()[0])


def collaborate(level: Level, pilot: Array | None, tuning: FilterTuning, report: Report) -> Array:
    shape, channels = level.color.shape, 4 if pilot is None else 3
    block = _block(tuning)
    defines = _defines(tuning, block, pilot is not None)
    span = (tuning.step * block.seeds_x, tuning.step * block.seeds_y)
    blocks = (-(-shape[1] // span[0]), -(-shape[0] // span[1]))
    overlap = 2 * tuning.spread + 3 - tuning.step
    totals = cupy.empty((blocks[1], blocks[0], channels + 1, span[1] + overlap, span[0] + overlap), np.float32)
    threads, arguments = (32 * block.seeds_x * block.seeds_y,), (shape[1], shape[0], *level, pilot, totals)
    shared = _shared_bytes(defines, cupy.cuda.runtime.getDevice())
    launch("guided/filter.cu:collaborate", blocks, threads, *arguments, defines=defines, shared=shared)
    result = empty(shape, channels)
    launch_per_pixel("guided/filter.cu:resolve", shape, totals, level.color, level.noise, result, defines=defines)
    report(1)
    return result


@cache
def _defines(tuning: FilterTuning, block: _Block, second: bool) -> Defines:
    return (*macros(tuning, block), *MACROS, ("SECOND", int(second)))


VARIANTS = {
    "guided/filter.cu": [
        _defines(each, _block(each), each is tuning.second)
        for finest in (*QUALITIES.values(), UNGUIDED["default"])
        for tuning in dict.fromkeys((finest._replace(scales=finest.scales - 1), finest.coarser))
        for each in (tuning.first, tuning.second)
    ]
}
