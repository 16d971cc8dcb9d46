"""Every kernel compiles with NVRTC for the oldest card that we support, for Hopper and for Blackwell. Needs no GPU."""

import pytest

from bcdpy.runtime.gpu.source import OPTIONS, read_source
from benchmarks.measuring import kernel_variants
from tests import emulator

if emulator.is_active():
    pytest.skip("NVRTC needs the real CuPy", allow_module_level=True)
nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc", reason="CuPy is not installed")


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize(
    ("file", "defines"), list(kernel_variants()), ids=lambda each: each if type(each) is str else ""
)
def test_kernel_compiles(file, defines, architecture):
    program = nvrtc.createProgram(read_source(file, defines), file, [], [])
    try:
        try:
            nvrtc.compileProgram(program, [*OPTIONS, f"--gpu-architecture={architecture}"])
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program), pytrace=False)
        assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")
    finally:
        nvrtc.destroyProgram(program)
