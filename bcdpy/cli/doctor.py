"""bcd doctor"""

import argparse
import io
import json
import platform
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import bcdpy
from bcdpy.cli.console import Console, count_of
from bcdpy.cli.program import DONE, FAILED
from bcdpy.io import exr
from bcdpy.runtime import shell
from bcdpy.runtime.arrays import move
from bcdpy.runtime.cores import cores
from bcdpy.runtime.devices import cuda_status, driver_version

SUMMARY = "show which devices work, and how to fix one that does not"
DESCRIPTION = "Denoise a small render on each device. The exit status is 0 if any device works, and so do EXR files."
_PACKAGES = ("numpy", "numba", "openexr", "openimageio", "cupy", "cupy-cuda12x", "cupy-cuda13x", "distributed")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, for other programs")


class Finding(NamedTuple):
    problem: str | None = None
    fix: str | None = None

    def as_json(self) -> dict[str, object]:
        return {"works": not self.problem, **self._asdict()}


def run(arguments: argparse.Namespace, console: Console) -> int:
    reinstall = f"{shell.pip()} install --force-reinstall"
    cpu = _examine(lambda: denoise_on("cpu"), f"{reinstall} numba")
    exrs = _examine(_encode_exr, f"{reinstall} openexr")
    status = cuda_status()
    cuda = Finding(status.problem, status.fix)
    if status.card:
        cuda = _examine(lambda: denoise_on("cuda"), "restart the machine, and then update the NVIDIA driver")
    works = not (exrs.problem or (cpu.problem and cuda.problem))
    if arguments.json:
        findings = {"cpu": cpu.as_json(), "cuda": cuda.as_json() | {"card": status.card}, "exr": exrs.as_json()}
        console.say(json.dumps({"version": bcdpy.__version__, **findings}))
        return DONE if works else FAILED

    driver = driver_version() or 0
    console.say(f"bcdpy {bcdpy.__version__} on Python {platform.python_version()} ({sys.executable})")
    console.say(f"with {', '.join(_versions())}")
    _show("cpu", count_of(cores(), "core"), cpu, console)
    _show("cuda", f"{status.card}, driver for CUDA {driver // 1000}.{driver % 1000 // 10}", cuda, console)
    if exrs.problem:
        _show("exr", "", exrs, console)
    elif status.card and cuda.problem:  # It starts, so "auto" picks it.
        console.say("bcd denoise will try cuda" + ("" if cpu.problem else "; give it --device cpu meanwhile"))
    elif works:
        console.say(f"bcd denoise will run on {'cuda' if status.card else 'cpu'}")
    return DONE if works else FAILED


def denoise_on(device: str) -> None:
    """Take a small render, with alpha and guides, through the kernels of a default job. Raises if it goes wrong."""
    truth = np.full((32, 32, 1, 3), 0.2, np.float32)
    truth[:, 16:] = 0.8
    samples = np.ones((32, 32, 8, 4), np.float32)  # So few need the gauge.
    samples[..., :3] = truth * np.random.default_rng(0).exponential(size=(32, 32, 8, 3))
    guide = truth.repeat(8, axis=2)
    with bcdpy.Accumulator(32, 32, device) as film:
        film.add_tile(samples, albedo=guide, normal=guide)
        stats = film.statistics()
    mean, image = move(stats.mean, "cpu"), move(bcdpy.denoise(stats, device=device), "cpu")
    before, after = (np.mean((each[..., :3] - truth[:, :, 0]) ** 2) for each in (mean, image))
    if not (np.allclose(mean, samples[..., :3].mean(axis=2), rtol=1e-4) and after < before / 2):
        raise bcdpy.DeviceError("a test render came out wrong")


def _encode_exr() -> None:
    exr.encode(io.BytesIO(), [exr.new_part({"Y": np.zeros((2, 2), np.float32)}, {})])


def _examine(attempt: Callable[[], None], fix: str) -> Finding:
    try:
        attempt()
    except bcdpy.OutOfMemoryError as error:
        return Finding(str(error), "close a program that holds much of its memory")
    except Exception as error:  # A broken installation fails in many ways, and reporting them is the job.
        kind = "" if isinstance(error, bcdpy.BcdError) else f"{type(error).__name__}: "
        return Finding(kind + " ".join(str(error).split()), fix)
    return Finding()


def _show(name: str, detail: str, finding: Finding, console: Console) -> None:
    fix = (finding.fix or "").replace("\n", "\n           ")
    verdict = f"unavailable: {finding.problem}\n      fix: {fix}" if finding.problem else f"works ({detail})"
    console.say(f"{name + ':':<6}{verdict}")


def _versions() -> list[str]:
    from importlib import metadata  # Slow to import, and no other command needs it.

    return [f"{name} {each.version}" for name in _PACKAGES for each in list(metadata.distributions(name=name))[:1]]
