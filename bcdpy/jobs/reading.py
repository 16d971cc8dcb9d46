"""A job's input: its images from the headers, and then their pixels."""

import threading
from contextlib import suppress

from bcdpy.core.passes import Passes
from bcdpy.core.regions import Region
from bcdpy.errors import FileError, OutOfMemoryError
from bcdpy.io import layouts, loading, three_files
from bcdpy.io.source import Source
from bcdpy.jobs.job import Job
from bcdpy.runtime.backend import memory_on
from bcdpy.statistics import Statistics

# A frame is interleaved on the GPU, which is much quicker, if it takes no more than this share of the free memory.
_GPU_SHARE = 1 / 48
_PASS_COST = 0.2  # of its channels, since passes are denoised one at a time

# Files share the threads that decompress them. If all in flight were read at once, the device would wait for them all.
_reading = threading.Semaphore(4)


def find_images(job: Job) -> list[Source]:
    """Those that the job denoises, with the passes that it asks for. Reads headers only."""
    sources = layouts.find_sources(job.input, job.selection)
    if not job.selection.passes:
        for source in sources:
            source.passes.clear()
    for source in () if job.temporal else sources:
        source.planes.pop("motion", None)
    if job.method == "classic":
        _require_histograms(sources)
    return sources


class Frame:
    """The pixels of a job's input, and of the files that go with it. Each file is read once."""

    def __init__(self, job: Job, sources: list[Source], device: str) -> None:
        self.job, self.sources, self.device = job, sources, device
        with _reading:
            self.files = loading.read_files(sources)
        self.parts = self.files[job.input]
        self.notes = [note for source in sources for note in source.notes]
        if any(part.mip_mapped for part in self.parts):
            self.notes.append("it is mip-mapped, and only its largest level is denoised and written")
        if not job.wrap and any(str(part.header.get("envmap")).endswith("LATLONG") for part in self.parts):
            self.notes.append("it is a panorama: --wrap denoises across its seam")

    def statistics(self, source: Source) -> Statistics:
        """On the device if they fit there easily, and otherwise on the host."""
        histograms = self.job.method == "classic"
        if self.device == "cuda" and self.job.max_memory is None:
            runtime = memory_on(self.device)
            planes = sum(len(planes) for key, planes in source.planes.items() if histograms or key != "histogram")
            planes += int(_PASS_COST * sum(len(planes) for each in source.passes.values() for planes in each))
            if 4 * planes * source.window.width * source.window.height < _GPU_SHARE * runtime.free_memory():
                with suppress(OutOfMemoryError), runtime.memory_errors():
                    return loading.load(source, self.files, self.device, histograms)
        return loading.load(source, self.files, "cpu", histograms)

    def colors(self, source: Source, device: str) -> Passes:
        """For each pass that is stored as a ratio, what it is a ratio to."""
        planes = {name: each.color for name, each in source.passes.items() if each.color}
        with memory_on(device).memory_errors():
            images = {each: loading.load_image(source, self.files, each, device) for each in set(planes.values())}
        return {name: images[each] for name, each in planes.items()}

    def windows(self, source: Source) -> dict[str, Region]:
        """For each pass in a part with another data window, the image's pixels that it has."""
        own = {name: self.parts[each.destination[0].part].window for name, each in source.passes.items()}
        return {name: loading.shared(window, source.window) for name, window in own.items() if window != source.window}


def _require_histograms(sources: list[Source]) -> None:
    for source in sources:
        if "histogram" not in source.planes:
            beside = " and ".join(three_files.companion_names(source.path)[0])
            raise FileError(
                f"the classic method needs histograms: {source.path} has none, and {beside} are not beside it. "
                "The guided method of bcd denoise works without them"
            )
