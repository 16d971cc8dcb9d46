"""Make the before/after picture of docs/blender.md with the built add-on. Needs `bpy`, and BCD_PYTHON.

python -m benchmarks.cycles_picture
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.cycles_addon import install, read_channels, stack

# isort: split
import bpy

from benchmarks import cycles_scenes

PICTURE = Path(__file__).parents[1] / "docs/images/blender.png"
SCENE, SIZE, SAMPLES, GAP = "lamp", (480, 360), 32, 4


def main() -> None:
    addon = install()
    scene = cycles_scenes.build(SCENE, *SIZE, SAMPLES)
    scene.bcd.enabled = True
    with tempfile.TemporaryDirectory() as folder:
        scene.render.filepath = str(Path(folder, "frame.exr"))
        bpy.ops.render.render(write_still=True)
        after = stack(read_channels(scene.render.filepath))
    with np.load(addon.record.records[scene.session_uid].kept[0].path) as statistics:
        before = np.dstack([statistics["mean"], statistics["alpha"]])
    output = scene.render.image_settings
    output.file_format, output.color_mode, output.color_depth, output.compression = "PNG", "RGB", "8", 100
    scene.render.dither_intensity = 0
    both = np.hstack([np.pad(before, ((0, 0), (0, GAP), (0, 0))), after])
    addon.images.from_pixels("Both", both).save_render(str(PICTURE))


if __name__ == "__main__":
    main()
