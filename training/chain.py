"""The chain in PyTorch: gauge the noise where it was not well measured, filter, refine.

bcdpy then also gives back light of fireflies that the refiner dropped. The networks are not trained to rely on that.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import bcdpy
from training import product
from training.networks import (
    ALBEDO,
    ALIGNMENT,
    BATCHES,
    COLOR,
    DECORRELATION,
    DEVIATION,
    GUIDE_DEVIATION,
    NORMAL,
    WELL_MEASURED,
    Networks,
    pair_products,
)

FEWEST_BATCHES = 1.996  # Fewer than two measure nothing.
MOST_STACKED = 64
_GAP = 12  # mirrored rows above and below each image, where many are filtered as one


def noise_planes(covariance: Tensor, guide_variances: Tensor) -> Tensor:
    """The planes `NOISE`, from the six covariances of the mean colour and the two guides' summed variances."""
    deviation = covariance[:, :3].clamp(min=0).sqrt()
    pairs = pair_products(deviation)
    correlation = torch.where(pairs > 0, covariance[:, 3:] / pairs, 0).clamp(-1, 1)
    return torch.cat([deviation, guide_variances.clamp(min=0).sqrt(), 1 - correlation], 1)


def covariance_of(planes: Tensor) -> Tensor:
    deviation = planes[:, DEVIATION]
    return torch.cat([deviation.square(), pair_products(deviation) * (1 - planes[:, DECORRELATION])], 1)


def planes_of(stats: bcdpy.Statistics, exposure: float) -> Tensor:
    """The networks' input, (1, PLANES, H, W), from finite statistics on the CPU."""

    def image(array: np.ndarray | None, channels: int) -> Tensor:
        array = np.zeros((stats.height, stats.width, channels)) if array is None else array
        return torch.tensor(array, dtype=torch.float64).reshape(1, stats.height, stats.width, -1).permute(0, 3, 1, 2)

    batches = image(stats.count, 1).square() / image(stats.squared_weights, 1)
    known = (batches >= FEWEST_BATCHES) & (stats.covariance is not None)
    guides = torch.cat([image(each, 3).sum(1, True) for each in (stats.albedo_variance, stats.normal_variance)], 1)
    noise = noise_planes(image(stats.covariance, 6) * exposure**2 * known / batches, guides * known / batches)
    means = image(stats.mean, 3) * exposure, image(stats.albedo, 3), image(stats.normal, 3)
    return torch.cat([*means, noise, torch.where(known, batches, 1)], 1).float()


def filtered(planes: Tensor, quality: str, *, guided: bool, ceiling: float = product.USUAL_CEILING) -> Tensor:
    """The filter's result for each image. They go through it stacked, since small images cannot fill a GPU."""
    count, _, height, width = planes.shape
    if count > MOST_STACKED:
        parts = planes.split(MOST_STACKED)
        return torch.cat([filtered(part, quality, guided=guided, ceiling=ceiling) for part in parts])
    gap = min(_GAP, height - 1) if count > 1 else 0
    stacked = functional.pad(planes, (0, 0, gap, gap), "reflect")
    images = {"mean": stacked[:, COLOR], "covariance": covariance_of(stacked)}
    if guided:
        of_albedo, of_normal = (stacked[:, GUIDE_DEVIATION].square() / 3).repeat_interleave(3, 1).split(3, 1)
        images |= {"albedo": stacked[:, ALBEDO], "albedo_variance": of_albedo}
        images |= {"normal": stacked[:, NORMAL], "normal_variance": of_normal}
    arrays = {name: image.permute(0, 2, 3, 1).flatten(0, 1).contiguous() for name, image in images.items()}
    stats = bcdpy.Statistics(torch.ones_like(arrays["mean"][..., 0]), **arrays)
    result = torch.from_dlpack(product.run_filter(stats, quality, ceiling))
    return result.view(count, -1, width, 3)[:, gap : gap + height].permute(0, 3, 1, 2).contiguous()


@torch.no_grad()
def denoise(networks: Networks, stats: bcdpy.Statistics, quality: str = "default") -> tuple[np.ndarray, np.ndarray]:
    """The image and its expected squared error, each (H, W, 3). `quality` is "default", "fast" or "preview"."""
    exposure, ceiling = product.meter(stats)
    margins = (0, 0), (0, 0), (0, -stats.height % ALIGNMENT), (0, -stats.width % ALIGNMENT)
    planes = torch.from_numpy(np.pad(planes_of(stats, exposure).numpy(), margins, "symmetric"))
    if (planes[:, BATCHES] < WELL_MEASURED).any():
        planes = networks.gauge(planes)
    if quality == "preview":
        refined = networks.preview(planes, planes[:, COLOR])
    else:
        guided = bool(planes[:, ALBEDO].any() or planes[:, NORMAL].any())
        refined = networks.refiner(planes, filtered(planes, quality, guided=guided, ceiling=ceiling))
    image, error = (each[0, :, : stats.height, : stats.width].permute(1, 2, 0).numpy() for each in refined)
    return image / exposure, error / exposure / exposure
