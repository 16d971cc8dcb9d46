"""The refiner's predicted kernels as one operation. Its gradient by hand takes far less time than autograd's."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from training import networks
from training.native import Program
from training.networks import ALIGNMENT, KERNEL_STEPS

_CONSTANTS = {name: getattr(networks, name) for name in ("KNEE", "GREY_WITHIN", "PART", "LIKENESS")}
PROGRAM = Program(Path(__file__).with_name("smoothing.cu"), KERNELS=len(KERNEL_STEPS), **_CONSTANTS)
_BLOCK = ALIGNMENT, 8


def smooth(image: Tensor, kernels: Tensor, unit: Tensor, limit: Tensor, surface: Tensor, likeness: Tensor) -> Tensor:
    """As `networks.smooth`. Gradients reach the image, the kernels and the likeness."""
    fixed = torch.cat([unit, limit, surface], 1).detach()
    return _forward(*(each.contiguous() for each in (image, kernels, likeness, fixed)))[0]


def _run(name: str, level: int, image: Tensor, *others: Tensor) -> None:
    count, _, height, width = image.shape
    grid = width // _BLOCK[0], height // _BLOCK[1], count
    PROGRAM.run(name, grid, _BLOCK, image, *others, level, KERNEL_STEPS[level], width, height)


def _empty(image: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
    return image.new_empty(image.shape), image.new_empty(len(KERNEL_STEPS) - 1, *image.shape)


@torch.library.custom_op("training::smooth", mutates_args=(), tags=[torch.Tag.needs_contiguous_strides])
def _forward(image: Tensor, kernels: Tensor, likeness: Tensor, fixed: Tensor) -> tuple[Tensor, Tensor]:
    """The result, and the images between the kernels."""
    result, between = _empty(image)
    for level, (before, after) in enumerate(zip((image, *between), (*between, result), strict=True)):
        _run("forward", level, before, kernels, likeness, fixed, after)
    return result, between


@torch.library.custom_op("training::smooth_backward", mutates_args=(), tags=[torch.Tag.needs_contiguous_strides])
def _backward(
    image: Tensor, kernels: Tensor, likeness: Tensor, fixed: Tensor, between: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    of_kernels, of_likeness = torch.empty_like(kernels), torch.zeros_like(likeness)
    for level, before in reversed(list(enumerate((image, *between)))):
        given, gradient = gradient, torch.zeros_like(image)
        _run("backward", level, before, kernels, likeness, fixed, given, gradient, of_kernels, of_likeness)
    return gradient, of_kernels, of_likeness


def _keep(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs, output[1])


def _gradients(ctx: Any, gradient: Tensor, unused: Tensor) -> tuple[Tensor | None, ...]:
    return *_backward(*ctx.saved_tensors, gradient.contiguous()), None


_forward.register_fake(_empty)
_backward.register_fake(lambda *inputs: tuple(each.new_empty(each.shape) for each in inputs[:3]))
_forward.register_autograd(_gradients, setup_context=_keep)
