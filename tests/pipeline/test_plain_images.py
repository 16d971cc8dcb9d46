"""Denoising an image that comes without statistics."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import bcdpy
from tests.renders import pattern, relative_l2, relative_mse, render, samples_of


def plain(image):
    return bcdpy.Statistics(np.ones(image.shape[:2]), image)


def pixel_filtered(image):
    """Much as Mitsuba's default Gaussian filter leaves it."""
    return ndimage.correlate(image, np.outer([0.14, 0.72, 0.14], [0.14, 0.72, 0.14])[..., None], mode="mirror")


def photograph(size=64):
    """Detail at every scale, with a natural image's spectrum."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(size)] * 2))[..., None] + 1 / size
    spectrum = np.fft.fft2(np.random.default_rng(0).normal(size=(size, size, 3)), axes=(0, 1)) / frequency
    field = pixel_filtered(np.fft.ifft2(spectrum, axes=(0, 1)).real)
    return np.exp(field / field.std() / 2) / 4


def test_it_is_nearly_as_good_as_true_statistics(device):
    truth = pattern(64, 48)
    stats = render(truth)
    estimated, measured = (bcdpy.denoise(each, device=device) for each in (plain(stats.mean), stats))
    assert relative_mse(estimated, truth) < 2 * relative_mse(measured, truth)


def test_noise_under_a_wide_pixel_filter_is_removed(device):
    truth, noisy = pixel_filtered(pattern(96, 84)), pixel_filtered(render(pattern(96, 84), 8).mean)
    assert relative_mse(bcdpy.denoise(plain(noisy), device=device), truth) < relative_mse(noisy, truth) / 4


def test_a_clean_picture_is_unharmed(device):
    assert relative_l2(bcdpy.denoise(plain(photograph()), device=device), photograph()) < 0.01


@pytest.mark.parametrize("line", [np.eye(40), np.eye(40)[[9] * 40]], ids=["diagonal", "upright"])
def test_a_clean_line_one_pixel_wide_is_unharmed(device, line):
    image = 0.1 + line[..., None].repeat(3, 2)
    assert relative_l2(bcdpy.denoise(plain(image), device=device), image) < 0.01


def test_a_converged_neon_ring_is_unharmed(device):
    y, x = np.mgrid[-24:24:384j, -24:24:384j]
    cover = (abs(np.hypot(x, y) - 15) < 0.6).reshape(48, 8, 48, 8).mean((1, 3))
    image = (0.1 + 50 * cover[..., None]) * np.random.default_rng(0).normal(1, 0.005, (48, 48, 3))
    assert abs(bcdpy.denoise(plain(image), device=device) / image - 1).max() < 0.05


def test_noise_in_one_pixel_of_ten_is_removed(device):
    random = np.random.default_rng(0)
    noisy = 0.3 * np.where(random.random((48, 48, 1)) < 0.1, random.exponential(1, (48, 48, 1)), 1) * np.ones(3)
    assert relative_mse(bcdpy.denoise(plain(noisy), device=device), 0.3) < 0.3 * relative_mse(noisy, 0.3)


def test_a_huge_firefly_is_removed(device):
    noisy = render(np.full((48, 48, 3), 0.2)).mean
    noisy[30, 30] = 3000
    assert bcdpy.denoise(plain(noisy), device=device)[30, 30].max() < 1


def test_a_lamp_has_no_halo(device):
    noisy, ring = render(np.full((48, 48, 3), 0.05)).mean, abs(np.mgrid[:48, :48] - 23.5).max(0)
    noisy[ring < 4] = 100
    assert bcdpy.denoise(plain(noisy), device=device)[(ring > 4) & (ring < 6)].mean() < 1.1 * 0.05


def test_noise_under_a_very_wide_pixel_filter_is_removed():
    truth = np.where((np.mgrid[:96, :96] // 8).sum(0) % 2, 0.8, 0.2)[..., None] * np.ones(3)
    noisy, truth = (ndimage.gaussian_filter(each, (0.8, 0.8, 0)) for each in (render(truth, 4).mean, truth))
    assert relative_mse(bcdpy.denoise(plain(noisy), device="cpu"), truth) < 0.6 * relative_mse(noisy, truth)


def test_a_noisy_albedo_does_little_harm():
    cover, red = np.clip((np.arange(96) - 32) / 32, 0, 1)[:, None], np.array([0.8, 0.05, 0.05])
    albedo = (np.random.default_rng(0).random((96, 96, 4)) < cover)[..., None] * red
    stats = plain((albedo * samples_of(np.ones((96, 96, 3)), 4)).mean(2))
    guided, blind = (bcdpy.denoise(each, device="cpu") for each in (replace(stats, albedo=albedo.mean(2)), stats))
    assert relative_mse(guided, cover * red) < 1.5 * relative_mse(blind, cover * red)
