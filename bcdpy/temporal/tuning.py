"""The constants of denoising across frames. Numba gets the tuples as arguments, and CUDA gets everything as macros."""

from typing import NamedTuple

PATCH, STRIDE = 8, 4  # Motion is searched for in squares of this side, this far apart.
OVERHANG = (PATCH - STRIDE) // 2  # of a patch, past its own block of pixels
GUESS_STEP = 4  # A patch also tries the coarser scale's motion this many of that scale's pixels to each side.
SMOOTHING = 3  # A patch's motion is averaged with that of the patches up to this many away.
NEAR, WIDE = 1, 4  # the radii of the two windows in which frames are compared
REGION = 16  # the radius in which trust is averaged

SHARPNESS = -0.75  # Keys' parameter of the cubic filter
MOST_GAIN = 4.0  # of a pixel that is carried over
LARGEST_FEATURE = 30.0
LEAST_EXCESS = 1e-6  # in cost, by which the renderer's motion must lose
LARGEST_DIFFERENCE = 1e3  # in deviations, so that its fourth power is a float32
MOST_SAMPLES = 1e4  # that a neighbour is taken to have for each of the frame's own

MACROS = tuple((name, value) for name, value in dict(globals()).items() if name.isupper())


class FlowTuning(NamedTuple):
    """Finding motion in the images. A cost is a mean squared difference of features."""

    dark: float = 0.2  # is added to a colour, in units of the frame's typical one, before its logarithm
    hue_gain: float = 0.5
    albedo_gain: float = 3.0
    normal_gain: float = 1.5
    light_share: float = 0.95  # of a patch's change in brightness, which is put down to the light and not to motion
    rest_bias: float = 0.7  # scales the cost of not moving
    steps: int = 2
    damping: float = 1e-5  # is added to the squared gradients ...
    cost_damping: float = 0.1  # ... with this share of the cost, so that a patch that fits nowhere stays put
    least_gain: float = 0.9  # The steps are kept if they leave less than this share of the cost.
    edge: float = 0.7  # Motion that differs by this many pixels counts a quarter in the average.
    cost_floor: float = 1e-2  # is added to a pixel's cost under each patch's motion
    given_bias: float = 0.5  # scales the cost of the renderer's motion


class TrustTuning(NamedTuple):
    """Comparing two frames. Differences are in deviations of their pilots' errors, and trust is 1 / (1 + distance²)."""

    error_cap: float = 2.0  # A neighbour's error excuses at most this many times the frame's own.
    relative_floor: float = 1e-3  # is added to the deviation, as a share of the pixel's colour ...
    dark_floor: float = 1e-3  # ... and of the frame's typical one
    own_rate: float = 0.02  # The distance sums the pixel's own squared difference, ...
    near_rate: float = 0.1  # ... the mean ones of the two windows, ...
    wide_rate: float = 0.6
    shift_rate: float = 1.0  # ... and the square of the wide window's mean difference.
    wide_limit: float = 5.0  # In the wide window, no difference counts for more than this.
    pair_rate: float = 1.5  # scales the distance of the mean of two opposite neighbours, in which steady change cancels
    pair_leak: float = 0.02  # This share of their own distances is added to it.
    least_trust: float = 0.07  # Less counts as none, so that a frame that differs leaves no trace at all.
    doubted_region: float = 0.2  # Where the mean trust in the region around a pixel is this low, the pixel's is 0 ...
    sure_region: float = 0.5  # ... and from here on it is whole.
