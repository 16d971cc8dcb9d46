"""Score the guided method beside Blender's built-in denoiser, on what `cycles_render` left in a folder.

    python -m benchmarks.cycles_quality build/cycles --crops build/crops

The reference is two independent renders, a and b. For an image x, (x - a)(x - b) estimates the squared error
without the reference's own noise.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from PIL import Image, ImageDraw

import bcdpy
from benchmarks.quality import tone_map

ZOOM = 3


def relmse(image: np.ndarray, halves: np.ndarray) -> float:
    return float(np.mean((image - halves[0]) * (image - halves[1]) / (halves.mean(0) ** 2 + 0.01)))


def images_of(folder: Path, name: str, spp: int) -> dict[str, np.ndarray]:
    with np.load(folder / f"{name}_{spp}.npz") as arrays, np.load(folder / f"{name}_{spp}_blender.npz") as blender:
        stats = bcdpy.Statistics(**arrays)
        return {
            "Noisy": stats.mean,
            "Blender's denoiser": blender["image"],
            "BCD": bcdpy.denoise(stats)[..., :3],
            "BCD, fast": bcdpy.denoise(stats, quality="fast")[..., :3],
        }


def write_sheet(path: Path, images: dict[str, np.ndarray]) -> None:
    row = tone_map(np.hstack(list(images.values())))
    sheet = Image.fromarray(np.rint(255 * row).astype(np.uint8).repeat(ZOOM, 0).repeat(ZOOM, 1))
    for column, label in enumerate(images):
        ImageDraw.Draw(sheet).text((column * sheet.width // len(images) + 4, 2), label, fill="white")
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--spp", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--crops", type=Path, metavar="FOLDER", help="write the images side by side")
    arguments = parser.parse_args()
    folder = arguments.folder
    names = sorted(path.name.removesuffix("_reference.npz") for path in folder.glob("*_reference.npz"))
    names = [name for name in names if all((folder / f"{name}_{spp}.npz").exists() for spp in arguments.spp)]
    if not names:
        parser.error(f"{folder} has no scene at all of these sample counts: run benchmarks.cycles_render")

    print("| Samples | Scene | Noisy | Blender's denoiser | BCD | BCD, fast | BCD over Blender's |")
    print("|---|---|---|---|---|---|---|")
    for spp in arguments.spp:
        ratios = []
        for name in names:
            with np.load(folder / f"{name}_reference.npz") as reference:
                halves = reference["halves"].astype(np.float64)
            images = images_of(folder, name, spp)
            scores = {label: relmse(image, halves) for label, image in images.items()}
            ratios.append(scores["BCD"] / scores["Blender's denoiser"])
            print(f"| {spp} | {name} |", *(f"{score:.5f} |" for score in scores.values()), f"{ratios[-1]:.2f} |")
            if arguments.crops:
                write_sheet(arguments.crops / f"{name}_{spp}.png", images | {"Reference": halves.mean(0)})
        print(f"| {spp} | geometric mean | | | | | **{geometric_mean(ratios):.2f}** |", flush=True)


if __name__ == "__main__":
    main()
