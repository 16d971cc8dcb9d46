"""Measure flicker: how much a denoised still frame changes from one seed to the next, beside OIDN.

    python -m benchmarks.flicker SCENES --cache build/corpus

The figure is the root mean square, over the tone-mapped image, of each value's standard deviation across the seeds.
The second figure is the same after averaging 8x8 blocks, which leaves the blotches that the eye follows.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import bcdpy
from benchmarks.quality import UNAVERAGED, cached, run_oidn, tone_map, trace_scene

SEEDS, BLOCK = 8, 8
DENOISERS = {
    "noisy": lambda stats: stats.mean,
    "default": bcdpy.denoise,
    "no-refine": lambda stats: bcdpy.denoise(stats, refine=False),
    "OIDN": run_oidn,
}


def statistics_of(name: str, size: list[int], seed: int, arguments: argparse.Namespace) -> bcdpy.Statistics:
    path = arguments.cache / f"{name}_{arguments.spp}_{size[0]}x{size[1]}_seed{seed}.npz"
    scene = arguments.scenes / name / "scene.xml"
    return cached(path, lambda: trace_scene(scene, arguments.spp, size, arguments.variant, seed=seed))


def flicker(images: list[np.ndarray]) -> tuple[float, float]:
    shown = tone_map(np.stack(images))
    rows, columns = (side // BLOCK for side in shown.shape[1:3])
    blocks = shown[:, : rows * BLOCK, : columns * BLOCK].reshape(-1, rows, BLOCK, columns, BLOCK, 3).mean((2, 4))
    return shown.var(0, ddof=1).mean() ** 0.5, blocks.var(0, ddof=1).mean() ** 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--scores", type=Path, default=Path(__file__).with_name("scores.json"))
    parser.add_argument("--cache", type=Path, default=Path("build/corpus"))
    parser.add_argument("--spp", type=int, default=16)
    parser.add_argument("--shrink", type=int, default=2, metavar="N", help="divide every side by N")
    parser.add_argument("--variant", default="llvm_ad_rgb", help="Mitsuba's; cuda_ad_rgb traces on the GPU")
    arguments = parser.parse_args()

    print("| Scene |", " | ".join(DENOISERS), "|\n" + "|---" * (len(DENOISERS) + 1) + "|")
    results = {}
    for name, scene in json.loads(arguments.scores.read_text(encoding="utf-8")).items():
        if name not in UNAVERAGED:
            size = [side // arguments.shrink for side in scene["size"]]
            frames = [statistics_of(name, size, seed, arguments) for seed in range(SEEDS)]
            results[name] = [flicker([denoise(stats) for stats in frames]) for denoise in DENOISERS.values()]
    results["Geometric mean"] = np.exp(np.log(list(results.values())).mean(0)).tolist()
    for name, row in results.items():
        print(f"| {name} |", *(f"{fine:.4f} ({coarse:.4f}) |" for fine, coarse in row))


if __name__ == "__main__":
    main()
