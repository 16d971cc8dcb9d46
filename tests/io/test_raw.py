import struct

import numpy as np
import pytest

from bcdpy import FileError
from bcdpy.io import raw
from tests.io import files


@pytest.mark.parametrize("tile_bytes", [12, 50, 100, 500, 1000, 10**6])
def test_tiles_cover_the_file_within_their_budget(tmp_path, monkeypatch, tile_bytes):
    monkeypatch.setattr(raw, "TILE_BYTES", tile_bytes)
    samples = files.samples(spp=5, height=5, width=7)
    pixels = {index: [] for index in np.ndindex(5, 7)}
    for x, y, tile in raw.open_raw(str(files.save_raw(tmp_path / "a.raw", samples))).tiles():
        assert tile.nbytes <= tile_bytes
        for row, column in np.ndindex(tile.shape[:2]):
            pixels[y + row, x + column].extend(tile[row, column])
    np.testing.assert_array_equal(np.reshape(list(pixels.values()), samples.shape), samples)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "truncated"),
        (struct.pack("<5i", 1, 2, 2, 1, 3) + bytes(47), "truncated.*68 bytes, but it has 67"),
        (struct.pack("<5i", 1, 2, 2, 1, 3) + bytes(64), "longer than its header says"),
        (struct.pack("<5i", 1, 2, 2, 1, 5) + bytes(80), "5 channels"),
        (struct.pack("<5i", 1, -2, 2, 1, 3), "-2x2"),
        (struct.pack(">5i", 1, 2, 2, 1, 3) + bytes(48), "neither an EXR nor raw"),
        (struct.pack("<5i", 2, 2, 2, 1, 3) + bytes(48), "version 2"),
        (struct.pack("<5i", 1, 10**9, 10**9, 10**9, 3), "past the size limit"),
        (b"\x89PNG" + bytes(40), "is a PNG"),
        (b"\x76\x2f\x31\x01" + bytes(40), "is an OpenEXR file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_from_its_header(tmp_path, data, message):
    (tmp_path / "a.raw").write_bytes(data)
    with pytest.raises(FileError, match=message):
        raw.open_raw(str(tmp_path / "a.raw"))
