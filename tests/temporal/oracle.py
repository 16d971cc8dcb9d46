"""The stages of denoising across frames, in plain float64 NumPy."""

import numpy as np
from scipy import ndimage

from bcdpy.temporal import tuning as fixed
from bcdpy.temporal.tuning import GUESS_STEP, NEAR, OVERHANG, PATCH, SMOOTHING, STRIDE, WIDE

MIX = np.array([0.3, 0.5, 0.2])


def _at(image, y, x):
    return image[np.clip(y, 0, image.shape[0] - 1), np.clip(x, 0, image.shape[1] - 1)]


def _bilinear(image, y, x):
    channels = np.moveaxis(image, 2, 0)
    return np.stack([ndimage.map_coordinates(each, [y, x], float, 1, "nearest") for each in channels], -1)


def _keys(distance):
    t, a = abs(distance), fixed.SHARPNESS
    return np.where(t < 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4))


def _places(motion):
    y, x = np.indices(motion.shape[:2])
    motion = np.nan_to_num(motion, nan=1e6).clip(-1e6, 1e6)
    return y + motion[..., 1], x + motion[..., 0]


def _nearest(image, motion):
    return _at(image, *(np.floor(each + 0.5).astype(int) for each in _places(motion)))


def _inside(motion):
    y, x = _places(motion)
    return (y >= -0.5) & (y < len(motion) - 0.5) & (x >= -0.5) & (x < motion.shape[1] - 0.5)


def _cubic(image, motion):
    y, x = _places(motion)
    rows, columns = ([np.floor(each).astype(int) + tap for tap in range(-1, 3)] for each in (y, x))
    return sum((_keys(y - v) * _keys(x - u))[..., None] * _at(image, v, u) for v in rows for u in columns)


def _window_mean(plane, radius):
    square = np.ones((2 * radius + 1,) * 2)
    total, pixels = (ndimage.convolve(each, square, mode="constant") for each in (plane, np.ones_like(plane)))
    return total / pixels


def describe(pilot, albedo, normal, typical, tuning):
    def logarithm(color):
        return np.log(abs(color) / typical + tuning.dark)

    guides = ((albedo, tuning.albedo_gain), (normal, tuning.normal_gain))
    with np.errstate(invalid="ignore"):
        features = np.dstack(
            [logarithm(pilot @ MIX), tuning.hue_gain * (logarithm(pilot[..., 0]) - logarithm(pilot[..., 2]))]
            + [np.zeros(pilot.shape[:2]) if guide is None else gain * guide @ MIX for guide, gain in guides]
        )
    return np.where(abs(features) < fixed.LARGEST_FEATURE, features, 0)


def halve(features):
    tent = np.array([1, 3, 3, 1]) / 8
    return ndimage.correlate(features, np.outer(tent, tent)[..., None], mode="nearest", origin=(-1, -1, 0))[::2, ::2]


def search(own, other, guess, tuning):
    patches = np.empty((-(-own.shape[0] // STRIDE), -(-own.shape[1] // STRIDE), 2))
    for place in np.ndindex(patches.shape[:2]):
        patches[place] = _search_patch(own, other, guess, tuning, *(np.multiply(place, STRIDE) - OVERHANG))
    return patches


def _search_patch(own, other, guess, tuning, top, left):
    y, x = np.mgrid[top : top + PATCH, left : left + PATCH]

    def product(a, b):
        return (a * b).sum(2).mean() - tuning.light_share * a[..., 0].mean() * b[..., 0].mean()

    def miss(motion):
        return _bilinear(other, y + motion[1], x + motion[0]) - _at(own, y, x)

    def cost(motion):
        return product(*[miss(motion)] * 2)

    tried = [np.zeros(2)]
    if guess is not None:
        v, u = (top + PATCH // 2) // 2, (left + PATCH // 2) // 2
        sides = GUESS_STEP * np.array([(0, 0), (0, -1), (0, 1), (-1, 0), (1, 0)])
        tried += [2 * _at(guess, v + dy, u + dx) for dy, dx in sides]
    motion = start = tried[np.argmin([tuning.rest_bias * cost(tried[0]), *map(cost, tried[1:])])]

    slopes = [(_at(own, y + dy, x + dx) - _at(own, y - dy, x - dx)) / 2 for dy, dx in ((0, 1), (1, 0))]
    matrix = np.array([[product(a, b) for a in slopes] for b in slopes])
    matrix += (tuning.damping + tuning.cost_damping * cost(start)) * np.eye(2)
    for _ in range(tuning.steps):
        motion = motion - np.linalg.solve(matrix, [product(slope, miss(motion)) for slope in slopes]).clip(-1, 1)
    return motion if cost(motion) < tuning.least_gain * cost(start) else start


def smooth(patches, tuning):
    smoothed = np.empty_like(patches)
    for y, x in np.ndindex(patches.shape[:2]):
        around = patches[max(y - SMOOTHING, 0) : y + SMOOTHING + 1, max(x - SMOOTHING, 0) : x + SMOOTHING + 1]
        weights = (1 + ((around - patches[y, x]) ** 2).sum(2) / tuning.edge**2) ** -2
        smoothed[y, x] = np.average(around, (0, 1), weights)
    return smoothed


def spread(own, other, patches, tuning):
    row, column = (np.indices(own.shape[:2]) + OVERHANG) // STRIDE
    tried = np.array([_at(patches, row - up, column - left) for up, left in np.ndindex(2, 2)])
    costs = np.array([((_bilinear(other, *_places(motion)) - own) ** 2).sum(2, keepdims=True) for motion in tried])
    weights = 1 / (costs + tuning.cost_floor)
    return (weights * tried).sum(0) / weights.sum(0)


def choose(own, other, given, found, tuning):
    inside = _inside(given)
    tried = np.where(inside[..., None], given, 0), found
    of_given, of_found = (((_bilinear(other, *_places(motion)) - own) ** 2).sum(2) for motion in tried)
    excess = _window_mean(inside * (tuning.given_bias * of_given - of_found), WIDE)
    return np.where(excess[..., None] > fixed.LEAST_EXCESS, found, given)


def follow(motion, onward):
    return motion + np.where(_inside(motion)[..., None], _nearest(onward, motion), 0)


@np.errstate(all="ignore")
def align(pilot, motion):
    gain = _cubic(pilot, motion) / _nearest(pilot, motion)
    return np.where(_inside(motion)[..., None] & np.isfinite(gain), gain.clip(0, fixed.MOST_GAIN), 1)


@np.errstate(all="ignore")
def compare(own, other, motion, gain, typical, tuning):
    def samples(view):
        sound = (view.count > 0) & np.isfinite(view.count) & np.isfinite(view.mean).all(2)
        return np.where(sound, view.count**2 / view.squared_weights, 0)

    mine, theirs = samples(own), _nearest(samples(other), motion)
    step = gain * _nearest(other.pilot, motion) - own.pilot
    error = own.error + np.minimum(_nearest(other.error, motion), tuning.error_cap * own.error)
    deviation = np.sqrt(error) + tuning.relative_floor * abs(own.pilot) + tuning.dark_floor * typical
    difference = (step / deviation).clip(-fixed.LARGEST_DIFFERENCE, fixed.LARGEST_DIFFERENCE)
    sound = _inside(motion) & (mine > 0) & (theirs > 0) & np.isfinite(step).all(2)
    return np.where(sound[..., None], np.dstack([difference, np.minimum(theirs / mine, fixed.MOST_SAMPLES)]), 0)


def weigh(before, after, tuning):
    def distance(compared):
        squares = (compared[..., :3] ** 2).mean(2)
        held = compared[..., :3].clip(-tuning.wide_limit, tuning.wide_limit)
        return (
            tuning.own_rate * squares
            + tuning.near_rate * _window_mean(squares, NEAR)
            + tuning.wide_rate * _window_mean((held**2).mean(2), WIDE)
            + tuning.shift_rate * _window_mean(held.mean(2), WIDE) ** 2
        )

    sides = before, np.zeros_like(before) if after is None else after
    present, distances = np.dstack([side[..., 3] > 0 for side in sides]), np.dstack([distance(each) for each in sides])
    pair = tuning.pair_rate * distance(sum(sides) / 2) + tuning.pair_leak * distances.sum(2)
    distances = np.minimum(distances, np.where(present.all(2), pair, np.inf)[..., None])
    return np.dstack([present * np.interp(1 / (1 + distances**2), [tuning.least_trust, 1], [0, 1]), present])


def temper(weighed, tuning):
    region = np.dstack([_window_mean(plane, fixed.REGION) for plane in np.moveaxis(weighed, 2, 0)])
    mean = region[..., :2] / np.maximum(region[..., 2:], 1e-30)
    return weighed[..., :2] * np.interp(mean, [tuning.doubted_region, tuning.sure_region], [0, 1])


def blend(total, plane, motion, gain, share):
    if gain is not None and plane.shape[2] == 6:
        gain = gain[..., [0, 1, 2, 1, 0, 0]] * gain[..., [0, 1, 2, 2, 2, 1]]
    return _moved(total, _nearest(plane, motion) * (1 if gain is None else gain), motion, share)


@np.errstate(invalid="ignore")
def blend_guide(total, guide, motion, share):
    return _moved(total, _cubic(guide, motion), motion, share)


@np.errstate(invalid="ignore")
def _moved(total, target, motion, share):
    moved = total + share[..., None] * (target - total)
    return np.where(_inside(motion)[..., None] & np.isfinite(moved), moved, total)
