"""Render the procedural scenes into a folder, with their references and OIDN's scores.

    python -m benchmarks.procedural build/procedural --variant cuda_ad_rgb

The folder then serves benchmarks.quality, benchmarks.fit and `benchmarks.adaptive map`. What is there already is kept.
The references take a few minutes on a GPU, and hours on a CPU.
"""

import argparse
import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import mitsuba as mi
import numpy as np
import OpenEXR

import bcdpy
from bcdpy.mitsuba import render
from benchmarks import quality
from benchmarks.procedural.props import Stage
from benchmarks.procedural.scenes import SCENES

SIZE = 480, 270
PASS_SPP = 256


@cache
def load(name: str) -> Any:
    stage = Stage(*SIZE)
    SCENES[name](stage)
    return stage.load()


def write_reference(path: Path, name: str, spp: int) -> None:
    """By Mitsuba's own film. The two halves' difference gives the noise, which goes into the header."""
    seeds = range(1000, 1000 + max(spp // PASS_SPP, 2))
    passes = np.array([mi.render(load(name), spp=PASS_SPP, seed=seed) for seed in seeds])
    truth = passes.mean(0)
    noise = float(quality.relative_error(passes[::2].mean(0), truth).mean())
    OpenEXR.File({"referenceNoise": noise}, {"RGB": truth}).write(str(path))


def trace(name: str, spp: int) -> bcdpy.Statistics:
    with render(load(name), spp) as film:
        return film.statistics().to("cpu")


def score_oidn(stats: bcdpy.Statistics, truth: np.ndarray, noise: float) -> quality.Scores:
    """Of the mode with the lowest relMSE."""
    images = (
        quality.run_oidn(replace(stats, **quality.NO_GUIDES)),
        quality.run_oidn(stats),
        quality.run_oidn(stats, clean_guides=True),
    )
    return min((quality.score(image, truth, noise) for image in images), key=lambda scores: scores["relmse"])


def record(name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    path = arguments.folder / f"{name}.exr"
    if not path.exists():
        write_reference(path, name, arguments.reference_spp)
    truth, noise, scores = quality.read_reference(path), quality.read_reference_noise(path), {}
    for spp in arguments.spp:
        stats = quality.cached(arguments.folder / f"{name}_{spp}.npz", partial(trace, name, spp))
        scores[spp] = {"oidn": score_oidn(stats, truth, noise)}
    print(name, flush=True)
    return {"size": SIZE, "reference_noise": noise, "spp": scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SCENES, default=list(SCENES), metavar="NAME")
    parser.add_argument("--spp", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--reference-spp", type=int, default=16384)
    parser.add_argument("--variant", default="llvm_ad_rgb", help="Mitsuba's; cuda_ad_rgb traces on the GPU")
    arguments = parser.parse_args()

    mi.set_variant(arguments.variant)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    scores = {name: record(name, arguments) for name in arguments.only}
    (arguments.folder / "scores.json").write_text(json.dumps(scores, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
