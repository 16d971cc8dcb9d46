"""Turns renders into what the networks learn from: effects, exposure, then the gauge and the filter as they are now."""

import torch
from torch import Tensor

from training import chain, effects
from training.draws import uniform
from training.networks import COLOR, PLANES, WELL_MEASURED, Gauge
from training.renders import Renders, as_planes, meter, to_half
from training.scenes.chance import Chance

# An example opens with the refiner's planes.
FIRST, TARGET = slice(PLANES, 21), slice(21, 24)
TARGET_DOUBT, DISPLAY = slice(24, 25), slice(25, 26)  # The second is the exposure at which errors are judged.
ROUGH, TRUE_NOISE, CHANNELS = slice(26, 35), slice(35, 44), 44  # the gauge's last nine planes, and what they should be

FILTERS = {"default": 0.7, "fast": 0.3}  # how often each runs
_UNGUIDED, _FULLY_MEASURED, _BLIND = 0.15, 0.42, 0.6  # shares of all, of all, and of the rest
_EXPOSURE_SPREAD = 0.75  # in its logarithm. An image is a crop, and the product meters the whole frame.


def unmeasured(noise: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(noise[:, :8]), torch.ones_like(noise[:, 8:])], 1)


def _moved(images: Tensor, chance: Chance) -> Tensor:
    """Flipped, transposed and shifted, so that a pixel meets the networks' blocks in another way each time."""
    images = images.flip([axis for axis in (2, 3) if chance.happens(0.5)])
    rows, columns = ((torch.arange(size, device=images.device) - chance.whole(0, 3)).abs() for size in images.shape[2:])
    return (images.mT if chance.happens(0.5) else images)[:, :, rows[:, None], columns].contiguous()


@torch.no_grad()
def make_examples(packed: Tensor, gauge: Gauge, chance: Chance, filtered: bool = True) -> Tensor:
    """(N, CHANNELS, H, W) as halves, from packed renders in a random order. Only the refiner needs `filtered`."""
    renders = Renders.unpack(_moved(packed, chance))
    groups = [slice(at, at + chain.MOST_STACKED) for at in range(0, len(packed), chain.MOST_STACKED)]
    guided = [not chance.happens(_UNGUIDED) for _ in groups]
    for group, has_guides in zip(groups, guided, strict=True):
        if not has_guides:
            effects.no_guides(renders.select(group))
    effects.apply_effects(renders, chance)

    blind = (uniform(packed) < _BLIND) & (renders.by_batches[:, 8:, :1, :1] < WELL_MEASURED)  # see `fine_detail`
    rough = torch.where(blind, unmeasured(renders.by_batches), renders.by_batches)
    given = torch.where(uniform(packed) < _FULLY_MEASURED, renders.by_samples, rough)
    renders = renders._replace(by_samples=given, by_batches=rough)
    exposure = meter(renders.color, given).clamp(0.01, 100)
    display = (meter(renders.target, renders.true_noise) / exposure).clamp(0.5, 30)
    effects.scale(renders, exposure * torch.exp(_EXPOSURE_SPREAD * torch.randn_like(exposure)))

    planes = gauge(renders.planes(given))
    first = planes[:, COLOR].clone()
    for group, has_guides in zip(groups, guided, strict=True) if filtered else ():
        first[group] = chain.filtered(planes[group], chance.pick(FILTERS), guided=has_guides)
    extras = renders.target, renders.target_doubt, display.expand_as(renders.target_doubt)
    return to_half(torch.cat([planes, first, *extras, as_planes(rough), as_planes(renders.true_noise)], 1))


class Ring:
    """The latest images, on the device."""

    def __init__(self, capacity: int, channels: int, size: int, device: str) -> None:
        self.images = torch.ones(capacity, channels, size, size, dtype=torch.half, device=device)
        self.added = 0

    def add(self, images: Tensor) -> None:
        places = torch.arange(self.added, self.added + len(images), device=self.images.device) % len(self.images)
        self.images[places] = images.to(self.images.device)
        self.added += len(images)

    def draw(self, count: int) -> Tensor:
        return self.images[torch.randint(min(self.added, len(self.images)), (count,), device=self.images.device)]
