"""Render data/cornell.exr, the statistics file of `make demo`. Needs the extra `mitsuba`.

    python -m data.make_cornell [--variant cuda_ad_rgb]

To fit in 4 MB, the file holds half floats, and its histograms are rounded to whole samples.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import mitsuba as mi
import numpy as np
import OpenEXR

import bcdpy
import bcdpy.mitsuba
from data.cornell_scene import load_scene

WIDTH, HEIGHT, SPP = 448, 252, 64
PATH = Path(__file__).with_name("cornell.exr")


def whole_samples(histogram: np.ndarray) -> np.ndarray:
    """Rounding the running total, and not each bin, keeps the number of samples."""
    return np.diff(np.rint(histogram.cumsum(-1, dtype=np.float64)), axis=-1, prepend=0)


def rewrite_as_half(path: Path) -> None:
    with OpenEXR.File(str(path), separate_channels=True) as file:
        header = dict(file.header())
        channels = {name: channel.pixels.astype(np.float16) for name, channel in file.channels().items()}
    del header["channels"]
    OpenEXR.File(header, channels).write(str(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--variant", default="llvm_ad_rgb", help="Mitsuba's")
    mi.set_variant(parser.parse_args().variant)
    with bcdpy.mitsuba.render(load_scene(WIDTH, HEIGHT), SPP) as film:
        stats = film.statistics().to("cpu")
    bcdpy.write_statistics(PATH, replace(stats, histogram=whole_samples(np.asarray(stats.histogram))))
    rewrite_as_half(PATH)
    print(f"Wrote {PATH}: {PATH.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
