"""Fit the guided method's constants on some scenes, and judge them on the others.

    python -m benchmarks.fit SCENES REFERENCES --cycles build/cycles --judge staircase2 cycles/hair

The loss adds relMSE and tone-mapped MSE, each over the peer's and squared, so that the worst cases count most. Each
round is a Gauss-Newton step in the logarithms of the constants, and denoises every fitted case once for each constant.
The result is printed for bcdpy/tuning.py. Look at the pictures before keeping it: `benchmarks.quality --crops`.
"""

import argparse
import json
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bcdpy
from bcdpy.guided import Guided
from bcdpy.survey import survey
from bcdpy.tuning import QUALITIES, Tuning
from benchmarks import quality

STEP = 0.3  # of a constant's logarithm, for its derivative
LARGEST_MOVE = 3  # steps in one round
DAMPINGS = (0.02, 0.1, 0.5)
# These guard against rare inputs, which no scene here would show.
HELD = {"input_vote", "guide_floor", "return_limit", "return_most", "return_gain", "return_noise"}


class Case(NamedTuple):
    name: str
    stats: bcdpy.Statistics
    truth: np.ndarray
    noise: np.ndarray  # the part of each measure that is the reference's own
    peer: np.ndarray  # the peer's two measures, without that part


def residuals(image: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """One row for each measure, whose squares sum to it."""
    rows = (image - truth) / np.sqrt(truth**2 + 0.01), quality.tone_map(image) - quality.tone_map(truth)
    return np.stack(rows).reshape(2, -1) / math.sqrt(truth.size)


def measures(image: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.sum(residuals(image, truth) ** 2, 1, np.float64)


def cases(arguments: argparse.Namespace) -> Iterator[Case]:
    scenes = json.loads(arguments.scores.read_text(encoding="utf-8"))
    for spp in arguments.spp:
        for name, scene in scenes.items():
            if name not in quality.UNAVERAGED:
                stats = replace(quality.scene_statistics(name, spp, scene["size"], arguments), histogram=None)
                truth = quality.read_reference(arguments.references / f"{name}.exr").astype(np.float32)
                peer = np.array([scene["spp"][str(spp)]["oidn"][measure] for measure in ("relmse", "display_mse")])
                yield Case(name, stats, truth, np.array([scene["reference_noise"], 0]), peer)
        for path in sorted(arguments.cycles.glob(f"*_{spp}.npz")) if arguments.cycles else ():
            name = path.stem.removesuffix(f"_{spp}")
            halves = np.load(path.with_stem(f"{name}_reference"))["halves"].astype(np.float32)
            truth, blender = halves.mean(0), np.load(path.with_stem(f"{path.stem}_blender"))["image"]
            noise = measures(halves[0], truth)
            yield Case(
                f"cycles/{name}", bcdpy.Statistics(**np.load(path)), truth, noise, measures(blender, truth) - noise
            )


def denoise(case: Case, tuning: Tuning) -> np.ndarray:
    frame = survey(case.stats, "cpu", case.stats.count.size).frame
    return Guided(tuning).denoise(case.stats, frame, lambda done: None)


def ratios(case: Case, tuning: Tuning) -> np.ndarray:
    return (measures(denoise(case, tuning), case.truth) - case.noise) / case.peer


def constants(tuning: Tuning) -> dict[tuple[str, str], float]:
    """Those that are fitted, by part and name. A zero turns a term off, and stays.

    Another quality fits only the constants in which it differs from the default.
    """
    default = QUALITIES["default"]
    return {
        (part, name): value
        for part in ("first", "second", "stages")
        for name, value in getattr(tuning, part)._asdict().items()
        if type(value) is float and value
        if (
            name not in HELD
            if tuning.first.step == default.first.step
            else value != getattr(getattr(default, part), name)
        )
    }


def moved(tuning: Tuning, steps: np.ndarray) -> Tuning:
    for ((part, name), value), step in zip(constants(tuning).items(), steps, strict=True):
        changed = getattr(tuning, part)._replace(**{name: float(f"{value * math.exp(STEP * step):.3g}")})
        tuning = tuning._replace(**{part: changed})
    return tuning


def gram(case: Case, tuning: Tuning) -> np.ndarray:
    """The products of the residuals' derivatives, with the residuals themselves as the last row and column."""
    count, here = len(constants(tuning)), residuals(denoise(case, tuning), case.truth)
    rows = np.empty((2, count + 1, here.shape[1]), np.float32)
    for index, steps in enumerate(np.eye(count)):
        rows[:, index] = residuals(denoise(case, moved(tuning, steps)), case.truth) - here
    rows[:, count] = here
    weights = (np.sum(here**2, 1) - case.noise) / case.peer**2
    return sum(each @ each.T * weight for each, weight in zip(rows, weights, strict=True))


def improve(pool: ThreadPoolExecutor, fitted: list[Case], tuning: Tuning) -> Tuning:
    products = np.mean(list(pool.map(lambda case: gram(case, tuning), fitted)), 0)
    curvature, slope = products[:-1, :-1], products[:-1, -1]
    scale = np.diag(curvature.diagonal() + 1e-3)
    steps = [-np.linalg.solve(curvature + damping * scale, slope) for damping in DAMPINGS]
    trials = [tuning, *(moved(tuning, step.clip(-LARGEST_MOVE, LARGEST_MOVE)) for step in steps)]
    return min(trials, key=lambda trial: np.mean(list(pool.map(lambda case: ratios(case, trial) ** 2, fitted))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    quality.add_corpus_arguments(parser)
    parser.add_argument("--cycles", type=Path, metavar="FOLDER", help="what benchmarks.cycles_render wrote")
    parser.add_argument("--judge", nargs="+", default=[], metavar="NAME", help="scenes to keep out of the fit")
    parser.add_argument("--quality", choices=QUALITIES, default="default")
    parser.add_argument("--rounds", type=int, default=2, help="0 only scores the constants as they are")
    arguments = parser.parse_args()

    every, tuning = list(cases(arguments)), QUALITIES[arguments.quality]
    if unknown := set(arguments.judge) - {case.name for case in every}:
        parser.error(f"there is no scene {', '.join(sorted(unknown))}")
    fitted = [case for case in every if case.name not in arguments.judge]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for done in range(arguments.rounds + 1):
            tuning = improve(pool, fitted, tuning) if done else tuning
            print(f"\nAfter {done} rounds: relMSE and tone-mapped MSE over the peer's, at {arguments.spp} samples")
            scores = np.array(list(pool.map(ratios, every, [tuning] * len(every))))
            for name in dict.fromkeys(case.name for case in every):
                cells = (f"{a:.3f} {b:.3f}" for a, b in scores[[case.name == name for case in every]])
                print(f"  {name:<20}{'judged' if name in arguments.judge else 'fitted'}", *cells, sep="   ")
            print(tuning, flush=True)


if __name__ == "__main__":
    main()
