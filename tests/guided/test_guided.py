"""What the guided method promises of its error."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import bcdpy
from tests import renders
from tests.renders import GUIDES, cornell, pattern, relative_l2, relative_mse, render, without


def test_the_devices_agree_on_a_whole_render(real_cuda):
    stats = cornell(448, 252, 0, 0)
    on_gpu, on_cpu = (bcdpy.denoise(stats, device=device) for device in (real_cuda, "cpu"))
    assert relative_l2(np.arcsinh(10 * on_gpu), np.arcsinh(10 * on_cpu)) < 1e-3
    assert all(np.array_equal(bcdpy.denoise(stats, device=real_cuda), on_gpu) for _ in range(10))


def test_error_keeps_falling_and_never_exceeds_the_inputs(device):
    truth = pattern() * np.random.default_rng(1).uniform(0.9, 1.1, (36, 48, 1))  # detail that no guide shows
    inputs = [render(truth, spp) for spp in (4, 16, 64, 256, 1024, 4096)]
    errors = [relative_mse(bcdpy.denoise(stats, device=device), truth) for stats in inputs]
    assert all(later < earlier for earlier, later in pairwise(errors))
    assert all(error < relative_mse(stats.mean, truth) for error, stats in zip(errors, inputs, strict=True))


def test_albedo_keeps_texture_that_the_noise_hides(device):
    albedo = np.random.default_rng(2).uniform(0.4, 0.6, (36, 48, 3))
    samples = renders.samples_of(albedo, 8)
    stats = renders.accumulated(samples, albedo=np.broadcast_to(albedo[:, :, None], samples.shape))
    guided, blind = (bcdpy.denoise(each, device=device) for each in (stats, without(stats, *GUIDES)))
    assert relative_mse(guided, albedo) < relative_mse(blind, albedo) / 5


def test_the_grain_of_a_blurred_albedo_is_not_copied_into_the_colour(device):
    through_lens = np.arange(64)[:, None] + np.random.default_rng(0).uniform(-24, 24, (48, 64, 16))
    albedo = np.where(through_lens < 32, 0.8, 0.2)[..., None].repeat(3, 3)
    truth = np.interp(np.arange(64), (8, 56), (0.8, 0.2))[:, None]
    stats = renders.accumulated(albedo * renders.samples_of(np.ones((48, 64, 3)), 16), albedo=albedo)
    assert np.diff(bcdpy.denoise(stats, device=device) / truth, axis=0).std() < 0.035


def test_a_very_noisy_wall_does_not_ripple(device):
    found_the_light = np.random.default_rng(1).random((48, 64, 16, 1)) < 0.1
    samples = renders.samples_of(np.full((48, 64, 3), 3), 16) * found_the_light
    image = bcdpy.denoise(renders.accumulated(samples, albedo=np.ones_like(samples)), device=device)
    assert np.diff(image / 0.3, 2, axis=0).std() < 0.015


def test_a_firefly_is_removed(device):
    samples = renders.samples_of(pattern(), 16)
    samples[10, 10, 0] = 500
    image = bcdpy.denoise(renders.accumulated(samples), device=device)
    assert image[10, 10] == pytest.approx(pattern()[10, 10], rel=0.3)


def test_two_huge_fireflies_side_by_side_leave_no_glow(device):
    truth = np.full((64, 64, 3), 0.3)
    samples = renders.samples_of(truth, 16)
    samples[32, 31:33, 0] = 1e5
    image = bcdpy.denoise(renders.accumulated(samples), device=device)
    assert image[12:26, 22:42].mean() < 1.4 * 0.3


def test_the_light_of_fireflies_stays_off_a_noiseless_background(device):
    samples, inside = np.full((48, 48, 16, 3), 0.05, np.float32), np.s_[14:34, 14:34]
    samples[inside] = renders.samples_of(np.full((20, 20, 3), 0.3), 16)
    samples[16:33:8, 16:33:8, 0] = 60
    stats = renders.accumulated(samples)
    image = bcdpy.denoise(stats, device=device)
    assert image[inside].mean() == pytest.approx(stats.mean[inside].mean(), rel=0.05)
    image[12:36, 12:36] = 0.05
    assert abs(image / 0.05 - 1).max() < 0.02


def test_histograms_are_ignored(device):
    stats = cornell(24, 24)
    poisoned = replace(stats, histogram=np.full_like(stats.histogram, np.nan))
    assert np.array_equal(bcdpy.denoise(poisoned, device=device), bcdpy.denoise(stats, device=device))
