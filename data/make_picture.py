"""Make the README's before/after picture from data/cornell.exr: python -m data.make_picture"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import bcdpy
from benchmarks.quality import tone_map

ROOT = Path(__file__).parent.parent
EXPOSURE, ZOOM, GAP = 1.5, 2, 4
DETAILS = [(np.s_[110:222], np.s_[96:208]), (np.s_[56:168], np.s_[256:368])]  # rows and columns; together, half a frame


def panel(image: np.ndarray, caption: str) -> np.ndarray:
    """The frame above its enlarged details."""
    frame = np.rint(255 * tone_map(EXPOSURE * image)).astype(np.uint8)
    details = np.hstack([frame[detail] for detail in DETAILS]).repeat(ZOOM, 0).repeat(ZOOM, 1)
    details[:, details.shape[1] // 2 - GAP // 2 :][:, :GAP] = 0
    picture = Image.fromarray(np.vstack([np.pad(frame, ((0, GAP), (0, 0), (0, 0))), details]))
    ImageDraw.Draw(picture).text((10, 6), caption, "white", font_size=17, stroke_width=2, stroke_fill="black")
    return np.asarray(picture)


def main() -> None:
    stats = bcdpy.read_statistics(ROOT / "data/cornell.exr")
    before, after = panel(stats.mean, f"{stats.count.max():.0f} samples"), panel(bcdpy.denoise(stats), "denoised")
    picture = np.hstack([np.pad(before, ((0, 0), (0, GAP), (0, 0))), after])
    Image.fromarray(picture).save(ROOT / "docs/images/demo.png", optimize=True)


if __name__ == "__main__":
    main()
