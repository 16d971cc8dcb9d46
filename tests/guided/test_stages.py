"""Each stage of the guided method, alone, on an input that gives it much to do."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from bcdpy.core.level import Level
from bcdpy.guided.backend import Stages, stages_on
from bcdpy.guided.constants import LARGEST_COLOR, LARGEST_GUIDE
from bcdpy.guided.tuning import QUALITIES, UNGUIDED
from tests.guided import oracle
from tests.renders import GUIDES, accumulated, without
from tests.runtime.oracle import box
from tests.stages import Case, assert_matches_oracle, assert_reaches_as_declared, each_case, each_reach, untested

DEFAULT, FAST = QUALITIES["default"], QUALITIES["fast"]
TUNING = DEFAULT.stages
SIZE = (20, 38)  # more than a block of the card's threads each way, and more than a band of the CPU's rows
DARK = 0.01  # At this exposure the stages' floors are as large as what they are added to.

# Float32 loses three digits to the inverse of a 27x27 matrix. The card also rounds members and gains to half floats,
# which have three digits in all.
FILTER_TOLERANCE = {"cpu": 1e-3, "cuda": 3e-2}


def single(image):
    return np.ascontiguousarray(image, np.float32)


def smooth(random, size, channels, pixels):
    field = ndimage.gaussian_filter(random.normal(size=(*size, channels)), (pixels, pixels, 0))
    return field / field.std()


def scene(random, size):
    """Eight skewed samples of uneven light on two surfaces, which blur into each other. Some light is negative."""
    shape = (*size, 8)
    second = (smooth(random, size, 1, 3) + random.normal(0, 0.3, shape) > 0)[..., None]
    albedo = np.where(second, (0.7, 0.5, 0.1), (0.3, 0.4, 0.6)) + 0.02 * smooth(random, size, 3, 1)[:, :, None]
    normal = np.where(second, (0.6, 0, 0.8), (0, 1, 0)) + 0.05 * smooth(random, size, 3, 2)[:, :, None]
    light = 0.5 * np.exp(0.5 * smooth(random, size, 1, 1.5)) + (0, 0, -0.3)
    noise = random.gamma(0.7, 1 / 0.7, (*shape, 1)) * random.gamma(8, 1 / 8, (*shape, 3))
    stats = accumulated(single(albedo * light[:, :, None] * noise), albedo=single(albedo), normal=single(normal))
    return replace(stats, histogram=None), albedo.mean(2) * light


def filtered(random, exposure, size=SIZE):
    """A level, and a pilot such as the first pass might make of it."""
    stats, truth = scene(random, size)
    level = oracle.expose(stats, exposure, *size)
    color = truth * exposure * random.normal(1, 0.1, truth.shape)
    return Level(*map(single, level)), single(oracle.joined(color, box(oracle.total(level.noise[..., :3]), 3)))


def rippled(random, pilot, share):
    """The pilot's colour, off by this share of its noise."""
    return single(pilot[..., :3] + share * np.sqrt(pilot[..., 3:]) * random.normal(size=pilot[..., :3].shape))


def to_expose(random, absent=()):
    stats, _ = scene(random, (19, 37))
    stats = replace(stats, squared_weights=stats.count * single(random.uniform(1, 3, stats.count.shape)))
    # Some variances become negative, and some correlations impossible.
    stats = replace(stats, covariance=stats.covariance * single(random.uniform(-0.5, 2, stats.covariance.shape)))
    return without(stats, *absent), 1.7, *SIZE


def to_cap(random):
    stats, *others = to_expose(random)
    color, guide = 5 * LARGEST_COLOR, 2 * LARGEST_GUIDE
    stats = replace(stats, mean=stats.mean * color, covariance=stats.covariance * color**2)
    return replace(stats, albedo=stats.albedo * guide, albedo_variance=stats.albedo_variance * 99 * guide**2), *others


def to_tame(random, exposure):
    level, _ = filtered(random, exposure)
    bright = random.random((*SIZE, 1)) < 0.06
    light = bright * exposure * random.uniform(3, 30, (*SIZE, 3))
    doubt = random.uniform(0.2, 0.8, (*SIZE, 1))  # Where the samples agree, it is a highlight.
    noise = level.noise + doubt * light[..., [0, 1, 2, 1, 0, 0]] * light[..., [0, 1, 2, 2, 2, 1]]
    return level._replace(color=single(level.color + light), noise=single(noise)), 3.0 * exposure, TUNING


def to_collaborate(random, exposure, tuning, second, size):
    level, pilot = filtered(random, exposure, size)
    return level, pilot if second else None, tuning, lambda done: None


def unfiltered(level, pilot, tuning, report):
    return oracle.joined(level.color, oracle.total(level.noise[..., :3])) if pilot is None else level.color


def to_merge(random, exposure):
    _, pilot = filtered(random, exposure)
    return rippled(random, pilot, 0.4), single(oracle.mean2x2(pilot[..., :3])), pilot, TUNING


def to_weigh(random, exposure):
    level, pilot = filtered(random, exposure)
    quiet = level._replace(noise=single(level.noise * 10 ** random.uniform(-6, 0, (*SIZE, 1))))
    aside = (random.random((*SIZE, 4)) < 0.2) * [exposure, exposure, exposure, 200] * random.random((*SIZE, 4))
    return rippled(random, pilot, 1), quiet, single(aside), TUNING


def unweighed(result, level, aside, tuning):
    """With the lamps back, so that they do not hide the rest."""
    return oracle.joined(result + aside[..., :3], np.ones_like(aside[..., 3:])), np.zeros_like(aside[..., :2])


def to_weigh_loss(random):
    whole, color = random.uniform(-0.2, 1, (*SIZE, 4)), random.random((*SIZE, 3))
    whole[..., 3] = 1 - 10 ** random.uniform(-4, 0, SIZE)
    first = whole[..., :3] * random.uniform(1, 1.5, (*SIZE, 1))
    refined = np.where(random.random((*SIZE, 1)) < 0.2, color, first * random.uniform(0.6, 1.4, (*SIZE, 1)))
    return *map(single, (refined, first, whole, color)), TUNING


def to_return(random):
    result, light = random.random((70, 72, 4)), random.random((70, 72, 2))
    light[..., 0] *= np.linspace(-3, 4, 72)  # from a loss, which is not taken, to more than may be returned
    return single(result), single(light), TUNING


def to_count(random, absent=()):
    stats, *_ = to_expose(random, absent)
    return replace(stats, squared_weights=stats.squared_weights * 2), *SIZE  # from 1.3 batches to 4


def to_unexpose(random):
    stats, _ = scene(random, (19, 37))
    stats = replace(stats, mean=np.where(random.random(stats.mean.shape) < 0.1, LARGEST_COLOR, stats.mean))
    return stats, single(random.random((*SIZE, 3))), 2.0


def case(stage, arguments, idle=None, label="", **options):
    return Case(stage, label, arguments, getattr(oracle, stage), idle, **options)


def bright_and_dark(stage, arguments, idle, label="", period=2, **options):
    return [
        case(stage, partial(arguments, exposure=1), idle, label, period=period, **options),
        case(stage, partial(arguments, exposure=DARK), idle, f"{label} dark".strip(), period=0, **options),
    ]


def filter_cases():
    for name, tuning in (("default", DEFAULT), ("fast", FAST), ("unguided", UNGUIDED["default"])):
        coarser = tuning.coarser
        passes = {coarser.first: "coarse first", coarser.second: "coarse second"}
        for each, label in (passes | {tuning.first: "first", tuning.second: "second"}).items():
            size = {3: (30, 30), 4: (32, 32), 5: (30, 30) if each.search <= 4 else (35, 35)}[each.step]
            arguments = partial(to_collaborate, tuning=each, second=label.endswith("second"), size=size)
            period = 0 if name == "unguided" else each.step  # It has the default's shape.
            yield from bright_and_dark(
                "collaborate", arguments, unfiltered, f"{name} {label}", period, tolerance=FILTER_TOLERANCE
            )


CASES = [
    case("expose", to_expose),
    case("expose", partial(to_expose, absent=GUIDES[1:]), label="colour and albedo", period=0),
    case("expose", partial(to_expose, absent=["covariance"]), label="no variance", period=0),
    case("count_batches", to_count),
    case("count_batches", partial(to_count, absent=["covariance"]), label="no variance", period=0),
    case("expose", to_cap, label="out of range", period=0),
    *bright_and_dark("tame_fireflies", to_tame, lambda level, *_: (*level[:2], np.zeros((*SIZE, 4)))),
    case("clean_guides", lambda random: (filtered(random, 1)[0].guides, TUNING), lambda guides, _: guides),
    case("halve", lambda random: filtered(random, 1)[:1]),
    *filter_cases(),
    *bright_and_dark(
        "shrink", lambda random, exposure: (*filtered(random, exposure), TUNING), lambda level, *_: level.color
    ),
    *bright_and_dark("merge", to_merge, lambda fine, *_: fine),
    *bright_and_dark("weigh_light", to_weigh, unweighed),
    case("weigh_loss", to_weigh_loss),
    case("return_energy", to_return, lambda result, *_: result[..., :3]),
    case("unexpose", to_unexpose),
]


def test_every_stage_has_a_case():
    assert not untested(Stages, CASES)


@each_case(CASES)
def test_a_stage_matches_its_oracle(device, case):
    assert_matches_oracle(stages_on(device), case, device)


@each_reach(CASES)
def test_a_stage_reaches_as_far_as_it_declares(device, case):
    assert_reaches_as_declared(Stages, stages_on(device), case, device)
