"""Running jobs on this machine, and telling the user how each went."""

import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from functools import partial
from typing import TypeAlias

from bcdpy.cli.console import Console, count_of
from bcdpy.cli.program import DONE, FAILED
from bcdpy.errors import BcdError, Cancelled
from bcdpy.io import exr, images
from bcdpy.jobs.denoising import denoise_file
from bcdpy.jobs.job import Job, Outcome
from bcdpy.jobs.sequences import Reel
from bcdpy.runtime.cores import cores
from bcdpy.runtime.devices import choose_device, cuda_status, driver_version
from bcdpy.temporal.seeds import SAME_SEED

Progress: TypeAlias = Callable[[float], object]
Work: TypeAlias = Callable[[Progress | None], Outcome]
# Each job with its outcome, or with what went wrong, as they finish.
Results: TypeAlias = Generator[tuple[Job, Outcome | str]]

# A frame in flight holds its channels, their interleaved copy and the result: this many bytes for each value.
_BYTES_PER_VALUE = 12


class ClusterLost(BcdError):
    """The scheduler or the last worker has gone, so the remaining jobs have no result."""


def run_one(job: Job, console: Console) -> int:
    _prepare(job, console)
    with console.progress(job.input) as progress:
        outcome = denoise_file(job, progress)
    _describe(job, outcome, console, set())
    return DONE


def run_many(jobs: Sequence[Job], skipped: int, console: Console, runner: Callable[..., Results]) -> int:
    """Run every job whatever becomes of the others, and list the failures last."""
    started = time.perf_counter()
    failures: dict[Job, str] = {}
    noted: set[str] = set()
    devices: dict[str, None] = {}
    made, stopped = 0, None
    if jobs:
        title = count_of(len(jobs), "file")
        with console.progress(title) as progress, closing(runner(jobs, console, progress)) as results:
            try:
                for job, result in results:
                    if isinstance(result, str):
                        failures[job] = result
                    else:
                        made += 1
                        devices[result.device] = None
                        _describe(job, result, console, noted)
            except ClusterLost as error:
                stopped = error
    console.say(
        f"denoised {made} of {count_of(len(jobs) + skipped, 'file')}"
        + (f" on {' and '.join(devices)}" if devices else "")
        + f" in {time.perf_counter() - started:.2f} s"
        + (f"; skipped {skipped} already done" if skipped else "")
    )
    if failures:
        lines = "".join(f"\n  {job.input}: {failures[job]}" for job in jobs if job in failures)
        console.error(f"{count_of(len(failures), 'file')} failed:{lines}")
    if stopped:
        left = count_of(len(jobs) - made - len(failures), "file")
        console.error(f"{stopped}, with {left} to go. Run this again with --skip-existing to finish")
    return FAILED if failures or stopped else DONE


def locally(jobs: Sequence[Job], console: Console, progress: Progress) -> Results:
    """Several frames are in flight: one has the device, while the others are read or written."""
    device = _prepare(jobs[0], console)
    stopping, lock = threading.Event(), threading.Lock()
    shares = dict.fromkeys(jobs, 0.0)
    total = 0.0

    def advance(job: Job, share: float) -> bool:
        nonlocal total
        with lock:
            total += share - shares[job]
            shares[job] = share
            progress(total / len(jobs))
        return not stopping.is_set()

    pool = ThreadPoolExecutor(_frames_in_flight(jobs, device), "bcd-frame")
    try:
        reel = Reel()
        futures = {pool.submit(attempt, work_of(job, reel), partial(advance, job)): job for job in jobs}
        for future in as_completed(futures):
            advance(futures[future], 1)
            yield futures[future], future.result()
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)


def work_of(job: Job, reel: Reel) -> Work:
    return reel.ticket(job) if job.temporal else partial(denoise_file, job)


def attempt(work: Work, progress: Progress | None = None) -> Outcome | str:
    """The outcome of a job, or why there is none."""
    try:
        return work(progress)
    except Cancelled:
        raise
    except BcdError as error:
        return str(error)
    except Exception as error:  # Whatever one frame does, the rest of the night's work goes on.
        return f"{type(error).__name__}: {error}"


def _prepare(job: Job, console: Console) -> str:
    exr.limit_threads(job.threads)
    device = choose_device(job.device)
    if job.device == "auto" and device == "cpu" and driver_version():
        console.note(f"the GPU is not used, because {cuda_status().problem}. bcd doctor has the fix")
    return device


def _frames_in_flight(jobs: Sequence[Job], device: str) -> int:
    import psutil

    # A CPU spends its time denoising, so one frame at each end is enough. A GPU waits for the files.
    wanted = max(3, min(12, (jobs[0].threads or cores()) * 3 // 4)) if device == "cuda" else 3
    for job in jobs:
        with suppress(BcdError):
            parts = images.read_header(job.input)
            # The three-file layout brings about 70 channels that this header does not show.
            channels = max(70, sum(len(part.channels) for part in parts))
            size = _BYTES_PER_VALUE * channels * max(part.window.width * part.window.height for part in parts)
            return max(1, min(wanted, psutil.virtual_memory().available // 2 // size - 2 * job.temporal))
    return wanted


def _describe(job: Job, outcome: Outcome, console: Console, noted: set[str]) -> None:
    for note in outcome.notes:
        if note not in noted:
            noted.add(note)
            console.note(f"{job.input}: {note}")
    for warning in outcome.warnings:
        if warning != SAME_SEED or warning not in noted:  # It is true of a whole shot, and said once.
            noted.add(warning)
            console.warning(f"{job.input}: {warning}")
    layers = f" ({', '.join(outcome.layers)})" if outcome.layers != ["RGB"] else ""
    layers += f" and {count_of(len(outcome.passes), 'pass', 'passes')}" if outcome.passes else ""
    method = job.method if job.quality == "default" else f"{job.method} ({job.quality})"
    method += " without the refiner" if not job.refine and job.method == "guided" else ""
    method += f" at strength {job.strength:g}" if job.strength != 1 else ""
    console.say(
        f"{', '.join(job.outputs)}: {outcome.size}{layers}, {method} on {outcome.device}, "
        f"using {', '.join(outcome.used)}; {outcome.seconds:.2f} s"
    )
