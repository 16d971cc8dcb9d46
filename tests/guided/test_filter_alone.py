"""`refine=False` against its float64 definition, and held to the promises of the default."""

import inspect
from functools import partial

import numpy as np
import pytest

import bcdpy
from tests.guided import oracle, test_guided
from tests.pipeline import test_awkward
from tests.renders import GUIDES, changed, cornell, relative_l2, without

# The first two are the refiner's job. The others are about the classic method, or too large to run twice.
NOT_PROMISES = {
    "test_a_very_noisy_wall_does_not_ripple",
    "test_the_grain_of_a_blurred_albedo_is_not_copied_into_the_colour",
    "test_more_scales_than_fit",
    "test_a_bad_guide_or_histogram_does_not_spread",
    "test_arrays_of_more_than_two_billion_values",
}

for module in (test_awkward, test_guided):
    functions = inspect.getmembers(module, inspect.isfunction)
    globals().update({name: test for name, test in functions if name.startswith("test_") and name not in NOT_PROMISES})


@pytest.fixture(autouse=True)
def _unrefined(monkeypatch):
    monkeypatch.setattr(bcdpy, "denoise", partial(bcdpy.denoise, refine=False))


@pytest.fixture
def method():
    return "guided"


@pytest.fixture
def guided(_unrefined, device):
    return partial(bcdpy.denoise, device=device)


@pytest.fixture
def denoise(guided):
    return guided


def with_firefly_and_lamp(stats):
    stats = changed(changed(stats, "mean", np.s_[9, 30], 9), "covariance", np.s_[9, 30], 81 * 64)
    return changed(changed(stats, "mean", np.s_[20:24, 5:9], 300), "covariance", np.s_[20:24, 5:9, :3], 1e4)


def assert_matches_oracle(image, stats, quality="default"):
    expected = oracle.denoise(stats, quality)
    assert relative_l2(image, expected) < 1e-3
    assert relative_l2(np.arcsinh(10 * image), np.arcsinh(10 * expected)) < 1e-3  # A lamp must not hide the rest.


@pytest.mark.parametrize("quality", ["default", "fast"])
@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: cornell(61, 50), id="guides"),
        pytest.param(lambda: without(cornell(48, 48, 130, 170), *GUIDES), id="no guides"),
        pytest.param(lambda: with_firefly_and_lamp(cornell(50, 49, 260, 180)), id="firefly and lamp"),
    ],
)
def test_matches_the_oracle(device, quality, make):
    assert_matches_oracle(bcdpy.denoise(make(), quality=quality, device=device), make(), quality)


def test_guides_without_variances_are_used(device):
    stats = without(cornell(48, 48), "albedo_variance", "normal_variance")
    assert_matches_oracle(bcdpy.denoise(stats, device=device), stats)
