"""What only the GPU's networks need: single layers, the oldest card, streams, memory, and the same bytes in tiles."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from bcdpy.core.level import Level
from bcdpy.learned.networks import GAUGE_REACH, REFINER_REACH, Layer
from bcdpy.runtime.arrays import move, namespace
from benchmarks.measuring import peak_memory
from tests.learned.test_networks import assert_matches_model, crop, forget_weights, mixed_batches, run
from tests.runtime.test_oldest_card import turing  # noqa: F401

LARGEST_HALF = float(np.finfo(np.float16).max)
ONE_ROUNDING = {"rtol": 6e-4, "atol": 2e-5}  # to a half, of a float32 sum of up to 1,440 terms


@pytest.fixture
def unet(cuda):
    return import_module("bcdpy.learned.gpu.unet")


def random_halves(*shape, scale=1.0):
    return np.random.default_rng(shape).normal(0, scale, shape).astype(np.float16)


def random_layer(inputs, outputs, side):
    return Layer(random_halves(outputs, inputs, side, side, scale=inputs**-0.5 / side), random_halves(outputs))


def to_planes(image):
    return namespace("cuda").asarray(image.reshape(*image.shape[:2], -1, 8).transpose(2, 0, 1, 3).copy())


def from_planes(planes):
    return planes.get().transpose(1, 2, 0, 3).reshape(*planes.shape[1:3], -1).astype(float)


def convolved(layer, image):
    side = layer.weight.shape[2]
    padded = np.pad(image.astype(float), [(side // 2,) * 2] * 2 + [(0, 0)])
    windows = sliding_window_view(padded, (side, side), (0, 1))
    return np.tensordot(windows, layer.weight, ((2, 3, 4), (1, 2, 3))) + layer.bias


@pytest.mark.parametrize(("inputs", "outputs", "width", "height"), [(16, 32, 1, 1), (160, 32, 3, 5), (48, 48, 33, 17)])
def test_a_convolution_is_right_to_one_rounding(unet, inputs, outputs, width, height):
    layer, image = random_layer(inputs, outputs, 3), random_halves(height, width, inputs)
    result = unet.convolve(unet.upload(layer), to_planes(image))
    np.testing.assert_allclose(from_planes(result), convolved(layer, image).clip(0), **ONE_ROUNDING)


@pytest.mark.parametrize(("width", "height"), [(2, 2), (42, 18)])
def test_pooling_takes_the_means_of_the_rectified_sums(unet, width, height):
    layer, image = random_layer(16, 48, 3), random_halves(height, width, 16)
    pooled = unet.activations(6, height // 2, width // 2)
    unet.convolve(unet.upload(layer), to_planes(image), pooled)
    expected = convolved(layer, image).clip(0).reshape(height // 2, 2, width // 2, 2, -1).mean((1, 3))
    np.testing.assert_allclose(from_planes(pooled), expected, **ONE_ROUNDING)


@pytest.mark.parametrize(("inputs", "outputs", "width", "height"), [(48, 32, 1, 1), (64, 48, 13, 5), (160, 128, 8, 4)])
def test_narrowing_adds_to_the_four_cells_below(unet, inputs, outputs, width, height):
    layer, coarse = random_layer(inputs, outputs, 1), random_halves(height, width, inputs)
    skip = random_halves(2 * height, 2 * width, outputs)
    fine = to_planes(skip)
    unet.narrow_and_add(unet.upload(layer), to_planes(coarse), fine)
    expected = skip + convolved(layer, coarse).repeat(2, 0).repeat(2, 1)
    np.testing.assert_allclose(from_planes(fine), expected, **ONE_ROUNDING)


def test_activations_stop_at_the_largest_half(unet):
    layer = Layer(np.ones((32, 16, 3, 3), np.float16), np.zeros(32, np.float16))
    result = unet.convolve(unet.upload(layer), to_planes(np.full((2, 2, 16), LARGEST_HALF, np.float16)))
    assert (from_planes(result) == LARGEST_HALF).all()


@pytest.mark.parametrize("network", ["gauge", "refiner"])
def test_the_oldest_card_matches_the_model(turing, network):  # noqa: F811
    assert_matches_model(turing, network, mixed_batches(150, 70), (5, 9))


@pytest.mark.parametrize(("network", "reach"), [("gauge", GAUGE_REACH), ("refiner", REFINER_REACH)])
def test_a_tile_has_the_bytes_of_the_whole(real_cuda, network, reach):
    arrays = mixed_batches(400, 380)
    tiles = run(real_cuda, network, crop(arrays, np.s_[21:-30, 53:-9]), (53, 21))
    for tile, whole in zip(tiles, run(real_cuda, network, arrays), strict=True):
        inside = np.s_[reach:-reach, reach:-reach]
        assert tile[inside].tobytes() == whole[21:-30, 53:-9][inside].tobytes()


def both_networks(arrays):
    """A function that launches the gauge and then the refiner, on arrays that are on the card already."""
    gpu = import_module("bcdpy.learned.gpu")
    *level, batches, first = (move(array, "cuda") for array in arrays.values())
    namespace("cuda").cuda.runtime.deviceSynchronize()

    def work():
        gauged = gpu.gauge(Level(*level), batches, (0, 0), lambda done: None)
        return gpu.refine("refiner", gauged, batches, first, (0, 0), lambda done: None)[0]

    return work


def test_threads_on_their_own_streams_may_race_to_upload_the_weights(real_cuda):
    work = both_networks(mixed_batches(200, 120))

    def on_a_stream(_):
        with namespace(real_cuda).cuda.Stream(non_blocking=True):
            return work().get().tobytes()

    expected = on_a_stream(0)
    forget_weights()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(on_a_stream, range(16))) == {expected}


def test_nothing_waits_for_the_host(real_cuda):
    """A stream that is being captured refuses to wait, and to copy from the host."""
    work = both_networks(mixed_batches(200, 120))
    with namespace(real_cuda).cuda.Stream(non_blocking=True) as stream:
        expected = work().get()
        stream.begin_capture()
        image = work()
        stream.end_capture().launch(stream)
        assert image.get().tobytes() == expected.tobytes()


@pytest.mark.parametrize(("network", "expected"), [("gauge", 120), ("refiner", 268)])
def test_the_bytes_held_for_each_pixel(cuda, network, expected):
    """Besides the inputs, and with the results."""
    work = import_module("benchmarks.networks").workloads(32, 32)[network]
    assert peak_memory(work)[0] == expected * 32 * 32
