"""All that training takes from bcdpy's private modules."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

import bcdpy
from bcdpy.adaptive.error_map import error_of, judged
from bcdpy.core.arrays import Array
from bcdpy.core.metering import Metering
from bcdpy.core.passes import BEAUTY
from bcdpy.guided.driver import Guided
from bcdpy.learned import networks
from bcdpy.pipeline.denoise import run
from bcdpy.pipeline.settings import Settings
from bcdpy.pipeline.survey import Evidence, survey
from bcdpy.temporal.backend import stages_on
from bcdpy.temporal.neighbours import TRUST, trail
from bcdpy.temporal.study import BACK, FORTH, study

WEIGHTS = networks.WEIGHTS
USUAL_CEILING = 100.0


def meter(stats: bcdpy.Statistics) -> tuple[float, float]:
    """The exposure, and the exposed light above which a pixel bypasses the filter."""
    metering = survey(stats, stats.device, stats.count.size).metering
    return metering.exposure, metering.ceiling


def run_filter(stats: bcdpy.Statistics, quality: str, ceiling: float) -> Array:
    """As it runs before the refiner. The statistics are exposed, finite and have a covariance."""
    method = Settings(quality=quality).for_color(Evidence(guided=stats.albedo is not None or stats.normal is not None))
    assert isinstance(method, Guided)
    metering = Metering(stats.width, stats.height, 1.0, ceiling)
    return Guided(method.tuning).denoise(stats, metering, lambda done: None).image


def use_weights(folder: Path) -> None:
    """In place of the shipped ones. Call it before anything is denoised."""
    networks.WEIGHTS = folder


def denoise(stats: bcdpy.Statistics, settings: Settings) -> tuple[Array, Array]:
    """The image, and its relative error map."""
    result = run(stats, settings, planes=["error"] * settings.learned)
    return result.image, error_of(result.image, result if settings.learned else judged(stats, settings), relative=True)


def borrowed(frames: Sequence[bcdpy.Statistics]) -> Array:
    """What the middle of five frames sees of the others, as (4, H, W, 13): at 1 before and after it, and then at 2.

    The channels are their comparison with it, and then their colour, albedo and normal, carried over to its pixels.
    """
    studies = [study(each, "cpu", Settings(device="cpu"), lambda done: None) for each in frames]
    stages, own, seen = stages_on("cpu"), studies[2], []
    for frame, motion in chain(*zip(trail(own, studies[1::-1], BACK), trail(own, studies[3:], FORTH), strict=True)):
        gain, whole = stages.align(frame.views[BEAUTY].pilot, motion), np.ones_like(own.stats.count)
        color, albedo, normal = (np.array(each) for each in (own.stats.mean, own.stats.albedo, own.stats.normal))
        stages.blend(color, frame.stats.mean, motion, gain, whole)
        stages.blend_guide(albedo, frame.stats.albedo, motion, whole)
        stages.blend_guide(normal, frame.stats.normal, motion, whole)
        compared = stages.compare(own.views[BEAUTY], frame.views[BEAUTY], motion, gain, own.typical, TRUST)
        seen.append(np.dstack([compared, color, albedo, normal]))
    return np.stack(seen)
