"""Render a Mitsuba 3 scene adaptively, and write the denoised image. Needs the extra `mitsuba`.

    python examples/mitsuba_scene.py [scene.xml] [--spp 128] [-o clean.exr]

bcdpy/mitsuba.py is the part to read if you are feeding bcdpy from a renderer of your own.
"""

import argparse
from collections.abc import Sequence

import mitsuba as mi

import bcdpy
import bcdpy.mitsuba


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", nargs="?", help="by default, Mitsuba's Cornell box")
    parser.add_argument("--spp", type=int, default=128, help="samples a pixel, on average")
    parser.add_argument("-o", "--output", default="clean.exr")
    arguments = parser.parse_args(argv)

    mi.set_variant("cuda_ad_rgb", "llvm_ad_rgb")  # the first that works
    scene = mi.load_file(arguments.scene) if arguments.scene else mi.load_dict(mi.cornell_box())
    with bcdpy.mitsuba.render(scene, arguments.spp, adaptive=True) as film:
        stats = film.statistics().to("cpu")
    image = bcdpy.denoise(stats)
    mi.Bitmap(image).write(arguments.output)

    error = bcdpy.estimate_error(stats, image, relative=True).mean()
    print(f"{arguments.output}: {stats.count.min():.0f} to {stats.count.max():.0f} samples, relMSE about {error:.2g}")


if __name__ == "__main__":
    main()
