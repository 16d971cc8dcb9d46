"""Time bcdpy and Open Image Denoise in one run, on a real render that is mirrored out to each size.

    python -m benchmarks.speed [SECTION ...] [--statistics FILE]

A time is the median of up to 15 warm runs; work that takes over 0.25 s is timed once.
Rows print as they are measured, and a section that fails or crashes does not stop the others.
"""

import argparse
import multiprocessing
import platform
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Barrier
from typing import Any

import numpy as np

import bcdpy
from bcdpy.core.arrays import Array
from bcdpy.runtime.arrays import namespace
from bcdpy.runtime.cores import cores
from bcdpy.runtime.devices import cuda_status
from benchmarks import floors, oidn
from benchmarks.measuring import mirror, mirror_array, peak_memory, record_launches, seconds

SMALL, HD, UHD, TEN_HD, UHD_8K = (640, 360), (1920, 1080), (3840, 2160), (6072, 3415), (7680, 4320)
METHODS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {"quality": "fast"},
    "preview": {"quality": "preview"},
    "no-refine": {"refine": False},
    "classic": {"method": "classic"},
}
QUARTER_HD = (960, 540)
MEMORY_LIMIT = 2 * 10**9
TILE_SAMPLES = 16
CORES = cores()


@dataclass
class Source:
    """The render that all frames are made from."""

    path: Path
    shrink: int

    @cached_property
    def stats(self) -> bcdpy.Statistics:
        if self.path.suffix == ".npz":
            return bcdpy.Statistics(**np.load(self.path))
        return bcdpy.read_statistics(self.path)

    def size(self, size: tuple[int, int]) -> tuple[int, int]:
        return max(size[0] // self.shrink, 1), max(size[1] // self.shrink, 1)

    def frame(self, size: tuple[int, int], device: str, method: str = "default") -> bcdpy.Statistics:
        stats = self.stats if method == "classic" else replace(self.stats, histogram=None)
        return mirror(stats.to(device), *self.size(size))


def denoiser(stats: bcdpy.Statistics, method: str, device: str, **options: Any) -> Callable[[], Array]:
    return partial(bcdpy.denoise, stats, device=device, **METHODS[method], **options)


def label(stats: bcdpy.Statistics, name: str) -> str:
    return f"{name}, {stats.width}x{stats.height}"


def report(name: str, value: str, note: str = "") -> None:
    print(f"  {name:<58}{value:>14}   {note}".rstrip(), flush=True)


def ms(duration: float) -> str:
    return f"{duration * 1000:.2f} ms"


def beside_oidn(source: Source, size: tuple[int, int], device: str, threads: int | None = None) -> None:
    stats, peers = source.frame(size, device), {}
    for quality in oidn.QUALITIES:
        with oidn.prepared(stats, threads=threads or 0, quality=quality) as denoise:
            peers[quality] = seconds(denoise, device)
        report(label(stats, f"OIDN {quality}, with guides"), ms(peers[quality]))

    def compare(name: str, stats: bcdpy.Statistics, method: str) -> None:
        if device == "cpu":
            denoiser(mirror(stats, 96, 96), method, device)()
        duration = seconds(denoiser(stats, method, device, threads=threads), device, warm_up=device == "cuda")
        report(label(stats, name), ms(duration), f"{duration / peers['high']:.2f} times OIDN high")

    for method in METHODS:
        compare(method, source.frame(size, device, method), method)
    plain = bcdpy.Statistics(stats.count, stats.mean, albedo=stats.albedo, normal=stats.normal)
    for method in ("default", "preview"):
        compare(f"{method}, no variance", plain, method)


def compile_for_cpu(source: Source, method: str) -> None:
    denoiser(source.frame((96, 96), "cpu", method), method, "cpu")()


def gpu_1080p(source: Source) -> None:
    """GPU: statistics and result on the device"""
    beside_oidn(source, HD, "cuda")


def gpu_4k(source: Source) -> None:
    """GPU: the same at 4K"""
    beside_oidn(source, UHD, "cuda")


def gpu_kernels(source: Source) -> None:
    """GPU: each kernel's time in a frame, and its floor"""
    ceilings = floors.measure_ceilings()
    report("memory, read and written", f"{ceilings.bytes / 1e9:,.0f} GB/s")
    report("float32 multiply-adds", f"{ceilings.operations / 1e12:.1f} T/s")
    for method in METHODS:
        stats = source.frame(HD, "cuda", method)
        denoise = denoiser(stats, method, "cuda")
        denoise()
        kernels = floors.by_kernel(record_launches(denoise), ceilings)
        rows = {label(stats, method): sum(kernels.values())} | {f"  {name}": row for name, row in kernels.items()}
        for name, (count, duration, floor) in rows.items():
            report(name, ms(duration), f"floor {ms(floor)}; launches: {count:.0f}")


def gpu_from_host(source: Source) -> None:
    """GPU: from NumPy statistics to a NumPy image"""
    for method in METHODS:
        stats = source.frame(HD, "cpu", method)
        report(label(stats, method), ms(seconds(denoiser(stats, method, "cuda"), "cuda")))


def report_memory(name: str, work: Callable[[], object]) -> None:
    arrays, driver = peak_memory(work)
    report(name, f"{arrays / 1e6:.0f} MB", f"{driver / 1e6:.0f} MB by the driver's count")


def gpu_memory(source: Source) -> None:
    """GPU: peak memory beyond the statistics"""
    for method in METHODS:
        stats = source.frame(HD, "cuda", method)
        report_memory(label(stats, method), denoiser(stats, method, "cuda"))


def gpu_linearity(source: Source) -> None:
    """GPU: ten times the pixels"""
    costs = []
    for size in (HD, TEN_HD):
        stats = source.frame(size, "cuda")
        duration = seconds(denoiser(stats, "default", "cuda"), "cuda")
        costs.append(duration / (stats.width * stats.height))
        report(label(stats, "default"), ms(duration), f"{costs[-1] / costs[0]:.2f} times the first's time a pixel")


def gpu_8k(source: Source) -> None:
    """GPU: 8K from NumPy statistics under max_memory=2 GB, one run"""
    denoiser(source.frame(SMALL, "cpu"), "default", "cuda")()
    stats = source.frame(UHD_8K, "cpu")
    start = time.perf_counter()
    report_memory(label(stats, "peak, default"), denoiser(stats, "default", "cuda", max_memory=MEMORY_LIMIT))
    report(label(stats, "time while metered, default"), ms(time.perf_counter() - start))


def accumulate(source: Source, size: tuple[int, int], tile_side: int, device: str) -> None:
    """Samples scatter around the render's means, so that they spread over the bins as real ones do."""
    xp, rng = namespace(device), np.random.default_rng(0)
    width, height = source.size(size)
    mean = source.stats.mean[:height, :width, None]
    noisy = mean * rng.standard_exponential((*mean.shape[:2], TILE_SAMPLES, 1), np.float32)
    samples = mirror_array(xp.asarray(noisy), width, height)
    guides = {"albedo": samples.copy(), "normal": samples.copy()}
    tile = xp.ascontiguousarray(samples[:tile_side, :tile_side])
    colors = samples.reshape(-1, 3)[: width * height * 4]
    x, y = (xp.asarray(rng.integers(0, length, len(colors), np.int32)) for length in (width, height))

    def rate(name: str, added: Array, add: Callable[[bcdpy.Accumulator], None]) -> None:
        with bcdpy.Accumulator(width, height, device=device, histograms=True) as film:
            duration = seconds(lambda: add(film), device)
        report(name, f"{added.size / 3 / duration / 1e6:,.0f} M/s", f"{ms(duration)} a call")

    rate(f"{width}x{height} tile", samples, lambda film: film.add_tile(samples))
    rate(f"{width}x{height} tile, with guides", samples, lambda film: film.add_tile(samples, **guides))
    rate(f"{tile.shape[1]}x{tile.shape[0]} tile", tile, lambda film: film.add_tile(tile))
    rate(f"{len(colors):,} scattered at random", colors, lambda film: film.add_samples(x, y, colors))


def gpu_accumulate(source: Source) -> None:
    """GPU: samples accumulated a second, with histograms; tiles have 16 a pixel"""
    accumulate(source, HD, 256, "cuda")
    moved = 4 * 3 * TILE_SAMPLES + 2 * (8 * 12 + 4 * 3 * bcdpy.Binning().bins)  # samples in; sums in and out
    report("what memory allows for a tile", f"{floors.measure_ceilings().bytes / moved * TILE_SAMPLES / 1e6:,.0f} M/s")


def cpu_accumulate(source: Source) -> None:
    """CPU, one core: samples accumulated a second, with histograms; tiles have 16 a pixel"""
    accumulate(source, SMALL, 64, "cpu")


def cpu_two_cores(source: Source) -> None:
    """CPU: two threads"""
    beside_oidn(source, SMALL, "cpu", threads=2)


def cpu_scaling(source: Source) -> None:
    """CPU: one thread once, and then the median of 5 runs with one for each core"""

    def compare(name: str, time_on: Callable[[int], float]) -> None:
        alone, together = time_on(1), statistics.median(time_on(CORES) for _ in range(5))
        report(name, ms(together), f"{alone / together:.1f} times as fast on {CORES} threads as on one")

    def ours(stats: bcdpy.Statistics, method: str, threads: int) -> float:
        return seconds(denoiser(stats, method, "cpu", threads=threads), "cpu", warm_up=False)

    def peer(threads: int) -> float:
        with oidn.prepared(stats, threads=threads) as denoise:
            return seconds(denoise, "cpu", warm_up=threads > 1)

    for method in ("default", "classic"):
        compile_for_cpu(source, method)
        stats = source.frame(HD, "cpu", method)
        compare(label(stats, method), partial(ours, stats, method))
    compare(label(stats, "OIDN high, with guides"), peer)


def time_in_step(source: Source, method: str, start: Barrier) -> float:
    compile_for_cpu(source, method)
    denoise = denoiser(source.frame(QUARTER_HD, "cpu", method), method, "cpu", threads=1)
    start.wait()
    return seconds(denoise, "cpu", warm_up=False)


def cpu_ceiling(source: Source) -> None:
    """CPU: the speed-up of separate one-thread processes, one for each core, which wait only for the machine"""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(CORES, context) as pool:

        def frames_a_second(method: str, processes: int) -> float:
            start = manager.Barrier(processes, timeout=300)
            runs = [pool.submit(time_in_step, source, method, start) for _ in range(processes)]
            return sum(1 / run.result() for run in runs)

        for method in ("default", "classic"):
            alone, together = (statistics.median(frames_a_second(method, n) for _ in range(3)) for n in (1, CORES))
            report(f"{method}, {CORES} processes over one", f"{together / alone:.1f}")


SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (
        *(gpu_1080p, gpu_kernels, gpu_memory, gpu_accumulate, gpu_4k, gpu_linearity, gpu_from_host, gpu_8k),
        *(cpu_two_cores, cpu_accumulate, cpu_scaling, cpu_ceiling),
    )
}


def run_section(name: str, source: Source) -> None:
    print(f"\n[{name}] {SECTIONS[name].__doc__}", flush=True)
    start, card = time.perf_counter(), ""
    if name.startswith("gpu"):
        status = cuda_status()
        if status.card is None:
            print(f"  skipped: {status.problem}", flush=True)
            return
        card = f" on the {status.card}"
        namespace("cuda").get_default_memory_pool().free_all_blocks()
    SECTIONS[name](source)
    print(f"  (measured{card} in {time.perf_counter() - start:.1f} s)", flush=True)


def main() -> int:
    listing = "\n".join(f"  {name:<21}{section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"sections:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="names, or their beginnings; by default all")
    default = Path(__file__).parent.parent / "data" / "cornell.exr"
    parser.add_argument("--statistics", type=Path, default=default, help="EXR or NPZ, with guides and histograms")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide every side by N, for a trial run")
    arguments = parser.parse_args()
    if not arguments.statistics.is_file():
        parser.error(f"{arguments.statistics} does not exist")
    names = []
    for prefix in arguments.sections or [""]:
        if not (matches := [name for name in SECTIONS if name.startswith(prefix)]):
            parser.error(f"no section begins with {prefix!r}; choose from {', '.join(SECTIONS)}")
        names += matches

    print(f"bcdpy {bcdpy.__version__}, {arguments.statistics.name}, {CORES} {platform.machine()} cores", flush=True)
    source, failed = Source(arguments.statistics, arguments.shrink), []
    # Sections share a child process until one fails: a crash, or a fault that poisons CUDA, then costs only that child.
    new_worker = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    worker = new_worker()
    for name in dict.fromkeys(names):
        try:
            worker.submit(run_section, name, source).result()
        except Exception:
            traceback.print_exc()
            failed.append(name)
            worker.shutdown()
            worker = new_worker()
    worker.shutdown()
    if failed:
        print(f"\nFailed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
