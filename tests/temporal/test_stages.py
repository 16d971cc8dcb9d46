"""Each stage of denoising across frames, alone, on an input that gives it much to do."""

from functools import partial

import numpy as np
from scipy import ndimage

from bcdpy.temporal.backend import Stages, stages_on
from bcdpy.temporal.tuning import STRIDE, FlowTuning, TrustTuning
from bcdpy.temporal.view import View
from tests.stages import Case, assert_matches_oracle, assert_reaches_as_declared, each_case, each_reach, untested
from tests.temporal import oracle

SIZE, EVEN = (27, 35), (28, 36)  # Reach is measured where the scales divide evenly.
FLOW, TRUST = FlowTuning(), TrustTuning()


def uniform(random, *channels, low=0.1, high=1, size=SIZE):
    return random.uniform(low, high, (*size, *channels)).astype(np.float32)


def damaged(random, array, share=0.01):
    broken = random.choice(np.float32([np.nan, np.inf, -np.inf]), array.shape)
    return np.where(random.random(array.shape) < share, broken, array)


def motion(random):
    """Some of it leaves the frame, by far."""
    return uniform(random, 2, low=-4, high=4) * random.choice(np.float32([1] * 30 + [1e30]), (*SIZE, 1))


def two_frames(random, size):
    """Features, and the same ones 1.7 pixels to the right and 0.6 up, with noise."""
    own = 4 * ndimage.gaussian_filter(random.normal(size=(*size, 4)), (1.5, 1.5, 0))
    other = ndimage.shift(own, (-0.6, 1.7, 0), mode="nearest") + random.normal(0, 0.05, own.shape)
    return own.astype(np.float32), other.astype(np.float32)


def to_describe(random, guided):
    guides = (damaged(random, uniform(random, 3, low=-1)) if guided else None for _ in range(2))
    return damaged(random, uniform(random, 3, low=-0.1, high=9)), *guides, 0.7, FLOW


def to_search(random, size, guessed):
    half = tuple(-(-side // 2) for side in size)
    guess = uniform(random, 2, low=-1.5, high=1.5, size=half) if guessed else None
    return *two_frames(random, size), guess, FLOW


def to_spread(random):
    patches = uniform(random, 2, low=-3, high=3, size=tuple(-(-side // STRIDE) for side in SIZE))
    return *two_frames(random, SIZE), patches, FLOW


def to_choose(random):
    """The two miss by so much that either may win."""
    true = np.float32([1.7, -0.6])
    given = np.where(uniform(random, 1) < 0.05, np.float32(99), true + uniform(random, 2, low=-1))
    return *two_frames(random, SIZE), given, true + 0.7 * uniform(random, 2, low=-1), FLOW


def view(random):
    count = damaged(random, random.choice(np.float32([0] + [4, 16] * 10), SIZE))
    pilot = damaged(random, uniform(random, 3), 0.001)
    return View(damaged(random, uniform(random, 3)), pilot, uniform(random, 3) ** 4, count, uniform(random, high=9))


def to_align(random):
    pilot = uniform(random, 3) * random.choice(np.float32([1] * 20 + [0, -1]), (*SIZE, 3))
    return damaged(random, pilot, 0.001), damaged(random, motion(random))


def to_compare(random):
    return view(random), view(random), damaged(random, motion(random)), uniform(random, 3, high=2), 0.7, TRUST


def to_weigh(random, paired):
    """The two differ from the frame in opposite ways in places, and have gaps and outliers."""
    change = 8 * ndimage.gaussian_filter(random.normal(size=(*SIZE, 1)), 3)

    def side(sign):
        differences = sign * change + 0.5 * random.standard_t(3, (*SIZE, 3))
        return (np.dstack([differences, uniform(random)]) * (random.random((*SIZE, 1)) < 0.95)).astype(np.float32)

    return side(1), side(-1) if paired else None, TRUST


def to_temper(random):
    """Trust rises from left to right."""
    present = uniform(random, 2, size=(42, 60)) < 0.8
    trust = present * uniform(random, 2, size=(42, 60)) * np.linspace(0, 1.3, 60)[:, None]
    return np.dstack([trust, present]).astype(np.float32), TRUST


def to_blend(random, channels, gained):
    total, plane, share = uniform(random, channels), uniform(random, channels), uniform(random, low=-0.2).clip(0)
    gain = uniform(random, 3, high=2) if gained else None
    return total, damaged(random, plane, 0.002), damaged(random, motion(random)), gain, share


def to_blend_guide(random):
    total, guide, its_motion, _, share = to_blend(random, 3, False)
    return total, guide, its_motion, share


def first(given, *_):
    return given


CASES = [
    Case("describe", "", partial(to_describe, guided=True), oracle.describe),
    Case("describe", "no guides", partial(to_describe, guided=False), oracle.describe, period=0),
    Case("halve", "", lambda random: (uniform(random, 4),), oracle.halve, period=0),
    Case("halve", "even", lambda random: (uniform(random, 4, size=EVEN),), oracle.halve),
    Case("search", "", partial(to_search, size=SIZE, guessed=True), oracle.search, period=0),
    Case("search", "coarsest", partial(to_search, size=EVEN, guessed=False), oracle.search, period=STRIDE),
    Case("smooth", "", lambda random: (uniform(random, 2, low=-1), FLOW), oracle.smooth, first),
    Case("spread", "", to_spread, oracle.spread),
    Case("choose", "", to_choose, oracle.choose, lambda own, other, given, *_: given),
    Case("follow", "", lambda random: (motion(random).clip(-99, 99), uniform(random, 2)), oracle.follow, first),
    Case("align", "", to_align, oracle.align, lambda pilot, _: np.ones_like(pilot)),
    Case("compare", "", to_compare, oracle.compare),
    Case("weigh", "", partial(to_weigh, paired=True), oracle.weigh),
    Case("weigh", "one side", partial(to_weigh, paired=False), oracle.weigh, period=0),
    Case("temper", "", to_temper, oracle.temper, lambda weighed, _: weighed[..., :2]),
    Case("blend", "", partial(to_blend, channels=3, gained=True), oracle.blend, first),
    Case("blend", "covariance", partial(to_blend, channels=6, gained=True), oracle.blend, first, period=0),
    Case("blend", "no gain", partial(to_blend, channels=5, gained=False), oracle.blend, first, period=0),
    Case("blend_guide", "", to_blend_guide, oracle.blend_guide, first),
]


def test_every_stage_has_a_case():
    assert not untested(Stages, CASES)


@each_case(CASES)
def test_a_stage_matches_its_oracle(device, case):
    assert_matches_oracle(stages_on(device), case, device)


@each_reach(CASES)
def test_a_stage_reaches_as_far_as_it_declares(device, case):
    assert_reaches_as_declared(Stages, stages_on(device), case, device)
