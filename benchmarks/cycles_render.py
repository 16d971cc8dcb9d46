"""Render the Cycles scenes for `benchmarks.fit` and `training.judge` with the add-on. Needs `bpy` and BCD_PYTHON.

    python -m benchmarks.cycles_render build/cycles

For each scene, the folder gets NAME_SPP.npz, the statistics that the add-on gathers; NAME_SPP.npy, the image from
Blender's own denoiser; and NAME_reference.npz, two independent halves of a converged render. Files that exist are kept.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cycles_addon import install, read_channels, stack

# isort: split
import bpy

from benchmarks import cycles_scenes

SIZE = (192, 144)
SAMPLES = (16, 64, 256)
REFERENCE_SAMPLES = {"lamp": 1024, "glass": 512, "hair": 384}  # in each half


def render(scene: Any) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        scene.render.filepath = str(Path(folder, "frame.exr"))
        bpy.ops.render.render(write_still=True)
        return stack(read_channels(scene.render.filepath), names="RGB")


def reference(name: str, path: Path) -> None:
    scene = cycles_scenes.build(name, *SIZE, REFERENCE_SAMPLES[name])
    halves = []
    for scene.cycles.seed in (1, 2):
        halves.append(render(scene))
    np.savez(path, halves=halves)


def statistics(addon: Any, name: str, samples: int, path: Path) -> None:
    scene = cycles_scenes.build(name, *SIZE, samples)
    scene.bcd.enabled, scene.bcd.sample_limit, scene.bcd.strength = True, samples, 0
    render(scene)
    (kept,) = addon.record.records[scene.session_uid].kept
    shutil.copy(kept.path, path)


def denoised_by_blender(name: str, samples: int) -> np.ndarray:
    scene = cycles_scenes.build(name, *SIZE, samples)
    scene.cycles.use_denoising = True
    return render(scene)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    addon = install()
    for name in REFERENCE_SAMPLES:
        if not (path := folder / f"{name}_reference.npz").exists():
            reference(name, path)
        for samples in SAMPLES:
            if not (path := folder / f"{name}_{samples}.npz").exists():
                statistics(addon, name, samples, path)
            if not (path := path.with_suffix(".npy")).exists():
                np.save(path, denoised_by_blender(name, samples))


if __name__ == "__main__":
    main()
