"""bcd_cli, raw2bcd and presets, against what the reference tool wrote."""

import json
from pathlib import Path

import numpy as np
import pytest

import bcdpy
from tests.io import files
from tests.io.files import GOLDEN, load, stack


def distance(path, golden):
    expected = stack(load(GOLDEN / f"box_expected_{golden}.exr"))
    return np.linalg.norm(stack(load(path)) - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("golden", "flags"),
    [("s1", "-s 1 -p 0"), ("s3", "-p 0"), ("s3_p1", ""), ("s1_w2_b5_d1.5", "-s 1 -p 0 -w 2 -b 5 -d 1.5")],
)
def test_bcd_cli_matches_the_reference(bcd_cli, device, golden, flags):
    run = bcd_cli("-i", GOLDEN / "box.exr", "-o", "a.exr", "-m", 0, "--use-cuda", int(device == "cuda"), *flags.split())
    assert f"classic on {device}" in run.out
    assert load("a.exr")["R"].dtype == np.float32
    assert distance("a.exr", golden) < 1e-4


def test_every_flag_reaches_its_option(bcd_cli):
    files.copy_box(Path(), "box")
    Path("box_hist.exr").rename("h.exr")
    Path("box_cov.exr").rename("c.exr")
    flags = "-d 1.2 -b 3 -w 1 -r 0 -p 1 --p-factor 2.5 -m 0.5 -s 2 -e 1e-4 --ncores 1 --use-cuda 0"
    bcd_cli("-i", "box.exr", "-h", "h.exr", "-c", "c.exr", "-o", "a.exr", *flags.split())
    options = bcdpy.ClassicOptions(
        distance_threshold=1.2,
        search_radius=3,
        random_order=False,
        spike_filter=True,
        spike_factor=2.5,
        skip_probability=0.5,
        scales=2,
        min_eigenvalue=1e-4,
    )
    expected = bcdpy.denoise(bcdpy.read_statistics(GOLDEN / "box.exr"), "classic", options=options, device="cpu")
    np.testing.assert_array_equal(stack(load("a.exr")), expected[..., :3])


def test_raw2bcd_matches_the_reference(raw2bcd):
    raw2bcd(GOLDEN / "tiny.raw", "a")
    # The reference's colour is half, and its sums are float32, in which a covariance loses digits to the mean.
    for suffix, tolerance in {"": 1e-3, "_hist": 1e-5, "_cov": 1e-4}.items():
        ours, theirs = load(f"a{suffix}.exr"), load(GOLDEN / f"tiny{suffix}.exr")
        assert list(ours) == list(theirs)
        ours, theirs = (np.dstack(list(each.values())).astype(np.float64) for each in (ours, theirs))
        assert np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs)


def test_a_windows_preset_is_honoured_and_flags_override_it(bcd_cli):
    Path("shot").mkdir()
    files.copy_box(Path("shot"), "box", ".")
    preset = {"inputColorFile": "box.exr", "markedPixelsSkippingProbability": 0, "nbOfScales": 1, "useCuda": False}
    text = json.dumps(preset | {"performSpikeRemovalPrefiltering": False}, indent=2).replace("\n", "\r\n")
    Path("shot/a.bcd.json").write_bytes(text.encode("utf-8-sig"))
    assert "on cpu" in bcd_cli("-a", "shot/a.bcd.json", "-o", "a.exr").out
    bcd_cli("-a", "shot/a.bcd.json", "-o", "b.exr", "-s", 3)
    assert max(distance("a.exr", "s1"), distance("b.exr", "s3")) < 1e-4


def test_a_saved_preset_means_the_same_to_both_programs(bcd, bcd_cli):
    files.copy_box(Path(), "box")
    bcd("denoise", "box.exr", "-o", "a.exr", "--scales", 1, "--skip-probability", 0, "--save-preset", "a.bcd.json")
    bcd("denoise", "--preset", "a.bcd.json", "-o", "b.exr")
    bcd_cli("-a", "a.bcd.json", "-o", "c.exr")
    assert Path("a.exr").read_bytes() == Path("b.exr").read_bytes()
    assert distance("a.exr", "s1") < 1e-3  # It stays half, as its input was.
    assert distance("c.exr", "s1") < 1e-4


def test_a_preset_keeps_the_strength_and_the_flag_overrides_it(bcd, bcd_cli):
    files.copy_box(Path(), "box")
    bcd("denoise", "--scales", 1, "--strength", 0, "--save-preset", "a.bcd.json")
    bcd_cli("-i", "box.exr", "-a", "a.bcd.json", "-o", "a.exr")
    bcd("denoise", "box.exr", "--preset", "a.bcd.json", "-o", "b.exr")
    bcd("denoise", "box.exr", "--preset", "a.bcd.json", "-o", "c.exr", "--strength", 1)
    unchanged = [np.array_equal(stack(load(f"{name}.exr")), stack(load("box.exr"))) for name in "abc"]
    assert unchanged == [True, True, False]


def test_a_presets_companions_are_not_lent_to_another_image(bcd, raw2bcd):
    raw2bcd(GOLDEN / "tiny.raw", "tiny")
    bcd("denoise", GOLDEN / "box.exr", "-o", "a.exr", "--scales", 1, "--save-preset", "a.bcd.json")
    assert "21x15, classic" in bcd("denoise", "tiny.exr", "--preset", "a.bcd.json").out


def test_a_preset_can_be_saved_without_an_input(bcd, listing):
    bcd("denoise", "--search-radius", 4, "--save-preset", "a.bcd.json")
    assert (json.loads(Path("a.bcd.json").read_text())["searchWindowRadius"], listing()) == (4, ["a.bcd.json"])


@pytest.mark.parametrize("method", ["guided", "classic"])
def test_bcd_denoise_reads_three_files_even_from_a_wildcard(bcd, device, method):
    files.copy_box(Path(), "a", ".")
    run = bcd("denoise", *Path().glob("*.exr"), "--method", method, "--device", device)
    assert run.out.count("\n") == run.out.count("using covariance") == 1
    roughness = [np.median(np.abs(np.diff(stack(load(path)), axis=0))) for path in ("a.exr", "a_denoised.exr")]
    assert roughness[1] < roughness[0] / 2


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-b -1", 2, "-b: search_radius must"),
        ("-b 1.5", 2, "not a whole number"),
        ("-d abc", 2, "-d: 'abc' is not a number"),
        ("-d 0,8", 2, "use a point"),
        ("-p 2", 2, "neither 0 nor 1"),
        ("-m 2", 2, "-m: "),
        ("-x 1", 2, "unrecognized arguments: -x"),
        ("-h", 2, "expected one argument"),
        ("-a bad.json", 1, 'unknown key "scales"'),
        ("-h a_cov.exr -c a_hist.exr", 1, "swapped"),
        ("-c none.exr", 1, "missing its covariance file, none.exr"),
        ("-i alone.exr", 1, "alone_hist.exr"),
        ("-o a_cov.exr", 1, "would overwrite the input"),
    ],
)
def test_bad_input_gets_a_clear_error_and_no_output(bcd_cli, listing, flags, status, message):
    files.copy_box(Path())
    files.save("alone.exr", files.split(files.noisy()))
    Path("bad.json").write_text('{"scales": 1}')
    before = listing()
    assert message in bcd_cli("-i", "a.exr", "-o", "out.exr", *flags.split(), status=status).err
    assert listing() == before


def test_raw2bcd_leaves_nothing_of_a_truncated_file(raw2bcd, listing):
    Path("a.raw").write_bytes((GOLDEN / "tiny.raw").read_bytes()[:-4])
    assert "a.raw is truncated" in raw2bcd("a.raw", "a", status=1).err
    assert listing() == ["a.raw"]
