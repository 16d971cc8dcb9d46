"""Every constant of the guided method. Numba gets these tuples as arguments, and CUDA as upper-case macros.

Colours are in exposed units, in which the median noisy pixel is 0.25. docs/guided.md explains the stages, and
benchmarks/fit.py fits the constants.
"""

from typing import NamedTuple


class Pass(NamedTuple):
    """One pass of the collaborative filter. A candidate's weight is exp(-energy)."""

    step: int  # one seed in each block of step x step pixels ...
    seed: int  # ... this far from the block's top and left
    search: int  # candidate patches lie within this many pixels of the seed
    spread: int  # a group estimates only its patches this close to the seed
    # Energy. The second pass measures colour and loudness on the pilot.
    color_rate: float
    color_tolerance: float  # two colours may differ by their noise, and by this share of their product
    normal_rate: float
    normal_slack: float
    loudness_slack: float  # a patch may be exp(this) times as noisy as the seed at no cost
    # How hard the regression's coefficients are held back, per unit of colour noise and of guide noise.
    position_ridge: float
    albedo_ridge: float
    normal_ridge: float
    albedo_noise_ridge: float
    normal_noise_ridge: float
    albedo_prior: float  # The albedo's ridge pulls toward no effect at 0, and toward a proportional one at 1.
    # The Bayesian step.
    isotropic_noise: float  # grey noise that is added to each covariance, as a share of its mean variance
    threshold: float  # signal must stand this far above the noise ...
    threshold_growth: float  # ... further in a small group, whose eigenvalues spread ...
    threshold_power: float  # ... and further where noise is strong for the colour
    sharpenings: int
    # How much each estimate counts in its pixel.
    vote_rate: float
    vote_falloff: float  # per squared pixel from the seed
    vote_floor: float  # estimates from groups with far more noise than this count less
    off_center: float
    input_vote: float  # for pixels that no seed's own patch covers

    guide_floor: float = 3e-3  # the variance that even a noiseless normal is allowed


class Stages(NamedTuple):
    """The stages around the filter."""

    firefly_excess: float = 3.9  # how many times its neighbours' deviation a pixel keeps
    firefly_significance: float = 5.5  # a pixel whose squared distance is more variances than this is a highlight
    guide_rate: float = 0.83  # how fast a neighbour's weight falls once its distance passes ...
    guide_slack: float = 2.1  # ... this many variances
    guide_limit: float = 3.1  # the largest squared change to a guide, in variances
    skew_share: float = 0.37  # how much of a pixel's surplus deviation is taken off its colour
    shrink_rate: float = 1.2  # how hard a pixel is drawn to the pilot, by its variance over its group's
    shrink_doubt: float = 16.0  # how little noisy pixels say about the light that shrinking lost
    merge_gain: float = 1.0
    merge_doubt: float = 5.5  # how fast trust in the coarse scale falls as it disagrees
    merge_noise_limit: float = 0.24  # the largest correction, in deviations
    lift_color: float = 0.06  # Dark pixels are kept off zero by this share of their surroundings ...
    lift_noise: float = 0.4  # ... or of their deviation, whichever is less.
    return_limit: float = 100.0  # a firefly gives back at most this many times its pixel's result
    return_gain: float = 1.5


class Tuning(NamedTuple):
    scales: int
    first: Pass
    second: Pass
    stages: Stages = Stages()


# How far the local ratios reach, in pixels.
SKEW_RADIUS, SHRINK_RADIUS, RETURN_RADIUS = 8, 6, 30
LARGEST_COLOR = 1e12  # Brighter pixels pass through untouched, so that squares and their sums stay finite.

_FIRST = Pass(
    step=3, seed=1, search=4, spread=2,
    color_rate=0.37, color_tolerance=0.027, normal_rate=0.095, normal_slack=4.5, loudness_slack=0.5,
    position_ridge=0.9, albedo_ridge=5e-4, normal_ridge=8.3e-3, albedo_noise_ridge=0.0, normal_noise_ridge=0.0,
    albedo_prior=0.0,
    isotropic_noise=2.7, threshold=0.5, threshold_growth=0.87, threshold_power=0.0, sharpenings=2,
    vote_rate=1.9, vote_falloff=0.0, vote_floor=0.17, off_center=0.8, input_vote=0.0,
)  # fmt: skip
_SECOND = Pass(
    step=3, seed=0, search=6, spread=2,
    color_rate=3.1, color_tolerance=0.17, normal_rate=0.012, normal_slack=0.0, loudness_slack=3.5,
    position_ridge=89.0, albedo_ridge=0.18, normal_ridge=2.6, albedo_noise_ridge=42.0, normal_noise_ridge=22.0,
    albedo_prior=0.77,
    isotropic_noise=1e-4, threshold=0.15, threshold_growth=2.4, threshold_power=0.08, sharpenings=1,
    vote_rate=0.9, vote_falloff=0.17, vote_floor=2e-3, off_center=0.9, input_vote=1e-3,
)  # fmt: skip

QUALITIES = {
    "default": Tuning(3, _FIRST, _SECOND),
    "fast": Tuning(
        2,
        _FIRST._replace(step=4, seed=2, input_vote=1e-3),
        _SECOND._replace(step=4, seed=1, search=4),
    ),
}
