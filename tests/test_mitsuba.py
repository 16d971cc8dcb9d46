"""bcdpy.mitsuba, the error map and adaptive sampling on real paths, judged by Mitsuba's own render."""

import os
from functools import cache

import numpy as np
import pytest

import bcdpy
from bcdpy.runtime.arrays import adopt, device_of
from tests.io.files import load, stack
from tests.renders import relative_mse

mi = pytest.importorskip("mitsuba")

from bcdpy.mitsuba import render  # noqa: E402
from benchmarks.adaptive import rank_correlation  # noqa: E402
from benchmarks.cycles_quality import errors  # noqa: E402
from benchmarks.procedural.props import Stage  # noqa: E402
from benchmarks.procedural.scenes import SCENES  # noqa: E402
from data.cornell_scene import load_scene  # noqa: E402
from examples import mitsuba_scene  # noqa: E402

WIDTH, HEIGHT, REFERENCE_SPP = 96, 56, 1024


@pytest.fixture
def variant(device, request):
    if device == "cuda":
        request.getfixturevalue("real_cuda")
    elif "DRJIT_LIBLLVM_PATH" not in os.environ:
        pytest.skip("set DRJIT_LIBLLVM_PATH to LLVM 19 or later: an older one aborts the process")
    mi.set_variant("cuda_ad_rgb" if device == "cuda" else "llvm_ad_rgb")
    return mi.variant()


@cache
def scene(variant):
    return load_scene(WIDTH, HEIGHT)


@cache
def reference(variant):
    return np.array(mi.render(scene(variant), spp=REFERENCE_SPP, seed=1234))


@cache
def rendered(variant, spp, **options):
    with render(scene(variant), spp, **options) as film:
        return film.statistics().to("cpu")


def error(image, variant):
    """relMSE, less the reference's own noise, which follows from that of 64 samples."""
    noise = relative_mse(rendered(variant, 64).mean, reference(variant)) * 64 / (64 + REFERENCE_SPP)
    return relative_mse(image, reference(variant)) - noise


def test_samples_agree_with_mitsubas_own_render_and_denoise_towards_it(variant):
    stats, truth = rendered(variant, 64), reference(variant)
    assert (stats.count == 64).all()
    np.testing.assert_allclose(stats.mean.mean((0, 1)), truth.mean((0, 1)), rtol=0.02)
    assert error(bcdpy.denoise(stats), variant) < error(stats.mean, variant) / 4
    np.testing.assert_allclose(stats.albedo[HEIGHT // 2, 2], (0.62, 0.06, 0.05), atol=1e-3)  # the red wall
    np.testing.assert_allclose(stats.normal[HEIGHT // 2, 2], (1, 0, 0), atol=1e-3)


def test_the_error_map_ranks_the_blocks_of_a_render(variant):
    stats = rendered(variant, 64)
    image = bcdpy.denoise(stats)
    assert rank_correlation(bcdpy.estimate_error(stats, image), ((image - reference(variant)) ** 2).mean(2)) > 0.7


def test_adaptive_samples_cost_the_same_and_leave_less_error(variant):
    even, adaptive = rendered(variant, 64), rendered(variant, 64, adaptive=True)
    assert adaptive.count.sum() == even.count.sum()
    assert adaptive.count.min() >= 16 and adaptive.count.max() > 200
    assert error(bcdpy.denoise(adaptive), variant) < error(bcdpy.denoise(even), variant)


def test_a_progressive_render_continues_and_a_seed_starts_afresh(variant):
    with render(scene(variant), 16) as film:
        assert render(scene(variant), 48, into=film) is film
        np.testing.assert_allclose(film.statistics().to("cpu").mean, rendered(variant, 64).mean, rtol=1e-5)
    assert np.mean(rendered(variant, 64, seed=1).mean == rendered(variant, 64).mean) < 0.01


def test_with_cuda_nothing_is_copied_and_no_image_visits_the_host(real_cuda, monkeypatch):
    import cupy

    mi.set_variant("cuda_ad_rgb")
    seen = []

    def spy_on(name):
        original = getattr(bcdpy.Accumulator, name)

        def add(film, *arrays, **guides):
            for array in (*arrays, *guides.values()):
                first, second = adopt(array, name), adopt(array, name)  # Two copies could not share an address.
                assert (device_of(first), first.data.ptr) == ("cuda", second.data.ptr)
            assert all(adopt(array, name).flags.c_contiguous for array in (arrays[-1], *guides.values()))
            seen.append(name)
            original(film, *arrays, **guides)

        monkeypatch.setattr(bcdpy.Accumulator, name, add)

    def get(array, *arguments, **keywords):
        assert array.ndim < 2 and array.size != WIDTH * HEIGHT, f"an array of {array.shape} went to the host"
        return download(array, *arguments, **keywords)

    spy_on("add_tile")
    spy_on("add_samples")
    download = cupy.ndarray.get
    monkeypatch.setattr(cupy.ndarray, "get", get)
    with render(scene("cuda_ad_rgb"), 32, adaptive=True) as film:
        assert (film.device, seen) == ("cuda", ["add_tile", "add_samples"])
        assert int(film.statistics().count.sum()) == 32 * WIDTH * HEIGHT


def test_the_example_writes_a_denoised_image(variant, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(mi, "load_file", lambda path: scene(variant))  # Its kernels are compiled already.
    monkeypatch.setattr(mi, "set_variant", lambda *names: None)
    mitsuba_scene.main(["scene.xml", "--spp", "32", "-o", str(tmp_path / "clean.exr")])
    assert "clean.exr: 16 to " in capsys.readouterr().out
    assert error(stack(load(tmp_path / "clean.exr")), variant) < error(rendered(variant, 32).mean, variant) / 4


def test_wrong_arguments_are_named(variant):
    with bcdpy.Accumulator(HEIGHT, WIDTH, "cpu") as turned:
        for arguments, options, message in (
            ((scene(variant), 0), {}, "spp must be"),
            ((scene(variant), 1), {"sensor": 1}, "sensor must be"),
            ((scene(variant), 1), {"into": turned}, "the sensor is 96x56, but into is 56x96"),
            (("scene.xml", 1), {}, "must be a Mitsuba scene"),
            ((mi.load_dict({"type": "scene"}), 1), {}, "needs an integrator"),
        ):
            with pytest.raises(bcdpy.ArgumentError, match=message):
                render(*arguments, **options)
    mi.set_variant("scalar_rgb")
    with pytest.raises(bcdpy.ArgumentError, match="it is scalar_rgb"):
        render(None, 1)


@pytest.mark.parametrize("name", SCENES)
def test_a_procedural_scene_is_lit_and_in_view(name):
    mi.set_variant("scalar_rgb")
    stage = Stage(32, 18)
    SCENES[name](stage)
    image = np.array(mi.render(stage.load(), spp=16))
    assert np.isfinite(image).all()
    assert (image.sum(2) > 0).mean() > 0.5


def cornell_box(film_filter, sampler, integrator):
    description = mi.cornell_box() | {"integrator": integrator}
    description["sensor"]["film"] |= {"width": 64, "height": 64, "rfilter": {"type": film_filter}}
    description["sensor"]["sampler"] = {"type": sampler}
    return mi.load_dict(description)


def share_of_error_left(box, spp, reference_spp):
    """Of a plain render's tone-mapped error. The product over two references leaves out their own noise."""
    noisy = np.array(mi.render(box, spp=spp))
    halves = np.array([mi.render(box, spp=reference_spp, seed=seed) for seed in (1, 2)])
    clean = bcdpy.denoise(bcdpy.Statistics(np.full(noisy.shape[:2], spp), noisy), device="cpu")
    return errors(clean, halves)[1] / errors(noisy, halves)[1]


def test_a_plain_render_on_mitsubas_default_film_loses_most_of_its_error(variant):
    assert share_of_error_left(cornell_box("gaussian", "independent", {"type": "path"}), 64, 256) < 0.5


@pytest.mark.parametrize("spp", [64, 256])
def test_direct_light_from_a_low_discrepancy_sampler_gets_no_worse(variant, spp):
    assert share_of_error_left(cornell_box("box", "ldsampler", {"type": "direct"}), spp, 1024) < 1
