"""The learned stages, in PyTorch. This is their exact definition, which the product's kernels must match.

Images are (N, channels, H, W) in exposed units, in which the median noisy pixel is 0.25. H and W are multiples of
`ALIGNMENT`. Convolutions pad with zeros, and every other look at a neighbour repeats the border pixel.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# The planes of an input. Absent guides are zeros, and so are their deviations.
COLOR, ALBEDO, NORMAL = slice(0, 3), slice(3, 6), slice(6, 9)
DEVIATION = slice(9, 12)  # of the pixel's mean colour
GUIDE_DEVIATION = slice(12, 14)  # of its mean albedo and normal: the root of each one's summed variances
DECORRELATION = slice(14, 17)  # 1 less the correlation of the noise in gb, rb and rg; 1 where either has none
BATCHES = slice(17, 18)  # (Σw)² / Σw² of the values that measured the noise. Exactly 1 if none did: deviations are 0.
NOISE, PLANES = slice(9, 17), 18

RECORD = "training.json"  # beside the weights: the next unused seed, and the scenes, steps and seconds so far

WELL_MEASURED = 9  # From this many batches on, the gauge leaves a pixel's noise as it was measured.
ALIGNMENT = 16  # Tiles equal the whole if their origins are multiples of this ...
GAUGE_REACH, REFINER_REACH = 104, 141  # ... and they read this many pixels around what they keep.

KNEE = 0.05  # Compression is linear below this colour, and logarithmic above.
LARGEST_COMPRESSED = 12.0  # that the networks are told of. A brighter pixel would upset them far around it.
DEVIATION_FLOOR = 3e-3  # is added to a relative deviation before its logarithm
LARGEST_DEVIATION = 3.0  # relative to the colour
GREY_WITHIN = 5e-3  # Where compressed channels differ by less, the outputs for them are drawn together.
KERNEL_STEPS = 1, 2, 4, 8, 20  # between the taps of each predicted 3x3 kernel
PART = 12  # A refiner has so many outputs for the pixel itself, and as many for each kernel.
LIKENESS = 5  # of the first. The network makes them alike in pixels that may be averaged.
ALBEDO_FLOOR = 0.03  # is added to an albedo before its logarithm, and before one is divided by another
FAINT_TEXTURE = 0.25  # Where the albedo has less, the image's agreement with it counts for less.
BRIGHTEST_TAP = 8.0  # times a pixel's first estimate plus its window's deviation, so that no lamp can flood it
OWN_LEEWAY, LOCAL_LEEWAY = 32.0, 3.0  # A pixel moves by at most these many of its own and its 7x7 window's deviations.
LAMP, LAMP_NOISE, LAMP_LEEWAY = 100.0, 0.3, 2.0  # One brighter, with less relative noise well measured, by so many.


def compress(color: Tensor) -> Tensor:
    return torch.log1p(color.abs() / KNEE).copysign(color)


def brightness(compressed: Tensor) -> Tensor:
    return 0.5 * compressed.clamp(-LARGEST_COMPRESSED, LARGEST_COMPRESSED) - 1


def brighten(color: Tensor, step: Tensor) -> Tensor:
    """The colour moved by a step in compressed units, with the slope that compression has there."""
    sign = torch.where(color < 0, -1.0, 1.0)
    return color + sign * (color.abs() + KNEE) * torch.expm1((sign * step).clamp(max=4))


def neighbours(image: Tensor, step: int = 1) -> list[Tensor]:
    """The nine taps of a 3x3 kernel, row by row."""
    padded, (height, width) = functional.pad(image, [step] * 4, "replicate"), image.shape[2:]
    return [padded[..., y : y + height, x : x + width] for y in (0, step, 2 * step) for x in (0, step, 2 * step)]


def box(image: Tensor, step: int = 1) -> Tensor:
    first, *others = neighbours(image, step)
    return sum(others, first) / 9


def window(image: Tensor) -> Tensor:
    """A mean over 7x7 pixels."""
    return box(box(image), 2)


def detail(image: Tensor, unit: Tensor | float) -> Tensor:
    return torch.asinh((image - box(image)) / unit)


def log_deviations(planes: Tensor) -> Tensor:
    """Of the colour, relative to it, and then of the two guides."""
    relative = (planes[:, DEVIATION] / (planes[:, COLOR].abs() + KNEE)).clamp(max=LARGEST_DEVIATION)
    return torch.log(
        torch.cat([relative, planes[:, GUIDE_DEVIATION].clamp(max=LARGEST_DEVIATION)], 1) + DEVIATION_FLOOR
    )


def pair_products(deviation: Tensor) -> Tensor:
    """gb, rb and rg."""
    red, green, blue = deviation.split(1, 1)
    return torch.cat([green * blue, red * blue, red * green], 1)


def as_grey_as(color: Tensor, outputs: Tensor) -> Tensor:
    """Three outputs, made equal where the colour's channels are. The square keeps rounding from growing into a tint."""
    compressed, mean = compress(color), outputs.mean(1, True)
    spread = compressed.amax(1, True) - compressed.amin(1, True)
    return mean + (spread / GREY_WITHIN).clamp(max=1).square() * (outputs - mean)


def _guides(planes: Tensor) -> tuple[Tensor, Tensor]:
    return planes[:, ALBEDO].clamp(0, 1), planes[:, NORMAL].clamp(-1, 1)


class UNet(nn.Module):
    """It works on 2x2 blocks of pixels: channel 4c + 2y + x of a block is channel c of its pixel (x, y)."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__()

        def pair(before: int, after: int) -> nn.ModuleList:
            return nn.ModuleList([nn.Conv2d(before, after, 3, padding=1), nn.Conv2d(after, after, 3, padding=1)])

        self.down = nn.ModuleList(map(pair, (4 * inputs, *widths), widths))
        self.narrow = nn.ModuleList(nn.Conv2d(wide, width, 1) for wide, width in zip(widths[1:], widths, strict=False))
        self.up = nn.ModuleList(pair(width, width) for width in widths[:-1])
        self.last = nn.Conv2d(widths[0] + 4 * inputs, 4 * outputs, 1)
        for name, parameter in self.named_parameters():
            if name.endswith("weight") and parameter is not self.last.weight:
                nn.init.kaiming_normal_(parameter, a=0.5)
            else:
                nn.init.zeros_(parameter)

    def convolve(self, features: list[Tensor]) -> Tensor:
        def through(layers: nn.ModuleList, x: Tensor) -> Tensor:
            for layer in layers:
                x = layer(x).relu()
            return x

        on_gpu = features[0].is_cuda
        blocks = functional.pixel_unshuffle(torch.cat(features, 1), 2).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cuda", torch.bfloat16, enabled=on_gpu):
            x = blocks = blocks.bfloat16() if on_gpu else blocks
            skips = []
            for level, layers in enumerate(self.down):
                x = through(layers, functional.avg_pool2d(x, 2) if level else x)
                skips.append(x)
            for level in reversed(range(len(self.up))):
                doubled = functional.interpolate(self.narrow[level](x), scale_factor=2.0, mode="nearest")
                x = through(self.up[level], skips[level] + doubled.to(x.dtype))
            return functional.pixel_shuffle(self.last(torch.cat([x, blocks], 1)), 2).float()


class Gauge(UNet):
    """Estimates the noise from the image, and from whatever few batches measured."""

    def __init__(self) -> None:
        super().__init__(inputs=24, outputs=8, widths=(32, 48, 64, 96))

    def estimate(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """`log_deviations` and the decorrelation. Each lies between a prediction and the measurement."""
        color, (albedo, normal), batches = compress(planes[:, COLOR]), _guides(planes), planes[:, BATCHES]
        measured, known = log_deviations(planes), batches > 1
        features = [
            brightness(color),
            0.5 * detail(color, 0.02),
            2 * albedo - 1,
            0.5 * detail(albedo, 0.01),
            normal,
            0.5 * detail(normal, 0.02),
            (0.5 * measured + 1.5) * known,
            2 / batches - 1,
        ]
        of_color, of_guides, apart, trust = self.convolve(features).split([3, 2, 1, 2], 1)
        logs = 2 * torch.cat([as_grey_as(planes[:, COLOR], of_color), of_guides], 1) - 3
        in_logs, in_decorrelation = (torch.sigmoid(2 * trust - 2) * known).split(1, 1)
        apart = torch.sigmoid(2 * apart - 2)
        return logs + in_logs * (measured - logs), apart + in_decorrelation * (planes[:, DECORRELATION] - apart)

    def forward(self, planes: Tensor) -> Tensor:
        """The planes, with estimated noise wherever it was not well measured."""
        logs, decorrelation = self.estimate(planes)
        relative, of_guides = (logs.clamp(max=1).exp() - DEVIATION_FLOOR).clamp(min=0).split([3, 2], 1)
        noise = torch.cat([relative * (planes[:, COLOR].abs() + KNEE), of_guides, decorrelation], 1)
        noise = torch.where(planes[:, BATCHES] < WELL_MEASURED, noise, planes[:, NOISE])
        return torch.cat([planes[:, : NOISE.start], noise, planes[:, BATCHES]], 1)


class Refined(NamedTuple):
    image: Tensor
    error: Tensor  # the expected squared error of each of the image's channels


class Refiner(UNet):
    """Mixes the input back into a first estimate, smooths that with predicted kernels, and adds a small correction.

    The first estimate is the filter's result. Preview has weights of its own, and the input as its first estimate.
    Differences are in units of the local noise, so that one network serves every sample count.
    """

    def __init__(self) -> None:
        super().__init__(inputs=28, outputs=PART * (1 + len(KERNEL_STEPS)), widths=(64, 96, 128, 160))
        self.smooth = smooth  # Training puts a faster equal in its place.

    def forward(self, planes: Tensor, first: Tensor) -> Refined:
        color, (albedo, normal), deviation = planes[:, COLOR], _guides(planes), planes[:, DEVIATION]
        relative = (deviation / (first.abs() + KNEE)).clamp(max=LARGEST_DEVIATION)
        own = deviation.square().mean(1, True)
        local, local_relative = window(own).sqrt(), window(relative.square().mean(1, True)).sqrt()
        start, unit = compress(first), local_relative.clamp(min=1e-4)

        texture = detail(torch.log(albedo + ALBEDO_FLOOR), unit + 3e-3)
        removed, kept = torch.asinh((compress(color) - start) / unit), detail(start, unit / 2)
        # Positive where the input shows the albedo's texture, and negative under a sheen. Convolutions hardly multiply.
        agreement = ((2 * removed + kept - texture) * texture).mean(1, True)
        features = [
            brightness(start),
            removed,
            kept,
            torch.asinh(relative / unit) - 0.7,
            0.5 * torch.log(unit + 1e-3) + 1,
            2 * albedo - 1,
            texture,
            normal,
            0.3 * log_deviations(planes)[:, 3:] + 1.3,
            detail(normal, 0.02).abs().mean(1, True) - 0.5,
            2 * planes[:, BATCHES].rsqrt() - 1,
            agreement / (texture.square().mean(1, True).sqrt() + FAINT_TEXTURE),
            torch.asinh(4 * window((color - first).mean(1, True)) / (local + 1e-4)),  # light that the filter lost
        ]
        own_outputs, kernels = self.convolve(features).contiguous().tensor_split([PART], 1)
        shift, gate, texture_gain, doubt, mix, likeness = own_outputs.split([3, 1, 1, 1, 1, LIKENESS], 1)

        image = first + torch.sigmoid(2 * mix - 3) * (color - first)
        limit = BRIGHTEST_TAP * (first.abs() + local + KNEE)
        image = self.smooth(image, kernels, unit, limit, albedo + ALBEDO_FLOOR, likeness)
        shift = 2 * torch.sigmoid(2 * gate) * shift + texture_gain * texture
        image = brighten(image, 0.25 * unit * as_grey_as(image.detach(), shift))

        # No negative light where 3x3 pixels had none. The gradient passes, so that a black pixel can learn.
        image = torch.where(box(color.clamp(max=0)) < 0, image, image - image.detach().clamp(max=0))
        light = color.square().mean(1, True)
        is_lamp = (light > LAMP**2) & (own < LAMP_NOISE**2 * light) & (planes[:, BATCHES] >= WELL_MEASURED)
        leeway = torch.where(is_lamp, LAMP_LEEWAY * own.sqrt(), OWN_LEEWAY * own.sqrt() + LOCAL_LEEWAY * local)
        image = torch.minimum(torch.maximum(image, color - leeway), color + leeway)
        error = torch.exp((2 * doubt - 4).clamp(max=6)) * local_relative * (image.detach().abs() + KNEE).square()
        return Refined(image, error)


def _around(planes: Tensor, step: int) -> Tensor:
    """The eight outer taps, on a new axis 1."""
    taps = neighbours(planes, step)
    return torch.stack(taps[:4] + taps[5:], 1)


def smooth(image: Tensor, kernels: Tensor, unit: Tensor, limit: Tensor, surface: Tensor, likeness: Tensor) -> Tensor:
    """Each kernel has eight predicted weights, and a weight of 1 in the centre.

    Convolutions can hardly compare pixels that lie far apart, so a weight also falls with three distances, each as
    strictly as predicted. With a `carry` of 1, it averages the light on the surface and not its colour: texture stays.
    """
    limit, tint = limit[:, None], surface[:, None]
    for level, (step, kernel) in enumerate(zip(KERNEL_STEPS, kernels.split(PART, 1), strict=True)):
        logits, carry, *strictness = kernel.split([8, 1, 1, 1, 1], 1)
        taps, tints = _around(image, step), _around(surface, step)
        own, other = image.detach().mean(1, True), taps.detach().mean(2)
        distances = [
            (other - own).abs() / ((other.abs() + own.abs() + KNEE) * (unit + 1e-3)),
            (tints - tint).abs().sum(2) / (tints + tint).sum(2),
            (_around(likeness, step) - likeness[:, None]).square().sum(2),
        ]
        logits = 3 * logits - 4 - level + torch.log(unit + 1e-4)
        for strict, distance in zip(strictness, distances, strict=True):
            logits = logits - (2 * strict - 2).clamp(max=6).exp() * distance
        weights = logits.clamp(max=12).exp()
        total, weights = 1 + weights.sum(1, True), weights[:, :, None]
        plain, carried = taps.clamp(-limit, limit), (taps * (tint / tints)).clamp(-limit, limit)
        mean = (image + (weights * plain).sum(1)) / total
        change = as_grey_as(mean.detach(), (weights * (carried - plain)).sum(1) / total)
        image = mean + torch.sigmoid(2 * carry) * change
    return image


class Networks(nn.Module):
    """All three. A folder holds each as NAME.npz: float16 arrays under the names of its `state_dict`."""

    def __init__(self) -> None:
        super().__init__()
        self.gauge, self.refiner, self.preview = Gauge(), Refiner(), Refiner()

    @classmethod
    def load(cls, folder: Path) -> "Networks":
        networks = cls()
        for name, network in networks.named_children():
            with np.load(folder / f"{name}.npz") as arrays:
                network.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
        return networks

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, network in self.named_children():
            arrays = {key: value.half().contiguous().cpu().numpy() for key, value in network.state_dict().items()}
            partial = folder / f"{name}.partial.npz"
            np.savez(partial, **arrays)
            partial.replace(folder / f"{name}.npz")
