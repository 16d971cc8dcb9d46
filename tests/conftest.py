import pytest

from bcdpy.devices import cuda_status


@pytest.fixture
def cuda():
    """Skips the test, with the reason, unless a kernel can be launched."""
    status = cuda_status()
    if status.card is None:
        pytest.skip(f"CUDA is unavailable: {status.problem}")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"
