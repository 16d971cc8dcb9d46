"""Finds a frame's pixels in the frames around it, and how far each can be trusted there."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from bcdpy.core.arrays import Array
from bcdpy.core.passes import BEAUTY
from bcdpy.runtime.arrays import namespace
from bcdpy.temporal.backend import stages_on
from bcdpy.temporal.flow import find_motion
from bcdpy.temporal.study import ALPHA, BACK, FORTH, Study
from bcdpy.temporal.tuning import FlowTuning, TrustTuning

FLOW, TRUST = FlowTuning(), TrustTuning()


class Neighbour(NamedTuple):
    """Another frame, as seen from each pixel of the one that borrows from it."""

    study: Study
    motion: Array
    gains: dict[str, Array]  # for each view
    samples: Array  # for each of the pixel's own
    trust: Array


def trail(own: Study, frames: Sequence[Study], side: int) -> Iterator[tuple[Study, Array]]:
    """The frames to one side, nearest first, with the motion to each. It ends where the size or the planes change."""
    last, motion = own, None
    for frame in takewhile(own.is_like, frames):
        if side not in last.motion:
            _find_motion(*(last, frame)[::side])
        step = last.motion[side]
        last, motion = frame, step if motion is None else stages_on(own.stats.device).follow(motion, step)
        yield frame, motion


def _find_motion(earlier: Study, later: Study) -> None:
    """Both ways, since the two frames will ask in turn."""
    stages, typical = stages_on(earlier.stats.device), (earlier.typical * later.typical) ** 0.5
    first, second = (
        stages.describe(each.views[BEAUTY].pilot, each.stats.albedo, each.stats.normal, typical, FLOW)
        for each in (earlier, later)
    )
    forth, back = find_motion(stages, first, second, FLOW)
    for frame, side, found, own, other in ((earlier, FORTH, forth, first, second), (later, BACK, back, second, first)):
        given = frame.vectors.pop(side, None)
        frame.motion.setdefault(side, found if given is None else stages.choose(own, other, given, found, FLOW))


def judge(own: Study, found: Sequence[tuple[Study, Array]]) -> list[Neighbour]:
    """One frame, or two from opposite sides. Each is trusted as far as the colour, alpha and every pass allow."""
    stages, xp = stages_on(own.stats.device), namespace(own.stats.device)
    gains: list[dict[str, Array]] = [{} for _ in found]
    for name, mine in own.views.items():
        sides, typical = [], 1.0 if name == ALPHA else own.typical
        for (frame, motion), gain in zip(found, gains, strict=True):
            theirs = frame.view(name)
            # Parts share the beauty's gain, so that they still add up. It would print its texture on any other view.
            gain[name] = gain[BEAUTY] if name in own.parts else stages.align(theirs.pilot, motion)
            sides.append(stages.compare(mine, theirs, motion, gain[name], typical, TRUST))
        allowed = stages.weigh(sides[0], sides[1] if len(sides) > 1 else None, TRUST)
        if name == BEAUTY:
            trust, samples = allowed, [side[..., 3].copy() for side in sides]
        else:
            trust = xp.minimum(trust, allowed)
    trust = stages.temper(trust, TRUST)
    return [Neighbour(*each, gains[side], samples[side], trust[..., side]) for side, each in enumerate(found)]
