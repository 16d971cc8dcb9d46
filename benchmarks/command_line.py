"""Time the command line: how soon it answers, how long a first run compiles, and how fast a sequence goes.

    python -m benchmarks.command_line [--device auto] [--frames 36] [--size 1920x1080] [--folder DIR]

Start-up is the wall-clock time of a whole process on a 64x64 file. The first run has empty kernel caches.
The sequences are the example render with guides and without histograms, mirrored out to the size and panned. The
second has four light passes with their variances, and is denoised at radius 2. Each one's rate is held against a loop
that only reads the same files and writes the same results, with the openexr package and as many frames in flight as
suit it best. Both read from the system's file cache, and both flush each result to the disk.
"""

import argparse
import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import OpenEXR

import bcdpy
from bcdpy import cli
from bcdpy.runtime.cores import cores
from bcdpy.runtime.devices import choose_device, cuda_status
from benchmarks.measuring import mirror
from benchmarks.temporal_speed import panned

EXAMPLE = Path(__file__).parents[1] / "data" / "cornell.exr"
IN_FLIGHT = (3, 12)


def row(name: str, value: str) -> None:
    print(f"{name:<52} {value}", flush=True)


def run_process(*arguments: object) -> tuple[float, str]:
    """The seconds that a `bcd` command takes, and its notes."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "bcdpy", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, done.stderr


def time_start_up(small: Path, device: str) -> None:
    denoise = ("denoise", small, "--device", device)
    seconds, notes = run_process(*denoise)
    row("bcd denoise, first run", f"{seconds:.2f} s, {'says' if 'compiling' in notes else 'DOES NOT SAY'} so")
    for name, arguments, runs in (
        ("bcd denoise, once compiled", denoise, 2),
        ("bcd info", ("info", EXAMPLE), 3),
        ("bcd --help", ("--help",), 3),
    ):
        row(name, f"{statistics.median(run_process(*arguments)[0] for _ in range(runs)):.2f} s")


def sequence_rate(folder: Path, frames: int, *flags: str) -> float:
    """Frames a second of `bcd denoise`, in this process so that start-up is left out."""
    pattern, output = str(folder / "shot.####.exr"), str(folder / "clean.####.exr")
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main(["denoise", pattern, "--frames", f"1-{frames}", "-o", output, *flags]):
            raise SystemExit("the sequence failed")
    return frames / (time.perf_counter() - start)


def files_alone_rate(folder: Path, frames: int, in_flight: int) -> float:
    result = {name: each.pixels for name, each in _read(folder / "clean.0001.exr").channels().items()}

    def copy(frame: int) -> None:
        _read(folder / f"shot.{frame:04}.exr")
        path = folder / f"copy.{frame:04}.exr"
        OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION}, dict(result)).write(str(path))
        with path.open("r+b") as stream:
            os.fsync(stream.fileno())

    OpenEXR.set_global_thread_count(cores())
    start = time.perf_counter()
    with ThreadPoolExecutor(in_flight) as pool:
        list(pool.map(copy, range(1, frames + 1)))
    return frames / (time.perf_counter() - start)


def _read(path: Path) -> OpenEXR.File:
    return OpenEXR.File(str(path), separate_channels=True)


def with_passes(stats: bcdpy.Statistics) -> bcdpy.Statistics:
    """Each pass has a share of the light that changes across the image, so that none is black anywhere."""
    angles = np.linspace(0, 2 * np.pi, stats.width, dtype=np.float32)[:, None]
    shares = {f"light{index}": (1 + 0.9 * np.cos(angles + index * np.pi / 2)) / 4 for index in range(4)}
    passes = {name: stats.mean * share for name, share in shares.items()}
    return replace(stats, passes=passes, pass_covariances={n: stats.covariance * s**2 for n, s in shares.items()})


def time_sequence(folder: Path, shot: list[bcdpy.Statistics], frames: int, device: str, *flags: str) -> None:
    """The shot repeats until there are that many frames."""
    folder.mkdir()
    paths = [folder / f"shot.{frame:04}.exr" for frame in range(1, frames + 1)]
    for index, path in enumerate(paths):
        if index < len(shot):
            bcdpy.write_statistics(path, shot[index])
        else:
            os.link(paths[index % len(shot)], path)
    row(f"\nA frame of {shot[0].width}x{shot[0].height} {' '.join(flags)}", f"{paths[0].stat().st_size / 1e6:.0f} MB")
    sequence_rate(folder, frames if device == "cuda" else 1, "--device", device, *flags)  # compiles, and warms memory
    ours = sequence_rate(folder, frames, "--device", device, *flags)
    row(f"bcd denoise, {frames} frames", f"{ours:.2f} frames a second")
    alone = [files_alone_rate(folder, frames, in_flight) for in_flight in IN_FLIGHT]
    for in_flight, rate in zip(IN_FLIGHT, alone, strict=True):
        row(f"Reading and writing alone, {in_flight} in flight", f"{rate:.2f} frames a second")
    row("bcd denoise, as a share of the best of those", f"{ours / max(alone):.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--frames", type=int, default=36, help="0 leaves the sequence out")
    parser.add_argument("--size", default="1920x1080", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--folder", help="where to put the files; default: the temporary folder")
    parser.add_argument("--no-start-up", action="store_true", help="time only the sequence, with the usual caches")
    arguments = parser.parse_args()

    stats = replace(bcdpy.read_statistics(EXAMPLE), histogram=None)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        if not arguments.no_start_up:  # Before this process touches a device, or it would fill the caches.
            os.environ.update(NUMBA_CACHE_DIR=str(folder / "numba"), CUPY_CACHE_DIR=str(folder / "cupy"))
            bcdpy.write_statistics(folder / "small.exr", mirror(stats, 64, 64))
            time_start_up(folder / "small.exr", arguments.device)
        device = choose_device(arguments.device)
        row("Device", f"{cuda_status().card if device == 'cuda' else 'CPU'}, {cores()} cores")
        if arguments.frames:
            shot = [replace(frame, motion=None) for frame in panned(*arguments.size, "cpu")]
            time_sequence(folder / "plain", shot[:1], arguments.frames, device)
            flags = "--passes", "all", "--temporal", "2"
            time_sequence(folder / "passes", list(map(with_passes, shot)), arguments.frames, device, *flags)


if __name__ == "__main__":
    main()
