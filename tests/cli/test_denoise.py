import os
import re
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
from PIL import Image

import bcdpy
from bcdpy.jobs import denoising
from bcdpy.jobs.job import Job
from bcdpy.pipeline.runner import Runner
from bcdpy.runtime import compiling
from bcdpy.runtime.devices import cuda_status
from tests.io import files
from tests.io.files import error, load, load_parts, save, split, stack


def full_statistics(path, alpha=None):
    values = files.samples()
    guide = np.broadcast_to(files.truth()[:, :, None], values.shape)
    with bcdpy.Accumulator(files.WIDTH, files.HEIGHT, "cpu") as film:
        film.add_tile(values if alpha is None else np.concatenate([values, alpha], 3), albedo=guide, normal=guide)
        bcdpy.write_statistics(path, stats := film.statistics())
    return stats


def assert_kept(before, after, changed):
    """Every attribute, and every channel that is not in `changed`, is as it was."""
    for (old_header, old), (new_header, new) in zip(load_parts(before), load_parts(after), strict=True):
        assert {name: pixels.dtype for name, pixels in new.items()} == {
            name: pixels.dtype for name, pixels in old.items()
        }
        for name in old:
            assert (old[name].tobytes() != new[name].tobytes()) == (name in changed), name
        lossy = old_header["compression"].name in ("DWAA_COMPRESSION", "B44_COMPRESSION")
        skipped = {"channels", *(("compression", "chunkCount") if lossy else ())}
        assert {name: str(value) for name, value in new_header.items() if name not in skipped} == {
            name: str(value) for name, value in old_header.items() if name not in skipped
        }


@pytest.mark.parametrize(
    ("flags", "arguments", "used"),
    [
        ([], {}, "guided on {}.*covariance, albedo, normal"),
        (["--quality", "fast"], {"quality": "fast"}, r"guided \(fast\) on {}"),
        (["--strength", "2.5"], {"strength": 2.5}, "guided at strength 2.5 on {}"),
        (["--no-refine"], {"refine": False}, "guided without the refiner on {}"),
        (["--quality", "preview"], {"quality": "preview"}, r"guided \(preview\) on {}"),
        (["--wrap"], {"wrap": True}, "guided on {}"),
        (["--method", "classic"], {"method": "classic"}, "classic on {}.*covariance, histograms"),
        (["--scales", "1"], {"method": "classic", "options": bcdpy.ClassicOptions(scales=1)}, "classic on {}"),
    ],
)
def test_the_command_gives_what_the_library_gives(bcd, device, flags, arguments, used):
    stats = full_statistics("a.exr")
    run = bcd("denoise", "a.exr", "--device", device, *flags)
    [(header, channels)] = load_parts("a_denoised.exr")
    np.testing.assert_allclose(stack(channels), bcdpy.denoise(stats, device=device, **arguments), rtol=1e-4)
    assert error(stack(channels)) < error(stats.mean) / 2
    assert sorted(channels) == ["B", "G", "R"]
    assert not [name for name in header if name.startswith("bcd:")]
    assert len(run.out.splitlines()) == 1
    assert re.match(f"a_denoised.exr: 32x24, {used.format(device)}", run.out)


def test_strength_0_returns_the_input(bcd):
    save("a.exr", split(files.noisy(), dtype=np.float16))
    bcd("denoise", "a.exr", "--strength", 0)
    assert_kept("a.exr", "a_denoised.exr", "")


def test_statistics_are_kept_when_asked_for_but_can_no_longer_be_merged(bcd):
    full_statistics("a.exr")
    bcd("denoise", "a.exr", "-o", "b.exr", "--keep-statistics")
    before, after = load("a.exr"), load("b.exr")
    assert {name for name in before if (before[name] != after[name]).any()} == set("RGB")
    assert "has been denoised" in bcd("accumulate", "a.exr", "b.exr", "-o", "c.exr", status=1).err


def test_a_plain_render_is_denoised_with_one_line_of_advice(bcd, device):
    save("a.exr", split(files.noisy(), dtype=np.float16))
    run = bcd("denoise", "a.exr", "--device", device)
    assert error(stack(load("a_denoised.exr"))) < error(files.noisy()) / 3
    assert_kept("a.exr", "a_denoised.exr", "RGB")
    assert "noise estimated from the image" in run.out
    assert sum("bcd accumulate" in line for line in run.err.splitlines()) == 1


@pytest.mark.parametrize("path", files.BLENDER, ids=lambda path: path.stem)
def test_blender_files_change_only_in_their_combined_colour(bcd, device, path):
    assert "albedo, normal" in bcd("denoise", path, "-o", "b.exr", "--device", device).out
    assert_kept(path, "b.exr", {f"{layer}.Combined.{c}" for layer in ("ViewLayer", "Back.001") for c in "RGB"})


def test_layer_picks_one_view_layer(bcd):
    bcd("denoise", files.TWO_VIEW_LAYERS, "-o", "b.exr", "--layer", "Back.001")
    assert_kept(files.TWO_VIEW_LAYERS, "b.exr", {f"Back.001.Combined.{c}" for c in "RGB"})


@pytest.mark.parametrize("compression", ["ZIP", "PIZ", "PXR24", "B44", "DWAA"])
def test_what_is_not_ours_passes_through_bit_for_bit(bcd, compression):
    random, shape = np.random.default_rng(0), (files.HEIGHT, files.WIDTH)
    header = {"compression": getattr(OpenEXR, f"{compression}_COMPRESSION"), "studio:shot": "[x] é", "take": 7}
    channels = split(files.noisy(), dtype=np.float16) | split(files.noisy(1), "diffuse", dtype=np.float16)
    channels |= split(random.integers(2**32, size=(*shape, 4), dtype=np.uint32).view(np.float32), "crypto00", "rgba")
    channels |= {"Z": random.random(shape, np.float32), "id": random.integers(2**32, size=shape, dtype=np.uint32)}
    parts = [
        files.make_part(channels, name="main", **header),
        files.make_part(split(files.noisy(2), "fog"), name="fog", **header),
    ]
    files.save_parts("a.exr", parts)
    bcd("denoise", "a.exr")
    assert_kept("a.exr", "a_denoised.exr", "RGB")


@pytest.mark.parametrize("display", [(0, 0, 100, 80), (12, 12, 4, 4), (-40, -40, 200, 200), (500, 0, 10, 10)])
def test_both_windows_are_kept(bcd, display):
    windows = {"dataWindow": files.box(10, -7, files.WIDTH, files.HEIGHT), "displayWindow": files.box(*display)}
    save("a.exr", split(files.noisy()), pixelAspectRatio=1.5, lineOrder=OpenEXR.DECREASING_Y, **windows)
    save("b.exr", split(files.noisy()))
    bcd("denoise", "a.exr", "b.exr")
    assert_kept("a.exr", "a_denoised.exr", "RGB")
    np.testing.assert_array_equal(stack(load("a_denoised.exr")), stack(load("b_denoised.exr")))


@pytest.mark.parametrize("name", ["Y", "G"])
def test_grey_stays_one_channel(bcd, device, name):
    save("a.exr", {name: files.noisy()[..., 1]})
    bcd("denoise", "a.exr", "--device", device)
    assert_kept("a.exr", "a_denoised.exr", {name})
    errors = [np.mean((load(path)[name] - files.truth()[..., 1]) ** 2) for path in ("a.exr", "a_denoised.exr")]
    assert errors[1] < errors[0] / 3


def test_chroma_passes_through_beside_the_denoised_luminance(bcd):
    chroma = {name: OpenEXR.Channel(name, np.full((12, 16), 0.1, np.float16), 2, 2, True) for name in ("RY", "BY")}
    luminance = files.noisy()[..., 1].astype(np.float16)
    part = files.make_part({"Y": luminance}, dataWindow=files.box(0, 0, 32, 24), displayWindow=files.box(0, 0, 32, 24))
    part.channels.update(chroma)
    files.save_parts("a.exr", [part])
    assert "only the luminance" in bcd("denoise", "a.exr").err
    assert_kept("a.exr", "a_denoised.exr", "Y")


def test_tiles_stay_and_a_mip_map_becomes_its_largest_level(bcd):
    tiles = OpenEXR.TileDescription()
    tiles.xSize, tiles.ySize = 16, 8
    save("a.exr", split(files.noisy()), type=OpenEXR.tiledimage, tiles=tiles)
    files.save_mip_map("b.exr", files.noisy(height=16, width=16))
    assert "b.exr: it is mip-mapped" in bcd("denoise", "a.exr", "b.exr").err
    assert_kept("a.exr", "a_denoised.exr", "RGB")
    [(header, channels)] = load_parts("b_denoised.exr")
    assert (header["tiles"].xSize, header["tiles"].mode) == (16, OpenEXR.ONE_LEVEL)
    assert error(stack(channels)) < error(stack(load("b.exr"))) / 2


@pytest.mark.parametrize("multipart", [False, True])
def test_every_view_is_denoised_with_its_own_guides(bcd, multipart):
    left, right = files.noisy(0), files.noisy(1)
    save("left.exr", split(left))
    save("right.exr", split(right) | split(files.truth(), "albedo"))
    if multipart:
        layers = [("rgba", "left", left), ("rgba", "right", right), ("albedo", "right", files.truth())]
        parts = [files.make_part(split(image), name=f"{name}.{view}", view=view) for name, view, image in layers]
        files.save_parts("a.exr", parts)
    else:
        channels = split(left) | split(right, "right") | split(files.truth(), "albedo.right")
        save("a.exr", channels, multiView=["left", "right"])
    bcd("denoise", "a.exr", "left.exr", "right.exr")
    parts = [channels for _, channels in load_parts("a_denoised.exr")]
    np.testing.assert_array_equal(stack(parts[0]), stack(load("left_denoised.exr")))
    np.testing.assert_array_equal(
        stack(parts[1]) if multipart else stack(parts[0], "right"), stack(load("right_denoised.exr"))
    )


@pytest.mark.parametrize("method", ["guided", "classic"])
def test_alpha_survives_and_so_does_colour_without_it(bcd, device, method):
    alpha = np.ones((files.HEIGHT, files.WIDTH, 16, 1), np.float32)
    alpha[:, :10] = 0
    full_statistics("a.exr", alpha)
    bcd("denoise", "a.exr", "--device", device, "--method", method)
    channels = load("a_denoised.exr")
    np.testing.assert_allclose(channels["A"], alpha[:, :, 0, 0], atol=1e-3)
    assert stack(channels)[:, :10].mean() == pytest.approx(files.truth()[:, :10].mean(), rel=0.05)


def test_a_noisy_alpha_is_denoised_unless_it_is_kept(bcd, device):
    coverage = np.linspace(0, 1, files.WIDTH) * np.ones((files.HEIGHT, 1))
    alpha = (np.random.default_rng(0).binomial(8, coverage) / 8).astype(np.float16)
    save("a.exr", split((files.truth() * alpha[..., None]).astype(np.float16)) | {"A": alpha})
    bcd("denoise", "a.exr", "--device", device)
    assert np.std(load("a_denoised.exr")["A"] - coverage) < np.std(alpha - coverage) / 2
    bcd("denoise", "a.exr", "--device", device, "--keep-alpha")
    assert_kept("a.exr", "a_denoised.exr", "RGB")


def test_a_memory_limit_that_costs_much_time_gets_a_note(bcd):
    save("a.exr", split(files.noisy(width=1500, height=12)))
    assert "times the work" in bcd("denoise", "a.exr", "--device", "cpu", "--max-memory", "1.7M").err


@pytest.mark.parametrize("channel", ["G", "Variance.R", "Albedo.B", "N.X", "SampleCount"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_pixel_gets_one_warning_and_does_not_spread(bcd, device, channel, value):
    channels = files.statistics_channels() | split(files.truth(), "Albedo") | split(files.truth(), "N", "XYZ")
    channels[channel][5, 7] = value
    save("a.exr", {name: pixels.astype(np.float16) for name, pixels in channels.items()})
    assert bcd("denoise", "a.exr", "--device", device).err.count("warning: a.exr:") == 1
    assert np.abs(stack(load("a_denoised.exr")) - files.truth())[2:9, 4:11].max() < 0.05


def test_half_floats_do_not_round_up_to_infinity(bcd, denoise_with):
    denoise_with(lambda stats: stats.mean * 1.01)
    save("a.exr", split(np.full((4, 4, 3), 65504), dtype=np.float16))
    bcd("denoise", "a.exr")
    assert (stack(load("a_denoised.exr")) == 65504).all()


def test_guide_files_equal_guide_layers(bcd):
    save("all.exr", split(files.noisy()) | split(files.truth(), "albedo") | split(-files.truth(), "N", "XYZ"))
    for name, image in {"a": files.noisy(), "albedo": files.truth(), "normal": -files.truth()}.items():
        save(f"{name}.exr", split(image))
    bcd("denoise", "all.exr")
    bcd("denoise", "a.exr", "--albedo", "albedo.exr", "--normal", "normal.exr")
    np.testing.assert_array_equal(stack(load("a_denoised.exr")), stack(load("all_denoised.exr")))


def test_max_memory_gives_the_untiled_result(bcd, device):
    save("a.exr", files.statistics_channels(height=24, width=1500))
    bcd("denoise", "a.exr", "-o", "whole.exr", "--device", device)
    bcd("denoise", "a.exr", "-o", "tiled.exr", "--device", device, "--max-memory", "6M")
    np.testing.assert_allclose(stack(load("tiled.exr")), stack(load("whole.exr")), rtol=1e-3)  # float32 sums reorder
    assert "memory" in bcd("denoise", "a.exr", "--device", device, "--max-memory", "1K", status=1).err


def test_the_preview_shows_before_and_after_at_any_exposure(bcd, device):
    save("a.exr", split(files.noisy() * 1e-5))
    bcd("denoise", "a.exr", "--preview", "a.png", "--device", device)
    before, after = np.split(np.asarray(Image.open("a.png"), float), 2, axis=1)
    assert after.shape == (files.HEIGHT, files.WIDTH, 3)
    assert 80 < after.mean() < 140
    assert np.diff(after, axis=0).std() < np.diff(before, axis=0).std() / 2


def test_the_error_map_is_the_librarys(bcd, device):
    stats = full_statistics("a.exr")
    run = bcd("denoise", "a.exr", "--error-map", "e.exr", "--device", device)
    assert run.out.startswith("a_denoised.exr, e.exr: ")
    image, channels = stack(load("a_denoised.exr")), load("e.exr")
    assert sorted(channels) == ["Y", "relative.Y"]
    for name, relative in (("Y", False), ("relative.Y", True)):
        np.testing.assert_allclose(channels[name], bcdpy.estimate_error(stats, image, relative=relative), rtol=1e-3)


@pytest.mark.parametrize(("flags", "runs"), [([], 1), (["--no-refine"], 2), (["--strength", "2"], 2)])
def test_the_error_map_keeps_to_threads_and_max_memory_and_denoises_again_only_if_it_must(
    bcd, monkeypatch, flags, runs
):
    seen, start = [], Runner.__init__
    monkeypatch.setattr(Runner, "__init__", lambda self, settings: seen.append(settings) or start(self, settings))
    full_statistics("a.exr")
    bcd("denoise", "a.exr", "--error-map", "e.exr", "--device", "cpu", "--threads", 1, "--max-memory", "2M", *flags)
    assert [(each.device, each.threads, each.max_memory) for each in seen] == [("cpu", 1, 2 * 2**20)] * runs


def test_the_error_map_has_the_images_windows_and_a_part_for_each_view_layer(bcd):
    windows = {"dataWindow": files.box(10, -7, files.WIDTH, files.HEIGHT), "displayWindow": files.box(0, 0, 100, 80)}
    save("a.exr", split(files.noisy()), **windows)
    bcd("denoise", "a.exr", "--error-map", "e.exr", "--strength", 2)
    [(header, channels)] = load_parts("e.exr")
    np.testing.assert_array_equal([header[name] for name in windows], list(windows.values()))
    assert (channels["Y"] > 0).all()
    bcd("denoise", files.TWO_VIEW_LAYERS, "-o", "b.exr", "--error-map", "e.exr")
    assert [header["name"] for header, _ in load_parts("e.exr")] == ["ViewLayer", "Back.001"]


@pytest.mark.parametrize(
    "name", ["a b.exr", "été.exr", "[bold]x[red].exr", "A.EXR", "100%.exr", "take #2.exr", ":smile:.exr"]
)
def test_awkward_paths_work_and_print_as_typed(bcd, name):
    Path("dir [1]").mkdir()
    save(f"dir [1]/{name}", split(files.noisy()))
    run = bcd("denoise", f"./dir [1]/{name}")
    assert run.out.startswith(f"./dir [1]/{name[:-4]}_denoised.exr: ")
    assert f"./dir [1]/{name}" in run.err
    assert_kept(f"dir [1]/{name}", f"dir [1]/{name[:-4]}_denoised.exr", "RGB")


def test_an_input_is_never_overwritten(bcd):
    for name in ("a.exr", "albedo.exr", "a_denoised.exr"):
        save(name, split(files.noisy()))
    os.link("a.exr", "same.exr")
    files.copy_box(Path(), "box")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments in (
        ["a.exr", "-o", "./a.exr"],
        ["a.exr", "-o", "same.exr"],
        ["a.exr", "-o", "b.exr", "--error-map", "a.exr"],
        ["a.exr", "-o", "albedo.exr", "--albedo", "albedo.exr"],
        ["a.exr", "a_denoised.exr"],
        ["box.exr", "-o", "box_hist.exr"],
    ):
        assert "would overwrite the input" in bcd("denoise", *arguments, status=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_earlier_output_is_replaced_and_a_folder_takes_the_default_names(bcd):
    Path("out").mkdir()
    Path("out/a_denoised.exr").write_text("old")
    save("a.exr", split(files.noisy()))
    bcd("denoise", "a.exr", "-o", "out")
    assert_kept("a.exr", "out/a_denoised.exr", "RGB")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "give a file"),
        ("a.exr --bogus", 2, "unrecognized arguments: --bogus"),
        ("a.exr --meth classic", 2, "unrecognized arguments"),
        ("a.exr --distance-threshold abc", 2, "'abc' is not a number"),
        ("a.exr --distance-threshold 0,8", 2, "use a point"),
        ("a.exr --strength 5", 2, "'5' is not from 0 to 4"),
        ("a.exr --spp nan", 2, "not a number"),
        ("a.exr --spp 0", 2, "not a positive number"),
        ("a.exr --scales 0", 2, "--scales: scales must"),
        ("a.exr --scales 2 --method guided", 2, "belongs to the classic method"),
        ("a.exr --method classic --quality fast", 2, "belongs to the guided method"),
        ("a.exr --method classic --albedo a.exr", 2, "uses no guides"),
        ("a.exr --max-memory lots", 2, "not a size"),
        ("a.exr --variance-layer v", 2, "needs --variance-kind"),
        ("a.exr -o b.png", 2, "add --preview"),
        ("a.exr --preview b.exr", 2, "should end in .png"),
        ("a.exr --error-map b.png", 2, "should end in .exr"),
        ("a.exr cut.exr --error-map b.exr", 2, "--error-map takes one input"),
        ("a.exr -o b.exr --error-map b.exr", 1, "written twice"),
        ("a.exr cut.exr -o b.exr", 2, "must be a folder"),
        ("a.exr -o missing/b.exr", 1, "folder does not exist"),
        ("a.exr --preview missing/b.png", 1, "folder does not exist"),
        ("a.exr --method classic", 1, "needs histograms"),
        ("a.exr --layer fog", 1, 'no layer "fog"'),
        ("a.exr --albedo none.exr", 1, "none.exr: No such file"),
        ("cut.exr", 1, "cut.exr is truncated"),
        ("picture.png", 1, "picture.png is a PNG"),
    ],
)
def test_bad_input_gets_a_clear_error_and_no_output(bcd, listing, arguments, status, message):
    save("a.exr", split(files.noisy()))
    Path("cut.exr").write_bytes(Path("a.exr").read_bytes()[:-100])
    Image.new("RGB", (4, 4)).save("picture.png")
    run = bcd("denoise", *arguments.split(), status=status)
    assert (message in run.err, run.out, listing()) == (True, "", ["a.exr", "cut.exr", "picture.png"]), run


def test_only_auto_falls_back_to_the_cpu(bcd):
    save("a.exr", split(files.noisy()))
    assert f"on {'cuda' if cuda_status().card else 'cpu'}" in bcd("denoise", "a.exr").out
    if not cuda_status().card:
        assert cuda_status().problem in bcd("denoise", "a.exr", "--device", "cuda", status=1).err


def test_compiling_is_announced_once(bcd, denoise_with):
    def compile_first(stats):
        compiling.announce()
        compiling.announce()
        return stats.mean

    denoise_with(compile_first)
    save("a.exr", split(files.noisy()))
    assert bcd("denoise", "a.exr").err.count("compiling") == 1


@pytest.mark.parametrize("at", [0.1, 1])
def test_cancelling_leaves_the_earlier_output(device, listing, at):
    save("a.exr", files.statistics_channels())
    Path("b.exr").write_text("old")
    seen = []
    with pytest.raises(bcdpy.Cancelled):
        job = Job("a.exr", "b.exr", device=device, preview="b.png")
        denoising.denoise_file(job, lambda share: seen.append(share) or share < at)
    assert sum(share >= at for share in seen) == 1
    assert (Path("b.exr").read_text(), listing()) == ("old", ["a.exr", "b.exr"])
