"""Whatever the estimates and their errors are, the splits add up afterwards."""

from copy import deepcopy

import numpy as np
import pytest

from bcdpy.core.passes import Part
from bcdpy.pipeline.backend import stages_on
from bcdpy.pipeline.cpu import balance
from bcdpy.runtime.arrays import move


def random_part(random, scale, sign=1, black=0.4):
    image = scale * 10 ** random.uniform(-4, 1, (9, 11, 3)) * (random.random((9, 11, 3)) > black)
    deviation = 10 ** random.uniform(-6, 2, (9, 11, 1)) * (random.random((9, 11, 1)) > 0.1)
    return Part(image.astype(np.float32), deviation.astype(np.float32), sign)


def on(device, part):
    return Part(
        move(part.image.copy(), device), None if part.deviation is None else move(part.deviation, device), part.sign
    )


@pytest.mark.parametrize("seed", range(12))
def test_splits_add_up_and_no_part_is_lit_or_made_negative(device, seed):
    random = np.random.default_rng(seed)
    scale = 10 ** random.uniform(-15, 15)
    before = [[random_part(random, scale) for _ in range(random.integers(1, 6))] for _ in range(random.integers(1, 4))]
    before[0] += [random_part(random, scale, -1)] * (seed % 2)
    beauty, splits = on(device, random_part(random, scale)), [[on(device, part) for part in split] for split in before]
    stages_on(device).balance(beauty, splits, 1 / scale, None)
    for split, was in zip(splits, before, strict=True):
        images = np.array([move(part.image, "cpu") for part in split])
        total = sum(part.sign * image.astype(float) for part, image in zip(split, images, strict=True))
        size = np.maximum(images.sum(0), sum(part.image for part in was))
        assert (abs(total - move(beauty.image, "cpu")) <= 1e-6 * size).all()
        assert (images >= 0).all() and not images[np.array([part.image == 0 for part in was])].any()


def test_the_surer_estimate_counts_for_more_and_the_less_sure_part_moves_more():
    def flat(value, deviation):
        return Part(np.full((1, 1, 3), value, np.float32), deviation and np.full((1, 1, 1), deviation, np.float32))

    beauty, parts = flat(8, 1), [flat(2, 0.25), flat(3, 0.5), flat(1, None)]  # errors of 8, and of 0.5 + 1.5
    balance(beauty, [parts], 1.0, None)
    np.testing.assert_allclose([each.image[0, 0, 0] for each in (beauty, *parts)], [6.4, 2.1, 3.3, 1], rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_card_agrees_with_the_cpu_on_a_beauty_with_alpha(cuda, seed):
    random = np.random.default_rng(seed)
    beauty, *parts = (random_part(random, 1, sign, 0.1) for sign in (1, 1, 1, -1, 1, 1))
    parts[0].image[:3] *= -1
    parts.insert(3, random_part(random, 0.1)._replace(deviation=None))
    results = []
    for device in ("cpu", cuda):
        rgba = move(np.dstack([beauty.image, np.ones((9, 11))]), device)
        own = [on(device, part) for part in parts]
        stages_on(device).balance(Part(rgba[..., :3], move(beauty.deviation, device)), [own[:4], own[3:]], 2.0, None)
        results.append(np.dstack([move(image, "cpu") for image in (rgba, *(part.image for part in own))]))
    np.testing.assert_allclose(*results, rtol=1e-4, atol=2e-6)


def test_bands_change_nothing():
    random = np.random.default_rng(0)
    whole = [random_part(random, 1) for _ in range(4)]
    banded = deepcopy(whole)
    for (beauty, *parts), max_memory in ((whole, None), (banded, 1)):
        balance(beauty, [parts], 1.0, max_memory)
    assert all(np.array_equal(one.image, other.image) for one, other in zip(whole, banded, strict=True))
