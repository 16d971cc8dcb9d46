"""Open Image Denoise, the peer that the benchmarks measure against. Its quality is high, unless one is given."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from bcdpy import Statistics
from bcdpy.core.arrays import Array
from bcdpy.runtime.arrays import namespace

QUALITIES = "high", "balanced", "fast"


def _import_pyoidn() -> Any:
    """pyoidn imports PyTorch wherever it finds it, which takes seconds. We pass it no tensors."""
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    try:
        import pyoidn
    finally:
        if sys.modules["torch"] is None:
            del sys.modules["torch"]
    return pyoidn


def in_every_mode(stats: Statistics) -> dict[str, Array]:
    """The images of OIDN's four modes. The last is Blender's default."""
    images = {"color": stats.mean, "albedo": stats.albedo, "normal": stats.normal}
    prefiltered = prefilter_guides(stats)
    return {
        "no guides": _run(stats, {"color": stats.mean}),
        "guides": _run(stats, images),
        "guides called clean": _run(stats, images, clean_guides=True),
        "prefiltered guides": _run(stats, images | {"albedo": prefiltered.albedo, "normal": prefiltered.normal}, True),
    }


def prefilter_guides(stats: Statistics) -> Statistics:
    """The statistics with each guide denoised on its own, after which OIDN may be told that they are clean."""
    guides: dict[str, Any] = {"albedo": stats.albedo, "normal": stats.normal}
    return replace(stats, **{name: _run(stats, {name: guide}) for name, guide in guides.items() if guide is not None})


def prepared(
    stats: Statistics, *, threads: int = 0, clean_guides: bool = False, quality: str = "high"
) -> AbstractContextManager[Callable[[], Array]]:
    """A function that denoises on the statistics' device, with their guides, and returns once the image is there.

    OIDN shares our arrays, so the function copies and allocates nothing. Its image is the same array every time.
    """
    images = {"color": stats.mean, "albedo": stats.albedo, "normal": stats.normal}
    return _filter(stats, images, threads, clean_guides, quality)


def _run(stats: Statistics, inputs: dict[str, Array], clean_guides: bool = False) -> Array:
    with _filter(stats, inputs, 0, clean_guides) as denoise:
        return denoise()


@contextmanager
def _filter(
    stats: Statistics, inputs: dict[str, Array], threads: int, clean_guides: bool, quality: str = "high"
) -> Iterator[Callable[[], Array]]:
    pyoidn = _import_pyoidn()
    on_gpu = stats.device == "cuda"
    output = namespace(stats.device).empty_like(stats.mean)
    images = inputs | {"output": output}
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
        network.set_bool("hdr", "color" in inputs)
        network.set_bool("cleanAux", clean_guides)
        network.set_quality(getattr(pyoidn, f"OIDN_QUALITY_{quality.upper()}"))
        network.commit()
        check()
        yield denoise
