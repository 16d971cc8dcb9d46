"""The guided method's fitted constants. Numba gets these tuples as arguments, and CUDA as upper-case macros.

Colours are in exposed units, in which the median noisy pixel is 0.25. docs/guided.md explains the stages, and
benchmarks/fit.py fits the floats. constants.py has the guards, which it must leave alone.
"""

from typing import Any, NamedTuple


class FilterTuning(NamedTuple):
    """One pass of the collaborative filter. A candidate's weight is exp(-energy)."""

    step: int  # one seed in each block of step x step pixels ...
    seed: int  # ... this far from the block's top and left
    search: int  # candidate patches lie within this many pixels of the seed
    spread: int  # a group estimates only its patches this close to the seed
    # Energy. The second pass measures colour and variance on the pilot.
    color_rate: float
    color_tolerance: float  # two colours may differ by their noise, and by this share of their product
    normal_rate: float
    normal_slack: float
    patch_variance_slack: float  # a patch may be exp(this) times as noisy as the seed at no cost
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


class StageTuning(NamedTuple):
    """The stages around the filter."""

    firefly_excess: float = 3.34  # how many times its neighbours' deviation a pixel keeps
    firefly_significance: float = 2.89  # a pixel whose squared distance is more variances than this is a highlight
    guide_pooling: float = 0.59  # how much of the mean variance around a pixel's guides is added to their own
    guide_rate: float = 0.815  # how fast a neighbour's weight falls once its distance passes ...
    guide_slack: float = 1.17  # ... this many variances
    guide_limit: float = 5.25  # the largest squared change to a guide, in variances
    shrink_rate: float = 1.53  # how hard a pixel is drawn to the pilot, by its variance over its group's
    shrink_doubt: float = 25.2  # how little noisy pixels say about the light that shrinking lost
    merge_gain: float = 1.13
    merge_doubt: float = 4.25  # how fast trust in the coarse scale falls as it disagrees
    merge_noise_limit: float = 0.409  # the largest correction, in deviations
    return_limit: float = 100.0  # a firefly gives back at most this many times its pixel's result ...
    return_most: float = 120.0  # ... and at most this much, since fireflies that touch raise each other's results
    return_gain: float = 1.5
    return_noise: float = 1e-05  # A pixel with less variance than this, for its squared colour, is given little.
    refiner_loss: float = 0.03  # the share of an area's light that the refiner may take from what fireflies gave back


_SPARSE_FIRST: dict[str, Any] = {"step": 5, "seed": 3}
_SPARSE_SECOND: dict[str, Any] = {"step": 5, "seed": 1, "spread": 3, "vote_falloff": 0.0145, "input_vote": 0.00526}


class Tuning(NamedTuple):
    scales: int
    first: FilterTuning
    second: FilterTuning
    coarse_search: int  # of the second pass, at the scales after the finest
    stages: StageTuning = StageTuning()
    cleaning: bool = True  # of noisy guides, which is needless before the refiner

    @property
    def coarser(self) -> "Tuning":
        """For the scales after the finest, where fewer seeds do nearly as well."""
        second = self.second._replace(**_SPARSE_SECOND, search=self.coarse_search)
        return self._replace(scales=self.scales - 1, first=self.first._replace(**_SPARSE_FIRST), second=second)


_FIRST = FilterTuning(
    step=4, seed=2, search=4, spread=2,
    color_rate=0.492, color_tolerance=0.0226, normal_rate=0.0411, normal_slack=8.34, patch_variance_slack=0.185,
    position_ridge=0.729, albedo_ridge=0.000621, normal_ridge=0.00334, albedo_noise_ridge=0.0, normal_noise_ridge=0.0,
    albedo_prior=0.0,
    isotropic_noise=0.494, threshold=0.604, threshold_growth=1.02, threshold_power=0.0, sharpenings=3,
    vote_rate=1.77, vote_falloff=0.0, vote_floor=0.182, input_vote=0.03,
)  # fmt: skip
_SECOND = FilterTuning(
    step=3, seed=0, search=4, spread=2,
    color_rate=3.2, color_tolerance=0.287, normal_rate=0.0126, normal_slack=0.0, patch_variance_slack=3.7,
    position_ridge=110.0, albedo_ridge=0.492, normal_ridge=1.57, albedo_noise_ridge=23.9, normal_noise_ridge=15.0,
    albedo_prior=0.942,
    isotropic_noise=0.000124, threshold=0.07, threshold_growth=3.17, threshold_power=0.00764, sharpenings=2,
    vote_rate=0.774, vote_falloff=0.234, vote_floor=0.0039, input_vote=0.001,
)  # fmt: skip

_FAST_FIRST = _FIRST._replace(
    **_SPARSE_FIRST, search=2, sharpenings=2,
    color_rate=0.251, color_tolerance=0.0776, patch_variance_slack=0.496, isotropic_noise=0.301, threshold=0.573,
    threshold_growth=0.928, vote_rate=2.25, vote_floor=0.103,
)  # fmt: skip
_FAST_SECOND = _SECOND._replace(
    **_SPARSE_SECOND,
    color_rate=1.36, color_tolerance=0.803, albedo_ridge=0.931, normal_ridge=1.11, threshold=0.119,
    threshold_growth=3.24, vote_rate=1.92, vote_floor=0.0098,
)  # fmt: skip

QUALITIES = {"default": Tuning(3, _FIRST, _SECOND, 6), "fast": Tuning(2, _FAST_FIRST, _FAST_SECOND, 4)}

# Without guides, only the colour tells patches apart, so it has to be stricter.
_UNGUIDED_FIRST = _FIRST._replace(
    color_rate=0.976, color_tolerance=0.019, patch_variance_slack=0.0639, threshold=0.537, vote_floor=0.0777,
)  # fmt: skip
_UNGUIDED_SECOND = _SECOND._replace(
    color_rate=2.74, color_tolerance=0.0866, position_ridge=156.0, threshold_power=0.00251,
    vote_rate=0.696, vote_falloff=0.328, vote_floor=0.00295,
)  # fmt: skip

UNGUIDED = QUALITIES | {"default": Tuning(3, _UNGUIDED_FIRST, _UNGUIDED_SECOND, 6)}
