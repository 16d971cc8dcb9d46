"""Each device's gauge, refiner and preview against the PyTorch model, and what they promise with any weights."""

import importlib
import sys

import numpy as np
import pytest

from bcdpy.core.level import Level
from bcdpy.errors import Cancelled
from bcdpy.learned import networks
from bcdpy.learned.constants import KNEE
from bcdpy.learned.networks import ALIGNMENT, GAUGE_REACH, REFINER_REACH, WELL_MEASURED
from bcdpy.runtime.arrays import move
from tests import emulator

NETWORKS = ("gauge", "refiner", "preview")

# The largest relative error of any pixel. The CPU rounds to 6e-8, and its Winograd transforms magnify that up to a
# hundred times in each layer. The GPU's activations are halves, which round to 5e-4 in each of 18 layers.
# Deviations and doubts are exponentials of an output, so they carry its error in full.
TOLERANCE = {"cpu": 1e-4, "cuda": 1.5e-2}
# There large terms cancel. The model is itself 6e-4 from the model in float64, and 4e-2 from the model in halves.
BESIDE_HUGE = {"cpu": 2e-3, "cuda": 0.1}


def forget_weights():
    for name, module in list(sys.modules.items()):
        for function in vars(module).values() if name.startswith("bcdpy.learned") else ():
            if hasattr(function, "cache_clear") and function.__module__ == name:
                function.cache_clear()


@pytest.fixture(scope="module")
def scrambled(tmp_path_factory):
    """The shipped weights with noise in their last layers, so that every output matters, however they were trained."""
    folder, random = tmp_path_factory.mktemp("weights"), np.random.default_rng(0)
    for name in NETWORKS:
        with np.load(networks.WEIGHTS / f"{name}.npz") as file:
            arrays = dict(file)
        for key in ("last.weight", "last.bias"):
            arrays[key] = random.normal(0, 0.03, arrays[key].shape).astype(np.float16)
        np.savez(folder / f"{name}.npz", **arrays)
    return folder


@pytest.fixture
def random_last_layers(scrambled, monkeypatch):
    monkeypatch.setattr(networks, "WEIGHTS", scrambled)
    forget_weights()
    yield
    forget_weights()


def scene(width=32, height=16, batches=4):
    """The arrays of a noisy, textured wall with a disc on it, and a first estimate. `batches` may be a map."""
    random, (y, x) = np.random.default_rng(width * height), np.mgrid[:height, :width, :1][:2]
    disc = np.hypot(x % 40 - 14, y % 40 - 9) < 7
    albedo = np.where(disc, (1.1, 0.5, 0.1), (0.4, 0.5, 0.6)) * random.uniform(0.8, 1, (height, width, 1))
    normal = np.where(disc, (0.6, 0, 0.8), (0, -1, 0)) + random.normal(0, 0.02, (height, width, 3))
    truth = albedo * (0.5 + 0.4 * np.sin(x / 9 + y / 13))
    samples = truth * random.gamma(1, 1, (8, height, width, 1)) * random.gamma(8, 1 / 8, (8, height, width, 3))
    color, batches = samples.mean(0), np.broadcast_to(batches, (height, width, 1))
    apart = samples - color
    noise = (apart[..., [0, 1, 2, 1, 0, 0]] * apart[..., [0, 1, 2, 2, 2, 1]]).mean(0) / 7 * (batches > 1)
    of_albedo, of_normal = random.uniform(0, 0.1, (2, height, width, 1)) ** 2 * (batches > 1)
    guides = np.concatenate([albedo, of_albedo, normal, of_normal], 2)
    arrays = {"color": color, "noise": noise, "guides": guides, "batches": batches, "first": 0.9 * truth + 0.1 * color}
    return {name: array.astype(np.float32, "C") for name, array in arrays.items()}


def mixed_batches(width=32, height=16):
    counts = [1, 2, 2.7, 4, 8.9, WELL_MEASURED, 64]
    return scene(width, height, np.random.default_rng(0).choice(counts, (height, width, 1)))


def negative():
    arrays = scene()
    for name in ("color", "first"):
        arrays[name][:, :20] -= (0.3, 0.1, 0.0)
    return arrays


def grey():
    arrays = scene()
    for name in ("color", "noise", "first"):
        arrays[name][:] = arrays[name][..., :1]
    return arrays


def huge():
    """A noisy lamp, a clean one, a firefly, and noise on black, all at the limits."""
    arrays = scene()
    arrays["color"][2:6, 2:6] = arrays["first"][2:6, 2:6] = arrays["color"][12, 9] = 1e12
    arrays["color"][8:11, 20:23] = arrays["first"][8:11, 20:23] = -1e12
    arrays["noise"][2:6, 2:6] = arrays["noise"][12, 9] = arrays["noise"][1, 28] = 1e24
    arrays["noise"][8:11, 20:23] = arrays["color"][1, 28] = 0
    return arrays


def with_lamps():
    """Well measured or not, and on both sides of what counts as a lamp."""
    arrays, random = scene(32, 16, np.tile([4, 16], (16, 16))[..., None]), np.random.default_rng(0)
    light = np.where(random.random((16, 32, 1)) < 0.1, random.choice([50, 400], (16, 32, 1)), 0)
    arrays["color"] += light
    correlations = 1, 1, 1, 0.9, 0.9, 0.9  # Within a rounding error of 1, the model's own result is good to only 6e-5.
    arrays["noise"] += (light * random.choice([0.01, 0.5], light.shape)) ** 2 * correlations
    return arrays


def partly_noiseless():
    arrays = scene(batches=16)
    arrays["noise"][:, :16] = arrays["color"][:4] = arrays["first"][:4] = 0
    arrays["noise"][:2, 16:] = 1e-42  # denormal
    return arrays


def unguided():
    """With no measurement either, but with the noise that a gauge would have left."""
    arrays = scene()
    arrays["guides"][:], arrays["batches"][:] = 0, 1
    return arrays


def run(device, network, arrays, origin=(0, 0), report=lambda done: None):
    """The gauge's noise and guides, or the image and its doubt."""
    kernels = importlib.import_module(f"bcdpy.learned.{'gpu' if device == 'cuda' else 'cpu'}")
    color, noise, guides, batches, first = (move(array, device) for array in arrays.values())
    level = Level(color, noise, guides)
    if network == "gauge":
        results = kernels.gauge(level, batches, origin, report)[1:]
    else:
        results = kernels.refine(network, level, batches, color if network == "preview" else first, origin, report)
    return [move(result, "cpu") for result in results]


def run_model(network, arrays, origin=(0, 0)):
    """The same in PyTorch."""
    torch = pytest.importorskip("torch")
    from training import chain
    from training.networks import COLOR, GUIDE_DEVIATION, Networks

    (height, width), (left, top) = arrays["color"].shape[:2], np.mod(origin, ALIGNMENT)
    margins = (top, -(top + height) % ALIGNMENT), (left, -(left + width) % ALIGNMENT), (0, 0)
    color, noise, guides, batches, first = (
        torch.from_numpy(np.pad(array, margins, "symmetric")).permute(2, 0, 1)[None] for array in arrays.values()
    )
    planes = torch.cat([color, guides[:, :3], guides[:, 4:7], chain.noise_planes(noise, guides[:, 3::4]), batches], 1)
    model = getattr(Networks.load(networks.WEIGHTS), network).requires_grad_(False)
    if network == "gauge":
        planes = model(planes)
        guides[:, 3::4] = planes[:, GUIDE_DEVIATION].square()
        results = chain.covariance_of(planes), guides
    else:
        image, error = model(planes, planes[:, COLOR] if network == "preview" else first)
        results = image, (error / (image.abs() + KNEE).square())[:, :1]
    return [result[0, :, top : top + height, left : left + width].permute(1, 2, 0).numpy() for result in results]


def relative_errors(network, arrays, results, expected):
    """Of each output. A deviation is judged against itself plus the floor that the gauge subtracts from it."""
    (a, b), (expected_a, expected_b) = ([each.astype(float) for each in pair] for pair in (results, expected))
    assert (a.shape, b.shape) == (expected_a.shape, expected_b.shape)
    if network != "gauge":
        return abs(a - expected_a) / (abs(expected_a) + KNEE), abs(b - expected_b) / (expected_b + 1e-9)
    deviation = np.sqrt(expected_a[..., :3]) + 3e-3 * (abs(arrays["color"]) + KNEE)
    products = deviation[..., [0, 1, 2, 1, 0, 0]] * deviation[..., [0, 1, 2, 2, 2, 1]]
    return abs(a - expected_a) / (2 * products), abs(b - expected_b) / (2 * (np.sqrt(abs(expected_b)) + 3e-3) ** 2)


def assert_matches_model(device, network, arrays, origin=(0, 0), at_least=0):
    expected, before = run_model(network, arrays, origin), {name: array.copy() for name, array in arrays.items()}
    results = run(device, network, arrays, origin)
    assert all(result.dtype == np.float32 for result in results)
    assert all(np.array_equal(arrays[name], before[name]) for name in arrays)
    for error in relative_errors(network, arrays, results, expected):
        assert error.max() < max(TOLERANCE[device], at_least)


def skip_if_emulated(device):
    if device == "cuda" and emulator.is_active():
        pytest.skip("too large for the emulator")


def crop(arrays, where):
    return {name: array[where].copy() for name, array in arrays.items()}


@pytest.mark.parametrize("network", NETWORKS)
def test_the_shipped_weights_match_the_model(device, network):
    assert_matches_model(device, network, mixed_batches(30, 19))


@pytest.mark.parametrize("network", NETWORKS)
def test_a_larger_image_matches_the_model(device, network, random_last_layers):
    skip_if_emulated(device)
    assert_matches_model(device, network, mixed_batches(301, 150), (1000, 77))


@pytest.mark.parametrize("network", ["gauge", "refiner"])
@pytest.mark.parametrize(
    ("width", "height", "origin"),
    [(1, 1, (0, 0)), (1, 1, (15, 7)), (2, 19, (0, 0)), (35, 3, (0, 0)), (16, 16, (32, 48)), (13, 9, (21, 3))],
)
def test_any_size_at_any_origin_matches_the_model(device, network, width, height, origin, random_last_layers):
    assert_matches_model(device, network, mixed_batches(width, height), origin)


@pytest.mark.parametrize("network", ["gauge", "refiner"])
@pytest.mark.parametrize("make", [negative, grey, huge, with_lamps, partly_noiseless, unguided])
def test_awkward_input_matches_the_model(device, network, make, random_last_layers):
    assert_matches_model(device, network, make(), at_least=BESIDE_HUGE[device] if make is huge else 0)


@pytest.mark.parametrize("network", ["gauge", "refiner"])
def test_a_tile_equals_the_whole(device, network, random_last_layers):
    skip_if_emulated(device)
    arrays, reach = mixed_batches(300, 290), GAUGE_REACH if network == "gauge" else REFINER_REACH
    whole = [each[21 + reach :, 37 + reach :] for each in run(device, network, arrays)]
    tile = [each[reach:, reach:] for each in run(device, network, crop(arrays, np.s_[21:, 37:]), (37, 21))]
    for error in relative_errors(network, crop(arrays, np.s_[21 + reach :, 37 + reach :]), tile, whole):
        assert error.max() < TOLERANCE["cpu"]  # Both round to halves alike, if at all.


@pytest.mark.parametrize("network", ["gauge", "preview"])
def test_grey_stays_grey(device, network, random_last_layers):
    result = run(device, network, grey())[0]
    assert np.array_equal(result[..., :2], result[..., 1:3])


def test_pixels_with_no_noise_around_them_keep_their_bits(device, random_last_layers):
    arrays = partly_noiseless()
    image, doubt = run(device, "refiner", arrays)
    assert image[:, :13].tobytes() == arrays["color"][:, :13].tobytes()
    assert not doubt[:, :13].any()
    assert (image != arrays["color"])[4:, 16:].mean() > 0.99


def test_the_gauge_changes_only_noise_that_was_not_well_measured(device):
    arrays = mixed_batches()
    noise, guides = run(device, "gauge", arrays)
    well = arrays["batches"][..., 0] >= WELL_MEASURED
    assert np.array_equal((noise == arrays["noise"]).all(2), well)
    assert np.array_equal(guides[well], arrays["guides"][well])
    assert np.array_equal(np.delete(guides, [3, 7], 2), np.delete(arrays["guides"], [3, 7], 2))


@pytest.mark.parametrize("network", NETWORKS)
def test_input_at_the_limits_gives_finite_results(device, network):
    assert all(np.isfinite(result).all() for result in run(device, network, huge()))


@pytest.mark.parametrize("network", ["gauge", "preview"])
def test_a_cancelled_run_stops_and_the_next_gives_the_same_bytes(device, network):
    def cancel(done):
        raise Cancelled("by the test")

    arrays, reported = scene(16, 16), []
    before = run(device, network, arrays, report=reported.append)
    assert reported == sorted(reported)
    assert 0 <= reported[0] <= reported[-1] <= 1
    with pytest.raises(Cancelled):
        run(device, network, arrays, report=cancel)
    assert all(map(np.array_equal, run(device, network, arrays), before))
