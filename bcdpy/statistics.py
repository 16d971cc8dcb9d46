"""Per-pixel sample statistics: what an accumulator produces and a denoiser consumes."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, InitVar, dataclass, field, replace
from typing import Any

import numpy as np

from bcdpy.core import planes
from bcdpy.core.arrays import Array, require_integer, require_positive, require_size
from bcdpy.core.passes import Passes, require_passes
from bcdpy.core.planes import Merge
from bcdpy.errors import ArgumentError
from bcdpy.runtime.arrays import adopt, device_of, move, mover, namespace
from bcdpy.runtime.devices import choose_device

_LEFT, _RIGHT = [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]  # the factors of rr, gg, bb, gb, rb, rg
TWO_SAMPLES = 0.501  # Σw² / (Σw)² above this is fewer than two effective samples, which measure no noise.
SINGLE_SAMPLE = 1e-6  # A pixel whose 1 - Σw² / (Σw)² is below this has, in effect, one sample and no variance.
_OF_PASSES = {"passes": "mean", "pass_covariances": "covariance"}  # what each is to a pass
_UNASKED = ("batches", "motion")  # A program written for 0.1.0 gets these without knowing of them.


@dataclass(frozen=True)
class Binning:
    """How samples fall into a histogram.

    A value `x` is compressed to `x ** (1 / gamma) / maximum`. All bins but the last cover 0 to 1 of that evenly,
    and the last is reached at 2. The defaults are those of the 2017 paper.
    """

    bins: int = 20
    gamma: float = 2.2
    maximum: float = 2.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "bins", require_integer("bins", self.bins, 3, 100))
        for name in ("gamma", "maximum"):
            # Seven digits survive a float32 file attribute, so a binning equals itself after a round trip.
            object.__setattr__(self, name, float(f"{require_positive(name, getattr(self, name)):.6e}"))


@dataclass(frozen=True, eq=False, repr=False)
class Statistics:
    """The samples of an image, summarised per pixel. Row 0 is the top.

    All arrays are C-contiguous float32 on one device: NumPy, or CuPy. Arrays that are so already are shared with the
    caller, not copied. bcdpy never writes to them, so any number of threads may use one instance.
    Variances are those of one sample, not of the mean, and are 0 where a pixel has a single sample. The noise of the
    mean is always the variance times `squared_weights / count**2`.

    A new `count` from `dataclasses.replace` means more or fewer samples of the same kind, so `squared_weights`,
    `batches` and `histogram` grow with it, unless they are replaced by other arrays. With a `mean` of another size,
    `batches` and `motion` are dropped, unless they are replaced too.

    Attributes:
        count: (H, W) sum of the weights; 0 where nothing was sampled.
        mean: (H, W, 3) mean colour.
        covariance: (H, W, 6) as rr, gg, bb, gb, rb, rg. Without it, noise is estimated from the image.
        histogram: (H, W, 3, bins), which only the classic method needs.
        squared_weights: (H, W) sum of the squared weights. Defaults to `count`, as for unit weights.
        batches: (H, W) if the samples came as means of several, how many of those there were; a sample that came alone
            adds its weight. The variances and `squared_weights` are then those of that many batches of equal size.
        alpha, alpha_variance: (H, W).
        albedo, albedo_variance, normal, normal_variance: (H, W, 3). A missing variance counts as 0.
        motion: (H, W, 4) x and y to where the pixel was in the previous frame, then to where it will be in the next.
            In pixels, with y down. `denoise` ignores it.
        passes: by name, the (H, W, 3) means of parts of the colour, such as each light's. They are of the same samples
            as `mean`, and share its count, weights and guides. `denoise` ignores them.
        pass_covariances: by name, (H, W, 6) as `covariance`, for those of the passes that have one.
        binning: how `histogram` was binned. Defaults to `Binning` with that many bins; None without a histogram.
        dropped: how many samples were left out for being NaN or infinite.
    """

    count: Array
    mean: Array
    covariance: Array | None = None
    histogram: Array | None = None
    _: KW_ONLY
    squared_weights: Array = None
    alpha: Array | None = None
    alpha_variance: Array | None = None
    albedo: Array | None = None
    albedo_variance: Array | None = None
    normal: Array | None = None
    normal_variance: Array | None = None
    binning: Binning | None = None
    dropped: int = 0
    batches: Array | None = None
    motion: Array | None = None
    passes: Passes = field(default_factory=dict)
    pass_covariances: Passes = field(default_factory=dict)
    _original: InitVar[Statistics | None] = None

    def __post_init__(self, _original: Statistics | None) -> None:
        if _original is not None and getattr(self.mean, "shape", None) not in (None, _original.mean.shape):
            for name in _UNASKED:
                if getattr(self, name) is getattr(_original, name):
                    object.__setattr__(self, name, None)
        outdated = []
        if _original is not None and self.count is not _original.count:
            growing = planes.merged_as(Merge.WEIGHTS)
            outdated = [name for name in growing if getattr(self, name) is getattr(_original, name) is not None]
        for name in outdated:
            object.__setattr__(self, name, None)
        arrays = {name: adopt(value, name) for name, value in self._arrays().items()}
        if "count" not in arrays or "mean" not in arrays:
            raise ArgumentError("statistics need a count and a mean")
        mean = arrays["mean"]
        if mean.ndim != 3 or mean.shape[2] != 3:
            raise ArgumentError(f"mean must be (height, width, 3), got {mean.shape}")
        require_size(mean.shape[1], mean.shape[0])
        for plane in planes.TABLE:
            if plane.variance in arrays and plane.name not in arrays:
                raise ArgumentError(f"{plane.variance} was given without {plane.name}")

        binning = None
        if "histogram" in arrays:
            if arrays["histogram"].ndim != 4:
                raise ArgumentError(f"histogram must be (height, width, 3, bins), got {arrays['histogram'].shape}")
            binning = self.binning or Binning(arrays["histogram"].shape[3])
        object.__setattr__(self, "binning", binning)
        object.__setattr__(self, "dropped", require_integer("dropped", self.dropped, 0))

        shapes = planes.shapes()
        for name, array in arrays.items():
            channels = shapes[name] + ((binning.bins,) if binning and name == "histogram" else ())
            object.__setattr__(self, name, _beside(mean, name, array, channels))
        for name, like in _OF_PASSES.items():
            given = require_passes(name, getattr(self, name)).items()
            checked = {key: _beside(mean, f"{name}[{key!r}]", array, shapes[like]) for key, array in given}
            object.__setattr__(self, name, checked)
        if strays := [name for name in self.pass_covariances if name not in self.passes]:
            raise ArgumentError(f"pass_covariances has {strays[0]!r}, which is not among the passes")
        if self.squared_weights is None:
            object.__setattr__(self, "squared_weights", self.count)
        for name in outdated:
            if _original is not None and getattr(_original, name) is not _original.count:
                object.__setattr__(self, name, _recounted(name, _original, self.count))
        if (
            _original is not None
            and self.count is not _original.count
            and self.histogram is _original.histogram is not None
        ):
            object.__setattr__(self, "histogram", _rebinned(_original, self.count))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: {} for name in _OF_PASSES} | state)  # 0.1.0 pickled no passes.

    @property
    def width(self) -> int:
        return int(self.mean.shape[1])

    @property
    def height(self) -> int:
        return int(self.mean.shape[0])

    @property
    def device(self) -> str:
        """Where the arrays are: "cpu" or "cuda"."""
        return device_of(self.mean)

    def __repr__(self) -> str:
        return f"<Statistics {self.width}x{self.height} on {self.device}: {', '.join(self._contents())}>"

    def to(self, device: str) -> Statistics:
        """The same statistics on "cpu", "cuda" or "auto"; itself if they are there already."""
        device = choose_device(device)
        return self if device == self.device else self._map(mover(self._all_arrays(), device))

    def crop(self, *, x: int, y: int, width: int, height: int) -> Statistics:
        """The rectangle whose top left pixel is in column `x` and row `y`. It may share memory with the whole."""
        x, y = require_integer("x", x, 0, self.width - 1), require_integer("y", y, 0, self.height - 1)
        width = require_integer("width", width, 1, self.width - x)
        height = require_integer("height", height, 1, self.height - y)
        if (width, height) == (self.width, self.height):
            return self
        return self._map(lambda array: array[y : y + height, x : x + width])

    def merge(self, other: Statistics) -> Statistics:
        """The statistics of both sets of samples, on this one's device. The sets must be independent.

        Variances are exact to about 1e-7, times the ratio of a pixel's largest weight to the sum of its others.
        """
        self._require_mergeable(other)
        other = other.to(self.device)
        if (self.motion is None) != (other.motion is None):  # It is the frame's, whichever render recorded it.
            motion = other.motion if self.motion is None else self.motion
            return replace(self, motion=motion).merge(replace(other, motion=motion))
        xp = namespace(self.device)
        count = self.count.astype(xp.float64) + other.count
        (own_squares, own_batches), (other_squares, other_batches) = self._unbatched(), other._unbatched()
        merged: dict[str, Any] = {"squared_weights": own_squares + other_squares}
        if self.batches is not None or other.batches is not None:
            batches = merged["batches"] = own_batches + other_batches
            merged["squared_weights"] *= count / xp.where(batches > 0, batches, 1)
        for name in planes.merged_as(Merge.SUM):
            if getattr(self, name) is not None:
                merged[name] = getattr(self, name) + getattr(other, name)

        share = (other.count / xp.where(count > 0, count, 1))[..., None]
        freedom = _freedom(xp, count, merged["squared_weights"])
        for plane in planes.TABLE:
            name, variance = plane.name, plane.variance
            if plane.merge is not Merge.MEAN or getattr(self, name) is None:
                continue
            mine, theirs = self._sampled(name), other._sampled(name)
            step = theirs - mine
            merged[name] = (mine + share * step).reshape(getattr(self, name).shape)
            if variance and getattr(self, variance) is not None:
                products = step[..., _LEFT] * step[..., _RIGHT] if name == "mean" else step * step
                scatter = products * share * (1 - share) * count[..., None]
                for part in (self, other):
                    scatter += part._sampled(variance) * _freedom(xp, part.count, part.squared_weights)
                merged[variance] = (scatter / xp.where(freedom > 0, freedom, xp.inf)).reshape(
                    getattr(self, variance).shape
                )
        parts = {name: self._pass(name).merge(other._pass(name)) for name in self.passes}
        merged["passes"] = {name: part.mean for name, part in parts.items()}
        merged["pass_covariances"] = {name: parts[name].covariance for name in self.pass_covariances}
        return Statistics(**merged, binning=self.binning, dropped=self.dropped + other.dropped)

    def _require_mergeable(self, other: Statistics) -> None:
        if not isinstance(other, Statistics):
            raise ArgumentError(f"can only merge with Statistics, got {type(other).__name__}")
        if (self.width, self.height) != (other.width, other.height):
            raise ArgumentError(f"cannot merge {self.width}x{self.height} with {other.width}x{other.height}")
        if lopsided := sorted((set(self._contents()) ^ set(other._contents())) - {"batches", "motion"}):
            raise ArgumentError(f"cannot merge: only one side has {', '.join(lopsided)}")
        if self.binning != other.binning:
            raise ArgumentError(f"cannot merge histograms of {self.binning} and {other.binning}")

    def _unbatched(self) -> tuple[Array, Array]:
        """Two float64 sums that add when merging: of the single samples' squared weights, and of the batches."""
        xp = namespace(self.device)
        squares = self.squared_weights.astype(xp.float64)
        if self.batches is None:
            return squares, self.count.astype(xp.float64)
        return squares * self.batches / xp.where(self.count > 0, self.count, 1), self.batches.astype(xp.float64)

    def _sampled(self, name: str) -> Array:
        """An array as float64 (H, W, channels), with 0 wherever nothing was sampled."""
        xp = namespace(self.device)
        array = getattr(self, name).reshape(self.height, self.width, -1)
        return xp.where((self.count > 0)[..., None], array, 0).astype(xp.float64)

    def _arrays(self) -> dict[str, Array]:
        """Those of the table of planes, so not the passes."""
        return {name: array for name in planes.channels() if (array := getattr(self, name)) is not None}

    def _all_arrays(self) -> list[Array]:
        return [*self._arrays().values(), *self.passes.values(), *self.pass_covariances.values()]

    def _contents(self) -> list[str]:
        return [*self._arrays(), *(f"{name}[{key!r}]" for name in _OF_PASSES for key in getattr(self, name))]

    def _map(self, change: Callable[[Array], Array]) -> Statistics:
        changed: dict[str, Any] = {name: change(array) for name, array in self._arrays().items()}
        for name in _OF_PASSES:
            changed[name] = {key: change(array) for key, array in getattr(self, name).items()}
        return replace(self, **changed)

    def _beauty(self) -> Statistics:
        """Without the passes and the motion, which no method reads."""
        return self._changed(motion=None, passes={}, pass_covariances={})

    def _color(self) -> Statistics:
        """Only what a method reads: the beauty without its alpha."""
        return self._beauty()._changed(alpha=None, alpha_variance=None, batches=None)

    def _changed(self, **fields: Any) -> Statistics:
        """`replace` without its checks, during which a GPU would stand idle. They must be sure to pass."""
        changed = copy(self)
        vars(changed).update(fields)
        return changed

    def _pass(self, name: str) -> Statistics:
        """One pass as the colour of statistics of its own, without guides."""
        mean, covariance = self.passes[name], self.pass_covariances.get(name)
        return Statistics(self.count, mean, covariance, squared_weights=self.squared_weights, batches=self.batches)


# `dataclasses.replace` passes on every argument as the instance has it, which shows the copy what was left as it was.
Statistics._original = property(lambda stats: stats)  # type: ignore[attr-defined]


def _beside(mean: Array, name: str, value: Any, channels: tuple[int, ...]) -> Array:
    """A caller's array as float32, if it suits the mean."""
    array, shape, device = adopt(value, name), mean.shape[:2] + channels, device_of(mean)
    if array.shape != shape:
        raise ArgumentError(f"{name} must have shape {shape}, got {array.shape}")
    if array.dtype.kind not in "fiu":
        raise ArgumentError(f"{name} must hold real numbers, got {array.dtype}")
    if device_of(array) != device:
        raise ArgumentError(f"{name} is on the {device_of(array)} device, but mean is on the {device} device")
    return move(array, device)


def _recounted(name: str, original: Statistics, count: Array) -> Array:
    """An array that grows with the count, for another count. Pixels that had no samples get unit weights."""
    if count.shape != original.count.shape:
        raise ArgumentError(f"{name} must have shape {count.shape}, got {original.count.shape}")
    device, (sampled, growth) = device_of(count), _growth(original, count)
    with np.errstate(invalid="ignore"):
        return namespace(device).where(sampled, move(getattr(original, name), device) * growth, count)


def _rebinned(original: Statistics, count: Array) -> Array:
    """The histogram, for another count. Pixels that had no samples keep theirs."""
    with np.errstate(all="ignore"):
        return original.histogram * _growth(original, count)[1][..., None, None]


def _growth(original: Statistics, count: Array) -> tuple[Array, Array]:
    """Which pixels had samples, and how many times their count the new one is. That is 1 for the others."""
    device = device_of(count)
    xp, before = namespace(device), move(original.count, device)
    sampled = (before > 0) & xp.isfinite(before)
    with np.errstate(invalid="ignore"):
        return sampled, xp.where(sampled, count / xp.where(sampled, before, 1), 1)


def _freedom(xp: Any, count: Array, squared_weights: Array) -> Array:
    """What a sum of squared deviations is divided by: n - 1 for unit weights, and 0 for a single sample."""
    count = count.astype(xp.float64)
    freedom = count - squared_weights / xp.where(count > 0, count, 1)
    return xp.where(freedom > SINGLE_SAMPLE * count, freedom, 0)[..., None]
