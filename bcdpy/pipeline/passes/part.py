"""Denoises one pass, doing no more work than it needs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bcdpy.core.arrays import Array
from bcdpy.core.metering import Metering
from bcdpy.core.passes import OCCLUSION, SHADOW_CATCHER, Part, Passes
from bcdpy.core.progress import Report
from bcdpy.core.regions import Region
from bcdpy.pipeline.constants import LARGEST_PART
from bcdpy.pipeline.passes.leftover import FLOAT_ROUNDING
from bcdpy.pipeline.runner import Planes, Runner
from bcdpy.pipeline.settings import Settings
from bcdpy.runtime.arrays import device_of, move, namespace
from bcdpy.statistics import Statistics

_BLACK = 1e-6  # in exposed units. Cycles leaves less than this, by rounding, in a pass that has no light.
_SURROUND = 32  # pixels around a pass's light that are denoised with it. The rest becomes black.
_SPECK = 1.001  # times all four neighbours, or as far below them
_FAINT, _SAMPLE_STEP = 0.1, 4  # A pass with less than this share of the light, in every so many pixels, is faint.
_LEAST_DEVIATION = 1e-4  # of a pixel's colour


def error_plane(settings: Settings) -> str:
    """The plane that says most of a result's error."""
    return "error" if settings.learned else "noise"


def deviation_of(planes: Planes, noisy: Array, exposure: float) -> Array:
    """From the refiner's error. The filter alone has the noise, and its change shows what that missed."""
    xp, image = namespace(device_of(noisy)), planes["image"][..., :3]
    with np.errstate(all="ignore"):
        squared = planes["error"] if "error" in planes else planes["noise"] + (image - noisy) ** 2
        deviation = xp.sqrt(_brightness(squared)) + _LEAST_DEVIATION * _brightness(abs(image))
        return xp.fmin(deviation * exposure, LARGEST_PART)[..., None]


class PartDenoiser:
    """Lends the beauty's guides and exposure to its parts. `colors` and `windows` are those of `run_passes`."""

    def __init__(
        self, stats: Statistics, settings: Settings, metering: Metering, colors: Passes, windows: Mapping[str, Region]
    ) -> None:
        # The balance makes up for most of what the fast filter loses, and for a faint pass, of what preview does.
        self._settings = replace(settings, quality="fast") if settings.quality == "default" else settings
        self._stats, self._guided = stats, stats._color()
        self.runner, self.metering, self.colors = Runner(self._settings), metering, colors
        self._windows = windows

    def of_pass(self, name: str, in_beauty: bool, report: Report) -> Part:
        """One that is not in the beauty has its own exposure."""
        stats = self._guided._changed(mean=self._stats.passes[name], covariance=self._stats.pass_covariances.get(name))
        xp, room = namespace(stats.device), None
        if name in self.colors:
            color = xp.nan_to_num(self.colors[name])
            stats, room = replace(stats, albedo=color.clip(0, 1), albedo_variance=None), _room_of(stats.mean, color)
        elif name == SHADOW_CATCHER or (OCCLUSION.fullmatch(name) and not in_beauty):  # They show no texture.
            stats = replace(stats, albedo=None, albedo_variance=None)
        if name in self._windows:
            window = self._windows[name]
            room = _placed(
                _unlimited(stats.mean[window.slices]) if room is None else room[window.slices], window, stats
            )
        return self._denoise(stats, self.metering if in_beauty else None, room, report)

    def of_leftover(self, light: Array, sign: int, report: Report) -> Part:
        """A background must not spread to pixels that have none, where the passes add up without it."""
        stats = replace(self._guided, mean=light, covariance=None)
        room = namespace(stats.device).where(light != 0, _unlimited(light), 0) if sign < 0 else None
        return self._denoise(stats, self.metering, room, report)._replace(sign=sign)

    def _denoise(self, stats: Statistics, like: Metering | None, room: Array | None, report: Report) -> Part:
        """`room` is the largest size that each value may have."""
        area = _lit_area(stats.mean, _BLACK / like.exposure if like else 0, self._settings.wrap)
        if area is None or not _may_be_noisy(lit := stats.crop(**area._asdict())):
            return Part(stats.mean.copy(), None)
        errors = [error_plane(self._settings)] if like else []
        settings = self._settings
        if like and settings.learned and _share(lit.mean, self._stats.mean[area.slices]) < _FAINT:
            settings = replace(settings, quality="preview")
        planes = self.runner.run(settings.for_color, lit, ["image", *errors], report, like)
        xp = namespace(stats.device)
        image = _placed(xp.maximum(planes["image"], xp.fmin(lit.mean, 0).min()), area, stats)
        if room is not None:
            image = xp.where(room > 0, xp.minimum(xp.maximum(image, -room), room), 0)
        if not (like and planes[errors[0]].any()):
            return Part(image, None)
        return Part(image, _placed(deviation_of(planes, lit.mean, like.exposure), area, stats))


def _share(part: Array, whole: Array) -> float:
    """The mean over the pixels where the part has light."""
    xp = namespace(device_of(part))
    with np.errstate(all="ignore"):
        shares = abs(part[::_SAMPLE_STEP, ::_SAMPLE_STEP] / whole[::_SAMPLE_STEP, ::_SAMPLE_STEP])
        known = shares > 0
        return float(xp.where(known, xp.fmin(shares, 1), 0).sum() / known.sum())


def _room_of(light: Array, color: Array) -> Array:
    """The light at the largest ratio that the pass had. More, spread onto a dark colour, would be a firefly in it."""
    xp = namespace(device_of(light))
    with np.errstate(all="ignore"):
        ratio = abs(light / color)
        return abs(color) * (xp.where(xp.isfinite(ratio), ratio, 0).max() * (1 + FLOAT_ROUNDING))


def _unlimited(like: Array) -> Array:
    return namespace(device_of(like)).full_like(like, np.inf)


def _brightness(image: Array) -> Array:
    return image[..., 0] + image[..., 1] + image[..., 2]


def _lit_area(mean: Array, black: float, wrap: bool) -> Region | None:
    lit = ~(abs(mean) <= black)  # NaN needs repair.
    xp, (height, width) = namespace(device_of(mean)), mean.shape[:2]
    lines = move(xp.concatenate([lit.reshape(height, -1).any(1), lit.any(0).ravel()]), "cpu", bool)
    rows = np.flatnonzero(lines[:height])
    if not rows.size:
        return None
    columns = np.array([0, width]) if wrap else np.flatnonzero(lines[height:]) // 3
    # The corner is on a grid, so that the filter's own stays in place while a light moves.
    left, top = (max(int(each[0]) - _SURROUND, 0) // _SURROUND * _SURROUND for each in (columns, rows))
    right, bottom = min(int(columns[-1]) + 1 + _SURROUND, width), min(int(rows[-1]) + 1 + _SURROUND, height)
    return Region(left, top, right - left, bottom - top)


def _may_be_noisy(stats: Statistics) -> bool:
    """Without a variance, noise shows as specks. A flat background or a lamp, with their soft edges, has none."""
    if stats.covariance is not None or min(stats.width, stats.height) < 3:
        return True
    middle = stats.height // 2 - 1
    rows = move(stats.mean[middle : middle + 3], "cpu")  # They usually settle it.
    return _has_specks(rows) or _has_specks(stats.mean)


def _has_specks(image: Array) -> bool:
    xp = namespace(device_of(image))
    with np.errstate(all="ignore"):
        grey = _brightness(abs(image))
        own, (up, down, left, right) = (
            grey[1:-1, 1:-1],
            (grey[:-2, 1:-1], grey[2:, 1:-1], grey[1:-1, :-2], grey[1:-1, 2:]),
        )
        most = xp.maximum(xp.maximum(up, down), xp.maximum(left, right))
        least = xp.minimum(xp.minimum(up, down), xp.minimum(left, right))
        return bool(((own > _SPECK * most) | (own * _SPECK < least)).any() or not xp.isfinite(grey).all())


def _placed(piece: Array, area: Region, stats: Statistics) -> Array:
    if piece.shape[:2] == stats.count.shape:
        return piece
    whole = namespace(stats.device).zeros((*stats.count.shape, piece.shape[2]), np.float32)
    whole[area.slices] = piece
    return whole
