"""The chain's error on a fixed set of random scenes that are never trained on."""

import torch
from torch import Tensor

from training import chain
from training.examples import unmeasured
from training.losses import RELATIVE_FLOOR, tone_map
from training.networks import COLOR, Networks
from training.renders import Renders


def _geometric_mean(images: Tensor) -> float:
    return float((images.mean((1, 2, 3)) + 1e-6).log().mean().exp())


@torch.no_grad()
def validate(networks: Networks, packed: Tensor) -> str:
    """A line for each way to denoise. The errors include the targets' own noise, so they never reach 0."""
    renders, lines = Renders.unpack(packed), []
    target, scale = renders.target, renders.target.square() + RELATIVE_FLOOR
    noises = {
        "default": renders.by_samples,
        "few batches": renders.by_batches,
        "no variance": unmeasured(renders.by_samples),
        "preview": renders.by_samples,
    }
    for name, noise in noises.items():
        planes = networks.gauge(renders.planes(noise))
        if name == "preview":
            image, error = networks.preview(planes, planes[:, COLOR])
        else:
            image, error = networks.refiner(planes, chain.filtered(planes, "default", guided=True))
        relative = _geometric_mean((image - target).square() / scale)
        toned = _geometric_mean((tone_map(image) - tone_map(target)).square())
        light = _geometric_mean(image.clamp(0, 10)) / _geometric_mean(target.clamp(0, 10))
        level = _geometric_mean((error + (renders.target_doubt * target).square()) / scale) / relative
        lines.append(
            f"  {name:12} relMSE {relative:.5f}  tone-mapped {toned:.3e}  light {light:.3f}  error map {level:.2f}"
        )
    return "\n".join(lines)
