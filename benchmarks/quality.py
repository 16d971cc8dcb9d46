"""Score the denoisers on a folder of Mitsuba scenes, beside the peers' recorded scores.

    python -m benchmarks.quality SCENES REFERENCES --cache build/corpus --crops build/crops

SCENES holds NAME/scene.xml, with the parameters `resx` and `resy`; REFERENCES holds a converged NAME.exr of each.
The scores file gives each scene's size, its reference's own noise, and the peers' scores. Samples are seeded, but
Mitsuba's variants do not trace the same paths: the two "noisy" rows show how like the peers' input ours is.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any, TypeAlias

import numpy as np
import OpenEXR
from PIL import Image, ImageDraw

import bcdpy
from benchmarks import oidn

Scores: TypeAlias = dict[str, float]  # by measure
Table: TypeAlias = dict[str, dict[str, Scores]]  # by row, then by scene

NO_GUIDES: dict[str, Any] = dict.fromkeys(("albedo", "albedo_variance", "normal", "normal_variance"))
_NO_STATISTICS: dict[str, Any] = dict.fromkeys(("covariance", "histogram", "albedo_variance", "normal_variance"))
METHODS: dict[str, Callable[[bcdpy.Statistics], Any]] = {
    "default": bcdpy.denoise,
    "no-refine": lambda stats: bcdpy.denoise(stats, refine=False),
    "preview": lambda stats: bcdpy.denoise(stats, quality="preview"),
    "fast": lambda stats: bcdpy.denoise(stats, quality="fast"),
    "classic": lambda stats: bcdpy.denoise(stats, "classic"),
    "no-guides": lambda stats: bcdpy.denoise(replace(stats, **NO_GUIDES)),
    "no-statistics": lambda stats: bcdpy.denoise(replace(stats, **_NO_STATISTICS)),
}
PEERS = {
    "noisy": "noisy (recorded)",
    "guided_model": "model (recorded)",
    "reference_bcd_p0": "reference tool (recorded)",
    "optix": "OptiX (recorded)",
    "oidn": "OIDN (recorded)",
}
# What each measure's geometric mean is compared with.
MEASURES = {
    "relmse": ("relMSE", [PEERS["guided_model"], PEERS["reference_bcd_p0"], PEERS["oidn"], "OIDN, no guides"]),
    "display_mse": ("Tone-mapped MSE", [PEERS["guided_model"], PEERS["reference_bcd_p0"], PEERS["oidn"]]),
    "flip": ("FLIP", ["OIDN, guides"]),
    "ssim": ("SSIM", []),
    "energy": ("Energy kept", []),
}
# This reference is noisier than a denoised image, so the scene is shown but not averaged.
UNAVERAGED = {"volumetric-caustic"}
CROP, ZOOM, CAPTION = 96, 3, 16


def scene_statistics(name: str, spp: int, size: list[int], arguments: argparse.Namespace) -> bcdpy.Statistics:
    scene = arguments.scenes / name / "scene.xml"
    return cached(arguments.cache / f"{name}_{spp}.npz", lambda: trace_scene(scene, spp, size, arguments.variant))


def cached(path: Path, trace: Callable[[], bcdpy.Statistics]) -> bcdpy.Statistics:
    if not path.exists():
        stats = trace()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.npz")
        np.savez(partial, allow_pickle=False, **stats._arrays())
        partial.replace(path)
    with np.load(path) as arrays:
        return bcdpy.Statistics(**arrays)


def trace_scene(path: Path, spp: int, size: list[int], variant: str, **options: Any) -> bcdpy.Statistics:
    import mitsuba as mi

    from bcdpy.mitsuba import render

    mi.set_variant(variant)
    width, height = size
    with render(mi.load_file(str(path), resx=width, resy=height), spp, **options) as film:
        return film.statistics().to("cpu")


def read_reference(path: Path) -> np.ndarray:
    with OpenEXR.File(str(path)) as file:
        return file.channels()["RGB"].pixels.astype(np.float64)


def read_reference_noise(path: Path) -> float:
    """What benchmarks.procedural noted in a reference's header."""
    with OpenEXR.File(str(path), header_only=True) as file:
        return float(file.header()["referenceNoise"])


def tone_map(image: np.ndarray) -> np.ndarray:
    return (image.clip(0) / (1 + image.clip(0))) ** (1 / 2.2)


def relative_error(image: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return (image - truth) ** 2 / (truth**2 + 0.01)


def score(image: np.ndarray, truth: np.ndarray, reference_noise: float) -> Scores:
    """relMSE less the reference's own noise, MSE after tone mapping, and the share of energy kept."""
    return {
        "relmse": float(relative_error(image, truth).mean()) - reference_noise,
        "display_mse": float(np.mean((tone_map(image) - tone_map(truth)) ** 2)),
        "energy": float(image.clip(0, 10).mean() / truth.clip(0, 10).mean()),
    }


def score_as_seen(image: np.ndarray, truth: np.ndarray) -> Scores:
    """FLIP and SSIM after tone mapping."""
    import flip_evaluator
    from skimage.metrics import structural_similarity

    shown, expected = (tone_map(each).astype(np.float32) for each in (image, truth))
    return {
        "flip": float(flip_evaluator.evaluate(expected, shown, "LDR", applyMagma=False)[1]),
        "ssim": float(structural_similarity(expected, shown, data_range=1, channel_axis=2)),
    }


def run_oidn(stats: bcdpy.Statistics, clean_guides: bool = False) -> np.ndarray:
    with oidn.prepared(stats, clean_guides=clean_guides) as denoise:
        return denoise()


def write_crops(path: Path, images: dict[str, np.ndarray], judged: str) -> None:
    """A column for each image. The rows are the centre, and the block where `judged` looks most wrong."""
    error = ((tone_map(images[judged]) - tone_map(images["reference"])) ** 2).sum(2)
    height, width = error.shape
    side = min(CROP, height, width)
    blocks = [
        np.s_[y : y + side, x : x + side]
        for y in range(0, height - side + 1, max(side // 2, 1))
        for x in range(0, width - side + 1, max(side // 2, 1))
    ]
    centre = np.s_[(height - side) // 2 : (height + side) // 2, (width - side) // 2 : (width + side) // 2]
    rows = centre, max(blocks, key=lambda block: error[block].sum())
    grid = np.vstack([np.hstack([image[row] for image in images.values()]) for row in rows])
    pixels = np.rint(255 * tone_map(grid)).astype(np.uint8).repeat(ZOOM, 0).repeat(ZOOM, 1)
    sheet = Image.fromarray(np.pad(pixels, ((CAPTION, 0), (0, 0), (0, 0))))
    for column, label in enumerate(images):
        ImageDraw.Draw(sheet).text((column * side * ZOOM + 4, 2), label, fill="white")
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)


def score_scenes(scenes: dict[str, Any], spp: int, arguments: argparse.Namespace) -> Table:
    table: Table = defaultdict(dict)
    for name, scene in scenes.items():
        truth = read_reference(arguments.references / f"{name}.exr")
        stats = scene_statistics(name, spp, scene["size"], arguments)
        images = {"noisy": stats.mean} | {method: METHODS[method](stats) for method in arguments.methods}
        if arguments.oidn:
            images["OIDN, guides"] = run_oidn(stats)
            images["OIDN, no guides"] = run_oidn(replace(stats, **NO_GUIDES))
        for row, image in images.items():
            table[row][name] = score(image, truth, scene["reference_noise"])
            if arguments.as_seen:
                table[row][name] |= score_as_seen(image, truth)
        for peer, row in PEERS.items():
            if recorded := scene["spp"].get(str(spp), {}).get(peer):
                table[row][name] = recorded
        if arguments.crops:
            write_crops(arguments.crops / f"{name}_{spp}.png", images | {"reference": truth}, arguments.methods[0])
    return table


def print_table(table: Table, spp: int, measure: str) -> None:
    title, peers = MEASURES[measure]
    table = {row: results for row, results in table.items() if measure in next(iter(results.values()))}
    if not table:
        return
    scenes = list(table["noisy"])
    averaged = [name for name in scenes if name not in UNAVERAGED]
    means = {
        row: geometric_mean(results[name][measure] for name in averaged)
        for row, results in table.items()
        if averaged and all(name in results and results[name][measure] > 0 for name in averaged)
    }
    baselines = [peer for peer in peers if peer in means]
    header = [f"{title}, {spp} samples", *(name if name in averaged else f"({name})" for name in scenes)]
    lines = [[*header, "Geometric mean", *(f"over {row.removesuffix(' (recorded)')}" for row in baselines)]]
    for row, results in table.items():
        cells = [f"{results[name][measure]:.4g}" if name in results else "" for name in scenes]
        summary = [""] * (1 + len(baselines))
        if row in means:
            summary = [f"{means[row]:.4g}", *(f"{means[row] / means[baseline]:.3f}" for baseline in baselines)]
        lines.append([row, *cells, *summary])

    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "|")
    print(flush=True)


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenes", type=Path)
    parser.add_argument("references", type=Path)
    parser.add_argument("--scores", type=Path, default=Path(__file__).with_name("scores.json"))
    parser.add_argument("--cache", type=Path, default=Path("build/corpus"), help="keeps statistics as NAME_SPP.npz")
    parser.add_argument("--spp", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--variant", default="llvm_ad_rgb", help="Mitsuba's; cuda_ad_rgb traces on the GPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_corpus_arguments(parser)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="scenes; by default all in the scores file")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--oidn", action="store_true", help="also run OIDN on our samples, with guides and without")
    parser.add_argument("--as-seen", action="store_true", help="also score FLIP and SSIM")
    parser.add_argument("--crops", type=Path, metavar="FOLDER", help="write crops side by side")
    arguments = parser.parse_args()

    scenes = json.loads(arguments.scores.read_text(encoding="utf-8"))
    if unknown := set(arguments.only or ()) - scenes.keys():
        parser.error(f"{arguments.scores} has no {', '.join(sorted(unknown))}; it has {', '.join(scenes)}")
    scenes = {name: scenes[name] for name in arguments.only or scenes}
    for name in scenes:
        if not (reference := arguments.references / f"{name}.exr").is_file():
            parser.error(f"{reference} does not exist")
    for spp in arguments.spp:
        table = score_scenes(scenes, spp, arguments)
        for measure in MEASURES:
            print_table(table, spp, measure)


if __name__ == "__main__":
    main()
