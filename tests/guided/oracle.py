"""The guided method as a slow float64 NumPy model: its exact definition, with the product's constants.

Each stage of bcdpy/guided/backend.py is here, with the same name, inputs and outputs.
Input is assumed finite, with samples in every pixel and at least 24 pixels a side.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from bcdpy.core.level import Level
from bcdpy.guided import constants as c
from bcdpy.guided.tuning import QUALITIES, UNGUIDED
from bcdpy.statistics import TWO_SAMPLES
from tests.runtime.oracle import box, local_ratio

SYMMETRIC = [0, 5, 4, 5, 1, 3, 4, 3, 2]


def denoise(stats, quality="default"):
    tuning = (UNGUIDED if stats.albedo is None and stats.normal is None else QUALITIES)[quality]
    stages = tuning.stages
    exposure, ceiling = meter(expose(stats, 1, stats.height, stats.width))
    tunings = [tuning] + [tuning.coarser] * (tuning.scales - 1)
    block = np.lcm.reduce([each.step << scale for scale, both in enumerate(tunings) for each in both[1:3]])
    level = expose(stats, exposure, stats.height + -stats.height % block, stats.width + -stats.width % block)

    color, noise, aside = tame_fireflies(level, ceiling, stages)
    pyramid = [Level(color, noise, clean_guides(level.guides, stages))]
    for _ in range(tuning.scales - 1):
        pyramid.append(halve(pyramid[-1]))

    result = None
    for level, (_, first, second, *_) in zip(reversed(pyramid), reversed(tunings), strict=True):
        pilot = collaborate(level, None, first)
        estimate = collaborate(level._replace(color=shrink(level, pilot, stages)), pilot, second)
        result = estimate if result is None else merge(estimate, result, pilot, stages)
    return unexpose(stats, return_energy(*weigh_light(result, level, aside, stages), stages), exposure)


def expose(stats, exposure, height, width):
    def plane(name):
        image = getattr(stats, name)
        channels = 6 if name == "covariance" else 3
        return np.zeros((*stats.count.shape, channels)) if image is None else image.astype(float)

    of_mean = (stats.squared_weights / stats.count.astype(float) ** 2)[..., None]
    color = (plane("mean") * exposure).clip(-c.LARGEST_COLOR, c.LARGEST_COLOR)
    noise = plane("covariance") * of_mean * exposure**2
    variance = noise[..., :3].clip(0, c.LARGEST_COLOR**2)
    limit = np.sqrt(variance[..., [1, 0, 0]] * variance[..., [2, 2, 1]])
    guides = []
    for name in ("albedo", "normal"):
        guides.append(plane(name).clip(-c.LARGEST_GUIDE, c.LARGEST_GUIDE))
        guides.append((total(plane(f"{name}_variance").clip(0)) * of_mean).clip(0, c.LARGEST_GUIDE**2))
    images = color, joined(variance, noise[..., 3:].clip(-limit, limit)), joined(*guides)
    padding = ((0, height - stats.height), (0, width - stats.width), (0, 0))
    return Level(*(np.pad(image, padding, "reflect") for image in images))


def count_batches(stats, height, width):
    batches = stats.count.astype(float) ** 2 / stats.squared_weights
    batches = np.where((batches * TWO_SAMPLES >= 1) & (stats.covariance is not None), batches, 1)
    return np.pad(batches, ((0, height - stats.height), (0, width - stats.width)), "reflect")[..., None]


def meter(level):
    """The factor that puts the median noisy pixel at 0.25, and the brightest value that is filtered after it."""
    brightness = abs(level.color).mean(2)
    noisy = (level.noise[..., :3].sum(2) > 1e-6 * brightness**2) & (brightness > 0)
    median, bright = np.percentile(brightness[noisy], (50, 90)) if noisy.any() else (0.25, 0.25)
    return 0.25 / median, max(100, 4 * bright / median)


def tame_fireflies(level, ceiling, tuning):
    """Pull in a pixel far noisier than its neighbours, unless its own samples agree that it is bright."""
    color, noise, _ = level
    sigma = np.sqrt(total(noise[..., :3]).clip(0) + c.TINY)
    window = np.ones((c.FIREFLY_SIDE, c.FIREFLY_SIDE, 1))
    around = (ndimage.correlate(sigma, window, mode="mirror") - sigma).clip(0) / (window.size - 1)
    median = ndimage.median_filter(color, (3, 3, 1), mode="mirror")
    excess = sigma / (around + c.FIREFLY_RELATIVE_FLOOR * abs(median.mean(2, keepdims=True)) + c.FIREFLY_FLOOR)
    significance = total((color - median) ** 2) / sigma**2
    keep = np.where(significance < tuning.firefly_significance, np.minimum(tuning.firefly_excess / excess, 1), 1)
    tamed = median + keep * (color - median)
    share = 1 / np.maximum(abs(tamed).max(2, keepdims=True) / ceiling, 1)  # the rest bypasses the filter
    return tamed * share, noise * (keep * share) ** 2, joined(tamed * (1 - share), total(color - tamed))


def clean_guides(guides, tuning):
    """Average each pixel's guides with those of its eight neighbours that differ by no more than noise."""
    pooled = [(mean, noise + tuning.guide_pooling * box(noise, 3)) for mean, noise in split(guides)]
    weights = {}
    for dy, dx in ((0, 1), (1, -1), (1, 0), (1, 1)):
        distance = guide_distance(pooled, dy, dx, c.CLEANING_FLOOR)
        weight = np.exp(-tuning.guide_rate * (box(distance, 3) - tuning.guide_slack).clip(0))
        weights[dy, dx] = weight * moved(np.ones_like(weight), dy, dx, "constant")
        weights[-dy, -dx] = moved(weight, -dy, -dx, "constant")

    cleaned = []
    for mean, noise in pooled:
        step = sum(weight * (moved(mean, *to) - mean) for to, weight in weights.items()) / (1 + sum(weights.values()))
        cleaned.append(mean + step / np.sqrt(1 + total(step**2) / (tuning.guide_limit * noise + c.VARIANCE_FLOOR)))
    return joined(cleaned[0], guides[..., 3:4], cleaned[1], guides[..., 7:])


def halve(level):
    (albedo, albedo_noise), (normal, normal_noise) = split(mean2x2(level.guides))
    guides = joined(albedo, albedo_noise / 4, normal, normal_noise / 4)
    return Level(mean2x2(level.color), mean2x2(level.noise) / 4, guides)


def shrink(level, pilot, tuning):
    """Draw each pixel to the pilot by how noisy it is for its group, and give the lost light back as a gain."""
    target, variance = pilot[..., :3], pilot[..., 3:]
    own = tuning.shrink_rate * total(level.noise[..., :3])
    lost = (level.color - target) * own / (own + variance + c.VARIANCE_FLOOR)
    weight = 1 / (1 + tuning.shrink_doubt * np.sqrt(variance))
    light = joined(total(np.where(target < 0, -lost, lost)), total(abs(target)) + c.SHRINK_DARK)
    return level.color - lost + local_ratio(weight * light, c.SHRINK_RADIUS) * target


def collaborate(level, pilot, tuning, report=None):
    """Denoise one group for each block of pixels. The first pass adds the groups' summed variance to the colour."""
    height, width, _ = level.color.shape
    search, step, border = tuning.search, tuning.step, tuning.search + 1
    dy, dx = (axis.ravel() for axis in np.mgrid[-search : search + 1, -search : search + 1])
    near = np.flatnonzero((abs(dy) <= tuning.spread) & (abs(dx) <= tuning.spread))
    views = Level(*(windows(image, tuning) for image in level))
    own_variance = total(level.noise[..., :3])
    own = joined(level.color, own_variance)
    match_color = windows(own if pilot is None else pilot, tuning)

    sums = np.zeros((height + 2 * border, width + 2 * border, 5))
    columns = np.arange(tuning.seed, width, step)[:, None]
    for row, y in enumerate(range(tuning.seed, height, step)):
        window = Level(*(view[row] for view in views))
        energy = measure_energy(window, match_color[row], tuning)
        inside = (y + dy >= 0) & (y + dy < height) & (columns + dx >= 0) & (columns + dx < width)
        weight = np.exp(-np.minimum(energy, c.MOST_ENERGY)) * inside
        weight /= weight.sum(1, keepdims=True)

        signal = None if pilot is None else match_color[row, ..., :3]
        colors, variance = estimate_group(window, weight, tuning, signal, near)
        falloff = tuning.vote_falloff * (dy**2 + dx**2)
        vote = np.exp(-np.minimum(tuning.vote_rate * energy, c.MOST_VOTE_ENERGY) - falloff) * inside
        for index, candidate in enumerate(near):
            values = np.concatenate([colors[:, index], variance, np.ones_like(variance)], -1)
            values *= vote[:, candidate, None, None] / (variance + tuning.vote_floor)
            for position in range(9):
                top = y + search + dy[candidate] + position // 3
                left = tuning.seed + search + dx[candidate] + position % 3
                sums[top, left::step][: len(columns)] += values[:, position]
    own = joined(own, np.ones_like(own_variance))
    sums = sums[border:-border, border:-border] + own * tuning.input_vote / (own_variance + tuning.vote_floor)
    return sums[..., : 4 if pilot is None else 3] / sums[..., 4:]


def measure_energy(window, match_color, tuning):
    color, variance = np.split(patches(match_color), [3], -1)
    _, (normal, normal_noise) = split(patches(window.guides))
    by_color = tuning.color_tolerance * (total(abs(color * seed_of(color))) + c.MATCH_DARK)
    color_distance = total((color - seed_of(color)) ** 2) / (variance + seed_of(variance) + by_color)
    normal_distance = total((normal - seed_of(normal)) ** 2) / (
        normal_noise + seed_of(normal_noise) + tuning.guide_floor
    )
    # A much noisier patch, such as a light's edge, passes every other test and would flood the group.
    patch_variance = variance.sum((2, 3)) + c.PATCH_VARIANCE_FLOOR
    return (
        tuning.color_rate * color_distance.mean((2, 3))
        + tuning.normal_rate * (normal_distance.mean((2, 3)) - tuning.normal_slack).clip(0)
        + (np.log(patch_variance / seed_of(patch_variance)) - tuning.patch_variance_slack).clip(0)
    )


def estimate_group(window, weight, tuning, pilot, near):
    """The Bayesian estimate of the `near` patches of each group, and the group's summed variance per position."""
    members = 1 / (weight**2).sum(1)
    noise = np.einsum("gi,gikc->gkc", weight, patches(window.noise))
    fit, relative_noise = regress_on_guides(window, weight, noise, members, tuning)

    def centered(image):
        vectors = patches(image - fit).reshape(len(weight), -1, 27)
        mean = weight[:, None] @ vectors
        return mean, vectors - mean

    mean, residuals = centered(window.color)
    signal = residuals if pilot is None else centered(pilot)[1]
    prior = (signal * weight[..., None]).swapaxes(1, 2) @ signal
    if pilot is None:
        prior /= np.maximum(1 - 1 / members, c.LEAST_FREEDOM)[:, None, None]

    variance = noise[..., :3]
    floor = tuning.isotropic_noise * variance.mean(2, keepdims=True) + c.VARIANCE_FLOOR
    floor = floor + c.RELATIVE_RIDGE * (variance + prior.diagonal(0, 1, 2).reshape(-1, 9, 3))
    # Any square root serves. Half-float input can be slightly indefinite: hence the second floor.
    values, axes = np.linalg.eigh(noise[..., SYMMETRIC].reshape(-1, 9, 3, 3) + floor[..., None] * np.eye(3))
    blocks = axes * np.sqrt(np.maximum(values, floor.min(2, keepdims=True)))[..., None, :]
    color_noise, whiten = block_diagonal(blocks), block_diagonal(np.linalg.inv(blocks))

    threshold = tuning.threshold * (1 + tuning.threshold_growth * np.sqrt(27 / members)) ** 2
    threshold *= (c.THRESHOLD_NOISE_GAIN * relative_noise + c.THRESHOLD_NOISE_FLOOR) ** tuning.threshold_power
    identity = np.eye(27)
    gain = identity - np.linalg.inv(whiten @ prior @ whiten.swapaxes(1, 2) / threshold[:, None, None] + identity)
    for _ in range(tuning.sharpenings):
        gain = gain @ gain @ (3 * identity - 2 * gain)
    estimate = mean + residuals[:, near] @ (color_noise @ gain @ whiten).swapaxes(1, 2)
    return estimate.reshape(len(weight), -1, 9, 3) + patches(fit)[:, near], total(variance)


def regress_on_guides(window, weight, noise, members, tuning):
    """The part of the window's colour that position, albedo and normal explain (zero mean), and its relative noise."""
    groups, width = window.color.shape[:2]
    position = np.mgrid[:width, :width].reshape(2, -1).T / c.POSITION_UNIT
    share = np.pad(weight.reshape(groups, width - 2, width - 2), ((0, 0), (1, 1), (1, 1)))
    share = ndimage.correlate(share, np.full((1, 3, 3), 1 / 9), mode="constant").reshape(groups, 1, -1)
    color = window.color.reshape(groups, -1, 3)
    (albedo, albedo_noise), (normal, normal_noise) = split(window.guides.reshape(groups, width**2, -1))
    features = np.concatenate([np.broadcast_to(position, (groups, *position.shape)), albedo, normal], 2)
    features = features - share @ features
    mean = share @ color
    relative_noise = noise[..., :3].mean((1, 2)) / ((mean**2).mean((1, 2)) + c.GROUP_DARK)
    ridge = (relative_noise / members).clip(0, c.MOST_DOUBT)[:, None] * np.repeat(
        (tuning.position_ridge, tuning.albedo_ridge, tuning.normal_ridge), (2, 3, 3)
    )
    ridge[:, 2:5] += tuning.albedo_noise_ridge * (share @ albedo_noise)[:, 0] / 3
    ridge[:, 5:8] += tuning.normal_noise_ridge * (share @ normal_noise)[:, 0] / 3
    weighted = features.swapaxes(1, 2) * share
    gram = weighted @ features
    gram += (ridge + c.LEAST_RIDGE + c.RELATIVE_RIDGE * gram.diagonal(0, 1, 2))[..., None] * np.eye(8)
    pull = weighted @ (color - mean)
    proportional = np.eye(3) * mean / (abs(share @ albedo) + c.ALBEDO_FLOOR)
    pull[:, 2:5] += tuning.albedo_prior * ridge[:, 2:5, None] * proportional
    return (features @ np.linalg.solve(gram, pull)).reshape(window.color.shape), relative_noise


def merge(fine, coarse, pilot, tuning):
    """Move the fine result's low frequencies toward the coarse one, by no more than noise explains."""
    difference, variance = coarse - mean2x2(fine), pilot[..., 3:] / 3
    surprise = box((difference**2).mean(2, keepdims=True) / (mean2x2(variance) / 4 + c.VARIANCE_FLOOR), 3)
    step = tuning.merge_gain * difference / (1 + tuning.merge_doubt * surprise)
    step = ndimage.zoom(step, (2, 2, 1), order=1, mode="nearest", grid_mode=True)
    by_noise = tuning.merge_noise_limit * np.sqrt(variance + c.VARIANCE_FLOOR)
    limit = 1 / (1 / by_noise + 1 / (abs(fine) + c.MERGE_DARK))
    return fine + step / np.sqrt(1 + (step / limit) ** 2)


def weigh_light(result, level, aside, tuning):
    whole = np.where(level.color < 0, result, result.clip(0)) + aside[..., :3]
    kept, variance = total(abs(whole)), total(level.noise[..., :3]) + c.TINY
    lost = np.minimum(aside[..., 3:], tuning.return_limit * (kept + c.RETURN_DARK)).clip(None, tuning.return_most)
    claim = variance / (variance + tuning.return_noise * total(abs(level.color)) ** 2)
    return joined(whole, claim), joined(lost, claim * kept + c.RATIO_DARK)


def weigh_loss(refined, first, whole, color, tuning):
    kept, given = total(abs(refined)), total(abs(first))
    returned, claim = given - total(abs(whole[..., :3])), whole[..., 3:] * (refined != color).any(2, keepdims=True)
    claim = claim / (claim + c.SECOND_CLAIM * (1 - claim))
    lost = (given - kept).clip(-returned, returned) - tuning.refiner_loss * claim * kept
    return joined(refined, claim), joined(lost, claim * kept + c.RATIO_DARK)


def return_energy(result, light, tuning):
    """Spread what tame_fireflies removed over the noisy pixels around, as a smooth gain."""
    return result[..., :3] * (1 + result[..., 3:] * local_ratio(light, c.RETURN_RADIUS).clip(0, tuning.return_gain))


def unexpose(stats, image, exposure):
    in_range = abs(stats.mean) * exposure < c.LARGEST_COLOR
    return np.where(in_range, image[: stats.height, : stats.width] / exposure, stats.mean)


def split(guides):
    """The albedo and the normal, each with its summed noise."""
    return [(guides[..., :3], guides[..., 3:4]), (guides[..., 4:7], guides[..., 7:])]


def joined(*images):
    return np.concatenate(images, -1)


def guide_distance(guides, dy, dx, floor):
    return sum(
        total((moved(mean, dy, dx) - mean) ** 2) / (moved(noise, dy, dx) + noise + floor) for mean, noise in guides
    )


def moved(image, dy, dx, mode="edge"):
    height, width, _ = image.shape
    return np.pad(image, ((1, 1), (1, 1), (0, 0)), mode)[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]


def total(image):
    return image.sum(-1, keepdims=True)


def seed_of(candidates):
    return candidates[:, [candidates.shape[1] // 2]]


def windows(image, tuning):
    """(seed row, seed column, window row, window column, channels), edges repeated."""
    border, seeds = tuning.search + 1, slice(tuning.seed, None, tuning.step)
    padded = np.pad(image, ((border, border), (border, border), (0, 0)), "edge")
    return np.moveaxis(sliding_window_view(padded, (2 * border + 1,) * 2, (0, 1))[seeds, seeds], 2, -1)


def patches(window):
    """(groups, candidates, 9, channels) from (groups, window row, window column, channels)."""
    view = np.moveaxis(sliding_window_view(window, (3, 3), (1, 2)), 3, -1)
    return view.reshape(len(window), -1, 9, window.shape[3])


def block_diagonal(blocks):
    return np.einsum("gkab,kl->gkalb", blocks, np.eye(9)).reshape(-1, 27, 27)


def mean2x2(image):
    return (image[::2, ::2] + image[1::2, ::2] + image[::2, 1::2] + image[1::2, 1::2]) / 4
