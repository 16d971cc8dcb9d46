"""Traces each scene at several sample counts, and once more for its target."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from training import chain
from training.networks import DEVIATION, GUIDE_DEVIATION, Refiner, pair_products, window
from training.scenes.chance import Chance
from training.scenes.records import Scene
from training.tracer import BLUE_NOISE, BY_BATCHES, BY_SAMPLES, INDEPENDENT, MEANS, SOBOL, Job, Tracer

RENDERS_A_SCENE = 6
RAW_SHARE = 0.5  # A target is this much of the reference's own mean, which has no bias, and else its denoised image.
LARGEST_HALF, PACKED_CHANNELS = 6e4, 40
_MEDIAN, _QUIET = 0.25, 1e-6
_PROBE_SIZE, _PROBE_SAMPLES, _REFERENCE_BATCHES = 32, 16, 16
_LAST_SEED = 2**31 - 1
_HEAVY = 4000  # parts. Scenes with more take too long for the deepest tier.


class Tier(NamedTuple):
    fewest: int  # samples in a render
    most: int
    reference: int


class Renders(NamedTuple):
    """Images of shape (N, channels, H, W). Noise is laid out as the tracer writes it."""

    color: Tensor
    albedo: Tensor
    normal: Tensor
    target: Tensor
    target_doubt: Tensor  # the deviation that is left in the target, relative to it
    by_samples: Tensor
    by_batches: Tensor
    true_noise: Tensor  # what the gauge should find

    @property
    def noises(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.by_samples, self.by_batches, self.true_noise

    def select(self, which: slice | Tensor) -> "Renders":
        return Renders(*(image[which] for image in self))

    def planes(self, noise: Tensor) -> Tensor:
        """The networks' input, with this measurement of the noise."""
        return torch.cat([self.color, self.albedo, self.normal, as_planes(noise)], 1)

    def pack(self) -> Tensor:
        """In half precision, which holds deviations but not variances."""
        return to_half(torch.cat([*self[:5], *map(as_planes, self.noises)], 1))

    @classmethod
    def unpack(cls, packed: Tensor) -> "Renders":
        *images, noises = packed.float().split([3, 3, 3, 3, 1, 27], 1)
        variances = []
        for noise in noises.split(9, 1):
            planes = torch.cat([noise, noise], 1)  # Only the second half is read.
            variances.append(torch.cat([chain.covariance_of(planes), planes[:, GUIDE_DEVIATION] ** 2, noise[:, 8:]], 1))
        return cls(*images, *variances)


def as_planes(noise: Tensor) -> Tensor:
    return torch.cat([chain.noise_planes(noise[:, :6], noise[:, 6:8]), noise[:, 8:]], 1)


def to_half(images: Tensor) -> Tensor:
    return images.nan_to_num().clamp(-LARGEST_HALF, LARGEST_HALF).half()


def outer(color: Tensor) -> Tensor:
    """Its products with itself, in the order of a covariance."""
    return torch.cat([color.square(), pair_products(color)], 1)


def meter(color: Tensor, noise: Tensor | None = None) -> Tensor:
    """The product's exposure for each image, as (N, 1, 1, 1). Without noise, every lit pixel counts."""
    brightness = color.abs().mean(1)
    counts = brightness > 0
    if noise is not None:
        counts &= (noise[:, :3].sum(1) > _QUIET * brightness.square()) | (noise[:, 8] < 2)
    median = torch.where(counts, brightness, torch.nan).flatten(1).nanmedian(1).values
    return (_MEDIAN / median.clamp(min=1e-12)).nan_to_num(1).view(-1, 1, 1, 1)


def worth_tracing(tracer: Tracer, scenes: Sequence[Scene], chance: Chance) -> list[Scene]:
    """Drops black views, most dark ones and most empty ones."""
    jobs = [Job(index, _PROBE_SAMPLES, _PROBE_SAMPLES, SOBOL, 0) for index in range(len(scenes))]
    probes = tracer.trace(scenes, jobs, _PROBE_SIZE).cpu()
    noise, unguided = probes[:, BY_SAMPLES], ~probes[:, 3:9].flatten(1).any(1).view(-1, 1, 1)
    edges = (_PROBE_SAMPLES * (4 * noise[:, 6] + noise[:, 7]) > 0.02) | (unguided & (noise[:, 0] > 0))
    lit, busy = ((probes[:, :3].mean(1) > 1e-3).float().mean((1, 2)), edges.float().mean((1, 2)))
    odds = torch.where(lit > 0.45, 1, 0.4 * (lit > 0.12)) * (busy / 0.3).clamp(0.25, 1)
    return [scene for scene, odd in zip(scenes, odds.tolist(), strict=True) if chance.happens(odd)]


def _jobs(index: int, tier: Tier, chance: Chance) -> list[Job]:
    """The reference, and then renders whose sample counts rise through the tier."""
    jobs = [
        Job(index, tier.reference, max(tier.reference // _REFERENCE_BATCHES, 1), SOBOL, chance.whole(0, _LAST_SEED))
    ]
    for step in range(RENDERS_A_SCENE):
        samples = tier.fewest * (tier.most / tier.fewest) ** ((step + chance.random()) / RENDERS_A_SCENE)
        samples = 2 ** (round(samples * 2**0.5).bit_length() - 1) if chance.happens(0.7) else round(samples)
        batches = min(chance.pick({2: 2, 3: 1, 4: 6, 6: 0.5, 8: 1.5, 16: 0.5}), samples)
        length, sampler = samples // batches, chance.pick({INDEPENDENT: 0.55, SOBOL: 0.25, BLUE_NOISE: 0.2})
        threshold = chance.happens(0.2) * chance.between(0.02, 0.3)
        jobs.append(
            Job(index, batches * length, length, sampler, chance.whole(0, _LAST_SEED), chance.happens(0.03), threshold)
        )
    return jobs


def _true_noise(traced: Tensor, truth: Tensor, stratified: Tensor) -> Tensor:
    """The samples' scatter about the true mean, which even one sample has. Stratified samples err less than that."""
    color, albedo, normal = (traced[:, MEANS] - truth).split(3, 1)
    errors = torch.cat([outer(color), albedo.square().sum(1, True), normal.square().sum(1, True)], 1)
    measured, samples = traced[:, BY_SAMPLES].split([8, 1], 1)
    noise = measured + (errors - measured) / samples
    for channels, summed in ((slice(0, 6), slice(0, 3)), (slice(6, 7),) * 2, (slice(7, 8),) * 2):
        total = noise[:, summed].sum(1, True)
        share = window(errors[:, summed].sum(1, True) / (total + 1e-20)) / (window((total > 0).float()) + 1e-6)
        noise[:, channels] *= torch.where(stratified, share.clamp(0.03, 1), 1)
    return torch.cat([noise, samples], 1)


def _expose(traced: Tensor, exposure: Tensor) -> None:
    traced[:, :3] *= exposure
    for noise in (BY_SAMPLES, BY_BATCHES):
        traced[:, noise][:, :6] *= exposure.square()


def _nearly_clean(noisy: Renders, reference: Tensor, denoised: Tensor) -> Renders:
    """Denoised references with a faint share of a render's noise, or none. Some are a bare albedo, which is sharper."""
    noiseless, bare, sparkling, share = torch.rand(4, len(denoised), 1, 1, 1, device=denoised.device)
    share = (noiseless > 0.55) * 0.05 ** (1 - 0.8 * share)
    color, albedo, normal = reference[:, MEANS].split(3, 1)
    target = torch.where((share == 0) & (bare < 0.35), albedo * (0.6 + 0.4 * normal[:, 1:2]), denoised)
    glints = (torch.rand_like(target[:, :1]) < 0.001) * (sparkling < 0.3)
    target = target + glints * target.mean(1, True) * 30 ** torch.rand_like(target[:, :1])
    faint = torch.cat([share.square().expand(-1, 6, 1, 1), *[0 * share] * 2, 0 * share + 1], 1)
    image = (target + share * (noisy.color - color)).clamp(min=0)
    return Renders(image, albedo, normal, target, 0 * noisy.target_doubt, *(noise * faint for noise in noisy.noises))


@torch.no_grad()
def trace_renders(
    tracer: Tracer,
    scenes: Sequence[Scene],
    tiers: dict[Tier, float],
    size: int,
    teacher: Refiner | None,
    chance: Chance,
) -> Tensor:
    """Packed renders, exposed as their references are. With no teacher, only the filter denoises the references."""
    shallower = dict(list(tiers.items())[:-1]) or tiers
    jobs = [
        job
        for index, scene in enumerate(scenes)
        for job in _jobs(index, chance.pick(shallower if len(scene.parts) > _HEAVY else tiers), chance)
    ]
    traced = tracer.trace(scenes, jobs, size)
    group = 1 + RENDERS_A_SCENE
    _expose(traced, meter(traced[::group, :3], traced[::group, BY_SAMPLES]).repeat_interleave(group, 0))

    reference = traced[::group]
    planes = torch.cat([reference[:, MEANS], as_planes(reference[:, BY_BATCHES])], 1)
    denoised = chain.filtered(planes, "default", guided=True)
    if teacher is not None:
        denoised = teacher(planes, denoised).image
    target = torch.lerp(denoised, planes[:, :3], RAW_SHARE)
    doubt = RAW_SHARE * planes[:, DEVIATION].norm(dim=1, keepdim=True) / (target.norm(dim=1, keepdim=True) + 1e-6)

    truth, packed = torch.cat([target, reference[:, 3:9]], 1), []
    for step in range(1, group):
        render = traced[step::group]
        stratified = torch.tensor([job.sampler != INDEPENDENT for job in jobs[step::group]], device=tracer.device)
        true_noise = _true_noise(render, truth, stratified.view(-1, 1, 1, 1))
        noises = render[:, BY_SAMPLES], render[:, BY_BATCHES], true_noise
        renders = Renders(render[:, :3], render[:, 3:6], render[:, 6:9], target, doubt, *noises)
        packed.append(renders.pack())
    if teacher is not None:
        packed.append(_nearly_clean(renders, reference, denoised).pack()[: -(-len(scenes) * 3 // 5)])
    return torch.cat(packed)
