"""What the built add-on costs: render time beside plain Cycles, and memory at 4K. Needs `bpy`, and BCD_PYTHON.

    python -m benchmarks.cycles_cost

Times are of the whole render operator, with the worker's start, and at strength 0, which leaves out only the filter.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import psutil

from benchmarks.cycles_addon import install

# isort: split
import bpy

from benchmarks import cycles_scenes


@contextmanager
def quietly() -> Iterator[None]:
    """Blender prints a line for each step of each batch."""
    sys.stdout.flush()
    real = os.dup(1)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(real, 1)
        os.close(real)


def seconds(scene: Any, enabled: bool) -> tuple[float, float]:
    """On the clock, and on the processor for Blender and the worker together."""
    scene.bcd.enabled = enabled
    clock, processor = time.perf_counter(), sum(os.times()[:4])
    with quietly():
        bpy.ops.render.render()
    return time.perf_counter() - clock, sum(os.times()[:4]) - processor


def print_times(arguments: argparse.Namespace) -> None:
    width, height = arguments.size
    print(f"| {width}x{height}, {arguments.samples} samples | Cycles | With BCD | Ratio | Ratio of processor time |")
    print("|---|---|---|---|---|")
    for index, name in enumerate(arguments.scenes):
        scene = cycles_scenes.build(name, 16, 16, arguments.samples)
        scene.bcd.strength, scene.bcd.method, scene.bcd.sample_limit = 0, arguments.method.upper(), arguments.samples
        if not index:
            seconds(scene, True)  # The first render ever compiles the worker's kernels.
        scene.render.resolution_x, scene.render.resolution_y = width, height
        plain, ours = seconds(scene, False), seconds(scene, True)
        print(f"| {name} | {plain[0]:.1f} s | {ours[0]:.1f} s | {ours[0] / plain[0]:.2f} | {ours[1] / plain[1]:.2f} |")


def print_memory(addon: Any) -> None:
    """As the system reports it once all samples of an empty 4K frame are in."""
    scene = cycles_scenes.build("glass", 3840, 2160, 2)
    bpy.data.batch_remove([thing for thing in scene.objects if thing != scene.camera])
    scene.bcd.strength, finish, found = 0, addon.session.Session.finish, {}

    def measure(session: Any, *arguments: Any) -> None:
        session.link.wait(lambda message: None)
        found["Shared memory"] = sum(area.size for area in psutil.Process().memory_maps() if "bcd-tiles" in area.path)
        found["The worker's resident memory"] = psutil.Process(session.link.process.pid).memory_info().rss
        finish(session, *arguments)

    with mock.patch.object(addon.session.Session, "finish", measure):
        seconds(scene, True)
    for what, size in found.items():
        print(f"{what} while rendering 3840x2160: {size / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, nargs=2, default=[480, 270], metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--samples", type=int, default=64)
    parser.add_argument("--scenes", nargs="*", choices=cycles_scenes.SCENES, default=list(cycles_scenes.SCENES))
    parser.add_argument("--method", choices=["guided", "classic"], default="guided")
    parser.add_argument("--no-memory", action="store_true", help="measure only the times")
    arguments = parser.parse_args()
    addon = install()
    print_times(arguments)
    if not arguments.no_memory:
        print_memory(addon)


if __name__ == "__main__":
    main()
