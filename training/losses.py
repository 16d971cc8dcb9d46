"""What each network is asked to make small, on a batch of examples."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from training.examples import DISPLAY, FIRST, ROUGH, TARGET, TARGET_DOUBT, TRUE_NOISE
from training.networks import (
    DECORRELATION,
    DEVIATION_FLOOR,
    NOISE,
    PLANES,
    Gauge,
    Refiner,
    box,
    log_deviations,
)

RELATIVE_FLOOR = 0.01  # relMSE's usual one
_ALIKE, _AS_FRAMES = 1.4, 0.6  # Images within this factor in samples make a frame. So much of the loss goes by frames.
_SILENT = math.log(DEVIATION_FLOOR)
_SILENCE_MARGIN = 0.3  # Where there is no noise, the gauge aims this far below its floor, and so gives exactly 0.


def gauge_loss(gauge: Gauge, examples: Tensor) -> Tensor:
    examples = examples.float()
    rough, true = (torch.cat([examples[:, : NOISE.start], examples[:, noise]], 1) for noise in (ROUGH, TRUE_NOISE))
    (logs, decorrelation), wanted = gauge.estimate(rough), log_deviations(true)
    silent = wanted < _SILENT + 0.02
    errors = torch.where(silent, (logs - _SILENT + _SILENCE_MARGIN).clamp(min=0), logs - wanted).square()
    apart = ((decorrelation + 1e-3).sqrt() - (true[:, DECORRELATION] + 1e-3).sqrt()).square()
    return errors[:, :3].mean() + 0.2 * errors[:, 3:].mean() + 2 * (apart * ~silent[:, :3].any(1, True)).mean()


def tone_map(color: Tensor) -> Tensor:
    """The benchmarks', made odd and given a finite slope at 0."""
    size = color.abs() + 1e-3
    return ((size / (1 + size)) ** (1 / 2.2) - (1e-3 / 1.001) ** (1 / 2.2)) * torch.where(color < 0, -1.0, 1.0)


def _mean_log(errors: Tensor, floor: float, frames: Tensor | None = None) -> Tensor:
    """Each image counts by the share of its error that goes, so that a nearly clean one counts too.

    But a frame is judged by its worst parts. Each row of `frames` marks images that count together, as crops of one.
    """
    each = errors.mean((1, 2, 3)) + floor
    pooled = each if frames is None else (frames * each).sum(1) / frames.sum(1)
    return torch.lerp(each.log(), pooled.log(), _AS_FRAMES).mean()


def refiner_loss(refiner: Refiner, examples: Tensor) -> Tensor:
    examples = examples.float()
    refined, display = refiner(examples[:, :PLANES], examples[:, FIRST]), examples[:, DISPLAY]
    image, target = refined.image * display, examples[:, TARGET] * display
    squared, scale = (image - target).square(), target.square() + RELATIVE_FLOOR
    toned = tone_map(image) - tone_map(target)
    samples = examples[:, TRUE_NOISE.stop - 1].mean((1, 2))
    frames = (samples[:, None] / samples).log().abs() < math.log(_ALIKE)
    loss = 0.42 * _mean_log(squared / scale, 4e-5, frames) + 0.52 * _mean_log(toned.square(), 2e-6, frames)

    # Both measures prefer a dark image. These keep the light.
    blocks = functional.avg_pool2d(((image - target) / (image.detach().abs() + 0.1)).clamp(-5, 5), 16)
    halves = functional.avg_pool2d(blocks, max(blocks.shape[2] // 2, 1))
    loss = loss + 0.07 * _mean_log(blocks.square(), 2e-5, frames) + 0.05 * _mean_log(halves.square(), 1e-5)

    # The eye finds a fine ripple that is far weaker than the rest of the error.
    loss = loss + 0.03 * _mean_log((toned - box(toned)).square(), 1e-7)

    # Tweedie's deviance: least at the true mean, as a squared loss is, but not ruled by the few largest errors.
    expected = refined.error * display.square() + (examples[:, TARGET_DOUBT] * target).square()
    expected, found = (expected / scale).mean(1) + 1e-6, (squared.detach() / scale).mean(1)
    root = expected.sqrt()
    deviance = (torch.minimum(found, 1000 * expected.detach()) / root + root).mean((1, 2))
    return loss + 0.05 * (deviance / root.detach().mean((1, 2))).mean()
