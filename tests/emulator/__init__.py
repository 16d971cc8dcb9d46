"""Runs our CUDA kernels on the CPU, slowly, so that they can be tested without a GPU. Needs g++ on x86-64 Linux.

    pytest --emulate-cuda
    python -m tests.emulator [--OPTION ...] script.py
    python -m tests.emulator [--OPTION ...] -m pytest

`site/cupy` stands in for CuPy, `cuda.h` for the CUDA language, and `scheduler.cpp` for the card. The options are:

    reverse    run blocks, warps and lanes last to first: a result that changes has a race
    hopper     pose as an sm_90 card with 227 KB of shared memory, not an sm_75 with 64 KB
    sanitize   stop at an access out of bounds or out of alignment

It says nothing of speed, of races between streams, or of the rounding of the card's fast functions.
"""

import os
import runpy
import subprocess
import sys
from pathlib import Path

SITE = Path(__file__).parent / "site"
VARIABLE = "BCD_EMULATE_CUDA"
OPTIONS = ("reverse", "hopper", "sanitize")


def environment(options):
    """The variables under which a new Python process uses the emulator."""
    if unknown := set(options) - set(OPTIONS):
        raise ValueError(f"the emulator's options are {', '.join(OPTIONS)}, got {', '.join(unknown)}")
    variables = {
        VARIABLE: ",".join(["on", *options]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")])),
    }
    if "sanitize" in options:
        libraries = (["g++", f"-print-file-name={name}"] for name in ("libasan.so", "libstdc++.so"))
        variables["LD_PRELOAD"] = " ".join(subprocess.check_output(ask, text=True).strip() for ask in libraries)
        variables["ASAN_OPTIONS"] = "detect_leaks=0:allocator_may_return_null=1"
    return variables


def install():
    """Use the emulator in this process and its children. Call it before anything imports CuPy."""
    if "cupy" in sys.modules:
        raise RuntimeError("too late for this process: start it with python -m tests.emulator")
    os.environ.update(environment([]))
    sys.path.insert(0, str(SITE))
    runpy.run_path(str(SITE / "sitecustomize.py"))


def is_active():
    return VARIABLE in os.environ
