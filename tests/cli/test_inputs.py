"""What the commands make of other renderers' files, and of passes in files of their own."""

from pathlib import Path

import numpy as np
import OpenEXR
import pytest

import bcdpy
from tests.io import files
from tests.io.files import save, save_hdr, save_pfm, split, stack
from tests.io.test_renderers import DENOISED
from tests.renders import accumulated, pattern, relative_mse, samples_of


def render(seed=0):
    """A mean of 16 samples, and the variance of one."""
    values = files.samples(seed=seed, height=48, width=64)
    return values.mean(axis=2), values.var(axis=2, ddof=1)


def result(path):
    return stack(files.load(path))


@pytest.mark.parametrize("path", DENOISED, ids=lambda path: path.stem)
def test_blenders_noisy_image_is_denoised_into_combined(bcd, path):
    note = 'so "ViewLayer.Noisy Image" is read in its place'
    assert note in bcd("denoise", path, "-o", "out.exr", "--device", "cpu").err
    before, after = files.load(path), files.load("out.exr")
    expected = bcdpy.denoise(bcdpy.read_statistics(path, layer="ViewLayer.Noisy Image"), device="cpu")
    np.testing.assert_array_equal(stack(after, "ViewLayer.Combined", "RGBA"), expected)
    assert before.keys() == after.keys()
    assert all(np.array_equal(before[name], after[name]) for name in before if "Combined" not in name)

    assert "colour      ViewLayer.Noisy Image" in bcd("info", path).out
    assert note in bcd("accumulate", path, "-o", "stats.exr").err
    np.testing.assert_allclose(result("stats.exr"), stack(before, "ViewLayer.Noisy Image"), rtol=1e-6)


@pytest.mark.parametrize("kind", ["sample", "mean", "moment"])
def test_a_variance_in_a_file_of_its_own_for_each_frame(bcd, kind):
    for frame in (1, 2):
        mean, variance = render(frame)
        layer = {"sample": variance, "mean": variance / 16, "moment": variance * 15 / 16 + mean**2}[kind]
        save(f"a.{frame}.exr", split(mean))
        save(f"v.{frame}.exr", split(layer))
    flags = "--variance", "v.#.exr", "--variance-kind", kind, "--spp", 16
    assert not bcd("denoise", "a.#.exr", "--frames", "1-2", *flags).err.count("variance")
    bcd("denoise", save("both.exr", split(mean) | split(variance, "Variance")), "--spp", 16)
    # A moment in float32 loses digits of the variance.
    np.testing.assert_allclose(result("a.2_denoised.exr"), result("both_denoised.exr"), atol=1e-3)


def test_the_variance_is_found_among_the_layers_of_its_file(bcd):
    mean, variance = render()
    save("a.exr", split(mean))
    save("v.exr", split(mean) | split(variance / 16, "mse") | split(variance / 8, "other"))
    assert "v.exr (of the mean)" in bcd("info", "a.exr", "--variance", "v.exr", "--variance-kind", "mean").out
    stats = bcdpy.read_statistics("a.exr", variance="v.exr", variance_kind="mean", spp=16)
    np.testing.assert_array_equal(stats.covariance[..., :3], variance)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.1.exr --variance v.exr", 2, "--variance needs --variance-kind"),
        ("a.1.exr --variance v.exr --variance-kind sample", 1, "give --spp"),
        ("a.1.exr --variance small.exr --variance-kind mean", 1, "a.1.exr is 64x48, but small.exr is 32x24"),
        ("a.1.exr --variance no.exr --variance-kind mean", 1, "cannot read no.exr"),
        ("a.1.exr --variance v.exr --variance-kind mean -o v.exr", 1, "would overwrite the input"),
        ("a.1.exr --variance v.exr --variance-kind mean --ignore-variance", 2, "contradicts --variance"),
        ("a.#.exr --frames 1-2 --variance v.exr --variance-kind mean", 2, "--variance describes one image"),
        ("a.1.exr --ignore-variance --method classic", 2, "the classic one needs the variance"),
    ],
)
def test_a_variance_that_cannot_be_used(bcd, listing, arguments, status, message):
    for name in ("a.1.exr", "a.2.exr", "v.exr"):
        save(name, split(render()[0]))
    save("small.exr", split(files.noisy()))
    assert message in bcd("denoise", *arguments.split(), status=status).err
    assert len(listing()) == 4


def test_an_ignored_variance_leaves_a_plain_render(bcd):
    for seed in (0, 1):
        channels = files.statistics_channels(seed) | split(np.zeros((files.HEIGHT, files.WIDTH, 3)), "Variance")
        save(f"{seed}.exr", channels)
    run = bcd("denoise", "0.exr", "--ignore-variance")
    assert "noise estimated from the image" in run.out and "no variance" not in run.err
    assert files.error(result("0_denoised.exr")) < 0.5 * files.error(files.noisy())
    assert bcdpy.read_statistics("0.exr", ignore_variance=True).covariance is None

    bcd("accumulate", "0.exr", "1.exr", "-o", "stats.exr", "--ignore-variance")
    stats = bcdpy.read_statistics("stats.exr")
    noise = stats.covariance[..., :3] * (stats.squared_weights / stats.count**2)[..., None]
    np.testing.assert_allclose(noise, (files.noisy(0) - files.noisy(1)) ** 2 / 4, atol=1e-7)


@pytest.mark.parametrize("role", ["albedo", "normal", "variance"])
@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("a.exr", "a_{}.exr"),
        ("a.exr", "a_{}.pfm"),
        ("a_color.EXR", "a_{}.EXR"),
        ("a.0007.exr", "a_{}.0007.exr"),
        ("a.0007.exr", "a.0007_{}.exr"),
        ("a_0007.exr", "a.{}_0007.exr"),
    ],
)
def test_a_pass_beside_the_input_is_pointed_out(bcd, role, name, other):
    save(name, split(files.noisy()))
    save("a_albedo.0008.exr", split(files.noisy()))
    assert "give it with" not in bcd("info", name).out
    Path(other.format(role)).touch()
    assert f"If {other.format(role)} is its {role}, give it with --{role}" in bcd("info", name).out


def test_a_sequence_of_passes_is_pointed_out_once(bcd):
    for name in ("a.01.exr", "a.02.exr", "a_albedo.01.exr", "a_albedo.02.exr"):
        save(name, split(files.noisy()))
    assert bcd("denoise", "a.##.exr", "--frames", "1-2").err.count("If a_albedo.##.exr is its albedo") == 1
    run = bcd("denoise", "a.##.exr", "--frames", "1-2", "--albedo", "a_albedo.##.exr")
    assert "albedo" in run.out and "albedo" not in run.err


def test_a_pass_that_a_wildcard_took_for_a_render_is_not_merged_in_silence(bcd):
    paths = [save(name, split(files.noisy(seed))) for seed, name in enumerate(["s1.exr", "s1_albedo.exr", "s2.exr"])]
    assert "s1_albedo.exr is named as a pass of s1.exr" in bcd("accumulate", *paths, "-o", "stats.exr").err


@pytest.mark.parametrize(("write", "extension", "name"), [(save_pfm, "pfm", "PFM"), (save_hdr, "HDR", "Radiance HDR")])
def test_radiance_and_pfm_in_every_role(bcd, write, extension, name):
    pytest.importorskip("OpenImageIO")
    mean, variance = render()
    truth = files.truth(48, 64)
    for role, image in {"a": mean, "b": render(1)[0], "v": variance / 16, "c": truth, "n": truth[::-1]}.items():
        save(f"{role}.exr", split(bcdpy.read_statistics(write(f"{role}.{extension}", image)).mean))
    assert f"{name}, 64x48, RGB" in bcd("info", f"a.{extension}").out

    flags = "a.{0} --variance v.{0} --variance-kind mean --albedo c.{0} --normal n.{0}"
    run = bcd("denoise", *flags.format(extension).split(), "--error-map", "error.exr")
    assert ("no negative numbers" in run.err) == (extension == "HDR")
    bcd("denoise", *flags.format("exr").split(), "-o", "expected.exr")
    np.testing.assert_array_equal(result("a_denoised.exr"), result("expected.exr"))
    assert files.error(result("a_denoised.exr")) < 0.3 * files.error(mean)

    bcd("accumulate", f"a.{extension}", "b.exr", "-o", "stats.exr")
    np.testing.assert_allclose(result("stats.exr"), (result("a.exr") + result("b.exr")) / 2, rtol=1e-6)


def test_a_pfm_guide_fits_a_cropped_exr(bcd):
    pytest.importorskip("OpenImageIO")
    windows = {"dataWindow": files.box(5, 7, files.WIDTH, files.HEIGHT), "displayWindow": files.box(0, 0, 64, 64)}
    save("a.exr", split(files.noisy()), **windows)
    assert "albedo" in bcd("denoise", "a.exr", "--albedo", save_pfm("c.pfm", files.truth())).out


def test_a_variance_that_is_called_a_moment_gets_a_warning(bcd):
    mean = (samples := samples_of(pattern(64, 64), 16)).mean(2)
    save("a.exr", split(mean) | split(samples.var(2), "Variance"), samplesPerPixel=16)
    assert "If that is a variance" in bcd("denoise", "a.exr", "--variance-kind", "moment").err


def test_a_panorama_is_pointed_out(bcd):
    save("a.exr", split(render()[0]), envmap=OpenEXR.ENVMAP_LATLONG)
    assert "--wrap" in bcd("denoise", "a.exr").err and "--wrap" not in bcd("denoise", "a.exr", "--wrap").err


@pytest.mark.parametrize(("stored", "wrong"), [("sample", "mean"), ("mean", "sample")])
def test_the_wrong_kind_of_variance_gets_a_warning_that_names_the_right_one(bcd, stored, wrong):
    mean, variance = render()
    save("a.exr", split(mean) | split(variance / (16 if stored == "mean" else 1), "Variance"), samplesPerPixel=16)
    for command in ("denoise", "accumulate"):
        arguments = command, "a.exr", "-o", "out.exr", "--variance-kind"
        assert f"give --variance-kind {stored}" in bcd(*arguments, wrong).err
        assert "warning" not in bcd(*arguments, stored).err
    with pytest.warns(bcdpy.BcdWarning, match=f'give variance_kind="{stored}"'):
        bcdpy.read_statistics("a.exr", variance_kind=wrong)


def test_no_variance_on_a_grainy_image_gets_a_warning(bcd):
    mean, variance = render()
    save("a.exr", split(mean) | split(0 * variance, "Variance"), samplesPerPixel=16)
    assert "give --ignore-variance" in bcd("denoise", "a.exr").err
    assert "warning" not in bcd("denoise", "a.exr", "--ignore-variance").err
    with pytest.warns(bcdpy.BcdWarning, match="give ignore_variance=True"):
        bcdpy.read_statistics("a.exr")


@pytest.mark.parametrize("spp", [2, 8])
def test_samples_that_repeat_get_a_warning_whose_advice_mends_them(bcd, spp):
    truth = pattern(64, 64)
    stats = accumulated(samples_of(truth, spp).repeat(16, 2))
    bcdpy.write_statistics("a.exr", stats)
    assert "samples repeat" in bcd("denoise", "a.exr").err
    assert "warning" not in bcd("denoise", "a.exr", "--ignore-variance", "-o", "out.exr").err
    assert relative_mse(bcdpy.read_statistics("out.exr").mean, truth) < 0.3 * relative_mse(stats.mean, truth)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"variance": "v.exr"}, "variance_kind must be one of sample, mean, moment, got None"),
        ({"variance_kind": "mse"}, "got 'mse'"),
        ({"variance_kind": "mean", "ignore_variance": True}, "contradicts"),
        ({"variance": 3, "variance_kind": "mean"}, "must be a str or a Path"),
    ],
)
def test_read_statistics_checks_the_same_options(keywords, message):
    with pytest.raises(bcdpy.ArgumentError, match=message):
        bcdpy.read_statistics(files.GOLDEN / "tiny.exr", **keywords)
