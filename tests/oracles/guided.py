"""The guided method as a slow float64 NumPy model: its exact definition, with the constants of bcdpy/tuning.py.

Images are (height, width, channels). A covariance has six channels: rr, gg, bb, gb, rb, rg.
Input is assumed finite, with samples in every pixel and at least 24 pixels a side.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from bcdpy.tuning import QUALITIES, RETURN_BOX, STAGES

SYMMETRIC = [0, 5, 4, 5, 1, 3, 4, 3, 2]


class Level(NamedTuple):
    """One scale. Each `noise` is the (co)variance of the pixel's mean, not of one sample."""

    color: np.ndarray
    noise: np.ndarray
    albedo: np.ndarray
    albedo_noise: np.ndarray
    normal: np.ndarray
    normal_noise: np.ndarray


def denoise(stats, quality="default"):
    tuning = QUALITIES[quality]
    level = level_of(stats)
    exposure, ceiling = meter(level)
    level = level._replace(color=level.color * exposure, noise=level.noise * exposure**2)
    block = tuning.grid.step * 2 ** (tuning.scales - 1)
    padding = ((0, -stats.height % block), (0, -stats.width % block), (0, 0))
    level = Level(*(np.pad(image, padding, "reflect") for image in level))

    color, noise = tame_fireflies(*tame_fireflies(level.color, level.noise))
    share = 1 / np.maximum(abs(color).max(2, keepdims=True) / ceiling, 1)  # the rest bypasses the filter
    pyramid = [level._replace(color=color * share, noise=noise * share**2)]
    for _ in range(tuning.scales - 1):
        pyramid.append(Level(*(halve(image) / (4 if i % 2 else 1) for i, image in enumerate(pyramid[-1]))))

    result = None
    for scale in reversed(pyramid):
        pilot, variance = collaborate(scale, tuning.grid, tuning.first)
        estimate, _ = collaborate(scale, tuning.grid, tuning.second, pilot, variance)
        result = estimate if result is None else merge(estimate, result, variance)
    return return_energy(result + color * (1 - share), level.color - color)[: stats.height, : stats.width] / exposure


def level_of(stats):
    of_mean = (stats.squared_weights / stats.count.astype(float) ** 2)[..., None]
    images = stats.mean, stats.covariance, stats.albedo, stats.albedo_variance, stats.normal, stats.normal_variance
    images = (np.zeros(stats.mean.shape) if image is None else image.astype(float) for image in images)
    return Level(*(image * of_mean if i % 2 else image for i, image in enumerate(images)))


def meter(level):
    """The factor that puts the median noisy pixel at 0.25, and the brightest value that is filtered after it."""
    brightness = abs(level.color).mean(2)
    noisy = (level.noise[..., :3].sum(2) > 1e-6 * brightness**2) & (brightness > 0)
    median, bright = np.percentile(brightness[noisy], (50, 90)) if noisy.any() else (0.25, 0.25)
    return 0.25 / median, max(100, 4 * bright / median)


def tame_fireflies(color, noise):
    """Pull in a pixel far noisier than its neighbours, unless its own samples agree that it is bright."""
    sigma = np.sqrt(noise[..., :3].sum(2, keepdims=True).clip(0) + 1e-12)
    around = (ndimage.correlate(sigma, np.ones((7, 7, 1)), mode="mirror") - sigma).clip(0) / 48
    median = ndimage.median_filter(color, (3, 3, 1), mode="mirror")
    excess = sigma / (around + 1e-3 * abs(median.mean(2, keepdims=True)) + 1e-5)
    significance = ((color - median) ** 2).sum(2, keepdims=True) / sigma**2
    keep = np.where(significance < STAGES.firefly_significance, np.minimum(STAGES.firefly_excess / excess, 1), 1)
    return median + keep * (color - median), noise * keep**2


def collaborate(level, grid, tuning, pilot=None, pilot_variance=None):
    """Denoise one group for each block of pixels. Returns the colour and the group-averaged variance."""
    height, width, _ = level.color.shape
    search, step = grid.search, grid.step
    dy, dx = (axis.ravel() for axis in np.mgrid[-search : search + 1, -search : search + 1])
    near = np.flatnonzero((abs(dy) <= grid.spread) & (abs(dx) <= grid.spread))
    views = Level(*(windows(image, grid) for image in level))
    if pilot is None:
        looks = views.color, views.noise[..., :3]
    else:
        tolerance = tuning.pilot_noise_tolerance * pilot_variance + tuning.pilot_color_tolerance * (pilot**2 + 1e-3)
        looks = windows(pilot, grid), windows(tolerance, grid)

    total = np.zeros((height + 2 * search, width + 2 * search, 7))
    columns = np.arange(1, width, step)[:, None]
    for row, y in enumerate(range(1, height, step)):
        window = Level(*(view[row] for view in views))
        energy = measure_energy(window, looks[0][row], looks[1][row], tuning)
        inside = (y + dy >= 0) & (y + dy < height) & (columns + dx >= 0) & (columns + dx < width)
        weight = np.exp(-np.minimum(energy + tuning.falloff * (dy**2 + dx**2), 40)) * inside
        weight /= weight.sum(1, keepdims=True)

        colors, variance = estimate_group(window, weight, tuning, None if pilot is None else looks[0][row], near)
        vote = np.exp(-np.minimum(tuning.vote_rate * energy, 25) - tuning.vote_falloff * (dy**2 + dx**2)) * inside
        for index, candidate in enumerate(near):
            values = np.concatenate([colors[:, index], variance, np.ones_like(variance[..., :1])], -1)
            values *= vote[:, candidate, None, None] / (variance.sum(2, keepdims=True) + tuning.vote_floor)
            values *= tuning.off_center ** np.array([2, 1, 2, 1, 0, 1, 2, 1, 2])[:, None]
            for position in range(9):
                top, left = y - 1 + search + dy[candidate] + position // 3, search + dx[candidate] + position % 3
                total[top, left : left + width : step] += values[:, position]
    own = np.concatenate([level.color, level.noise[..., :3], np.ones((height, width, 1))], 2)
    own *= tuning.input_vote / (level.noise[..., :3].sum(2, keepdims=True) + tuning.vote_floor)
    total = total[search:-search, search:-search] + own
    return total[..., :3] / total[..., 6:], total[..., 3:6] / total[..., 6:]


def measure_energy(window, color, tolerance, tuning):
    albedo = guide_distance(window.albedo, window.albedo_noise, tuning.guide_floor)
    normal = guide_distance(window.normal, window.normal_noise, tuning.guide_floor)
    # A much noisier patch, such as a light's edge, passes every other test and would flood the group.
    loudness = np.log(patches(window.noise[..., :3]).sum((2, 3)) + 1e-2)
    return (
        tuning.color_rate * (distance(color, tolerance + 5e-9) - tuning.color_slack).clip(0)
        + tuning.albedo_rate * (albedo - tuning.albedo_slack).clip(0)
        + tuning.normal_rate * (normal - tuning.normal_slack).clip(0)
        + (loudness - seed_of(loudness) - tuning.loudness_slack).clip(0)
    )


def estimate_group(window, weight, tuning, pilot, near):
    """The Bayesian estimate of the `near` patches of each group, and the group's variance per patch position."""
    members = 1 / (weight**2).sum(1)
    noise = np.einsum("gi,gikc->gkc", weight, patches(window.noise))
    fit = regress_on_guides(window, weight, noise, members, tuning)

    def centered(image):
        vectors = patches(image - fit).reshape(len(weight), -1, 27)
        mean = weight[:, None] @ vectors
        return mean, vectors - mean

    mean, residuals = centered(window.color)
    signal = residuals if pilot is None else centered(pilot)[1]
    prior = (signal * weight[..., None]).swapaxes(1, 2) @ signal
    if pilot is None:
        prior /= np.maximum(1 - 1 / members, 0.05)[:, None, None]

    variance = noise[..., :3]
    floor = tuning.isotropic_noise * variance.mean(2, keepdims=True) + 1e-9
    floor = floor + 1e-4 * (variance + prior.diagonal(0, 1, 2).reshape(-1, 9, 3))
    # Any square root serves. Half-float input can be slightly indefinite: hence the second floor.
    values, axes = np.linalg.eigh(noise[..., SYMMETRIC].reshape(-1, 9, 3, 3) + floor[..., None] * np.eye(3))
    blocks = axes * np.sqrt(np.maximum(values, floor.min(2, keepdims=True)))[..., None, :]
    color_noise, whiten = block_diagonal(blocks), block_diagonal(np.linalg.inv(blocks))

    threshold = tuning.threshold * (1 + tuning.threshold_growth * np.sqrt(27 / members)) ** 2
    identity = np.eye(27)
    gain = identity - np.linalg.inv(whiten @ prior @ whiten.swapaxes(1, 2) / threshold[:, None, None] + identity)
    for _ in range(tuning.sharpenings):
        gain = gain @ gain @ (3 * identity - 2 * gain)
    estimate = mean + residuals[:, near] @ (color_noise @ gain @ whiten).swapaxes(1, 2)
    return estimate.reshape(len(weight), -1, 9, 3) + patches(fit)[:, near], variance


def regress_on_guides(window, weight, noise, members, tuning):
    """The part of the window's colour that position, albedo and normal explain (zero mean)."""
    groups, width = window.color.shape[:2]
    position = np.mgrid[:width, :width].reshape(2, -1).T / 6
    share = np.pad(weight.reshape(groups, width - 2, width - 2), ((0, 0), (1, 1), (1, 1)))
    share = ndimage.correlate(share, np.full((1, 3, 3), 1 / 9), mode="constant").reshape(groups, 1, -1)
    color, albedo, albedo_noise, normal, normal_noise = (
        image.reshape(groups, -1, 3) for image in (window.color, *window[2:])
    )
    features = np.concatenate([np.broadcast_to(position, (groups, *position.shape)), albedo, normal], 2)
    features = features - share @ features
    mean = share @ color
    relative_noise = (noise[..., :3].mean((1, 2)) / ((mean**2).mean((1, 2)) + 1e-5) / members).clip(0, 10)
    ridge = relative_noise[:, None] * np.repeat(
        (tuning.position_ridge, tuning.albedo_ridge, tuning.normal_ridge), (2, 3, 3)
    )
    ridge[:, 2:5] += tuning.albedo_noise_ridge * (share @ albedo_noise).mean(2)
    ridge[:, 5:8] += tuning.normal_noise_ridge * (share @ normal_noise).mean(2)
    weighted = features.swapaxes(1, 2) * share
    gram = weighted @ features
    gram += (ridge + 1e-6 + 1e-4 * gram.diagonal(0, 1, 2))[..., None] * np.eye(8)
    return (features @ np.linalg.solve(gram, weighted @ (color - mean))).reshape(window.color.shape)


def merge(fine, coarse, variance):
    """Move the fine result's low frequencies toward the coarse one, by no more than noise explains."""
    difference = coarse - halve(fine)
    expected = halve(variance).mean(2, keepdims=True) / 4 + 1e-9
    surprise = box((difference**2).mean(2, keepdims=True) / expected, 3)
    step = STAGES.merge_gain * difference / (1 + STAGES.merge_doubt * surprise)
    step = ndimage.zoom(step, (2, 2, 1), order=1, mode="nearest", grid_mode=True)
    by_noise = STAGES.merge_noise_limit * np.sqrt(variance.clip(0) + 1e-9)
    limit = 1 / (1 / by_noise + 1 / (STAGES.merge_color_limit * (abs(fine) + 1e-3)))
    return fine + step / np.sqrt(1 + (step / limit) ** 2)


def return_energy(image, removed):
    """Spread what tame_fireflies removed over the surroundings, as a smooth gain."""
    removed = np.minimum(removed, STAGES.return_limit * box(abs(image), 3))
    removed, kept = (box(box(light, RETURN_BOX), RETURN_BOX) for light in (removed, abs(image)))
    return image * (1 + (removed / (kept + 1e-4)).clip(0, STAGES.return_gain))


def distance(values, variance):
    values, variance = patches(values), patches(variance)
    return ((values - seed_of(values)) ** 2 / (variance + seed_of(variance))).mean((2, 3))


def guide_distance(values, variance, floor):
    values, variance = patches(values), patches(variance.sum(-1, keepdims=True))[..., 0]
    return (((values - seed_of(values)) ** 2).sum(3) / (variance + seed_of(variance) + floor)).mean(2)


def seed_of(candidates):
    return candidates[:, [candidates.shape[1] // 2]]


def windows(image, grid):
    """(seed row, seed column, window row, window column, channels), edges repeated."""
    padded, side = np.pad(image, ((grid.search,) * 2, (grid.search,) * 2, (0, 0)), "edge"), 2 * grid.search + 3
    return np.moveaxis(sliding_window_view(padded, (side, side), (0, 1))[:: grid.step, :: grid.step], 2, -1)


def patches(window):
    """(groups, candidates, 9, channels) from (groups, window row, window column, channels)."""
    view = np.moveaxis(sliding_window_view(window, (3, 3), (1, 2)), 3, -1)
    return view.reshape(len(window), -1, 9, window.shape[3])


def block_diagonal(blocks):
    return np.einsum("gkab,kl->gkalb", blocks, np.eye(9)).reshape(-1, 27, 27)


def halve(image):
    return (image[::2, ::2] + image[1::2, ::2] + image[::2, 1::2] + image[1::2, 1::2]) / 4


def box(image, size):
    """The mean over a size x size square, counting only pixels inside the image."""

    def total(values):
        for axis in (0, 1):
            values = ndimage.correlate1d(values, np.ones(size), axis, mode="constant")
        return values

    return total(image) / total(np.ones_like(image[..., :1]))
