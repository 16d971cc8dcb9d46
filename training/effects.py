"""What renderers, compositors and files do to an image. Each effect changes some renders in place."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from training.draws import between, uniform
from training.pictures import paint
from training.renders import LARGEST_HALF, Renders, outer
from training.scenes.chance import Chance

_LEFT, _RIGHT = [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]  # the factors of rr, gg, bb, gb, rb, rg


def _mix_channels(matrices: Tensor, images: Tensor) -> None:
    images.copy_((matrices @ images.flatten(2)).view(images.shape))


def _recolor(renders: Renders, matrices: Tensor) -> None:
    rows, columns = matrices[:, _LEFT], matrices[:, _RIGHT]
    of_covariance = rows[..., _LEFT] * columns[..., _RIGHT]
    of_covariance[..., 3:] += (rows[..., _RIGHT] * columns[..., _LEFT])[..., 3:]
    _mix_channels(matrices, renders.color)
    _mix_channels(matrices, renders.target)
    for noise in renders.noises:
        _mix_channels(of_covariance, noise[:, :6])


def scale(renders: Renders, factor: Tensor) -> None:
    renders.color.mul_(factor)
    renders.target.mul_(factor)
    for noise in renders.noises:
        noise[:, :6] *= outer(factor.expand(-1, 3, -1, -1))


def _forget_noise(renders: Renders) -> None:
    for noise in (renders.by_samples, renders.by_batches):
        noise[:, :8], noise[:, 8] = 0, 1


def reorient(renders: Renders) -> None:
    """Other primaries, another white, and other axes for the normals."""
    count, device = len(renders.color), renders.color.device
    swaps = torch.eye(3, device=device)[torch.rand(count, 3, device=device).argsort(1)]
    _recolor(renders, swaps * between(renders.color, 0.85, 1.18, 3)[..., 0])
    _mix_channels(swaps, renders.albedo)
    turns = torch.linalg.qr(torch.randn(count, 3, 3)).Q * torch.randn(count, 3, 1).sign()
    _mix_channels(turns.to(device), renders.normal)


def grey(renders: Renders) -> None:
    _recolor(renders, renders.color.new_full((len(renders.color), 3, 3), 1 / 3))
    renders.albedo.copy_(renders.albedo.mean(1, True))


def out_of_gamut(renders: Renders) -> None:
    saturation = between(renders.color, 1.2, 3)[..., 0]
    _recolor(renders, saturation * torch.eye(3, device=saturation.device) + (1 - saturation) / 3)


def negative(renders: Renders) -> None:
    """As the difference of two passes may be."""
    scale(renders, uniform(renders.color, -1, 1).sign())
    offset = between(renders.color, 0.02, 1) * (uniform(renders.color) < 0.6)
    renders.color.sub_(offset)
    renders.target.sub_(offset)


def fireflies(renders: Renders) -> None:
    """Single samples so bright and so rare that no reference holds their light. Dimmer ones must keep theirs."""
    struck = torch.rand_like(renders.color[:, :1]) < between(renders.color, 5e-5, 1e-3)
    spike = struck * 40 * 500 ** torch.rand_like(renders.color[:, :1]) * between(renders.color, 0.5, 1, 3)
    renders.color.add_(spike)
    for noise in renders.noises:
        noise[:, :6] += outer(spike) * ((noise[:, 8:] > 1) | (noise is renders.true_noise))


def _set_light(renders: Renders, where: Tensor, light: Tensor) -> None:
    for image in (renders.color, renders.target):
        image.copy_(torch.where(where, light, image))
    for noise in renders.noises:
        noise[:, :6] *= ~where


def glints(renders: Renders) -> None:
    """Bright pixels whose samples all agree. Only a measurement tells them from fireflies."""
    struck = (torch.rand_like(renders.color[:, :1]) < 5e-4) & (renders.by_samples[:, 8:] >= 8)
    light = 2 * 1000 ** torch.rand_like(renders.color[:, :1]) * between(renders.color, 0.7, 1, 3)
    _set_light(renders, struck, light)


def lamps(renders: Renders) -> None:
    """Rectangles that end exactly at a pixel's edge, so that none of their light belongs to the pixels beside them."""
    color = renders.color
    rows, columns = (torch.arange(size, device=color.device) - uniform(color, 0, size) for size in color.shape[2:])
    inside = (rows.mT.abs() < between(color, 1.5, 10)) & (columns.abs() < between(color, 1.5, 10))
    _set_light(renders, inside, between(color, 30, LARGEST_HALF) * between(color, 0.7, 1, 3))


def fine_detail(renders: Renders) -> None:
    """Texture that changes from each pixel to the next. With no guide, only a measurement tells it from noise."""
    color = renders.color
    grain = torch.lerp(torch.rand_like(color[:, :1]), torch.rand_like(color), uniform(color, -1, 1).clamp(min=0))
    factor = 1 + between(color, 0.03, 0.3) * (2 * grain - 1)
    scale(renders, factor)
    shown = (uniform(color) < 0.5) & _has_albedo(renders)
    renders.albedo.mul_(torch.where(shown, factor, 1)).clamp_(max=1)
    renders.by_batches.copy_(torch.where(shown, renders.by_batches, renders.by_samples))


def _has_albedo(renders: Renders) -> Tensor:
    return renders.albedo.any((1, 2, 3), keepdim=True)


def _paint_over(renders: Renders) -> None:
    painted = paint(renders.color, 4 << int(torch.randint(3, ())), _has_albedo(renders))
    for image, picture in zip(renders, painted, strict=True):
        image.copy_(picture)


def pictures(renders: Renders) -> None:
    """Flat pictures in place of the renders. A sixth each have lamps or fine detail, and a third are splatted."""
    _paint_over(renders)
    if count := len(renders.color) // 6:
        for index, effect in enumerate((lamps, splat, splat, fine_detail)):
            effect(renders.select(slice(index * count, (index + 1) * count)))


def sparse_noise(renders: Renders) -> None:
    noisy = torch.rand_like(renders.color[:, :1]) < between(renders.color, 0.03, 0.5)
    renders.color.copy_(torch.where(noisy, renders.color, renders.target))
    for noise in renders.noises:
        noise[:, :6] *= noisy


def misstated_noise(renders: Renders) -> None:
    """Samples that repeat, as under Metropolis, or a variance that is too high."""
    renders.by_samples[:, :6] *= between(renders.color, 1 / 16, 3)


def _pixel_filter(distance: Tensor, radius: Tensor, lobed: Tensor) -> Tensor:
    """A Gaussian that ends at four deviations, or Mitchell's cubic."""
    x = 2 * distance.abs() / radius
    cubic = torch.where(x < 1, 7 * x**3 - 12 * x**2 + 16 / 3, -7 / 3 * x**3 + 12 * x**2 - 20 * x + 32 / 3) / 6
    return torch.where(lobed, cubic, torch.exp(-2 * x * x)) * (x < 2)


def splat(renders: Renders) -> None:
    """Only once: a render that was splatted has lost its sample count, and is left as it is."""
    fresh = (renders.by_samples[:, 8] == renders.true_noise[:, 8]).all((1, 2))
    chosen = renders.select(fresh)
    _splat(chosen)
    for image, splatted in zip(renders, chosen, strict=True):
        image[fresh] = splatted


def _splat(renders: Renders) -> None:
    """Each sample counts in the pixels around it. The filter needs the variance that coarser scales still have."""
    color, size = renders.color, renders.color.shape[2:]
    lobed = uniform(color) < 0.3
    radius = torch.where(lobed, uniform(color, 1.8, 2.4), uniform(color, 1.6, 3.8))
    jitter = (torch.rand_like(color[:, :2]) - 0.5) * (uniform(color) < 0.5)

    def spread(images: Tensor, offsets: Tensor) -> Tensor:
        padded = functional.pad(torch.cat([images, torch.ones_like(images[:, :1]), offsets], 1), [2] * 4, "reflect")
        for axis in (2, 3):
            taps = [padded.narrow(axis, step, size[axis - 2]) for step in range(5)]
            weights = [_pixel_filter(step - 2 + tap[:, -1:], radius, lobed) for step, tap in enumerate(taps)]
            mean = torch.stack([weight * tap[:, :-2] for weight, tap in zip(weights, taps, strict=True)]).sum(0)
            padded = torch.cat([mean, taps[2][:, -2:].roll(1, 1)], 1)
        return padded[:, :-3] / padded[:, -3:-2]

    error = spread(color - renders.target, jitter)
    for image in (renders.target, renders.albedo, renders.normal):
        image.copy_(spread(image, 0 * jitter))
    color.copy_(renders.target + error)
    color.copy_(torch.where(lobed, color, color.clamp(min=0)))
    lobed = torch.zeros_like(lobed)
    renders.true_noise[:, :8] = 0.6 * spread(renders.true_noise[:, :8], 0 * jitter)
    _forget_noise(renders)


def enlarge(renders: Renders) -> None:
    factor, (height, width) = 1.1 + float(torch.rand(())), renders.color.shape[2:]
    for image in renders:
        image.copy_(functional.interpolate(image, scale_factor=factor, mode="bilinear")[..., :height, :width])
    _forget_noise(renders)


def guides_without_variance(renders: Renders) -> None:
    renders.by_samples[:, 6:8] = renders.by_batches[:, 6:8] = 0


def no_albedo(renders: Renders) -> None:
    renders.albedo.zero_()
    for noise in renders.noises:
        noise[:, 6] = 0


def no_normal(renders: Renders) -> None:
    renders.normal.zero_()
    for noise in renders.noises:
        noise[:, 7] = 0


def no_guides(renders: Renders) -> None:
    """Many such files are from renderers that splat, so a quarter are splatted. Half of those are flat pictures."""
    no_albedo(renders)
    no_normal(renders)
    if count := len(renders.color) // 8:
        _paint_over(renders.select(slice(count)))
        splat(renders.select(slice(2 * count)))


# Each one's share of the renders, in the order in which they are applied.
EFFECTS: dict[Callable[[Renders], None], float] = {
    pictures: 0.12,
    fine_detail: 0.03,
    reorient: 1,
    sparse_noise: 0.015,
    fireflies: 0.04,
    glints: 0.04,
    lamps: 0.04,
    grey: 0.03,
    out_of_gamut: 0.02,
    misstated_noise: 0.03,
    splat: 0.09,
    enlarge: 0.015,
    negative: 0.015,
    guides_without_variance: 0.06,
    no_albedo: 0.03,
    no_normal: 0.03,
}


def apply_effects(renders: Renders, chance: Chance) -> None:
    """The renders are in a random order, so a run of them is as good as any choice."""
    for effect, share in EFFECTS.items():
        count = int(share * len(renders.color) + chance.random())
        if count:
            start = chance.integers(len(renders.color) - count + 1)
            effect(renders.select(slice(start, start + count)))
