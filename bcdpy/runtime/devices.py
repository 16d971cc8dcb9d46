"""Which device runs, and why another cannot."""

import ctypes
import sys
import time
from dataclasses import dataclass
from functools import cache

from bcdpy.errors import ArgumentError, DeviceError
from bcdpy.runtime import shell

DEVICES = ("auto", "cpu", "cuda")
IMPORTED_AT = time.time()  # A back end is imported on first use, which in a lasting process may be after an upgrade.
_OLDEST_CARD = (7, 5)


@dataclass(frozen=True)
class CudaStatus:
    """What trying the GPU found: the card's name if it works, and otherwise the problem and its fix."""

    card: str | None = None
    problem: str | None = None
    fix: str | None = None


def choose_device(device: str) -> str:
    """Resolve a device name to "cpu" or "cuda". Only "auto" falls back."""
    if device not in DEVICES:
        raise ArgumentError(f"device must be one of {', '.join(DEVICES)}, got {device!r}")
    if device == "cpu":
        return "cpu"
    status = cuda_status()
    if status.card is None and device == "cuda":
        raise DeviceError(f"CUDA is unavailable: {status.problem}. Fix: {status.fix}")
    return "cuda" if status.card else "cpu"


def driver_version() -> int | None:
    """The newest CUDA that the NVIDIA driver supports, as 1000 * major + 10 * minor; None without a driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value or None


@cache
def cuda_status() -> CudaStatus:
    """Compile and launch a kernel, once a process."""
    version = driver_version()
    update = "install a current driver from https://www.nvidia.com/drivers"
    if version is None:
        return CudaStatus(problem="no NVIDIA driver was found", fix=f"if this machine has an NVIDIA card, {update}")
    if version < 12000:
        return CudaStatus(problem=f"the driver supports only CUDA {version // 1000}, and 12 is needed", fix=update)

    major = min(version // 1000, 13)
    pip = shell.pip()
    install = f'{pip} install "cupy-cuda{major}x>=14" "cuda-toolkit[nvrtc,cudart]=={major}.*"'
    # No way of joining two commands works in every shell.
    reinstall = f"run these two commands:\n{pip} uninstall -y cupy cupy-cuda12x cupy-cuda13x\n{install}"
    try:
        from bcdpy.runtime.gpu import launch

        card, capability = launch.describe_card()
        if capability < _OLDEST_CARD:
            return CudaStatus(problem=f"the {card} is too old", fix="use a GeForce 16 or 20 series card, or newer")
        launch.launch_probe()
    except Exception as error:  # A broken installation fails in many ways, and none may stop the CPU path.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return CudaStatus(problem="CuPy is not installed", fix=install)
        if isinstance(error, UnicodeEncodeError) and error.encoding == "mbcs":  # See gpu/windows_paths.py.
            return CudaStatus(
                problem=f"NVIDIA's compiler cannot open {error.object.removeprefix('-I')}, because of its letters",
                fix=r"install bcdpy in an environment whose path is plain ASCII, such as C:\bcdpy",
            )
        if "NoDevice" in reason:
            return CudaStatus(problem="the driver sees no card", fix="check nvidia-smi and CUDA_VISIBLE_DEVICES")
        if isinstance(error, MemoryError) or "MemoryAllocation" in reason:
            return CudaStatus(problem="the card's memory is full", fix="close a program that nvidia-smi lists")
        return CudaStatus(problem=f"CuPy does not work with this CUDA {major} driver ({reason})", fix=reinstall)
    return CudaStatus(card=card)
