"""One test for each trap of the openexr package, and for each way that writing can fail."""

import errno
import io
import os
import signal
import struct
import subprocess
import sys

import numpy as np
import OpenEXR
import pytest
from PIL import Image

from bcdpy import FileError
from bcdpy.io import atomic, exr
from bcdpy.runtime.cores import cores
from tests.io import files

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, links or fork")


@pytest.fixture
def image(tmp_path):
    return files.save(tmp_path / "a.exr", files.split(files.noisy(height=8)))


@pytest.mark.parametrize("source", [files.BLENDER[0], files.TWO_VIEW_LAYERS], ids=["one part", "many parts"])
def test_a_file_cut_anywhere_is_an_error(tmp_path, source):
    data = source.read_bytes()
    for length in [1, 4, 7, 100, *np.random.default_rng(0).integers(len(data), size=12), len(data) - 1]:
        (tmp_path / "cut.exr").write_bytes(data[:length])
        with pytest.raises(FileError, match=r"cut\.exr is (truncated|not an OpenEXR)"):
            exr.read(tmp_path / "cut.exr")


def test_strided_arrays_are_written_right(tmp_path):
    pixels = files.noisy()
    planes = {"R": pixels[..., 0], "G": pixels[::-1, ::-1, 1], "B": np.asfortranarray(pixels[..., 2])}
    exr.write({tmp_path / "a.exr": [exr.new_part(planes, {})]})
    np.testing.assert_array_equal(files.stack(files.load(tmp_path / "a.exr")), files.stack(planes))


def test_parts_outlive_reading_and_writing(tmp_path, image):
    [part] = exr.read(image)
    header, channels = set(part.header), dict(part.channels)
    for name in "bc":
        exr.write({tmp_path / name: [part]})
        assert (tmp_path / name).read_bytes() == image.read_bytes()
    assert set(part.header) == header
    assert all(part.channels[name] is channels[name] for name in "RGB")


def test_a_header_alone_gives_the_size(tmp_path):
    files.save(tmp_path / "a.exr", files.split(files.noisy()), dataWindow=files.box(-3, 5, files.WIDTH, files.HEIGHT))
    assert exr.read_header(tmp_path / "a.exr")[0].window == (-3, 5, files.WIDTH, files.HEIGHT)


def test_reading_turns_threads_on(image):
    OpenEXR.set_global_thread_count(0)
    exr.read(image)
    assert OpenEXR.global_thread_count() == cores()


@posix_only
def test_a_forked_child_can_read(image):
    code = (
        "import os, signal, sys, bcdpy; bcdpy.read_statistics(sys.argv[1]); child = os.fork(); signal.alarm(20)\n"
        "bcdpy.read_statistics(sys.argv[1]); os._exit(bool(child and os.wait()[1]))"
    )
    assert subprocess.run([sys.executable, "-c", code, image]).returncode == 0


@pytest.mark.parametrize(("width", "height"), [(65537, 1), (65536, 65536), (10**6, 10**6), (2**28, 2**28)])
def test_a_size_past_the_limit_is_refused_from_the_header(image, width, height):
    data, key = image.read_bytes(), b"dataWindow\0box2i\0\x10\0\0\0"
    at = data.index(key) + len(key)
    image.write_bytes(data[:at] + struct.pack("<4i", 0, 0, width - 1, height - 1) + data[at + 16 :])
    with pytest.raises(FileError, match=f"{width}x{height} is past the size limit"):
        exr.read(image)


@pytest.mark.parametrize("flat_parts", [0, 1])
def test_deep_files_are_refused(tmp_path, flat_parts):
    deep = np.empty((2, 2), object)
    for index in np.ndindex(2, 2):
        deep[index] = np.ones(2, np.float32)
    parts = [files.make_part({"R": np.ones((2, 2), np.float32)}, name="flat")] * flat_parts
    header = {"type": OpenEXR.deepscanline, "compression": OpenEXR.ZIPS_COMPRESSION, "name": "deep"}
    files.save_parts(tmp_path / "a.exr", [*parts, files.make_part({"R": deep, "Z": deep}, **header)])
    with pytest.raises(FileError, match="is a deep EXR"):
        exr.read(tmp_path / "a.exr")


def test_other_things_are_named_for_what_they_are(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "png.exr", "PNG")
    (tmp_path / "empty.exr").touch()
    for name, message in {"png.exr": "a PNG", "empty.exr": "is empty", "": "a folder", "no.exr": "No such"}.items():
        with pytest.raises(FileError, match=message):
            exr.read(tmp_path / name)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (b"double", struct.pack("<d", 1 / 3)),
        (b"m44f", struct.pack("<16f", *range(16))),
        (b"rational", struct.pack("<2i", 24000, 1001)),
        (b"timecode", struct.pack("<2I", 0x01020304, 5)),
        (b"floatvector", struct.pack("<8f", *range(8))),
        (b"string", "café".encode()),
        (b"studioPrivate", b"\0\xff\x01"),
    ],
    ids=lambda value: value.decode() if value.isalnum() else "",
)
def test_attributes_keep_their_type_and_bytes(tmp_path, image, kind, value):
    attribute = files.add_attribute(image, b"custom", kind, value)
    exr.write({tmp_path / "b.exr": exr.read(image)})
    assert attribute in (tmp_path / "b.exr").read_bytes()


def test_an_empty_list_attribute_does_not_stop_writing(tmp_path, image):
    files.add_attribute(image, b"views", b"stringvector", b"")
    exr.write({tmp_path / "b.exr": exr.read(image)})
    np.testing.assert_array_equal(files.load(tmp_path / "b.exr")["R"], files.load(image)["R"])


def test_header_text_that_is_not_utf8_is_named(image):
    files.add_attribute(image, b"owner", b"string", "café".encode("latin-1"))
    with pytest.raises(FileError, match=r"not UTF-8: b'caf\\xe9'"):
        exr.read(image)


def test_an_attribute_that_the_package_cannot_read_is_named_and_not_called_damage(image):
    files.add_attribute(image, b"deepImageState", b"deepImageState", b"\0")
    with pytest.raises(FileError, match="attribute of type deepImageState, which the openexr package") as caught:
        exr.read(image)
    assert "damaged" not in str(caught.value)


def test_a_disk_that_fills_at_any_write_is_noticed(image):
    class Disk(io.BytesIO):
        def write(self, data):
            self.writes_left -= 1
            if self.writes_left < 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    parts, roomy = exr.read(image), Disk()
    roomy.writes_left = 10**6
    exr.encode(roomy, parts)
    writes = 10**6 - roomy.writes_left
    for allowed in (0, writes // 2, writes - 2, writes - 1):  # The last is the offset table, written by a destructor.
        disk = Disk()
        disk.writes_left = allowed
        with pytest.raises(OSError, match="No space"):
            exr.encode(disk, parts)


@pytest.mark.parametrize("nameless", [True, False])
def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = tmp_path / "a"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic.replacing(path) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")
    with atomic.replacing(path) as stream:
        stream.write(b"new")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"new")


@posix_only
def test_a_kill_while_writing_leaves_the_earlier_file(tmp_path):
    (tmp_path / "a.exr").write_bytes(b"old")
    code = (
        "import os, sys; from bcdpy.io.atomic import replacing\n"
        "with replacing(sys.argv[1]) as stream: stream.write(bytes(10**5)); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.exr"]).returncode == -signal.SIGKILL
    assert (tmp_path / "a.exr").read_bytes() == b"old"
    assert [path.name for path in tmp_path.glob("*.exr")] == ["a.exr"]
    if nameless := atomic._open_nameless(tmp_path):
        nameless.close()
        assert len(list(tmp_path.iterdir())) == 1


@posix_only
def test_links_and_permissions_survive(tmp_path, image):
    (tmp_path / "link.exr").symlink_to(image)
    image.chmod(0o640)
    with atomic.replacing(tmp_path / "link.exr") as stream:
        stream.write(b"new")
    assert (image.read_bytes(), image.stat().st_mode & 0o777) == (b"new", 0o640)
    assert (tmp_path / "link.exr").is_symlink()


def test_files_that_belong_together_fail_together(tmp_path, image):
    parts = exr.read(image)
    with pytest.raises(FileError, match="folder does not exist"):
        exr.write({tmp_path / "b.exr": parts, tmp_path / "missing" / "c.exr": parts})
    assert list(tmp_path.iterdir()) == [image]
