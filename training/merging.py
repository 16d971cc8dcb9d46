"""Learn how far a frame should trust its neighbours, on moving random scenes.

    python -m training.merging build/shots.npz

The file gets the traced shots, if it does not exist. Two learners start from the constants of bcdpy/temporal/tuning.py:
one changes those constants, and the other also has a small network. Each is judged on shots that it never saw.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import bcdpy
from bcdpy.temporal.tuning import NEAR, REGION, WIDE, TrustTuning
from training import product
from training.losses import RELATIVE_FLOOR, tone_map
from training.networks import COLOR, Networks
from training.scenes.chance import Chance
from training.shots import FRAMES, Shots, trace_shots

LEARNED = "own_rate", "near_rate", "wide_rate", "shift_rate", "pair_rate", "pair_leak", "doubted_region", "sure_region"
_HELD_OUT, _BATCH, _CROP, _WIDTH = 4, 6, 64, 16  # The first is one shot in so many.


def mean_around(image: Tensor, radius: int) -> Tensor:
    for size, padding in (((2 * radius + 1, 1), (radius, 0)), ((1, 2 * radius + 1), (0, radius))):
        image = functional.avg_pool2d(image, size, 1, padding, count_include_pad=False)
    return image


class Trust(nn.Module):
    """The stages `weigh` and `temper`. A network may scale each distance, from the two comparisons and the guides."""

    def __init__(self, with_network: bool) -> None:
        super().__init__()
        self.logs = nn.Parameter(torch.tensor([getattr(TrustTuning(), name) for name in LEARNED]).log())
        self.network = nn.Sequential()
        if with_network:
            for inputs, step in ((11, 1), (_WIDTH, 2), (_WIDTH, 4)):
                self.network.extend([nn.Conv2d(inputs, _WIDTH, 3, padding=step, dilation=step), nn.ReLU()])
            self.network.append(last := nn.Conv2d(_WIDTH, 1, 1, bias=False))
            nn.init.zeros_(last.weight)

    def constants(self) -> dict[str, float]:
        return {name: float(f"{value:.3g}") for name, value in zip(LEARNED, self.logs.exp().tolist(), strict=True)}

    def forward(self, own: Tensor, pair: Tensor) -> Tensor:
        """From a frame's means and two opposite neighbours, (N, 2, 13, H, W), the trust in each."""
        own_rate, near_rate, wide_rate, shift_rate, pair_rate, pair_leak, doubted, sure = self.logs.exp()
        fixed, steps, present = TrustTuning(), pair[:, :, :3], (pair[:, :, 3] > 0).float()
        every = torch.cat([steps, steps.mean(1, True)], 1)
        squares, held = every.square().mean(2), every.clamp(-fixed.wide_limit, fixed.wide_limit)
        distances = own_rate * squares + near_rate * mean_around(squares, NEAR)
        distances = distances + wide_rate * mean_around(held.square().mean(2), WIDE)
        sides, together = (distances + shift_rate * mean_around(held.mean(2), WIDE).square()).split([2, 1], 1)
        together = pair_rate * together + pair_leak * sides.sum(1, True)
        sides = torch.where(present.prod(1, True) > 0, torch.minimum(sides, together), sides)
        if len(self.network):
            apart = (pair[:, :, 7:] - own[:, None, 3:]).unflatten(2, (2, 3)).norm(dim=3)
            detail = (own[:, 3:] - mean_around(own[:, 3:], 1)).unflatten(1, (2, 3)).norm(dim=2)[:, None]
            seen = [steps, steps.flip(1), 30 * apart, 30 * detail.expand_as(apart), sides[:, :, None].detach()]
            sides = sides * self.network(torch.asinh(torch.cat(seen, 2)).flatten(0, 1)).view_as(sides).exp()
        trust = present * (1 / (1 + sides.square()) - fixed.least_trust).clamp(min=0) / (1 - fixed.least_trust)
        region = mean_around(trust, REGION) / mean_around(present, REGION).clamp(min=1e-9)
        return trust * ((region - doubted) / (sure - doubted)).clamp(0, 1)


def with_changes(shots: Shots, index: int, chance: Chance) -> np.ndarray:
    """A shot's frames. Now and then the light fades or flashes, or the shot is cut."""
    frames, others = shots.frames[index].astype(np.float32), np.arange(FRAMES) != FRAMES // 2
    change = chance.pick({"none": 0.7, "fade": 0.12, "flash": 0.12, "cut": 0.06})
    if change == "fade":
        frames[..., :3] *= np.exp(chance.between(0.02, 0.3) * (np.arange(FRAMES) - FRAMES // 2))[:, None, None, None]
    elif change == "flash":
        struck = others & (chance.random(FRAMES) < 0.6)
        frames[struck, ..., :3] *= np.exp(chance.choice([-1, 1]) * chance.between(0.05, 1))
    elif change == "cut":
        frames[-2:] = shots.frames[index - 1, -2:]
    return frames


def examples_of(shots: Shots) -> Tensor:
    """(shots, 64, H, W): the middle frame's means, its target, and what it sees of its four neighbours."""
    chance, examples = Chance(0, 4), []
    for index, target in enumerate(shots.targets):
        frames, ones = with_changes(shots, index, chance), np.ones(target.shape[:2])
        plain = [bcdpy.Statistics(ones, each[..., :3], albedo=each[..., 3:6], normal=each[..., 6:]) for each in frames]
        examples.append(np.dstack([frames[FRAMES // 2], target, *product.borrowed(plain)]))
    return torch.from_numpy(np.stack(examples)).permute(0, 3, 1, 2)


def log_errors(trust: Trust | None, networks: Networks, examples: Tensor) -> Tensor:
    """The means of the logarithms of relMSE and tone-mapped MSE, after merging and preview."""
    means, target, seen = examples.split([9, 3, 52], 1)
    if trust is not None:
        seen = seen.unflatten(1, (4, 13))
        weights = torch.cat([trust(means, pair) for pair in seen.split(2, 1)], 1)[:, :, None]
        weights = torch.cat([weights.expand(-1, -1, 3, -1, -1), weights.expand(-1, -1, 6, -1, -1) ** 3], 2)
        means = (means + (weights * seen[:, :, 4:]).sum(1)) / (1 + weights.sum(1))
    planes = networks.gauge(torch.cat([means, torch.zeros_like(means[:, :8]), torch.ones_like(means[:, :1])], 1))
    planes = torch.cat([means, planes[:, 9:].detach()], 1)  # A deviation of 0 has no gradient.
    image = networks.preview(planes, planes[:, COLOR]).image
    errors = (image - target) / (target.square() + RELATIVE_FLOOR).sqrt(), tone_map(image) - tone_map(target)
    return torch.stack([(each.square().mean((1, 2, 3)) + 1e-6).log().mean() for each in errors])


def learn(trust: Trust, networks: Networks, examples: Tensor, steps: int) -> None:
    groups = [{"params": [trust.logs], "lr": 0.04}, {"params": list(trust.parameters())[1:], "lr": 0.004}]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        top, left = torch.randint(max(examples.shape[2] - _CROP, 0) + 1, (2,))
        batch = examples[torch.randint(len(examples), (_BATCH,))][..., top : top + _CROP, left : left + _CROP]
        optimiser.zero_grad()
        log_errors(trust, networks, batch).sum().backward()
        if torch.isfinite(nn.utils.clip_grad_norm_(trust.parameters(), 1)):
            optimiser.step()
        schedule.step()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shots", type=Path)
    parser.add_argument("--scenes", type=int, default=200)
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args(argv)
    if not arguments.shots.exists():
        traced = trace_shots(range(arguments.scenes), "cuda" if torch.cuda.is_available() else "cpu")
        np.savez(arguments.shots, allow_pickle=False, **traced._asdict())
    torch.manual_seed(0)
    examples, networks = examples_of(Shots(**np.load(arguments.shots))), Networks.load(product.WEIGHTS)
    held_out = torch.arange(len(examples)) % _HELD_OUT == 0
    networks.requires_grad_(False)

    @torch.no_grad()
    def show(name: str, trust: Trust) -> None:
        ratios = log_errors(trust, networks, examples[held_out]) - alone
        print(f"{name}: relMSE {ratios[0].exp():.3f}, tone-mapped {ratios[1].exp():.3f} of one frame's", flush=True)

    alone = log_errors(None, networks, examples[held_out])
    show("As they are", Trust(with_network=False))
    for name, trust in {"Learned constants": Trust(with_network=False), "With a network": Trust(True)}.items():
        learn(trust, networks, examples[~held_out], arguments.steps)
        show(f"{name} {trust.constants()}", trust)


if __name__ == "__main__":
    main()
