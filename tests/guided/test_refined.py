"""The chain of gauge, filter and refiner, as `denoise` runs it."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bcdpy
from bcdpy.guided.driver import Guided
from bcdpy.learned.backend import stages_on
from bcdpy.pipeline.denoise import run
from bcdpy.pipeline.settings import Settings
from benchmarks.measuring import mirror, peak_memory
from tests.renders import accumulated, cornell, pattern, relative_l2, relative_mse, render, samples_of, without

VARIANCES = ("covariance", "albedo_variance", "normal_variance")
QUALITIES = ["default", "fast", "preview"]
EVIDENCE = {
    "measured": lambda stats: stats,
    "four batches": lambda stats: replace(stats, squared_weights=stats.count**2 / 4),
    "plain": lambda stats: without(stats, *VARIANCES),
}


@pytest.fixture(scope="module")
def real_render():
    with np.load(Path(__file__).parents[2] / "data" / "reference.npz") as file:
        planes = {name: plane.astype(np.float32) for name, plane in file.items() if name != "histogram"}
    return planes.pop("converged"), bcdpy.Statistics(**planes)


@pytest.mark.parametrize(("quality", "evidence"), [*zip(QUALITIES, EVIDENCE, strict=True), ("default", "plain")])
def test_it_is_the_chain_that_was_trained(card_or_cpu, quality, evidence):
    pytest.importorskip("torch")
    from training import chain, product
    from training.networks import Networks

    stats = EVIDENCE[evidence](cornell(240, 240, 100, 10))  # whole blocks of the filter and of the networks
    image, error = chain.denoise(Networks.load(product.WEIGHTS), stats, quality)
    planes = run(stats, Settings(quality=quality, device=card_or_cpu), planes=["error"]).planes
    # Of the change. On the card, the filter's products and the networks' activations are half floats.
    tolerance = {"cpu": 1e-3, "cuda": 1e-2}[card_or_cpu]
    compressed = [np.arcsinh(10 * each) for each in (planes["image"], image, stats.mean)]
    assert relative_l2(compressed[0] - compressed[2], compressed[1] - compressed[2]) < tolerance
    assert np.quantile(abs(planes["error"] - error) / (error + 1e-12), 0.99) < 10 * tolerance


@pytest.mark.parametrize("evidence", ["measured", "plain"])
def test_it_beats_the_filter_alone_on_a_real_render(card_or_cpu, real_render, evidence):
    converged, stats = real_render[0], EVIDENCE[evidence](real_render[1])
    refined, alone = (bcdpy.denoise(stats, device=card_or_cpu, refine=refine) for refine in (True, False))
    assert relative_mse(refined, converged) < 0.9 * relative_mse(alone, converged)


def test_the_gauge_runs_only_where_few_batches_measured_the_noise(monkeypatch):
    gauged, gauge = [], stages_on("cpu").gauge
    monkeypatch.setattr(stages_on("cpu"), "gauge", lambda *given: gauged.append(1) or gauge(*given))
    for samples, expected in ((9, 0), (8, 1), (1, 2)):
        bcdpy.denoise(render(pattern(16, 16), samples), quality="preview", device="cpu")
        assert len(gauged) == expected


@pytest.mark.parametrize("quality", QUALITIES)
def test_pixels_far_from_any_noise_are_untouched(card_or_cpu, quality):
    truth = pattern(64, 24) * np.random.default_rng(0).uniform(0.5, 1.5, (24, 64, 3))
    samples = samples_of(truth, 16)
    samples[:, 32:] = truth[:, 32:, None]
    stats = accumulated(samples)
    image = bcdpy.denoise(stats, quality=quality, device=card_or_cpu)
    assert np.array_equal(image[:, 35:], stats.mean[:, 35:]) and (image != stats.mean)[:, :32].mean() > 0.99


@pytest.mark.parametrize(("quality", "evidence"), [("default", "plain"), ("preview", "measured")])
def test_tiles_give_the_untiled_result(card_or_cpu, monkeypatch, quality, evidence):
    stats, origins, denoise = EVIDENCE[evidence](mirror(cornell(300, 24, 70, 150), 2100, 24)), [], Guided.denoise
    monkeypatch.setattr(Guided, "denoise", lambda *given: origins.append(given[4][0]) or denoise(*given))
    whole, tiled = (
        bcdpy.denoise(stats, quality=quality, device=card_or_cpu, max_memory=limit) for limit in (None, 22 * 10**6)
    )
    assert any(origin % 16 for origin in origins)
    np.testing.assert_allclose(tiled, whole, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("evidence", ["measured", "plain"])
def test_strength_goes_from_the_input_to_smoother(card_or_cpu, evidence):
    stats = EVIDENCE[evidence](render(pattern() * np.random.default_rng(0).uniform(0.8, 1.2, (36, 48, 1)), 64))
    images = [bcdpy.denoise(stats, strength=each, device=card_or_cpu) for each in (0, 0.5, 1, 3)]
    assert np.array_equal(images[0], stats.mean)
    assert (np.diff([abs(np.diff(image, axis=1)).mean() for image in images]) < 0).all()


def test_progress_rises_and_cancelling_stops_it(card_or_cpu):
    stats, seen = EVIDENCE["plain"](cornell()), []
    bcdpy.denoise(stats, device=card_or_cpu, progress=seen.append)
    assert seen == sorted(seen) and (seen[0], seen[-1]) == (0, 1) and len(set(seen)) > 8
    with pytest.raises(bcdpy.Cancelled):
        bcdpy.denoise(stats, device=card_or_cpu, progress=lambda done: done < 0.9)


def test_the_cpu_holds_no_more_than_it_says():
    stats = EVIDENCE["plain"](mirror(cornell(), 480, 360))
    bcdpy.denoise(stats.crop(x=0, y=0, width=32, height=32), device="cpu")
    tracemalloc.start()
    try:
        bcdpy.denoise(stats, device="cpu", threads=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.5 < peak / (Guided(None, True, True).bytes_per_pixel("cpu", stats) * stats.count.size) <= 1


def test_the_card_holds_no_more_than_it_says(real_cuda):
    stats = EVIDENCE["plain"](mirror(cornell(), 1280, 720)).to(real_cuda)
    peak, _ = peak_memory(lambda: bcdpy.denoise(stats))
    assert 0.5 < peak / (Guided(None, True, True).bytes_per_pixel(real_cuda, stats) * stats.count.size) <= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"quality": "preview", "refine": False}, "cannot go without refining"),
        ({"refine": "yes"}, "refine must be True or False"),
    ],
)
def test_a_contradiction_is_named(arguments, message):
    with pytest.raises(bcdpy.ArgumentError, match=message):
        bcdpy.denoise(cornell(), **arguments)


@pytest.mark.parametrize("quality", ["default", "preview"])
@pytest.mark.parametrize("light", [1e3, 1e6])
def test_a_star_keeps_its_light_though_its_samples_differ(card_or_cpu, quality, light):
    samples = samples_of(np.full((40, 40, 3), 0.25), 16)
    samples[20, 20] = light * np.random.default_rng(0).normal(1, 0.1, (16, 1))
    assert bcdpy.denoise(accumulated(samples), quality=quality, device=card_or_cpu)[20, 20] == pytest.approx(light, 0.1)


def test_the_light_of_fireflies_stays_off_a_nearly_converged_wall(card_or_cpu):
    samples = samples_of(np.full((48, 64, 3), 0.3), 16)
    samples[2::6, 2:32:6, 0] = 60
    samples[:, 32:] = np.random.default_rng(0).normal(0.3, 0.004, (48, 32, 16, 1))
    assert bcdpy.denoise(accumulated(samples), device=card_or_cpu)[:, 40:48].mean() == pytest.approx(0.3, 0.005)
