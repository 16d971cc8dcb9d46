"""Score the error map and adaptive sampling, on the scenes and references of benchmarks/quality.py.

    python -m benchmarks.adaptive map SCENES REFERENCES --cache build/corpus
    python -m benchmarks.adaptive sampling SCENES REFERENCES --cache build/corpus

`map` holds the estimate against the true error: Spearman's rank correlation over 8x8 blocks, and the ratio of the
means. `sampling` renders each scene adaptively, and holds its denoised relMSE against that of as many even samples.
`--spp` is 16 64 256 for `map` unless given, and 128 for `sampling`. Only even renders are cached.
Both need SciPy, and Mitsuba for whatever is not cached.
"""

import argparse
import json
from collections.abc import Callable
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import bcdpy
from benchmarks.quality import (
    UNAVERAGED,
    add_corpus_arguments,
    read_reference,
    relative_error,
    scene_statistics,
    score,
    trace_scene,
)

BLOCK = 8


def rank_correlation(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Of the means of whole blocks, between two (height, width) images."""
    rows, columns = (side // BLOCK for side in truth.shape)
    blocks = (
        image[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK).mean((1, 3)).ravel()
        for image in (estimate, truth)
    )
    return float(spearmanr(*blocks).statistic)


def score_map(name: str, scene: Any, spp: int, arguments: argparse.Namespace) -> list[float]:
    truth = read_reference(arguments.references / f"{name}.exr")
    stats = scene_statistics(name, spp, scene["size"], arguments)
    image = bcdpy.denoise(stats)
    relative = bcdpy.estimate_error(stats, image, relative=True)
    return [
        rank_correlation(relative, relative_error(image, truth).mean(2)),
        rank_correlation(bcdpy.estimate_error(stats, image), ((image - truth) ** 2).mean(2)),
        relative.mean() / score(image, truth, scene["reference_noise"])["relmse"],
    ]


def score_sampling(name: str, scene: Any, spp: int, arguments: argparse.Namespace) -> list[float]:
    truth = read_reference(arguments.references / f"{name}.exr")
    renders = (
        scene_statistics(name, spp, scene["size"], arguments),
        trace_scene(arguments.scenes / name / "scene.xml", spp, scene["size"], arguments.variant, adaptive=True),
    )
    even, adaptive = (score(bcdpy.denoise(stats), truth, scene["reference_noise"]) for stats in renders)
    return [even["relmse"], adaptive["relmse"], *(adaptive[key] / even[key] for key in ("relmse", "display_mse"))]


# How each table is scored, its default samples a pixel, and its columns with how each is averaged.
TABLES: dict[str, tuple[Callable[..., list[float]], list[int], dict[str, Callable[..., float]]]] = {
    "map": (
        score_map,
        [16, 64, 256],
        {"Correlation, relative": fmean, "Correlation, absolute": fmean, "Estimated over true relMSE": geometric_mean},
    ),
    "sampling": (
        score_sampling,
        [128],
        dict.fromkeys(("relMSE, even", "relMSE, adaptive", "Ratio", "Ratio of tone-mapped MSE"), geometric_mean),
    ),
}


def print_row(label: str, cells: list[Any]) -> None:
    print("|", " | ".join([label, *(cell if isinstance(cell, str) else f"{cell:.3g}" for cell in cells)]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    add_corpus_arguments(parser)
    parser.set_defaults(spp=None)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="scenes; by default all that are averaged")
    arguments = parser.parse_args()

    scenes = json.loads(arguments.scores.read_text(encoding="utf-8"))
    names = arguments.only or [name for name in scenes if name not in UNAVERAGED]
    for name in names:
        if name not in scenes or not (arguments.references / f"{name}.exr").is_file():
            parser.error(f"{name} needs an entry in {arguments.scores}, and {name}.exr in {arguments.references}")
    scorer, default_spp, columns = TABLES[arguments.table]
    for spp in arguments.spp or default_spp:
        print_row(f"{spp} samples", list(columns))
        print_row("---", ["---"] * len(columns))
        rows = []
        for name in names:
            rows.append(scorer(name, scenes[name], spp, arguments))
            print_row(name, rows[-1])
        values = zip(*rows, strict=True)
        print_row("Mean", [average(column) for average, column in zip(columns.values(), values, strict=True)])
        print()


if __name__ == "__main__":
    main()
