"""Records what the add-on sends to its worker in one small render, for `tests/test_worker.py` to replay anywhere.

BCD_PYTHON=.venv/bin/python .venv-blender45/bin/python -m tests.blender.traffic
"""

import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.cycles_addon import install
from tests.blender import studio

RECORDING = Path(__file__).parents[2] / "data" / "worker_traffic.npz"
_ROWS, _PIXEL_FLOATS = 12, 4 + 3 + 3


def record(addon, scene):
    """The requests as lines of JSON, the tiles of those that bring one, end to end, and the plain render."""
    scene.cycles.samples, scene.bcd.save_statistics, scene.render.film_transparent = 10, True, True
    width, send = scene.render.resolution_x, addon.link.Link.send
    requests, tiles = [], []

    def spy(link, do, **arguments):
        if do == "add":
            floats = arguments["rows"] * width * _PIXEL_FLOATS
            tiles.append(np.frombuffer(link.memory, np.float32, floats, arguments["offset"]).copy())
        local = {name: None for name in ("path", "memory") if name in arguments}
        requests.append(json.dumps({"do": do, **arguments, **local}))
        send(link, do, **arguments)

    # Small slots cut this small frame into tiles, as full slots cut a large one.
    small_slots = mock.patch.object(addon.session, "SLOT_BYTES", _ROWS * width * _PIXEL_FLOATS * 4)
    with small_slots, mock.patch.object(addon.link.Link, "send", spy):
        studio.render(scene)
    plain = studio.image(studio.render_plainly(scene))
    return {"requests": np.array(requests), "tiles": np.concatenate(tiles), "plain": plain}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        np.savez_compressed(RECORDING, **record(install(), studio.new_scene(Path(folder))))
    print(RECORDING, file=sys.stderr)
