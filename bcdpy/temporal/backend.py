"""The stages of denoising across frames. tests/temporal/oracle.py defines each exactly.

Images are float32 (height, width, channels). Motion has two channels: x and y to a pixel's place in another frame.
A stage reads that frame wherever the motion leads, so it declares a reach only into the frame's own images.
"""

from typing import Protocol

from bcdpy.core.arrays import Array
from bcdpy.core.stage import stage
from bcdpy.temporal.tuning import OVERHANG, PATCH, REGION, SMOOTHING, WIDE, FlowTuning, TrustTuning
from bcdpy.temporal.view import View


class Stages(Protocol):
    @stage(pilot=0, albedo=0, normal=0)
    def describe(
        self, pilot: Array, albedo: Array | None, normal: Array | None, typical: float, tuning: FlowTuning
    ) -> Array:
        """Four features to follow: brightness, hue, albedo and normal. `typical` is the frame's typical colour."""

    @stage(features=2, halves=True)
    def halve(self, features: Array) -> Array: ...

    @stage(own=PATCH - OVERHANG)
    def search(self, own: Array, other: Array, guess: Array | None, tuning: FlowTuning) -> Array:
        """The motion of each patch: the best of rest and of the coarser scale's guesses, then Gauss-Newton steps."""

    @stage(patches=SMOOTHING)
    def smooth(self, patches: Array, tuning: FlowTuning) -> Array:
        """Each patch's motion, averaged with like motion around it. Alone, it would line up the two frames' noise."""

    @stage(own=0)
    def spread(self, own: Array, other: Array, patches: Array, tuning: FlowTuning) -> Array:
        """The motion of each pixel: that of the four patches over it, weighted by how well each suits it."""

    @stage(own=WIDE, given=WIDE, found=WIDE)
    def choose(self, own: Array, other: Array, given: Array, found: Array, tuning: FlowTuning) -> Array:
        """The renderer's motion, unless that found in the images suits the pixels around far better."""

    @stage(motion=0)
    def follow(self, motion: Array, onward: Array) -> Array:
        """The motion to one frame further, given that of the frame where it ends."""

    @stage(motion=0)
    def align(self, pilot: Array, motion: Array) -> Array:
        """The gain that turns a neighbour's nearest pixel into what its pilot has at the exact place.

        So detail stays where it belongs, and yet each pixel's noise is a single pixel's, and stays white.
        """

    @stage(own=0, motion=0, gain=0)
    def compare(self, own: View, other: View, motion: Array, gain: Array, typical: float, tuning: TrustTuning) -> Array:
        """The pilots' difference in deviations, then the neighbour's samples for each of the pixel's own.

        All four are 0 where either frame has nothing to offer.
        """

    @stage(before=WIDE, after=WIDE)
    def weigh(self, before: Array, after: Array | None, tuning: TrustTuning) -> Array:
        """From the comparisons with two opposite neighbours, the trust in each, from 0 to 1.

        Two more channels are 1 where each has something to offer.
        """

    @stage(weighed=REGION)
    def temper(self, weighed: Array, tuning: TrustTuning) -> Array:
        """The trust in each, lowered where most of the region disagrees. There, agreement is chance."""

    @stage(total=0, motion=0, gain=0, share=0)
    def blend(self, total: Array, plane: Array, motion: Array, gain: Array | None, share: Array) -> None:
        """Moves `total`, in place, by `share` of the way to a neighbour's nearest pixel times its gain.

        With a gain, six channels are a covariance.
        """

    @stage(total=0, motion=0, share=0)
    def blend_guide(self, total: Array, guide: Array, motion: Array, share: Array) -> None:
        """As `blend`, through a cubic filter."""


def stages_on(device: str) -> Stages:
    if device == "cuda":
        from bcdpy.temporal import gpu

        return gpu
    from bcdpy.temporal import cpu

    return cpu
