"""Synthetic shots whose truth is known. Frame 0 is the one that tests judge, and its neighbours count from there."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

import bcdpy
from bcdpy.pipeline.passes.driver import run_passes
from bcdpy.pipeline.settings import Settings
from bcdpy.temporal.shot import Shot
from tests.renders import accumulated, relative_mse, samples_of

WIDTH, HEIGHT = 64, 48
TIMES = range(-2, 3)
Y, X = np.mgrid[:HEIGHT, :WIDTH].astype(float)
OPTIONS = {"threads": 1}
_ALONE = {}


def waves(x, y, seed, shortest):
    """Three channels between about 0.2 and 0.8, with no detail finer than `shortest` pixels."""
    random = np.random.default_rng(seed)
    lengths, angles = shortest * 8 ** random.random(12), random.uniform(0, 2 * np.pi, 12)
    along = x[..., None] * np.cos(angles) + y[..., None] * np.sin(angles)
    return 0.5 + 0.045 * np.sin(2 * np.pi * along / lengths + random.uniform(0, 7, 12)) @ random.uniform(
        0.3, 1.2, (12, 3)
    )


def disc(x, y, radius, softness=1.0):
    return (0.5 + (radius - np.hypot(X - x, Y - y)) / softness).clip(0, 1)[..., None]


@dataclass(frozen=True)
class Wall:
    """A textured wall in dappled light, which the camera pans over."""

    speed: tuple[float, float] = (1.3, -0.6)  # pixels a frame
    seed: int = 0

    def _places(self, time):
        return X - self.speed[0] * time, Y - self.speed[1] * time

    @cache  # noqa: B019
    def albedo(self, time):
        return waves(*self._places(time), self.seed, 4)

    @cache  # noqa: B019
    def color(self, time):
        return self.albedo(time) * waves(*self._places(time), self.seed + 100, 5)

    def motion(self):
        return np.broadcast_to([-self.speed[0], -self.speed[1], *self.speed], (HEIGHT, WIDTH, 4))

    def frame(self, time, color=None, seed=None, spp=16):
        """With variances, an albedo and the wall's motion, whatever the colour shows."""
        samples = samples_of(self.color(time) if color is None else color, spp, 50 + time if seed is None else seed)
        return replace(accumulated(samples), histogram=None, albedo=self.albedo(time), motion=self.motion())

    @cache  # noqa: B019
    def frames(self, color=None):
        """`color` is a function of the time."""
        return tuple(self.frame(time, color and color(time)) for time in TIMES)


PAN, STILL = Wall(), Wall((0, 0))


def plain(stats):
    """As an ordinary file has it."""
    return bcdpy.Statistics(np.ones_like(stats.count), stats.mean, albedo=stats.albedo, motion=stats.motion)


def middle(frames, device="cpu", radius=2, **options):
    """What `denoise_sequence` yields for the middle frame, without the time that the others take."""
    shot, index = Shot(Settings(device=device, **OPTIONS | options), radius), len(frames) // 2
    first = max(index - radius, 0)
    studies = [shot.study(frame, _go_on) for frame in frames[first : index + radius + 1]]
    index -= first
    merged = shot.merge(studies[index], studies[:index][::-1], studies[index + 1 :], _go_on)
    result = run_passes(merged.stats.to(merged.home), merged.settings)
    return {"beauty": result.image, **result.passes} if result.passes else result.image


def _go_on(done):
    pass


def over_single(frames, truth, device="cpu", where=..., radius=2, **options):
    """The middle frame's error, over that of `denoise`."""
    own = frames[len(frames) // 2]
    key = own.mean.tobytes(), own.covariance is None, device, *options.items()  # Many cases differ only in motion.
    if key not in _ALONE:
        _ALONE[key] = bcdpy.denoise(own, device=device, **OPTIONS | options)
    alone = _ALONE[key]
    merged = middle(frames, device, radius=radius, **options)
    return relative_mse(merged[where], truth[where]) / relative_mse(alone[where], truth[where])
