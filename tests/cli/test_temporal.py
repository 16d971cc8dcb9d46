"""bcd denoise --temporal"""

import threading
import weakref
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bcdpy
from bcdpy.io import exr, loading
from bcdpy.jobs import sequences
from bcdpy.temporal.shot import Shot
from tests.cli.test_sequences import render
from tests.io import files

TEMPORAL = "denoise", "shot.####.exr", "-o", "clean.####.exr", "--device", "cpu", "--temporal", 2, "--frames"


def results(numbers):
    return [Path(f"clean.{number:04}.exr").read_bytes() for number in numbers]


def assert_as_a_shot(numbers, device="cpu"):
    frames = (bcdpy.read_statistics(f"shot.{number:04}.exr") for number in numbers)
    for number, image in zip(numbers, bcdpy.denoise_sequence(frames, device=device), strict=True):
        np.testing.assert_array_equal(files.stack(files.load(f"clean.{number:04}.exr")), image)


def test_on_a_gpu_it_writes_what_denoise_sequence_yields(bcd, real_cuda):
    render(range(1, 5))
    bcd(*TEMPORAL, "1-4", "--device", real_cuda)
    assert_as_a_shot(range(1, 5), real_cuda)


def test_each_frame_is_read_once_and_one_window_is_held(bcd, monkeypatch):
    render(range(1, 10))
    bcd(*TEMPORAL, "1")  # A compiler keeps the arguments that it was called with.
    read, study, reads, studies, held = exr.read, Shot.study, Counter(), [], []

    def studying(*arguments):
        studies.append(weakref.ref(result := study(*arguments)))
        held.append(sum(each() is not None for each in studies))
        return result

    monkeypatch.setattr(exr, "read", lambda path: reads.update([path]) or read(path))
    monkeypatch.setattr(Shot, "study", studying)
    run = bcd(*TEMPORAL, "9,1-8")
    assert list(reads.values()) == [1] * 9 and len(held) == 9 and max(held) == 5
    assert "4 neighbouring frames, motion from the images" in run.out and "warning" not in run.err
    assert_as_a_shot(range(1, 10))


def test_each_frame_is_interleaved_once_and_never_in_a_turn(bcd, monkeypatch):
    render(range(1, 6))
    load, lock, in_turn = loading.load, threading.RLock(), []
    monkeypatch.setattr(sequences, "device_turn", lock)
    monkeypatch.setattr(loading, "load", lambda *arguments: in_turn.append(lock._is_owned()) or load(*arguments))
    bcd(*TEMPORAL, "1-5")
    assert in_turn == [False] * 5


def test_results_do_not_depend_on_the_split_or_on_what_was_skipped(bcd):
    render(range(1, 7))
    bcd(*TEMPORAL, "1-6")
    whole = results(range(1, 7))
    for path in Path().glob("clean.*"):
        path.unlink()
    bcd(*TEMPORAL, "3")
    bcd(*TEMPORAL, "1-6x5")
    assert "skipped 3 already done" in bcd(*TEMPORAL, "1-6", "--skip-existing").out
    assert results(range(1, 7)) == whole


@pytest.mark.parametrize("damaged", [False, True], ids=["missing", "damaged"])
def test_a_bad_frame_fails_alone_and_parts_the_shot(bcd, damaged):
    render([1, 2, 4, 5])
    if damaged:
        Path("shot.0003.exr").write_bytes(Path("shot.0002.exr").read_bytes()[:-200])
    run = bcd(*TEMPORAL, "1-5", status=1)
    assert "denoised 4 of 5 files" in run.out and "1 file failed:\n  shot.0003.exr" in run.err
    assert ("a neighbouring frame is left out" in run.err) == damaged
    assert_as_a_shot([1, 2])
    assert_as_a_shot([4, 5])


def test_frames_on_twos_have_no_neighbours_and_it_says_so(bcd):
    render([1, 3])
    assert bcd(*TEMPORAL, "1-3x2").err.count("no frame beside it") == 1
    assert_as_a_shot([3])


def test_one_seed_is_pointed_out_once(bcd):
    for number in range(1, 4):
        files.save(f"shot.{number:04}.exr", files.statistics_channels(0))
    run = bcd(*TEMPORAL, "1-3")
    assert run.err.count("same noise as a neighbouring frame") == 1 and "neighbouring" not in run.out


def test_each_view_layer_borrows_from_its_own_with_its_vectors_and_passes(bcd):
    shots, motion = {"Near": [], "Far": []}, np.full((24, 32, 4), 0.01)
    for number in range(1, 4):
        channels = {}
        for seed, (layer, scale) in enumerate({"Near": 1, "Far": 3}.items()):
            key, fill = (scale * files.noisy(100 * seed + 10 * light + number) / 2 for light in range(2))
            for name, image in {"Combined": key + fill, "Combined_key": key, "Combined_fill": fill}.items():
                channels |= files.split(image, f"{layer}.{name}")
            channels |= files.split(motion, f"{layer}.Vector", "XYZW")
            stats = bcdpy.Statistics(np.ones((24, 32)), key + fill, passes={"fill": fill, "key": key})
            shots[layer].append(replace(stats, motion=motion * [1, -1, -1, 1]))
        files.save(f"shot.{number:04}.exr", channels)
    options = "--passes", "all", "--quality", "preview"
    assert "2 neighbouring frames, their motion vectors" in bcd(*TEMPORAL, "2", *options).out
    merged = files.load("clean.0002.exr")
    for layer, shot in shots.items():
        beauty, key, fill = (files.stack(merged, f"{layer}.Combined{name}") for name in ("", "_key", "_fill"))
        np.testing.assert_allclose(key + fill, beauty, 1e-4)
        with_neighbours, alone = (
            list(bcdpy.denoise_sequence(shot, radius, passes=True, quality="preview", device="cpu"))[1]["key"]
            for radius in (2, 0)
        )
        assert abs(key - with_neighbours).max() < 1e-3 * abs(key - alone).max()
        assert (merged[f"{layer}.Vector.X"] == np.float32(0.01)).all()


def test_our_motion_is_dropped_with_our_other_statistics(bcd):
    mean = files.noisy()
    bcdpy.write_statistics("a.exr", bcdpy.Statistics(np.ones((24, 32)), mean, motion=np.ones((24, 32, 4))))
    bcd("denoise", "a.exr", "-o", "b.exr", "--strength", 0)
    assert files.load("b.exr").keys() == set("RGB")
    bcd("denoise", "a.exr", "-o", "b.exr", "--strength", 0, "--keep-statistics")
    assert "ToNext.X" in files.load("b.exr")


def test_too_little_memory_fails_with_what_is_needed(bcd, listing):
    render([1, 2])
    assert "merging 5 frames" in bcd(*TEMPORAL, "1-2", "--max-memory", "100K", status=1).err
    assert listing() == ["shot.0001.exr", "shot.0002.exr"]


def test_a_neighbour_is_never_overwritten(bcd):
    render([1, 2])
    assert "would overwrite the input" in bcd(*TEMPORAL, "1", "-o", "shot.0002.exr", status=1).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a.exr", "--temporal", 2), "--temporal needs a sequence"),
        (("a.#.exr", "--frames", 1, "--temporal", 9), "'9' is not from 0 to 8"),
        (
            ("a.#.exr", "--frames", 5, "--temporal", 1, "--variance", "v.5.exr", "--variance-kind", "mean"),
            "--variance needs a name with ####",
        ),
        (("a.#.exr", "--frames", 1, "--motion-layer", "speed"), "--motion-layer is for --temporal"),
    ],
)
def test_usage(bcd, arguments, message):
    assert message in bcd("denoise", *arguments, status=2).err


def test_an_interruption_leaves_no_job_waiting_for_its_turn(bcd, monkeypatch, listing):
    def interrupt(*_):
        raise KeyboardInterrupt

    render(range(1, 7))
    monkeypatch.setattr(sequences, "denoise_image", interrupt)
    bcd(*TEMPORAL, "1-6", status=130)
    assert len(listing()) == 6
