"""Every constant of the guided method. Numba gets these tuples as arguments, and CUDA as upper-case macros.

Colours are in exposed units, in which the median noisy pixel is 0.25. docs/guided.md explains the stages, and
benchmarks/fit.py fits the constants.
"""

from typing import Any, NamedTuple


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
    input_vote: float  # for pixels that no seed's own patch covers

    guide_floor: float = 3e-3  # the variance that even a noiseless normal is allowed


class Stages(NamedTuple):
    """The stages around the filter."""

    firefly_excess: float = 4.15  # how many times its neighbours' deviation a pixel keeps
    firefly_significance: float = 4.62  # a pixel whose squared distance is more variances than this is a highlight
    guide_pooling: float = 0.5  # how much of the mean variance around a pixel's guides is added to their own
    guide_rate: float = 0.768  # how fast a neighbour's weight falls once its distance passes ...
    guide_slack: float = 1.77  # ... this many variances
    guide_limit: float = 3.0  # the largest squared change to a guide, in variances
    skew_share: float = 0.282  # how much of a pixel's surplus deviation is taken off its colour
    shrink_rate: float = 1.4  # how hard a pixel is drawn to the pilot, by its variance over its group's
    shrink_doubt: float = 26.7  # how little noisy pixels say about the light that shrinking lost
    merge_gain: float = 1.08
    merge_doubt: float = 2.78  # how fast trust in the coarse scale falls as it disagrees
    merge_noise_limit: float = 0.319  # the largest correction, in deviations
    polish_weight: float = 0.65  # of an equal neighbour; half that on a diagonal
    polish_tolerance: float = 0.8  # the squared step at which it falls to a quarter, in variances times relative noise
    polish_guide_floor: float = 1e-3  # the variance that even noiseless guides are allowed
    lift_color: float = 0.085  # Dark pixels are kept off zero by this share of their surroundings ...
    lift_noise: float = 1.13  # ... or of their deviation, whichever is less.
    return_limit: float = 100.0  # a firefly gives back at most this many times its pixel's result ...
    return_most: float = 120.0  # ... and at most this much, since fireflies that touch raise each other's results
    return_gain: float = 1.5
    return_noise: float = 1e-5  # A pixel with less variance than this, for its squared colour, is given little.


_SPARSE: dict[str, Any] = {"step": 5, "seed": 3, "input_vote": 0.01}


class Tuning(NamedTuple):
    scales: int
    first: Pass
    second: Pass
    stages: Stages = Stages()

    @property
    def coarse(self) -> Pass:
        """The first pass of every scale but the finest, where fewer seeds do nearly as well."""
        return self.first._replace(**_SPARSE)


# How far the local ratios reach, in pixels.
SKEW_RADIUS, SHRINK_RADIUS, RETURN_RADIUS = 8, 6, 30
LARGEST_COLOR = 1e12  # Brighter pixels pass through untouched, so that squares and their sums stay finite.

_FIRST = Pass(
    step=3, seed=1, search=4, spread=2,
    color_rate=0.58, color_tolerance=0.0377, normal_rate=0.0727, normal_slack=10.8, loudness_slack=0.306,
    position_ridge=0.705, albedo_ridge=0.000684, normal_ridge=0.00524, albedo_noise_ridge=0.0, normal_noise_ridge=0.0,
    albedo_prior=0.0,
    isotropic_noise=3.32, threshold=0.361, threshold_growth=0.863, threshold_power=0.0, sharpenings=3,
    vote_rate=1.68, vote_falloff=0.0, vote_floor=0.148, input_vote=0.0,
)  # fmt: skip
_SECOND = Pass(
    step=3, seed=0, search=6, spread=2,
    color_rate=4.9, color_tolerance=0.55, normal_rate=0.016, normal_slack=0.0, loudness_slack=2.84,
    position_ridge=122.0, albedo_ridge=0.169, normal_ridge=2.05, albedo_noise_ridge=20.6, normal_noise_ridge=15.1,
    albedo_prior=0.87,
    isotropic_noise=0.0001, threshold=0.109, threshold_growth=2.6, threshold_power=0.0369, sharpenings=2,
    vote_rate=1.02, vote_falloff=0.145, vote_floor=0.00256, input_vote=0.001,
)  # fmt: skip

_FAST_FIRST = _FIRST._replace(
    **_SPARSE, sharpenings=2,
    color_rate=0.409, color_tolerance=0.112, loudness_slack=0.289, isotropic_noise=5.08, threshold=0.24,
    threshold_growth=0.893, vote_rate=2.02, vote_floor=0.0378,
)  # fmt: skip
_FAST_SECOND = _SECOND._replace(
    step=5, seed=1, search=4, spread=3,
    color_rate=2.91, color_tolerance=1.39, albedo_ridge=0.239, normal_ridge=1.72, threshold=0.0987,
    threshold_growth=3.06, vote_rate=1.82, vote_falloff=0.0088, vote_floor=0.00463, input_vote=0.00526,
)  # fmt: skip

QUALITIES = {"default": Tuning(3, _FIRST, _SECOND), "fast": Tuning(3, _FAST_FIRST, _FAST_SECOND)}

# Without guides, only the colour tells patches apart, so it has to be stricter.
UNGUIDED = QUALITIES | {
    "default": Tuning(
        3,
        _FIRST._replace(color_rate=1.05, color_tolerance=0.022, loudness_slack=0.12, threshold=0.342, vote_floor=0.06),
        _SECOND._replace(color_rate=6.9, threshold_power=0.015, vote_rate=0.82, vote_falloff=0.28, vote_floor=1e-3),
    )
}
