"""Large arrays are staged for the card on several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bcdpy import Statistics
from bcdpy.runtime.arrays import move


def numbered(seed, shape=(701, 599, 3)):
    return np.arange(seed, seed + np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("shape", [(1024, 1024), (701, 599, 3), (2**22 + 1,)])
def test_every_value_arrives_both_ways(cuda, shape):
    array = numbered(0, shape)
    array.flags.writeable = False
    on_card = move(array, cuda)
    assert np.array_equal(on_card.get(), array) and np.array_equal(move(on_card, "cpu"), array)


def test_statistics_go_up_together_whatever_their_sizes(cuda):
    count = numbered(1, (701, 599))
    stats = Statistics(count, numbered(2), numbered(3, (701, 599, 6)), passes={"key": numbered(4), "rim": numbered(5)})
    pairs = zip(stats._all_arrays(), stats.to(cuda)._all_arrays(), strict=True)
    assert all(np.array_equal(own, moved.get()) for own, moved in pairs)


def test_strided_arrays_arrive_too(cuda):
    array = numbered(0, (1400, 1300, 3))
    assert np.array_equal(move(array[::2], cuda).get(), array[::2])
    assert np.array_equal(move(move(array, cuda)[:, ::2], "cpu"), array[:, ::2])


def test_callers_on_their_own_streams_get_their_own_values(real_cuda):
    import cupy

    def round_trip(seed):
        with cupy.cuda.Stream(non_blocking=True):
            on_card = move(numbered(seed), real_cuda)
            for _ in range(200):  # The next upload waits behind these, while other threads want its pinned memory.
                on_card += 1
            later = move(numbered(7 * seed), real_cuda)
            return np.array_equal((later - on_card).get(), numbered(7 * seed) - numbered(seed + 200))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(round_trip, range(12)))
