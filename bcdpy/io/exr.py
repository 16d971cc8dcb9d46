"""OpenEXR files as plain parts, headers and arrays. The only importer of the `openexr` package, and of its traps."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from bcdpy.core.arrays import require_size
from bcdpy.errors import ArgumentError, FileError
from bcdpy.io.atomic import FilePath, file_errors, replacing_together
from bcdpy.runtime.cores import cores

_MAGIC = b"\x76\x2f\x31\x01"
_OTHER_FORMATS = {b"\x89PNG": "a PNG", b"\xff\xd8\xff": "a JPEG", b"II*\0": "a TIFF", b"MM\0*": "a TIFF"}
_OTHER_FORMATS |= {b"#?": "a Radiance HDR", b"PF": "a PFM", b"Pf": "a PFM"}
_UNSUPPORTED = "unsupported attribute type: "
_DEEP_FLAG = 0x08  # in the second byte of the version field
# Encoding these again would change pixels that we only pass through. PXR24 rounds, but only once.
_LOSSY = {"B44", "B44A", "DWAA", "DWAB", "LJ2K"}
_threads_lock = threading.Lock()
_threads: int | None = None


class Window(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}" + (f" at ({self.x}, {self.y})" if self.x or self.y else "")


class Channel(NamedTuple):
    pixels: Any  # (rows, columns) of float16, float32 or uint32; None after `read_header`
    sampling: tuple[int, int] = (1, 1)
    perceptually_linear: bool = False


@dataclass(frozen=True)
class Part:
    header: dict[str, Any]
    channels: dict[str, Channel]

    @property
    def name(self) -> str:
        return str(self.header.get("name", ""))

    @property
    def window(self) -> Window:
        return _window(self.header["dataWindow"])

    @property
    def display_window(self) -> Window:
        return _window(self.header["displayWindow"])

    @property
    def compression(self) -> str:
        return str(self.header["compression"].name.removesuffix("_COMPRESSION"))

    @property
    def tiled(self) -> bool:
        return "tiles" in self.header

    @property
    def mip_mapped(self) -> bool:
        return self.tiled and self.header["tiles"].mode.name != "ONE_LEVEL"


def new_part(planes: Mapping[str, np.ndarray], attributes: Mapping[str, Any]) -> Part:
    """A ZIP-compressed scanline part."""
    header = {"compression": _library().ZIP_COMPRESSION, "type": _library().scanlineimage, **attributes}
    return Part(header, {name: Channel(pixels) for name, pixels in planes.items()})


def signature(path: FilePath) -> bytes:
    """The first bytes of a file."""
    with file_errors("read", path):
        if Path(path).exists() and not Path(path).is_file():
            raise FileError(f"cannot read {path}: it is {'a folder' if Path(path).is_dir() else 'not a regular file'}")
        with Path(path).open("rb") as stream:
            return stream.read(8)


def is_exr(path: FilePath) -> bool:
    return signature(path).startswith(_MAGIC)


def other_format(path: FilePath) -> str | None:
    """What a file is, such as "a PNG", if it is an image and no EXR."""
    start = signature(path)
    return next((name for magic, name in _OTHER_FORMATS.items() if start.startswith(magic)), None)


def read_header(path: FilePath) -> list[Part]:
    """The parts without their pixels. Refuses what we cannot denoise, before anything is allocated."""
    start = signature(path)
    if not start:
        raise FileError(f"{path} is empty")
    if not start.startswith(_MAGIC):
        kind = other_format(path)
        raise FileError(f"{path} is {f'{kind}, ' if kind else ''}not an OpenEXR file")
    if len(start) > 5 and start[5] & _DEEP_FLAG:
        raise FileError(f"{path} is a deep EXR, which cannot be denoised; flatten it first")
    with _read_errors(path):
        file = _library().File(os.fsencode(path), header_only=True)
        parts = [_adopt(part.header, {channel.name: channel for channel in part.header["channels"]}, False)
                 for part in file.parts]  # fmt: skip
    for part in parts:
        try:
            require_size(part.window.width, part.window.height)
        except ArgumentError as error:
            raise FileError(f"{path}: {error}") from None
    return parts


def read(path: FilePath) -> list[Part]:
    """Every part with its pixels; of a mip-map, the largest level."""
    expected = len(read_header(path))
    _start_threads()
    with _read_errors(path):
        file = _library().File(os.fsencode(path), separate_channels=True)
        parts = [_adopt(part.header, part.channels, True) for part in file.parts]
    if len(parts) != expected:  # The package drops a damaged part and carries on.
        raise FileError(f"{path} is truncated or damaged: some of its pixels cannot be read")
    return parts


def write(files: Mapping[FilePath, Sequence[Part]]) -> None:
    """Write files that belong together. None replaces an earlier one until all are complete."""
    with replacing_together() as writing:
        for path, parts in files.items():
            with writing(path) as stream:
                encode(stream, parts)


def encode(stream: BinaryIO, parts: Sequence[Part]) -> None:
    """Write to a stream of our own: given a name, the package misses a disk that fills at the end of the file."""
    _start_threads()
    sink = _Sink(stream)
    try:
        _library().File([_export(part) for part in parts]).write(sink)
    except (RuntimeError, ValueError, TypeError) as error:
        raise sink.failure or OSError(f"OpenEXR refused it ({error})") from None
    if sink.failure:
        raise sink.failure
    stream.flush()


def limit_threads(count: int | None) -> None:
    """Compress and decompress on `count` threads from now on; None is one for each core."""
    global _threads
    _threads = count


class _Sink:
    """Keeps a stream's first error, which the package would reword, or swallow in a destructor."""

    def __init__(self, stream: BinaryIO) -> None:
        self.failure: BaseException | None = None
        self.tell = stream.tell
        self._stream = stream

    def write(self, data: bytes) -> int:
        return self._guard(self._stream.write, data)

    def seek(self, *position: int) -> int:
        return self._guard(self._stream.seek, *position)

    def _guard(self, call: Any, *arguments: Any) -> int:
        try:
            return int(call(*arguments))
        except BaseException as error:
            self.failure = self.failure or error
            raise


@cache
def _library() -> ModuleType:
    import OpenEXR

    if hasattr(os, "register_at_fork"):  # A forked child would wait for ever on pool threads that it does not have.
        os.register_at_fork(before=lambda: OpenEXR.set_global_thread_count(0))
    return OpenEXR


def _start_threads() -> None:
    with _threads_lock:
        running = _library().global_thread_count()
        wanted = _threads or running or cores()
        if running != wanted:
            _library().set_global_thread_count(wanted)


@contextmanager
def _read_errors(path: FilePath) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise FileError(f"{path} has header text that is not UTF-8: {error.object[:60]!r}") from None
    except (RuntimeError, ValueError) as error:
        if str(error).startswith(_UNSUPPORTED):
            raise FileError(
                f"{path} has an attribute of type {str(error).removeprefix(_UNSUPPORTED)}, which the openexr package "
                "cannot read. Save the file without it, as oiiotool's --eraseattrib does"
            ) from None
        raise FileError(f"{path} is truncated or damaged: {error}") from None


def _window(box: Any) -> Window:
    (left, top), (right, bottom) = (map(int, corner) for corner in box)
    return Window(left, top, right - left + 1, bottom - top + 1)


def _adopt(header: Mapping[str, Any], channels: Mapping[str, Any], with_pixels: bool) -> Part:
    """Copy the package's dictionaries, which it empties when it pleases."""
    return Part(
        {name: value for name, value in header.items() if name not in ("channels", "chunkCount")},
        {
            name: Channel(each.pixels if with_pixels else None, (each.xSampling, each.ySampling), bool(each.pLinear))
            for name, each in channels.items()
        },
    )


def _export(part: Part) -> Any:
    library = _library()
    # The package cannot tell the type of an empty list.
    header = {name: value for name, value in part.header.items() if not (isinstance(value, list) and not value)}
    if part.compression in _LOSSY:
        header["compression"] = library.ZIP_COMPRESSION
    if part.mip_mapped:  # It writes only the largest level, and a file that promised more would be corrupt.
        header["tiles"] = library.TileDescription()
        header["tiles"].xSize, header["tiles"].ySize = part.header["tiles"].xSize, part.header["tiles"].ySize
    channels = {
        # It ignores strides.
        name: library.Channel(name, np.ascontiguousarray(each.pixels), *each.sampling, each.perceptually_linear)
        for name, each in part.channels.items()
    }
    # Its constructor refuses channels of different sizes, but its writer knows subsampling.
    subsampled = {name: channels.pop(name) for name, each in part.channels.items() if each.sampling != (1, 1)}
    exported = library.Part(header, channels, part.name)
    exported.channels.update(subsampled)
    return exported
