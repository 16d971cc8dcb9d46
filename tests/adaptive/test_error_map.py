"""The error map on both devices. tests/test_mitsuba.py holds it against a real render's true error."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import bcdpy
from bcdpy.pipeline.denoise import run
from bcdpy.pipeline.settings import Settings
from bcdpy.runtime.arrays import device_of, move
from benchmarks.measuring import mirror
from tests.renders import accumulated, changed, cornell, pattern, render, samples_of, without


def estimate(stats, image, device, **options):
    error = bcdpy.estimate_error(stats.to(device), move(image, device), device=device, **options)
    assert (device_of(error), error.dtype, error.shape) == (device, np.float32, stats.count.shape)
    return move(error, "cpu")


def blurred(stats):
    """Stands for a denoised image, where any will do."""
    return ndimage.uniform_filter(stats.mean, (3, 3, 1))


@pytest.mark.parametrize("relative", [False, True])
def test_it_is_the_refiners_error_plus_the_difference_from_its_image_and_ignores_alpha(device, relative):
    stats = cornell(45, 37)
    image, ours = blurred(stats), run(stats, Settings(device=device), planes=["error"]).planes
    expected = (ours["error"] + (image - ours["image"]) ** 2) / (image**2 + 0.01 if relative else 1)
    error = estimate(stats, image, device, relative=relative)
    np.testing.assert_allclose(error, expected.mean(2), rtol=1e-4)
    with_alpha = np.dstack([image, np.full(stats.count.shape, np.nan)])
    np.testing.assert_array_equal(estimate(stats, with_alpha, device, relative=relative), error)


@pytest.mark.parametrize("measured", [True, False])
def test_it_follows_the_true_error_as_samples_grow(measured):
    truth, estimates = pattern(64, 48), []
    for spp in (4, 32, 256):
        stats = render(truth, spp)
        image = bcdpy.denoise(stats, device="cpu")
        estimates.append(estimate(stats if measured else without(stats, "covariance"), image, "cpu").mean())
        assert 1 / 4 < estimates[-1] / np.mean((image - truth) ** 2) < 4  # the spread that docs/adaptive.md owns to
    assert estimates[0] > 2 * estimates[1] > 4 * estimates[2]


def test_it_is_high_where_there_is_noise_and_0_where_there_is_none(device):
    truth = np.full((24, 72, 3), 0.5)
    samples = samples_of(truth, 16)
    samples[:, 24:48] = (truth[:, :, None] + 0.1 * (samples - truth[:, :, None]))[:, 24:48]
    samples[:, 48:] = truth[:, 48:, None]
    stats = accumulated(samples)
    error = estimate(stats, truth, device)
    assert error[:, :18].mean() > 5 * error[:, 30:42].mean() > 0
    assert not error[:, 54:].any()


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_it_scales_with_the_square_of_the_exposure_and_not_with_the_weights(device, scale):
    stats = cornell()
    image = blurred(stats)
    heavier = {"count": 8 * stats.count, "squared_weights": 64 * stats.squared_weights}
    scaled = replace(stats, mean=stats.mean * scale, covariance=stats.covariance * scale**2, **heavier)
    # It holds differences of values that scaling has rounded.
    np.testing.assert_allclose(
        estimate(scaled, image * scale, device) / scale**2, estimate(stats, image, device), rtol=1e-2
    )


@pytest.mark.parametrize("name", ["count", "squared_weights", "mean", "covariance", "image"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 0, 3e38])
def test_a_damaged_pixel_stays_finite_and_local(device, name, value):
    stats = replace(render(pattern(64, 16)), squared_weights=np.full((16, 64), 16))
    image = pattern(64, 16)
    clean = estimate(stats, image, device)
    if name == "image":
        image[8, 4] = value
    else:
        stats = changed(stats, name, (8, 4), value)
    for relative in (True, False):
        error = estimate(stats, image, device, relative=relative)
        assert np.isfinite(error).all() and (error >= 0).all()
    assert error[:, 32:].mean() == pytest.approx(clean[:, 32:].mean(), rel=0.1)  # The networks see far.


def test_unsampled_pixels_leave_a_region_as_if_cropped(device):
    stats = changed(render(pattern(40, 16)), "count", np.s_[:, 20:], 0)
    image = bcdpy.denoise(stats, device=device)
    error = estimate(stats, image, device)
    cropped = estimate(stats.crop(x=0, y=0, width=20, height=16), image[:, :20], device)
    np.testing.assert_allclose(error[:, :19], cropped[:, :19], rtol=1e-4)
    assert not error[:, 25:].any()


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (5, 2)])
def test_tiny_images(device, size):
    error = estimate(render(pattern(*size)), pattern(*size), device)
    assert np.isfinite(error).all() and (error > 0).all()


def test_tiles_give_the_untiled_map(device, request):
    if device == "cuda":
        request.getfixturevalue("real_cuda")
    stats = mirror(cornell(300, 12, 70, 150), 1500, 12)
    whole, tiled = (estimate(stats, blurred(stats), device, max_memory=limit) for limit in (None, 8 * 10**6))
    np.testing.assert_allclose(tiled, whole, rtol=1e-2)  # It holds squared differences of the image.


def test_it_stays_within_max_memory():
    stats, budget = mirror(cornell(), 1200, 60), 20 * 10**6
    image = blurred(stats)

    def held(**options):
        tracemalloc.start()
        try:
            result = bcdpy.estimate_error(stats, image, **options)
            return tracemalloc.get_traced_memory()[1] - result.nbytes - 2 * image.nbytes
        finally:
            tracemalloc.stop()

    bcdpy.estimate_error(stats, image)  # Compiling is not counted.
    assert held(max_memory=budget, threads=1) < budget < held(threads=1)


def test_wrong_arguments_are_named():
    stats = cornell(8, 6)
    for arguments, message in (
        ((stats.mean, stats.mean), "stats must be Statistics"),
        ((stats, stats.mean.transpose(1, 0, 2)), r"image must be \(6, 8, 3\|4\)"),
        ((stats, stats.mean.astype(np.uint8)), "linear floats"),
    ):
        with pytest.raises(bcdpy.ArgumentError, match=message):
            bcdpy.estimate_error(*arguments)
    for name, value, message in (("threads", 0, "threads must be"), ("max_memory", 99, "max_memory is too small")):
        with pytest.raises(bcdpy.ArgumentError, match=message):
            bcdpy.estimate_error(stats, stats.mean, **{name: value})
