"""What is worked out once for each frame, and serves every window that holds it."""

from dataclasses import dataclass, field, replace

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.passes import BEAUTY
from bcdpy.core.progress import Report
from bcdpy.pipeline import alpha, backend
from bcdpy.pipeline.passes.splits import find_relations
from bcdpy.pipeline.runner import Runner
from bcdpy.pipeline.settings import Settings
from bcdpy.runtime.arrays import device_of, move, namespace
from bcdpy.statistics import Statistics
from bcdpy.temporal.seeds import fingerprint
from bcdpy.temporal.view import View

BACK, FORTH = -1, 1
ALPHA = ""  # the name of its view, which no pass can have
_SAMPLE_SIDE = 96  # about this many pixels squared are read on the host
_PASS_SLACK = 2  # times a pass's error. Each pass can refuse a neighbour for all, so each is slower to.


@dataclass(eq=False)
class Study:
    stats: Statistics  # without the motion
    home: str  # the device that they came from
    views: dict[str, View]  # of the beauty, of each pass, and of alpha if it has noise
    typical: float  # the median of the pixels that are not black
    noise: Array  # its fingerprint
    glimpse: Array  # a few of its mean's pixels, as they were studied
    vectors: dict[int, Array]  # the renderer's motion to the frames on each side, until it has been checked
    parts: set[str]  # the passes that are in a sum, or black
    motion: dict[int, Array] = field(default_factory=dict)  # to each side, once it is known

    def is_like(self, other: "Study") -> bool:
        """Whether the two have the same size and the same planes."""
        mine, theirs = ((s.count.shape, s.binning, sorted(s._contents())) for s in (self.stats, other.stats))
        return mine == theirs

    def is_overwritten(self) -> bool:
        return not np.array_equal(self.glimpse, _glimpse(self.stats), equal_nan=True)

    def view(self, name: str) -> View:
        """Alpha that has no noise is its own pilot."""
        if name in self.views:
            return self.views[name]
        assert self.stats.alpha is not None
        grey = self.stats.alpha[..., None].repeat(3, 2)
        return View(grey, grey, namespace(self.stats.device).zeros_like(grey), *self.views[BEAUTY][3:])


def study(stats: Statistics, device: str, settings: Settings, report: Report) -> Study:
    """The pilots are preview's whatever the settings, since it is quick and knows its own error."""
    home, stats = stats.device, stats.to(device)
    given, stats = stats.motion, replace(stats, motion=None, batches=None)
    settings = replace(settings, method="guided", quality="preview", strength=1, options=None, wrap=False, refine=True)
    runner = Runner(settings)

    def view_of(image: Statistics) -> View:
        pilot, error = runner.run(settings.for_color, image, ["image", "error"], report).values()
        return View(image.mean, pilot, error, stats.count, stats.squared_weights)

    plain = replace(stats._color(), histogram=None)
    color, views = view_of(plain), {}
    assert runner.metering
    parts = _parts(stats, runner.metering.exposure)
    if stats.alpha is not None and not (stats.alpha == 1).all():
        # As `denoise` would return the two, with what is surely empty or opaque exactly so.
        cover = view_of(alpha.as_grey(stats, gauged=True))
        joined = backend.stages_on(stats.device).attach_alpha(stats, color.pilot, cover.pilot, False)
        color = color._replace(pilot=joined[..., :3].copy())
        if cover.error.any() and not settings.keep_alpha:
            views[ALPHA] = cover._replace(pilot=joined[..., 3:].repeat(3, 2))
    for name, mean in stats.passes.items():
        view = view_of(replace(plain, mean=mean, covariance=stats.pass_covariances.get(name)))
        views[name] = view._replace(error=view.error * _PASS_SLACK)

    # An empty pixel neither lends nor borrows, so a black background stays exactly black.
    light = color.pilot[..., 0] + color.pilot[..., 1] + color.pilot[..., 2]
    empty = (light == 0) & (views[ALPHA].pilot[..., 0] == 0) if ALPHA in views else light == 0
    color = color._replace(count=namespace(stats.device).where(empty, np.float32(0), stats.count))
    mean, pilot = _sample(color)
    typical = _typical(pilot)
    vectors = {} if given is None else {BACK: given[..., :2].copy(), FORTH: given[..., 2:].copy()}
    noise = fingerprint(mean, pilot, typical)
    return Study(stats, home, {BEAUTY: color} | views, typical, noise, _glimpse(stats), vectors, parts)


def _parts(stats: Statistics, exposure: float) -> set[str]:
    black = {name for name, mean in stats.passes.items() if not mean.any()}
    lit = [name for name in stats.passes if name not in black]
    return black | find_relations(stats, lit, exposure).related if lit else black


def _glimpse(stats: Statistics) -> Array:
    step = max(int(stats.count.size**0.5 / _SAMPLE_SIDE), 1)
    return move(stats.mean[::step, ::step].copy(), "cpu")


def _sample(view: View) -> Array:
    """The mean and the pilot of pairs of pixels side by side, in float64: (2 images, 2 sides, pairs, 3)."""
    xp, (height, width) = namespace(device_of(view.mean)), view.count.shape
    step = max(int((height * width) ** 0.5 / _SAMPLE_SIDE), 1)
    sides = [image[::step, side : width - 1 + side : step] for image in (view.mean, view.pilot) for side in (0, 1)]
    return move(xp.stack(sides), "cpu", np.float64).reshape(2, 2, sides[0].size // 3, 3)


def _typical(pilot: Array) -> float:
    brightness = abs(pilot[0]).mean(1)
    lit = brightness[np.isfinite(brightness) & (brightness > 0)]
    return float(np.clip(np.median(lit), 1e-18, 1e18)) if lit.size else 1.0
