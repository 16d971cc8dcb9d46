"""Score a checkpoint on real scenes that it never saw, over the best of OIDN's four modes on each.

    python -m training.judge SCENES REFERENCES --weights build/weights --crops build/crops

The folders are those of benchmarks.quality. bcdpy denoises them, with the checkpoint in place of its own weights.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import bcdpy
from benchmarks import oidn, quality
from benchmarks.cycles_quality import errors
from training import product
from training.product import Settings

ROWS = {  # each one's statistics and settings
    "default": ("full", Settings()),
    "fast": ("full", Settings(quality="fast")),
    "four-batches": ("four batches", Settings()),
    "no-variance": ("none", Settings()),
    "preview": ("full", Settings(quality="preview")),
    "no-refine": ("full", Settings(refine=False)),
}
COLUMNS = {
    "relmse": "relMSE over OIDN's",
    "display_mse": "Tone-mapped MSE over OIDN's",
    "energy": "Light kept",
    "error_map": "The error map's relMSE over the true one",
}


def trace_in_batches(scene: Path, spp: int, size: list[int], variant: str) -> bcdpy.Statistics:
    batches = [quality.trace_scene(scene, spp // 4, size, variant, seed=seed) for seed in range(4)]
    color, albedo, normal = (
        np.stack([getattr(batch, name) for batch in batches], 2) for name in ("mean", "albedo", "normal")
    )
    with bcdpy.Accumulator(size[0], size[1], "cpu") as film:
        film.add_tile(color, albedo=albedo, normal=normal)
        return film.statistics()


def statistics(kind: str, name: str, spp: int, size: list[int], arguments: argparse.Namespace) -> bcdpy.Statistics:
    if kind == "four batches":
        scene, path = arguments.scenes / name / "scene.xml", arguments.cache / f"{name}_{spp}_four_batches.npz"
        return quality.cached(path, lambda: trace_in_batches(scene, spp, size, arguments.variant))
    stats = quality.scene_statistics(name, spp, size, arguments)
    return stats if kind == "full" else replace(stats, covariance=None, albedo_variance=None, normal_variance=None)


def oidn_images(stats: bcdpy.Statistics, path: Path) -> dict[str, np.ndarray]:
    if not path.exists():
        np.savez(path, allow_pickle=False, **oidn.in_every_mode(stats))
    with np.load(path) as images:
        return dict(images)


def judge_scene(name: str, scene: dict, spp: int, arguments: argparse.Namespace) -> dict[str, quality.Scores]:
    truth, noise = quality.read_reference(arguments.references / f"{name}.exr"), scene["reference_noise"]
    stats = statistics("full", name, spp, scene["size"], arguments)
    peers = oidn_images(stats, arguments.cache / f"{name}_{spp}_oidn.npz")
    best = [quality.score(image, truth, noise) for image in peers.values()]
    rows, images = {}, {"noisy": stats.mean, "OIDN": peers["prefiltered guides"]}
    for row in arguments.rows:
        kind, settings = ROWS[row]
        images[row], error = product.denoise(statistics(kind, name, spp, scene["size"], arguments), settings)
        scores = rows[row] = quality.score(images[row], truth, noise)
        scores["error_map"] = float(error.mean()) / scores["relmse"]
        for measure in ("relmse", "display_mse"):
            scores[measure] /= min(each[measure] for each in best)
    if arguments.crops:
        quality.write_crops(arguments.crops / f"{name}_{spp}.png", images | {"reference": truth}, arguments.rows[0])
    return rows


def print_cycles(folder: Path) -> None:
    ratios = defaultdict(list)
    for path in sorted(folder.glob("*.npy")):
        name, samples = path.stem.rsplit("_", 1)
        halves = np.load(folder / f"{name}_reference.npz")["halves"].astype(float)
        image = bcdpy.denoise(bcdpy.Statistics(**np.load(path.with_suffix(".npz"))))[..., :3]
        ratios[int(samples)].append(errors(image, halves) / errors(np.load(path), halves))
    print("\n| Cycles, over Blender's denoiser | relMSE | Tone-mapped MSE |\n|---|---|---|")
    for spp, scenes in sorted(ratios.items()):
        print(f"| {spp} samples |", " | ".join(map(summary, np.transpose(scenes).tolist())), "|")


def summary(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.3f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    quality.add_corpus_arguments(parser)
    parser.set_defaults(spp=[4, 16, 64, 256])
    parser.add_argument("--weights", type=Path, default=product.WEIGHTS)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--cycles", type=Path, metavar="FOLDER", help="what benchmarks.cycles_render wrote")
    parser.add_argument("--crops", type=Path, metavar="FOLDER", help="write crops side by side")
    arguments = parser.parse_args()

    product.use_weights(arguments.weights)
    results = defaultdict(list)
    scenes = json.loads(arguments.scores.read_text(encoding="utf-8"))
    for name in sorted(scenes.keys() - quality.UNAVERAGED):
        for spp in arguments.spp:
            for row, scores in judge_scene(name, scenes[name], spp, arguments).items():
                results[row, spp].append(scores)

    for measure, title in COLUMNS.items():
        print(f"\n| {title}: geometric mean (least to most) |", " | ".join(map(str, arguments.spp)), "|")
        print("|---" * (1 + len(arguments.spp)) + "|")
        for row in arguments.rows:
            cells = ([scores[measure] for scores in results[row, spp]] for spp in arguments.spp)
            print(f"| {row} |", " | ".join(map(summary, cells)), "|")
    if arguments.cycles:
        print_cycles(arguments.cycles)


if __name__ == "__main__":
    main()
