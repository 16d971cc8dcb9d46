"""Turning a source's channels into `Statistics`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bcdpy.core import planes as table
from bcdpy.core.arrays import Array
from bcdpy.core.passes import Passes
from bcdpy.core.regions import Region
from bcdpy.errors import FileError
from bcdpy.io import exr, images, xyz
from bcdpy.io.layers import Plane
from bcdpy.io.source import Source
from bcdpy.io.variance_check import Mismatch, find_mismatch
from bcdpy.runtime.arrays import namespace
from bcdpy.statistics import Statistics

# Between the colour channels' noise, where a file does not say: a path's brightness varies more than its hue.
CORRELATION = 0.9
# Stands in for an unknown count beside the variance of the mean. It cancels out of the noise.
_NOMINAL_SPP = 64


def read_files(sources: list[Source]) -> dict[str, list[exr.Part]]:
    return {path: images.read(path) for path in dict.fromkeys(path for source in sources for path in source.files)}


def load(
    source: Source, files: Mapping[str, list[exr.Part]], device: str = "cpu", histograms: bool = True
) -> Statistics:
    """The statistics of a source, interleaved on `device`. `files` are those of `read_files`."""
    xp = namespace(device)
    for name, colors in [(source.name, source.planes["mean"]), *((n, each.mean) for n, each in source.passes.items())]:
        if any(files[plane.path][plane.part].channels[plane.channel].pixels.dtype.kind == "u" for plane in colors):
            raise FileError(f'{source.path}: "{name}" holds integers, such as IDs, not colour')

    def planes(key: str) -> list[Array]:
        return _planes(source, files, source.planes[key], device)

    def triple(key: str) -> list[Array]:
        return (planes(key) * 3)[:3]

    arrays: dict[str, Any] = {}
    with np.errstate(all="ignore"):  # NaN and Inf go through to the denoiser, which fills them and says so.
        for key, channels in table.shapes().items():
            if key in source.planes and key not in ("count", "histogram"):
                stored = triple(key) if channels == (3,) else planes(key)
                arrays[key] = xp.stack(stored, axis=-1) if channels else stored[0]
        for key in (plane.name for plane in table.TABLE if plane.clamped and plane.name in arrays):
            if not (source.ours and source.planes[key][0] in source.spent):  # Cycles puts emission in its albedo.
                arrays[key] = xp.where(xp.isinf(arrays[key]), arrays[key], arrays[key].clip(0, 1))

        if source.motion_signs and "motion" in arrays:
            arrays["motion"] *= xp.asarray(source.motion_signs, np.float32)
            if not arrays["motion"].any():  # A renderer that cannot give vectors may still write their layer.
                del arrays["motion"]

        shape = source.window.height, source.window.width
        if "count" in source.planes:
            count = planes("count")[0] * source.spp if source.spp else planes("count")[0]
        else:
            count = xp.full(shape, source.spp or (_NOMINAL_SPP if "variance" in source.planes else 1), np.float32)

        if "variance" in source.planes:
            variance = triple("variance")
            if source.variance_kind == "mean":
                variance = [each * count for each in variance]
            elif source.variance_kind == "moment":
                means = triple("first_moment" if "first_moment" in source.planes else "mean")
                unbias = count / xp.maximum(count - 1, 1)
                variance = [xp.maximum(m2 - m * m, 0) * unbias for m2, m in zip(variance, means, strict=True)]
            if source.rgb_from_xyz:
                variance = xyz.variance_in_rgb(xp, variance, source.rgb_from_xyz)
            if len(source.planes["mean"]) == 1:
                covariance = [variance[1]] * 6
            elif "cross" in source.planes and source.variance_kind == "sample":
                covariance = variance + planes("cross")
            else:
                covariance = _correlated(xp, variance)
            arrays["covariance"] = xp.stack(covariance, axis=-1)
            if source.batches:
                arrays["batches"] = xp.full(shape, source.batches, np.float32)
                arrays["squared_weights"] = count * count / source.batches
            if source.variance_has_gaps:  # One effective sample measures no noise, so there it is estimated.
                unmeasured = ~arrays["covariance"].any(axis=-1) & arrays["mean"].any(axis=-1)
                arrays["squared_weights"] = xp.where(unmeasured, count * count, count)

        arrays["passes"], arrays["pass_covariances"] = _load_passes(source, files, count, device)

    if histograms and "histogram" in source.planes:
        arrays["histogram"] = _interleave(xp, planes("histogram")).reshape(*shape, 3, -1)
    return Statistics(count=count, **arrays, binning=source.binning, dropped=source.dropped)


def load_image(source: Source, files: Mapping[str, list[exr.Part]], planes: Sequence[Plane], device: str) -> Array:
    """Some channels over the source's window, interleaved."""
    return namespace(device).stack(_planes(source, files, planes, device), axis=-1)


def _load_passes(
    source: Source, files: Mapping[str, list[exr.Part]], count: Array, device: str
) -> tuple[Passes, Passes]:
    """Their means as light, never as ratios, and their covariances."""
    xp, means, covariances = namespace(device), {}, {}
    for name, each in source.passes.items():
        means[name] = load_image(source, files, each.mean, device)
        if each.color:
            means[name] *= load_image(source, files, each.color, device)
        if each.covariance:
            covariances[name] = load_image(source, files, each.covariance, device)
        elif each.variance:
            scale = 1 if source.batches else count
            variance = [plane * scale for plane in (_planes(source, files, each.variance, device) * 3)[:3]]
            covariances[name] = xp.stack(_correlated(xp, variance), axis=-1)
    return means, covariances


def _correlated(xp: Any, variance: list[Array]) -> list[Array]:
    red, green, blue = (xp.sqrt(xp.maximum(each, 0)) for each in variance)
    return [*variance, *(CORRELATION * each for each in (green * blue, red * blue, red * green))]


def doubts(source: Source, stats: Statistics, keywords: bool = False) -> list[str]:
    """A warning, if the image contradicts its variance. It names the command's options, or else `keywords`."""
    kind = 'variance_kind="{}"' if keywords else "--variance-kind {}"
    ignore = "ignore_variance=True" if keywords else "--ignore-variance"
    mismatch = find_mismatch(stats)
    if mismatch is Mismatch.ZERO:
        problem = "its variance is 0 where the image is grainy, so that grain may be kept"
        return [f"{problem}. If it is noise and no texture, give {ignore}"]
    sure = "cross" in source.planes  # Such a layout leaves no doubt about the kind.
    if mismatch is Mismatch.REPEATED or (mismatch is Mismatch.TOO_LOW and (sure or source.variance_kind == "mean")):
        problem = "the image is far noisier than its variance says, as when samples repeat under Metropolis"
        return [f"{problem}. If its grain is noise and no texture, give {ignore}"]
    if sure:
        return []
    if mismatch is Mismatch.TOO_LOW and source.variance_kind == "sample":
        problem = "the image is far noisier than its variance says, so much noise may be kept"
        return [f"{problem}. If it is the variance of the mean, give {kind.format('mean')}, and otherwise {ignore}"]
    if mismatch is Mismatch.TOO_LOW and source.variance_kind == "moment":
        problem = "the image is far noisier than its second moment says, so much noise may be kept"
        return [f"{problem}. If that is a variance, give {kind.format('sample')} or {kind.format('mean')}"]
    if mismatch is Mismatch.TOO_HIGH and source.variance_kind == "mean":
        problem = "the image is far less noisy than its variance says, so detail may be lost"
        return [f"{problem}. If it is the variance of one sample, give {kind.format('sample')}"]
    return []


def _planes(source: Source, files: Mapping[str, list[exr.Part]], planes: Sequence[Plane], device: str) -> list[Array]:
    return [namespace(device).asarray(_pixels(source, files, each)).astype(np.float32, copy=False) for each in planes]


def _pixels(source: Source, files: Mapping[str, list[exr.Part]], plane: Plane) -> np.ndarray:
    """A channel over the source's window. Another part may have another window, outside which it is 0."""
    part = files[plane.path][plane.part]
    pixels, have, want = part.channels[plane.channel].pixels, part.window, source.window
    if have == want or plane.path != source.path:
        return pixels
    return paste(pixels, have, np.zeros((want.height, want.width), pixels.dtype), want)


def paste(pixels: np.ndarray, have: exr.Window, onto: np.ndarray, want: exr.Window) -> np.ndarray:
    """`onto`, with `pixels` in place where their windows overlap."""
    onto[shared(have, want).slices] = pixels[shared(want, have).slices]
    return onto


def shared(other: exr.Window, own: exr.Window) -> Region:
    """The pixels of `own` that `other` has too, counted from its corner. It may be empty."""
    left, right = max(other.x, own.x), min(other.x + other.width, own.x + own.width)
    top, bottom = max(other.y, own.y), min(other.y + other.height, own.y + own.height)
    if left < right and top < bottom:
        return Region(left - own.x, top - own.y, right - left, bottom - top)
    return Region(0, 0, 0, 0)


def _interleave(xp: Any, planes: list[Array]) -> Array:
    """`stack` along a last axis. The CPU goes in bands, or sixty planes would each sweep the whole result."""
    if xp is not np:
        return xp.stack(planes, axis=-1)
    height, width = planes[0].shape
    result = np.empty((height, width, len(planes)), np.float32)
    rows = max(1, 4096 // width)
    for top in range(0, height, rows):
        result[top : top + rows] = np.array([plane[top : top + rows] for plane in planes]).transpose(1, 2, 0)
    return result
