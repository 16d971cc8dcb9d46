"""The examples, the demo's render and the benchmarks, on real path-traced samples."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
from PIL import Image

import bcdpy
from bcdpy.runtime.arrays import move
from benchmarks.quality import relative_error
from examples import path_tracer

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "data/cornell.exr"
PEER = {"relmse": 0.01, "display_mse": 0.01, "energy": 1}


def error_falls_by(stats, longer):
    """How many times relMSE falls. The longer render's own noise counts against the denoiser."""
    truth = move(longer.mean, "cpu")
    noisy, clean = (move(image, "cpu") for image in (stats.mean, bcdpy.denoise(stats, device=stats.device)))
    return relative_error(noisy, truth).mean() / relative_error(clean, truth).mean()


def benchmark(name, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_the_path_tracer_is_denoised_towards_a_longer_render():
    stats = path_tracer.render(64, 36, spp=16)
    assert (stats.count == 16).all()
    assert error_falls_by(stats, path_tracer.render(64, 36, spp=384)) > 4


def test_the_path_tracer_writes_a_smoother_picture_beside_the_noisy_one(tmp_path):
    path_tracer.main(tmp_path / "picture.png", 64, 36)
    noisy, clean = np.hsplit(np.asarray(Image.open(tmp_path / "picture.png"), float), 2)
    assert noisy.shape == (36, 64, 3)
    assert np.abs(np.diff(clean, axis=1)).mean() < 0.7 * np.abs(np.diff(noisy, axis=1)).mean()


def test_the_demo_render_is_small_and_complete():
    assert DEMO.stat().st_size < 4e6
    stats = bcdpy.read_statistics(DEMO)
    assert (stats.count == 64).all()
    assert (stats.histogram.sum(-1) == 64).all()
    for array in (stats.covariance, stats.albedo, stats.albedo_variance, stats.normal, stats.normal_variance):
        assert np.isfinite(array).all() and array.any()


def grey_corpus(tmp_path):
    """One flat scene whose statistics are cached. Returns the benchmarks' arguments for it."""
    rng = np.random.default_rng(0)
    with bcdpy.Accumulator(48, 32, "cpu") as film:
        film.add_tile(rng.exponential(0.3, (32, 48, 16, 3)))
        np.savez(tmp_path / "grey_16.npz", **film.statistics()._arrays())
    OpenEXR.File({}, {"RGB": np.full((32, 48, 3), 0.3, np.float32)}).write(str(tmp_path / "grey.exr"))
    scores = {"grey": {"size": [48, 32], "reference_noise": 0, "spp": {"16": {"oidn": PEER}}}}
    (tmp_path / "scores.json").write_text(json.dumps(scores))
    return tmp_path, tmp_path, "--scores", tmp_path / "scores.json", "--cache", tmp_path, "--spp", 16


def test_the_quality_benchmark_scores_cached_statistics(tmp_path):
    result = benchmark("quality", *grey_corpus(tmp_path), "--crops", tmp_path, "--methods", "default")
    assert result.returncode == 0, result.stderr
    noisy, guided = ([float(cell) for cell in row.split("|")[2:-1]] for row in result.stdout.splitlines()[2:4])
    expected = 0.3**2 / 16 / (0.3**2 + 0.01)  # The variance of a mean of 16; 4,608 values measure it to 3%.
    assert noisy == pytest.approx([expected, expected, expected / PEER["relmse"]], rel=0.1)
    assert guided[0] < expected / 10
    assert (tmp_path / "grey_16.png").exists()


def test_a_round_of_fitting_lowers_the_error(tmp_path):
    result = benchmark("fit", *grey_corpus(tmp_path), "--rounds", 1)
    assert result.returncode == 0, result.stderr
    (row,) = (line.split() for line in result.stdout.splitlines() if "fitted" in line)
    assert float(row[2]) < 1 and float(row[3]) < 1


def test_the_adaptive_benchmark_scores_the_map(tmp_path):
    result = benchmark("adaptive", "map", *grey_corpus(tmp_path))
    assert result.returncode == 0, result.stderr
    stats = bcdpy.Statistics(**np.load(tmp_path / "grey_16.npz"))
    image = bcdpy.denoise(stats)
    expected = bcdpy.estimate_error(stats, image, relative=True).mean() / relative_error(image, 0.3).mean()
    assert float(result.stdout.splitlines()[2].split("|")[4]) == pytest.approx(expected, rel=0.01)  # three digits


def test_the_speed_benchmark_goes_on_after_a_section_fails(tmp_path):
    np.savez(tmp_path / "no_histograms.npz", count=np.full((8, 8), 4), mean=np.ones((8, 8, 3)))
    sections = "cpu-scaling", "cpu-accumulate"
    result = benchmark("speed", *sections, "--shrink", 16, "--statistics", tmp_path / "no_histograms.npz")
    assert result.returncode == 1
    assert "histogram" in result.stderr
    assert result.stdout.count("M/s") == 4
    assert result.stdout.endswith("Failed: cpu-scaling\n")
