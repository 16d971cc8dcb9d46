"""Flat pictures whose truth is exact: skies, backdrops, graphics and neon, which traced rooms seldom fill a view with.

A traced target keeps some noise of its own. Only these can teach that a clean picture must be left exactly as it is.
"""

import math

import torch
from torch import Tensor
from torch.distributions import Gamma
from torch.nn import functional

from training.draws import between, happens, uniform
from training.renders import Renders, outer

_BATCHES = 4
_NOISELESS = 0.3
_SUBPIXELS = 3  # a side, for antialiasing


def _field(like: Tensor) -> Tensor:
    """Detail at every scale, with a deviation of 1. Its channels are anything from equal to unrelated."""
    down, across = (torch.fft.fftfreq(size, device=like.device) for size in like.shape[2:])
    frequency = torch.hypot(down[:, None], across)
    softness = uniform(like, 0.25, 0.9) * between(like, 0.8, 2)
    falloff = (frequency + between(like, 0.005, 0.04)) ** -uniform(like, 0.95, 1.9)
    white = torch.lerp(torch.randn_like(like[:, :1]), torch.randn_like(like), uniform(like, -0.5, 2).clamp(0, 1))
    field = torch.fft.ifft2(torch.fft.fft2(white) * falloff * torch.exp(-2 * (softness * frequency * 2) ** 2)).real
    return (field - field.mean((2, 3), True)) / field.std((1, 2, 3), keepdim=True)


def _distance(like: Tensor, subpixels: int) -> Tensor:
    """Signed, in pixels, from the outline of a disc, a box or a half plane. Some lie along the pixels' edges."""
    y, x = (
        (torch.arange(size * subpixels, device=like.device) + 0.5) / subpixels - uniform(like, 0, size).round()
        for size in like.shape[2:]
    )
    y, angle = y.mT, (uniform(like, 0, 8) * torch.where(happens(like, 0.3), 0, 1) + uniform(like, 0, 8).floor())
    cosine, sine = torch.cos(angle * math.pi / 4), torch.sin(angle * math.pi / 4)
    along, across, radius = x * cosine + y * sine, y * cosine - x * sine, between(like, 5, 60).round()
    box = torch.maximum(along.abs(), across.abs() * between(like, 0.5, 2)) - radius
    return torch.where(happens(like, 0.4), torch.hypot(x, y) - radius, torch.where(happens(like, 0.5), box, along))


def _cover(like: Tensor, line: bool) -> Tensor:
    """How much of each pixel a shape, or its outline, takes. Some are not antialiased."""
    distance = _distance(like, _SUBPIXELS)
    inside = ((distance - 0.5).abs() < between(like, 0.3, 1.5) if line else distance < 0).float()
    centres = inside[..., _SUBPIXELS // 2 :: _SUBPIXELS, _SUBPIXELS // 2 :: _SUBPIXELS]
    return torch.where(happens(like, 0.3), centres, functional.avg_pool2d(inside, _SUBPIXELS))


def _grid(like: Tensor) -> Tensor:
    """Checks or stripes, from 0 to 1. Between edges this dense, little shows what the noise is like."""
    y, x = (torch.arange(size, device=like.device) + uniform(like, 0, 32).round() for size in like.shape[2:])
    y, angle = y.mT, uniform(like, 0, math.pi) * happens(like, 0.6)
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    side = between(like, 4, 24).round()
    waves = [(torch.sin(math.pi * (each + 0.5) / side) * side).clamp(-1, 1) for each in (along, across)]
    return 0.5 + 0.5 * waves[0] * torch.where(happens(like, 0.6), waves[1], 1)


def _light(like: Tensor) -> Tensor:
    tint = torch.where(happens(like, 0.25), 1, between(like, 0.6, 1.6, 3))
    light = tint * torch.exp(_field(like) * between(like, 0.08, 0.9) * happens(like, 0.5))
    ramp = torch.linspace(-1, 1, like.shape[3], device=like.device) * uniform(like, -0.5, 0.5, 3)
    light = 0.5 * light * (1 + ramp * happens(like, 0.5))
    light = light * (1 - _grid(like) * uniform(like, 0.2, 0.9) * happens(like, 0.3))
    for _ in range(3):
        gain = between(like, 0.2, 5) * between(like, 0.8, 1.25, 3)
        light = light * (1 + (gain - 1) * _cover(like, line=False) * happens(like, 0.4))
    lined = happens(like, 0.35)
    for _ in range(4):
        glow = between(like, 0.3, 1000) * torch.where(happens(like, 0.5), 1, between(like, 0.3, 1, 3))
        light = light + glow * _cover(like, line=True) * (lined & happens(like, 0.7))
    return light


def _albedo(like: Tensor) -> Tensor:
    grain = torch.lerp(torch.rand_like(like[:, :1]), torch.rand_like(like), happens(like, 0.5).float())
    tint = torch.where(happens(like, 0.5), 1, between(like, 0.1, 1, 3))
    return uniform(like, 0.2, 1) * tint * (1 - grain * uniform(like, 0.1, 0.7))


def _noise(values: Tensor, about: Tensor, groups: int, freedom: int) -> Tensor:
    """Of the mean of (N, samples, colour and albedo, H, W), from the scatter of its groups' means."""
    apart = (values.unflatten(1, (groups, -1)).mean(2) - about[:, None]).flatten(0, 1)
    products = torch.cat([outer(apart[:, :3]), apart[:, 3:].square().sum(1, True), 0 * apart[:, :1]], 1)
    return products.unflatten(0, (-1, groups)).mean(1) / freedom


def paint(like: Tensor, samples: int, may_guide: Tensor) -> Renders:
    """As many pictures as there are images in `like`, (N, 3, H, W), from a multiple of four samples or more."""
    shape = len(like), samples, 1, *like.shape[2:]

    def gamma(steadiness: Tensor, channels: int) -> Tensor:
        steadiness = steadiness[:, None].expand(*shape[:2], channels, *shape[3:])
        return Gamma(steadiness, steadiness, validate_args=False).sample()

    # Two surfaces share an edge that may be far out of focus. Fine texture comes with the albedo that shows it.
    textured, plain = happens(like, 0.22) & may_guide, uniform(like, 0.3, 1)
    near = torch.where(textured, _albedo(like), plain)
    far = torch.where(happens(like, 0.5), _albedo(like).mean((2, 3), True) * happens(like, 0.7), near)
    cover = (0.5 - _distance(like, 1) / (uniform(like, 1, 8) ** 2)).clamp(0, 1)
    albedos = torch.where(torch.rand(shape, device=like.device) < cover[:, None], near[:, None], far[:, None])
    albedo, light = torch.lerp(far, near, cover), _light(like)
    truth = torch.cat([albedo * light, albedo], 1)

    # Some light is found by few paths: all of it, or a part that comes as fireflies.
    sparkling = happens(like, 0.2)
    odds = torch.where(sparkling, between(like, 1e-3, 0.03), between(like, 0.04, 0.5))[:, None]
    share = torch.where(sparkling, uniform(like, 0.05, 0.4), happens(like, 0.3))[:, None]
    found = 1 + share * ((torch.rand(shape, device=like.device) < odds) / odds - 1)
    tinge = torch.where(happens(like, 0.2)[:, None], 1, gamma(between(like, 1, 200), 3))
    shade = torch.where(happens(like, 0.1)[:, None], 1, gamma(between(like, 0.3, 6), 1) * found)
    values = torch.cat([albedos * light[:, None] * shade * tinge, albedos], 2)

    # More samples are as these with less scatter.
    more = torch.where(happens(like, 0.5), 1, between(like, 1, 2000).round())
    values = torch.lerp(truth[:, None], values, (more.rsqrt() * ~happens(like, _NOISELESS))[:, None])
    mean, ones = truth + (values - truth[:, None]).mean(1), torch.ones_like(cover)
    noises = (
        torch.cat([_noise(values, mean, samples, samples - 1), samples * more * ones], 1),
        torch.cat([_noise(values, mean, _BATCHES, _BATCHES - 1), _BATCHES * ones], 1),
        torch.cat([_noise(values, truth, samples, samples), samples * more * ones], 1),
    )
    guided = textured | (happens(like, 0.6) & may_guide)
    for noise in noises:
        noise[:, 6:7] *= guided
    normal = functional.normalize(uniform(like, -1, 1, 3)) * ones * (guided & happens(like, 0.5))
    return Renders(mean[:, :3], mean[:, 3:] * guided, normal, truth[:, :3], 0 * ones, *noises)
