"""Runs on Windows: tries the GPU as far as that goes without a card, through the real CuPy and NVRTC.

The argument `long-names` poses as a disk without 8.3 names, and `unmended` leaves CuPy as it comes.
"""

import json
import sys
from types import SimpleNamespace

from bcdpy.runtime import devices
from bcdpy.runtime.gpu import launch, windows_paths
from bcdpy.runtime.gpu.source import OPTIONS, read_source


def compile_kernels():
    """The probe. If it passes, so must a kernel with the header that all of CuPy's own include."""
    compile_with_cache(read_source("runtime/probe.cu"), OPTIONS)
    try:
        compile_with_cache("#include <cupy/carray.cuh>\n__global__ void kernel() {}", OPTIONS)
    except Exception as error:
        sys.exit(f"The probe did not notice: {error!a}")


class Unloaded(launch.cupy.cuda.function.Module):
    def load(self, cubin):
        """Only this step needs a card."""
        assert cubin.startswith(b"\x7fELF")


compiler, compile_with_cache = launch.cupy.cuda.compiler, launch.cupy._core.core.compile_with_cache
compiler.function = SimpleNamespace(Module=Unloaded)
compiler._get_arch = lambda: "75"
compiler._get_arch_for_options_for_nvrtc = lambda arch: ("-arch=sm_75", "cubin")
devices.driver_version = lambda: 13000
launch.describe_card = lambda: ("RTX", (7, 5))
launch.launch_probe = compile_kernels
if "long-names" in sys.argv:
    windows_paths.short_name = str
if "unmended" in sys.argv:
    compiler._NVRTCProgram = compiler._NVRTCProgram.__base__
print(json.dumps(vars(devices.cuda_status())))
