"""Time a frame of `denoise_sequence` beside one of `denoise`, with the frames already on the device.

    python -m benchmarks.temporal_speed

The shot is the demo render, mirrored out to the size and panned. Its frames differ in noise as if by their seeds.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

import bcdpy
from bcdpy import Statistics
from bcdpy.runtime.devices import DEVICES, choose_device, cuda_status
from benchmarks.measuring import mirror, peak_memory, record_launches, seconds

FRAMES, SPEED = 6, 3  # They repeat, and no window holds one twice. Pixels a frame.


def panned(width: int, height: int, device: str) -> list[Statistics]:
    demo = replace(bcdpy.read_statistics(Path(__file__).parents[1] / "data" / "cornell.exr"), histogram=None)
    clean = bcdpy.denoise(demo, quality="preview")[..., :3]
    motion = np.broadcast_to([SPEED, 0, -SPEED, 0], (*demo.count.shape, 4))
    frames = []
    for index in range(FRAMES):
        signs = np.random.default_rng(index).choice([-1, 1], (*demo.count.shape, 1))
        frame = replace(demo, mean=abs(clean + signs * (demo.mean - clean)), motion=motion).to(device)
        frames.append(
            mirror(frame, width + SPEED * FRAMES, height).crop(x=SPEED * index, y=0, width=width, height=height)
        )
    return frames


def as_file(stats: Statistics) -> Statistics:
    return Statistics(stats.count, stats.mean, albedo=stats.albedo, normal=stats.normal, motion=stats.motion)


def under_way(frames: list[Statistics], radius: int, device: str) -> Iterator[object]:
    images = bcdpy.denoise_sequence(cycle(frames), radius, device=device)
    for _ in range(radius + 1):
        next(images)
    return images


def print_times(size: tuple[int, int], device: str) -> None:
    measured = panned(*size, device)

    print(f"{size[0]}x{size[1]} on {cuda_status().card if device == 'cuda' else 'the CPU'}\n")
    print("| Variances | Motion | One frame, ms | Radius 2, ms | Over one frame |\n|---|---|---|---|---|")
    for variances, given in (("yes", measured), ("no", [as_file(frame) for frame in measured])):
        single = seconds(partial(bcdpy.denoise, given[0], device=device), device)
        for motion, frames in (("vectors", given), ("from the images", [replace(each, motion=None) for each in given])):
            time = seconds(partial(next, under_way(frames, 2, device)), device)
            print(
                f"| {variances} | {motion} | {1e3 * single:.1f} | {1e3 * time:.1f} | {time / single:.2f} |", flush=True
            )

    if device == "cuda":
        kernels: Counter[str] = Counter()
        for launch in record_launches(partial(next, under_way(frames, 2, device))):
            kernels[launch.kernel if launch.kernel.startswith("temporal") else "all others"] += launch.seconds
        print("\nThe last row's kernels, in ms:", ", ".join(f"{k} {1e3 * s:.2f}" for k, s in kernels.most_common()))
        print(f"Its peak memory: {peak_memory(partial(under_way, frames, 2, device))[0] / 2**20:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, nargs=2, default=(1920, 1080), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--device", choices=DEVICES, default="auto")
    arguments = parser.parse_args()
    print_times(arguments.size, choose_device(arguments.device))


if __name__ == "__main__":
    main()
