"""Every constant of the guided method. Numba gets these tuples as arguments, and CUDA as upper-case macros.

Colours are in exposed units, in which the median noisy pixel is 0.25. docs/guided.md explains the stages.
"""

from typing import NamedTuple


class Grid(NamedTuple):
    """Where the groups are."""

    step: int  # one seed in each block of step x step pixels, at its pixel (1, 1)
    search: int  # candidate patches lie within this many pixels of the seed
    spread: int  # a group estimates only its patches this close to the seed


class Pass(NamedTuple):
    """One pass of the collaborative filter. A candidate's weight is exp(-energy)."""

    # Energy grows at `rate` once a distance passes its `slack`. The second pass measures colour on the pilot.
    color_rate: float
    color_slack: float
    albedo_rate: float
    albedo_slack: float
    normal_rate: float
    normal_slack: float
    falloff: float  # energy per squared pixel from the seed
    # How hard the regression's coefficients are held back, per unit of colour noise and of guide noise.
    position_ridge: float
    albedo_ridge: float
    normal_ridge: float
    albedo_noise_ridge: float
    normal_noise_ridge: float
    # The Bayesian step.
    isotropic_noise: float  # grey noise that is added to each covariance, as a share of its mean variance
    threshold: float  # signal must stand this far above the noise ...
    threshold_growth: float  # ... and further in a small group, whose eigenvalues spread
    sharpenings: int
    # How much each estimate counts in its pixel.
    vote_rate: float
    vote_falloff: float
    off_center: float
    input_vote: float  # for pixels that no seed's own patch covers

    guide_floor: float = 3e-3  # the variance that even a noiseless guide is allowed
    loudness_slack: float = 2.3  # a patch may be exp(this) times as noisy as the seed at no cost
    vote_floor: float = 0.3  # estimates from groups with far more noise than this count less
    pilot_noise_tolerance: float = 0.83
    pilot_color_tolerance: float = 0.16


class Stages(NamedTuple):
    """The stages around the filter."""

    firefly_excess: float = 4.4  # how many times its neighbours' deviation a pixel keeps
    firefly_significance: float = 5.0  # a pixel whose squared distance is more variances than this is a highlight
    merge_gain: float = 1.3
    merge_doubt: float = 4.0  # how fast trust in the coarse scale falls as it disagrees
    merge_noise_limit: float = 0.4  # the largest correction, in deviations ...
    merge_color_limit: float = 0.3  # ... and as a share of the colour
    return_limit: float = 10.0  # a firefly gives back at most this many times its surroundings
    return_gain: float = 0.25


class Tuning(NamedTuple):
    grid: Grid
    scales: int
    first: Pass
    second: Pass


STAGES = Stages()
RETURN_BOX = 17  # The fireflies' light is spread by two box filters of this size.
LARGEST_COLOR = 1e12  # Brighter pixels pass through untouched, so that squares and their sums stay finite.

_FIRST = Pass(
    color_rate=0.35, color_slack=1.1, albedo_rate=0.033, albedo_slack=50.0, normal_rate=0.071, normal_slack=0.96,
    falloff=0.0038,
    position_ridge=1.2, albedo_ridge=4.1e-4, normal_ridge=2.6e-3, albedo_noise_ridge=0.0, normal_noise_ridge=0.0,
    isotropic_noise=0.62, threshold=1.1, threshold_growth=0.64, sharpenings=2,
    vote_rate=6.0, vote_falloff=0.0, off_center=0.8, input_vote=0.0,
)  # fmt: skip
_SECOND = Pass(
    color_rate=5.4, color_slack=0.0, albedo_rate=0.0, albedo_slack=0.0, normal_rate=0.0, normal_slack=0.0,
    falloff=0.0,
    position_ridge=99.0, albedo_ridge=0.065, normal_ridge=0.51, albedo_noise_ridge=11.0, normal_noise_ridge=42.0,
    isotropic_noise=1e-4, threshold=0.38, threshold_growth=1.5, sharpenings=1,
    vote_rate=1.7, vote_falloff=0.078, off_center=0.61, input_vote=0.0,
)  # fmt: skip

QUALITIES = {
    "default": Tuning(Grid(3, 6, 3), 3, _FIRST, _SECOND),
    "fast": Tuning(Grid(4, 4, 3), 2, _FIRST._replace(input_vote=0.01), _SECOND._replace(input_vote=0.01)),
}
