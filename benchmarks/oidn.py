"""Open Image Denoise at high quality, the peer that the benchmarks measure against."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from bcdpy import Statistics
from bcdpy.arrays import Array, namespace


def _import_pyoidn() -> Any:
    """pyoidn imports PyTorch wherever it finds it, which takes seconds. We pass it no tensors."""
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    try:
        import pyoidn
    finally:
        if sys.modules["torch"] is None:
            del sys.modules["torch"]
    return pyoidn


@contextmanager
def prepared(stats: Statistics, *, threads: int = 0, clean_guides: bool = False) -> Iterator[Callable[[], Array]]:
    """A function that denoises on the statistics' device, with their guides, and returns once the image is there.

    OIDN shares our arrays, so the function copies and allocates nothing. Its image is the same array every time.
    """
    pyoidn = _import_pyoidn()
    on_gpu = stats.device == "cuda"
    output = namespace(stats.device).empty_like(stats.mean)
    images = {"color": stats.mean, "albedo": stats.albedo, "normal": stats.normal, "output": output}
    if on_gpu:
        namespace("cuda").cuda.runtime.deviceSynchronize()  # OIDN reads on a stream of its own.

    def check() -> None:
        if error := device.get_error():
            raise RuntimeError(f"OIDN: {error}")

    def denoise() -> Array:
        network.execute()
        check()
        return output

    with ExitStack() as stack:
        device = pyoidn.Device(pyoidn.OIDN_DEVICE_TYPE_CUDA if on_gpu else pyoidn.OIDN_DEVICE_TYPE_CPU)
        check()
        stack.callback(device.release)
        if not on_gpu:
            device.set_int("numThreads", threads)
            device.set_bool("setAffinity", False)  # Our threads are not pinned either.
        device.commit()
        check()

        network = pyoidn.Filter(device, "RT")
        stack.callback(network.release)  # As a context manager it would swallow exceptions.
        for name, image in images.items():
            if image is not None:
                address = image.data.ptr if on_gpu else image.ctypes.data
                with pyoidn.Buffer.shared(device, int(address), image.nbytes) as buffer:  # The filter keeps it alive.
                    check()
                    network.set_image(name, buffer, pyoidn.OIDN_FORMAT_FLOAT3, stats.width, stats.height)
        network.set_bool("hdr", True)
        network.set_bool("cleanAux", clean_guides)
        network.set_quality(pyoidn.OIDN_QUALITY_HIGH)
        network.commit()
        check()
        yield denoise
