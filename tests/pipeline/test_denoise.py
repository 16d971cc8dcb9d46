"""What `denoise` does around the methods: arguments, strength, progress, threads, tiles and memory."""

import re
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import bcdpy
from bcdpy.core.metering import Metering
from bcdpy.core.regions import Region
from bcdpy.guided.driver import Guided
from bcdpy.guided.tuning import QUALITIES
from bcdpy.pipeline.denoise import run
from bcdpy.pipeline.runner import Runner
from bcdpy.pipeline.settings import Settings
from bcdpy.pipeline.tiles import plan_tiles
from bcdpy.runtime.arrays import device_of, move, namespace
from benchmarks.measuring import mirror, peak_memory
from tests.renders import changed, cornell, pattern, relative_l2, render, without

METHODS = ["guided", "classic"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stats": np.zeros((4, 4, 3))}, "stats must be Statistics"),
        ({"method": "neural"}, "method must be one of guided, classic"),
        ({"quality": "best"}, "quality must be one of default, fast"),
        ({"quality": "fast", "method": "classic"}, "belongs to the guided method"),
        ({"options": bcdpy.ClassicOptions()}, "belong to the classic method"),
        ({"options": {"scales": 1}, "method": "classic"}, "options must be ClassicOptions"),
        ({"device": "gpu"}, "device must be one of"),
        ({"progress": 3}, "progress must be callable"),
        ({"threads": 0}, "threads must be a whole number"),
        ({"wrap": "yes"}, "wrap must be True or False"),
        ({"max_memory": "2G"}, "max_memory must be a whole number"),
        ({"max_memory": 1000}, "max_memory is too small: the smallest tile needs"),
        *(({"strength": value}, "strength must be a number from 0 to 4") for value in (-0.1, 5, np.nan, "1")),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message) as caught:
        bcdpy.denoise(**{"stats": cornell(), **arguments})
    assert isinstance(caught.value, bcdpy.BcdError)


def test_classic_needs_histograms():
    with pytest.raises(bcdpy.ArgumentError, match="needs histograms"):
        bcdpy.denoise(without(cornell(), "histogram"), "classic")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("worker", ["cpu", "auto"])
def test_the_image_is_where_the_statistics_are_and_they_are_untouched(device, worker, method):
    stats = cornell(24, 24)._map(np.copy).to(device)
    assert device_of(bcdpy.denoise(stats, method, device=worker)) == device
    for name, array in stats.to("cpu")._arrays().items():
        assert np.array_equal(array, getattr(cornell(24, 24), name)), name


@pytest.mark.parametrize("method", METHODS)
def test_strength_goes_from_the_input_to_smoother(device, method):
    stats = render(pattern() * np.random.default_rng(0).uniform(0.8, 1.2, (36, 48, 1)), 64)
    images = [bcdpy.denoise(stats, method, strength=strength, device=device) for strength in (0, 0.5, 1, 3)]
    assert np.array_equal(images[0], stats.mean)
    assert (np.diff([abs(np.diff(image, axis=1)).mean() for image in images]) < 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_progress_rises_from_0_to_1(device, method):
    seen = []
    bcdpy.denoise(cornell(), method, device=device, progress=seen.append)
    assert seen == sorted(seen) and (seen[0], seen[-1]) == (0, 1) and len(set(seen)) > 4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("limit", [0.1, np.float64(0.1)], ids=["bool", "numpy bool"])
def test_cancelling_stops_at_once(device, method, limit):
    seen = []
    with pytest.raises(bcdpy.Cancelled):
        bcdpy.denoise(cornell(), method, device=device, progress=lambda done: seen.append(done) or done < limit)
    assert seen[-2] < 0.1 <= seen[-1] < 1


@pytest.mark.parametrize("limit", [0.1, 0.7])
def test_cancelling_leaves_no_thread_behind(limit):
    with pytest.raises(bcdpy.Cancelled):
        bcdpy.denoise(cornell(96, 96), device="cpu", threads=3, progress=lambda done: done < limit)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("bcdpy")]


def test_a_failure_at_a_coarse_scale_reaches_the_caller(monkeypatch):
    monkeypatch.setattr("bcdpy.guided.cpu.halve", lambda level: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bcdpy.denoise(cornell(), device="cpu")


@pytest.mark.parametrize("method", METHODS)
def test_threads_may_denoise_at_once(device, method):
    inputs = [cornell(24, 24, x) for x in range(100, 300, 50)]

    def denoise(stats):
        return bcdpy.denoise(stats, method, device=device).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(denoise, inputs)) == list(map(denoise, inputs))


@pytest.mark.parametrize("seed", range(30))
def test_tiles_cover_the_area_once_within_the_budget(seed):
    random = np.random.default_rng(seed)
    area = Region(*map(int, random.integers(0, 9, 2)), *map(int, random.integers(1, 900, 2)))
    margin, alignment, pixels = int(random.integers(1, 60)), int(random.choice([1, 4, 12])), 40_000 + 5000 * seed
    covered = np.zeros((area.y + area.height, area.x + area.width), int)
    for read, kept in plan_tiles(area, pixels, margin, alignment):
        covered[kept.slices] += 1
        assert read.width * read.height <= pixels
        assert (read.x - area.x) % alignment == (read.y - area.y) % alignment == 0
        assert area.x <= read.x <= max(kept.x - margin, area.x)
        assert min(kept.y + kept.height + margin, area.y + area.height) <= read.y + read.height <= area.y + area.height
    assert (covered[area.slices] == 1).all() and covered.sum() == area.width * area.height


@pytest.fixture
def tile_sizes(monkeypatch):
    sizes, denoise = [], Guided.denoise
    monkeypatch.setattr(Guided, "denoise", lambda *given: sizes.append(given[1].count.size) or denoise(*given))
    return sizes


@pytest.mark.parametrize(("width", "height", "quality"), [(700, 26, "default"), (26, 500, "fast")])
@pytest.mark.parametrize("missing", [(), ("covariance",)], ids=["measured", "estimated"])
def test_tiles_give_the_untiled_result(device, tile_sizes, width, height, quality, missing):
    stats = without(mirror(cornell(300, 200, 70, 20), width, height), *missing)
    stats = changed(stats, "count", np.s_[::7, ::11], 0)
    whole = bcdpy.denoise(stats, quality=quality, device=device)
    for kilobytes in range(1000, 20_000, 200):
        try:
            tiled = bcdpy.denoise(stats, quality=quality, device=device, max_memory=kilobytes * 1000)
            break
        except bcdpy.ArgumentError:
            pass
    assert len(tile_sizes) > 2
    np.testing.assert_allclose(tiled, whole, rtol=1e-3, atol=1e-5)


def test_a_panorama_has_no_seam(device):
    stats, seams = render(np.full((96, 50, 3), 0.5), 8), {}
    for wrap in (False, True):
        image = bcdpy.denoise(stats, device=device, wrap=wrap)
        steps = abs(image - np.roll(image, 1, 1)).mean((0, 2))
        seams[wrap] = steps[0] / steps[1:].mean()
    assert seams[True] < 2 < 4 < seams[False]


def test_a_classic_panorama_has_no_first_column(device):
    stats, options = cornell(40, 16), bcdpy.ClassicOptions(skip_probability=0, scales=2, search_radius=3)
    turned = stats._map(lambda array: np.roll(array, 14, 1))
    images = [bcdpy.denoise(each, "classic", options=options, device=device, wrap=True) for each in (stats, turned)]
    np.testing.assert_allclose(np.roll(images[0], 14, 1), images[1], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("max_memory", [None, 7 * 10**6])
def test_a_panorama_is_the_middle_of_three_copies(device, tile_sizes, max_memory):
    stats = cornell(240, 24, 100, 150)
    stats = replace(stats, alpha=stats.mean[..., 1].clip(0, 1), alpha_variance=stats.covariance[..., 1])
    tripled = stats._map(lambda array: np.concatenate([array] * 3, 1))
    image = bcdpy.denoise(stats, device=device, wrap=True, max_memory=max_memory)
    assert (len(tile_sizes) > 2) == bool(max_memory)
    np.testing.assert_allclose(image, bcdpy.denoise(tripled, device=device)[:, 240:480], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("pixels", "in_step"), [(520_000, True), (260_000, False)])
def test_a_gpu_keeps_small_tiles_in_step_where_that_does_not_double_the_work(pixels, in_step):
    runner, method = Runner(Settings(device="cpu")), Guided(QUALITIES["default"], refine=True)
    runner.device, metering = "cuda", Metering(1920, 1080, 1, 1)
    tiles = runner._plan(method, metering, Region(0, 0, 1920, 1080), pixels, wrap=False)
    step = method.alignment(metering)
    assert all(tile.read.x % step == tile.read.y % step == 0 for tile in tiles) == in_step


def test_only_tiles_that_cost_much_time_get_a_note():
    stats = mirror(cornell(), 1500, 12)
    notes = [run(stats, Settings(device="cpu", max_memory=limit)).notes for limit in (None, 7 * 10**6, 26 * 10**5)]
    assert notes[:2] == [[], []] and re.fullmatch(r"the memory limit .* \d times the work", *notes[2])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("max_memory", [None, 8 * 10**6])
def test_the_pilot_and_the_noise_come_in_the_units_of_the_statistics(device, method, max_memory):
    truth = 100 * pattern(700, 24)
    stats = render(truth)
    planes = run(stats, Settings(method, device=device, max_memory=max_memory), planes=["pilot", "noise"]).planes
    assert np.array_equal(planes["image"], bcdpy.denoise(stats, method, device=device, max_memory=max_memory))
    assert relative_l2(planes["pilot"], truth) < relative_l2(stats.mean, truth) / 2
    same = np.isclose(planes["noise"], stats.covariance[..., :3] / 16, rtol=1e-5, atol=0)
    assert same.mean() > 0.99  # The rest are fireflies, which the guided method tames.


def test_out_of_memory_tries_smaller_tiles(device, monkeypatch):
    stats, denoise = mirror(cornell(), 900, 12), Guided.denoise
    whole = bcdpy.denoise(stats, device=device)

    def greedy(self, tile, *rest):
        if tile.width > 400:
            namespace(device).empty(2**50, np.uint8)
        return denoise(self, tile, *rest)

    monkeypatch.setattr(Guided, "denoise", greedy)
    np.testing.assert_allclose(bcdpy.denoise(stats, device=device), whole, rtol=1e-3, atol=1e-5)
    monkeypatch.setattr(Guided, "denoise", lambda *_: namespace(device).empty(2**50, np.uint8))
    with pytest.raises(bcdpy.OutOfMemoryError, match="out of memory"):
        bcdpy.denoise(stats, device=device)


@pytest.mark.parametrize("method", METHODS)
def test_the_cpu_keeps_to_max_memory(method):
    stats, limit = mirror(cornell(), 1200, 100), 40 * 10**6
    bcdpy.denoise(cornell(), method, device="cpu")
    tracemalloc.start()
    try:
        image = bcdpy.denoise(stats, method, device="cpu", max_memory=limit, threads=2)
        assert limit / 4 < tracemalloc.get_traced_memory()[1] - image.nbytes < limit
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", METHODS)
def test_the_gpu_keeps_to_max_memory(real_cuda, method):
    stats, limit = mirror(cornell(), 1280, 720), 200 * 10**6
    arrays, _ = peak_memory(lambda: bcdpy.denoise(stats, method, device=real_cuda, max_memory=limit))
    assert limit / 4 < arrays < limit


@pytest.mark.exclusive
def test_a_full_gpu_still_denoises(real_cuda, tile_sizes):
    stats, pool = mirror(cornell(), 1920, 1080), namespace(real_cuda).get_default_memory_pool()
    whole = move(bcdpy.denoise(stats, device=real_cuda), "cpu")
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 300 * 10**6)
    try:
        assert relative_l2(bcdpy.denoise(stats, device=real_cuda), whole) < 1e-5
    finally:
        pool.set_limit(0)
    assert tile_sizes[-1] < tile_sizes[0] / 2
