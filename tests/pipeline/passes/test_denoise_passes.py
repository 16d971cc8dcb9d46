"""`denoise_passes` as a caller sees it."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import bcdpy
from bcdpy.core.regions import Region
from bcdpy.guided.driver import Guided
from bcdpy.pipeline.passes.driver import run_passes
from bcdpy.pipeline.runner import Runner
from bcdpy.pipeline.settings import Settings
from bcdpy.runtime.arrays import device_of, move
from tests import emulator
from tests.pipeline.passes.lights import GROUPS, LOBES, assert_adds_up, gathered, lit, truths, with_passes
from tests.renders import accumulated, changed, pattern, relative_l2, relative_mse, samples_of


def denoised(stats, device="cpu", **options):
    return bcdpy.denoise_passes(stats, device=device, **options)


@pytest.fixture
def runs(monkeypatch):
    """The statistics and the metering of each tile that goes through a method."""
    seen, denoise_tile = [], Runner._denoise_tile

    def spy(runner, method, tile, origin, found, report):
        seen.append((tile, found.metering))
        return denoise_tile(runner, method, tile, origin, found, report)

    monkeypatch.setattr(Runner, "_denoise_tile", spy)
    return seen


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("variance", [True, False])
def test_two_splits_are_cleaned_and_both_add_up(device, variance, refine):
    if refine and device == "cuda" and emulator.is_active():
        pytest.skip("needs a real GPU")
    stats = lit([*GROUPS, *LOBES], variance=variance)
    images = denoised(stats, device, refine=refine)
    assert list(images) == ["beauty", *GROUPS, *LOBES]
    assert_adds_up(images, GROUPS)
    assert_adds_up(images, LOBES)
    for name, noisy in {"beauty": stats.mean, **stats.passes}.items():
        truth = gathered(truths(), name)
        assert images[name].dtype == np.float32 and images[name].min() >= 0
        assert relative_mse(images[name], truth) < relative_mse(noisy, truth) / (3 if variance or refine else 2), name


def test_the_devices_agree_and_results_are_where_the_statistics_are(cuda):
    stats = lit(["key", "fill"], width=20, height=16)
    stats = replace(stats, alpha=np.ones((16, 20)), passes=stats.passes | {"black": stats.mean * 0})
    expected, images = denoised(stats, refine=False), denoised(stats.to(cuda), cuda, refine=False)
    for name, image in images.items():
        assert device_of(image) == "cuda"
        np.testing.assert_allclose(move(image, "cpu"), expected[name], rtol=0.02, atol=2e-3)


def test_the_devices_agree_on_ratios_and_windows(cuda):
    stats = lit(GROUPS, width=20, height=16)
    bounds = {"colors": {"key": pattern(20, 16).astype(np.float32)}, "windows": {"rim": Region(12, 0, 8, 16)}}
    expected, result = (
        run_passes(stats.to(each), Settings(device=each, refine=False), **bounds) for each in ("cpu", cuda)
    )
    assert not result.passes["rim"][:, :12].any()
    for name, image in result.passes.items():
        np.testing.assert_allclose(move(image, "cpu"), expected.passes[name], rtol=0.02, atol=2e-3)


def test_a_total_costs_nothing_and_is_the_sum_of_its_parts(runs):
    cells = [f"diffuse_{light}" for light in GROUPS]
    images = denoised(lit([*LOBES, *cells]))
    assert_adds_up(images, cells, "diffuse")
    assert_adds_up(images, LOBES)
    assert len(runs) == 5


@pytest.mark.parametrize("saved", [LOBES, LOBES[:1]], ids="+".join)
def test_a_total_of_two_splits_is_the_sum_of_both(saved):
    """As Arnold's diffuse is of its direct and indirect light, and of each lamp's."""
    ways = {"path": ("direct", "indirect"), "lamp": ("key", "fill")}
    keys = list(product(LOBES, *ways.values()))
    cells = {key: samples_of(pattern(32, 24), 8, seed).mean(2) for seed, key in enumerate(keys)}
    names = [*saved, *ways["lamp"], *(f"{lobe}_{end}" for lobe in LOBES for ends in ways.values() for end in ends)]
    passes = {name: sum(cells[key] for key in keys if set(name.split("_")) <= set(key)) for name in names}
    images = denoised(bcdpy.Statistics(np.ones((24, 32)), sum(cells.values()), passes=passes), quality="preview")
    assert_adds_up(images, ways["lamp"])
    for ends in ways.values():
        assert_adds_up(images, [f"{lobe}_{end}" for lobe in LOBES for end in ends])
        for lobe in saved:
            assert_adds_up(images, [f"{lobe}_{end}" for end in ends], lobe)


def test_a_pass_of_both_splits_leaves_both_whole():
    stats, glow = lit([*GROUPS, *LOBES], variance=False), samples_of(pattern(32, 24), 4, seed=99).mean(2)
    images = denoised(with_passes(replace(stats, mean=stats.mean + glow), glow=glow))
    assert_adds_up(images, [*GROUPS, "glow"])
    assert_adds_up(images, [*LOBES, "glow"])


@pytest.mark.parametrize("refine", [False, True])
def test_a_light_in_no_group_stays_in_the_beauty_without_its_noise(refine):
    stats, truth = lit(["key", "rim"]), gathered(truths(), "fill")
    images = denoised(stats, refine=refine)
    left = images["beauty"] - images["key"] - images["rim"]
    assert left.min() > 0 and left.sum() == pytest.approx(truth.sum(), rel=0.02)
    assert relative_mse(left, truth) < relative_mse(stats.mean - sum(stats.passes.values()), truth) / 3


@pytest.mark.parametrize("offset", [0.25, -0.03])
def test_a_leftover_without_noise_is_kept_exactly(offset):
    stats = lit()
    images = denoised(replace(stats, mean=stats.mean + offset))
    np.testing.assert_allclose(images["beauty"] - sum(images[name] for name in GROUPS), offset, atol=1e-5)


@pytest.mark.parametrize("refine", [False, True])
def test_a_background_that_only_a_pass_holds_stays_out_of_the_beauty(refine):
    coverage = np.clip(np.arange(32) / 4 - 3, 0, 1)[:, None, None]
    hit = np.random.default_rng(0).random((24, 32, 12, 1)) < coverage
    key, sky = (samples_of(pattern(32, 24), 12, seed) * hit for seed in (1, 2))
    stats = accumulated(np.concatenate([key + sky, hit], 3), passes={"key": key, "sky": sky + 0.7 * ~hit})
    images = denoised(stats, refine=refine)
    assert images["beauty"].shape == (24, 32, 4) and not images["beauty"][:, :9].any()
    np.testing.assert_allclose(images["sky"][:, :9], 0.7, rtol=0.01)
    assert_adds_up({name: image[:, 16:] for name, image in images.items()}, ["key", "sky"])


@pytest.mark.parametrize("variance", [True, False])
def test_black_and_noiseless_passes_come_back_as_they_are_for_nothing(runs, variance):
    stats, lamp = lit(variance=variance), np.zeros((24, 32, 3), np.float32)
    lamp[4:9, 5:12] = 3, 2, 1
    stats = with_passes(replace(stats, mean=stats.mean + lamp), lamp=lamp, black=lamp * 0)
    if variance:
        stats = replace(stats, pass_covariances=stats.pass_covariances | {"lamp": np.zeros((24, 32, 6))})
    images = denoised(stats)
    assert np.array_equal(images["lamp"], lamp) and images["lamp"] is not lamp and not images["black"].any()
    assert_adds_up(images, [*GROUPS, "lamp"])
    assert len(runs) == 1 + len(GROUPS)


def test_a_pass_has_the_beautys_guides_and_exposure_and_only_its_lit_area_is_denoised(runs):
    stats = lit(["key"], width=160, height=8)
    spot = stats.passes["key"] * (np.arange(160) >= 140)[:, None]
    denoised(
        replace(stats, albedo=pattern(160, 8), passes={"spot": spot, "rest": stats.mean - spot}, pass_covariances={})
    )
    (_, metering), (own, its_metering), _ = runs
    assert its_metering.exposure == metering.exposure
    assert np.array_equal(own.albedo, pattern(160, 8)[:, 96:].astype(np.float32))


def test_a_shadow_catcher_is_cleaned_whatever_the_beautys_exposure():
    stats, truth = lit(["key"], variance=False), np.minimum(pattern(32, 24) * 2, 1)
    shadow = samples_of(truth, 16, seed=5).mean(2)
    dim, bright = (
        denoised(replace(stats, mean=stats.mean * gain, passes={"Shadow Catcher": shadow}))["Shadow Catcher"]
        for gain in (1e-4, 100)
    )
    assert np.array_equal(dim, bright) and relative_mse(dim, truth) < relative_mse(shadow, truth) / 3


def test_nan_in_a_pass_is_repaired_with_a_warning():
    stats = lit()
    key = stats.passes["key"].copy()
    key[5, 5], key[9, 20, 1] = np.nan, np.inf
    with pytest.warns(bcdpy.BcdWarning, match="in a pass, 2 pixels hold NaN or Inf"):
        images = denoised(with_passes(stats, key=key))
    assert all(np.isfinite(image).all() for image in images.values())
    assert_adds_up(images, GROUPS)


def test_pixels_without_samples_are_filled_in_every_pass():
    stats = changed(changed(lit(), "count", np.s_[7, 9], 0), "mean", np.s_[7, 9], 0)
    for image in stats.passes.values():
        image[7, 9] = 0
    images = denoised(stats)
    assert images["key"][7, 9] == pytest.approx(gathered(truths(), "key")[7, 9], rel=0.3)
    assert_adds_up(images, GROUPS)


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (9, 1)])
def test_tiny_images_add_up(size):
    assert_adds_up(denoised(lit(width=size[0], height=size[1], variance=False)), GROUPS)


@pytest.mark.parametrize("gain", [2.0**-40, 2.0**40])
def test_the_unit_of_light_does_not_matter(gain):
    stats = lit(["key", "rim"], variance=False)
    scaled = replace(stats, mean=stats.mean * gain, passes={name: each * gain for name, each in stats.passes.items()})
    for expected, image in zip(denoised(stats).values(), denoised(scaled).values(), strict=True):
        assert relative_l2(image / gain, expected) < 1e-3


def test_strength_goes_from_the_input_to_smoother_and_all_add_up():
    stats = lit()
    none, half, full, double = (denoised(stats, strength=strength) for strength in (0, 0.5, 1, 2))
    assert all(np.array_equal(none[name], image) for name, image in {"beauty": stats.mean, **stats.passes}.items())
    changes = [relative_l2(images["key"], stats.passes["key"]) for images in (half, full, double)]
    assert changes[0] == pytest.approx(changes[1] / 2, rel=0.1) and changes[2] > changes[1]
    for images in (half, double):
        assert_adds_up(images, GROUPS)


def test_tiles_give_the_whole_images_result(runs):
    stats = lit(LOBES, width=900, height=6)
    whole = denoised(stats, refine=False)
    for name, image in denoised(stats, refine=False, max_memory=1_500_000).items():
        assert relative_l2(image, whole[name]) < 1e-5
    assert len(runs) >= 3 + 2 * 3


def test_a_panoramas_passes_spread_across_its_seam():
    stats = lit(["rim"], width=120, height=8)
    rim = stats.passes["rim"]
    stats = with_passes(stats, rest=stats.mean - rim)
    louder = changed(stats, "mean", np.s_[:, 0], stats.mean[:, 0] + rim[:, -1])
    louder = with_passes(louder, rim=np.concatenate([rim[:, -1:], rim[:, 1:]], axis=1))
    before, after = (denoised(each, wrap=True, refine=False) for each in (stats, louder))
    assert_adds_up(after, ["rim", "rest"])
    assert relative_l2(after["rim"][:, -1], before["rim"][:, -1]) > 1e-3


def test_progress_rises_to_1_and_can_cancel_in_a_pass():
    stats, seen = lit(), []
    denoised(stats, progress=seen.append)
    assert seen[0] == 0 and seen[-1] == 1 and seen == sorted(seen) and max(np.diff(seen)) < 0.3
    with pytest.raises(bcdpy.Cancelled):
        denoised(stats, progress=lambda done: done < 0.7)


def test_the_statistics_are_not_written_to_and_results_repeat():
    stats = lit([*GROUPS, "diffuse"])
    for array in (*stats._arrays().values(), *stats.passes.values(), *stats.pass_covariances.values()):
        array.flags.writeable = False
    first, second = denoised(stats, threads=1), denoised(stats, threads=2)
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_without_passes_it_is_denoise():
    stats = lit([])
    (name, image), *others = denoised(stats).items()
    assert (name, others) == ("beauty", []) and np.array_equal(image, bcdpy.denoise(stats, device="cpu"))
    with pytest.raises(bcdpy.ArgumentError, match="stats must be Statistics"):
        denoised(stats.mean)


def test_only_a_faint_pass_goes_without_the_filter(monkeypatch):
    filtered, denoise = [], Guided.denoise
    monkeypatch.setattr(Guided, "denoise", lambda *given: filtered.append(bool(given[0].tuning)) or denoise(*given))
    key, fill = samples_of(pattern(), 8, 1), samples_of(pattern(), 8, 2) / 30
    denoised(accumulated(key + fill, passes={"key": key, "fill": fill}))
    assert filtered == [True, True, False]
