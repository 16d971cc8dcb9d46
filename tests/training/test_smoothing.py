"""The predicted kernels as one operation, against their definition and autograd."""

import pytest
import torch

from tests import emulator
from training import networks, smoothing, tracer
from training.native import NVRTC_OPTIONS


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("spread", [0.5, 3])  # The second reaches every clamp.
def test_the_result_and_its_gradients_are_the_definitions(card_or_cpu, spread, grey):
    torch.manual_seed(0)
    image, pull, limit, surface = torch.rand(4, 2, 3, 32, 48, device=card_or_cpu)
    image = (image[:, :1].expand_as(image) if grey else image) - 0.3
    kernels, likeness = (spread * torch.randn(2, count, 32, 48, device=card_or_cpu) for count in (60, 5))
    unit, limit = surface[:, :1].flip(2), limit[:, :1].expand_as(limit) + 0.3

    def results(smooth, dtype):
        a, b, c, *fixed = (each.to(dtype).clone() for each in (image, kernels + 1, likeness / 8, unit, limit, surface))
        result = smooth(a.requires_grad_(), b.requires_grad_(), *fixed[:2], fixed[2] + 0.03, c.requires_grad_())
        return result, *torch.autograd.grad((result * (pull - 0.5)).sum(), (a, b, c))

    pairs = zip(results(smoothing.smooth, torch.float32), results(networks.smooth, torch.float64), strict=True)
    for found, expected in pairs:
        assert (found - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("module", [smoothing, tracer])
def test_the_kernels_of_training_compile_for_a_gpu(module):
    if emulator.is_active():
        pytest.skip("NVRTC needs the real CuPy")
    nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc", reason="CuPy is not installed")
    program = nvrtc.createProgram(module.PROGRAM.source, "program.cu", [], [])
    nvrtc.compileProgram(program, [*NVRTC_OPTIONS, "--gpu-architecture=sm_90"])
    assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")
