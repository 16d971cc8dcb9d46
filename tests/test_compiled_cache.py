"""The process that compiles the CPU kernels gets the same bits as those that load them from disk."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
DENOISE = """
import sys
import numpy as np
import bcdpy
from tests.renders import cornell
stats = cornell(96, 64, x=160, y=140)
np.save(sys.argv[1], bcdpy.denoise(stats, device="cpu"))
"""


def test_the_first_run_gives_the_image_of_later_ones(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", DENOISE, tmp_path / "first.npy"], cwd=ROOT, env=environment, check=True)
    assert list((tmp_path / "cache").rglob("*.nbc"))
    subprocess.run([sys.executable, "-c", DENOISE, tmp_path / "later.npy"], cwd=ROOT, env=environment, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "first.npy"), np.load(tmp_path / "later.npy"))
