"""bcd doctor"""

import argparse
import json
import platform
import sys

import numpy as np

import bcdpy
from bcdpy.cli.console import Console, count_of
from bcdpy.cli.program import DONE, FAILED
from bcdpy.devices import cores, cuda_status, driver_version

SUMMARY = "show which devices work, and how to fix one that does not"
DESCRIPTION = "Compile and run a kernel on each device. The exit status is 0 if any device works."
_PACKAGES = ("numpy", "numba", "openexr", "cupy", "cupy-cuda12x", "cupy-cuda13x", "distributed")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, for other programs")


def run(arguments: argparse.Namespace, console: Console) -> int:
    status = cuda_status()
    cpu_problem = _accumulate_on("cpu")
    cuda_problem = _accumulate_on("cuda") if status.card else status.problem
    reinstall = f'"{sys.executable}" -m pip install --force-reinstall'
    cpu_fix = f"{reinstall} numba" if cpu_problem else None
    cuda_fix = status.fix or ("restart the machine, and then update the NVIDIA driver" if cuda_problem else None)
    if arguments.json:
        cpu = {"works": not cpu_problem, "problem": cpu_problem, "fix": cpu_fix}
        cuda = {"works": not cuda_problem, "card": status.card, "problem": cuda_problem, "fix": cuda_fix}
        console.say(json.dumps({"version": bcdpy.__version__, "cpu": cpu, "cuda": cuda}))
    else:
        driver = driver_version() or 0
        console.say(f"bcdpy {bcdpy.__version__} on Python {platform.python_version()} ({sys.executable})")
        console.say(f"with {', '.join(_versions())}")
        card = f"{status.card}, driver for CUDA {driver // 1000}.{driver % 1000 // 10}"
        for name, detail, problem, fix in (
            ("cpu", count_of(cores(), "core"), cpu_problem, cpu_fix),
            ("cuda", card, cuda_problem, cuda_fix),
        ):
            console.say(
                f"{name + ':':<6}" + (f"unavailable: {problem}\n      fix: {fix}" if problem else f"works ({detail})")
            )
        if not (cpu_problem and cuda_problem):
            console.say(f"bcd denoise will run on {'cpu' if cuda_problem else 'cuda'}")
    return FAILED if cpu_problem and cuda_problem else DONE


def _accumulate_on(device: str) -> str | None:
    """What goes wrong when one of our real kernels averages a few samples; None if nothing does."""
    samples = np.arange(24, dtype=np.float32).reshape(1, 2, 4, 3)
    try:
        with bcdpy.Accumulator(2, 1, device, histograms=False) as film:
            film.add_tile(samples)
            mean = film.statistics().to("cpu").mean
    except Exception as error:  # A broken installation fails in many ways, and reporting them is the job.
        return f"{type(error).__name__}: {' '.join(str(error).split())}"
    return None if np.allclose(mean, samples.mean(axis=2)) else "a test kernel returned wrong values"


def _versions() -> list[str]:
    from importlib import metadata  # Slow to import, and no other command needs it.

    return [f"{name} {each.version}" for name in _PACKAGES for each in list(metadata.distributions(name=name))[:1]]
