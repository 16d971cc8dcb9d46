"""Fit the guided method's constants on some scenes, and judge them on the others.

    python -m benchmarks.fit SCENES REFERENCES --procedural build/procedural --cycles build/cycles --device cuda \
        --weight veach-ajar=2 garden=0 cycles/hair=0

The loss is the weighted mean of the logarithms of relMSE and tone-mapped MSE. A scene of weight 0 is only judged. Each
round is a Gauss-Newton step in the logarithms of the constants, and denoises every fitted case twice for each constant:
seconds on a GPU, and most of an hour on two cores. The result is printed for bcdpy/guided/tuning.py. Look at the
pictures before keeping it: `benchmarks.quality --crops`.
"""

import argparse
import json
import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

import bcdpy
from bcdpy.core.arrays import Array
from bcdpy.core.metering import Metering
from bcdpy.guided.driver import Guided
from bcdpy.guided.tuning import QUALITIES, UNGUIDED, Tuning
from bcdpy.pipeline.survey import survey
from bcdpy.runtime.arrays import namespace
from benchmarks import quality
from benchmarks.variable_macros import variable_macros

Constant: TypeAlias = tuple[str, str]  # a part of the tuning, and a field of it

STEP = 0.2  # of a constant's logarithm, for its derivative
LARGEST_MOVE = 0.8  # of a logarithm, in one round
DAMPINGS = (0.01, 0.05, 0.2, 1.0)
INERTIA = 3e-4  # what a factor of e from the start costs, so that a constant of no consequence stays where it is
# These guard against rare inputs, which no scene here would show.
HELD = {"input_vote", "guide_floor", "return_limit", "return_most", "return_gain", "return_noise", "refiner_loss"}
TUNINGS = QUALITIES | {"no-guides": UNGUIDED["default"]}


class Case(NamedTuple):
    name: str
    stats: bcdpy.Statistics
    metering: Metering
    truth: Array
    noise: np.ndarray  # the part of each measure that is the reference's own


def residuals(image: Array, truth: Array) -> Array:
    """One row for each measure, whose mean square it is."""
    rows = (image - truth) / np.sqrt(truth * truth + 0.01), quality.tone_map(image) - quality.tone_map(truth)
    return np.stack(rows).reshape(2, -1)


def mean_squares(rows: Array) -> np.ndarray:
    return np.array([float((row * row).mean()) for row in rows])


def renders(arguments: argparse.Namespace, spp: int) -> Iterator[tuple[str, bcdpy.Statistics, np.ndarray, np.ndarray]]:
    for name, scene in json.loads(arguments.scores.read_text(encoding="utf-8")).items():
        if name not in quality.UNAVERAGED:
            stats = quality.scene_statistics(name, spp, scene["size"], arguments)
            truth = quality.read_reference(arguments.references / f"{name}.exr")
            yield name, stats, truth, np.array([scene["reference_noise"], 0])
    for path in sorted(arguments.procedural.glob("*.exr")) if arguments.procedural else ():
        stats = bcdpy.Statistics(**np.load(path.with_name(f"{path.stem}_{spp}.npz")))
        yield path.stem, stats, quality.read_reference(path), np.array([quality.read_reference_noise(path), 0])
    for path in sorted(arguments.cycles.glob(f"*_{spp}.npz")) if arguments.cycles else ():
        name = path.stem.removesuffix(f"_{spp}")
        halves = np.load(path.with_stem(f"{name}_reference"))["halves"].astype(np.float32)
        truth = halves.mean(0)
        yield f"cycles/{name}", bcdpy.Statistics(**np.load(path)), truth, mean_squares(residuals(halves[0], truth))


def cases(arguments: argparse.Namespace) -> Iterator[Case]:
    device, unused = arguments.device, quality.NO_GUIDES if arguments.tuning == "no-guides" else {}
    for spp in arguments.spp:
        for name, stats, truth, noise in renders(arguments, spp):
            stats = replace(stats, histogram=None, **unused).to(device)
            metering = survey(stats, device, stats.count.size).metering
            yield Case(name, stats, metering, namespace(device).asarray(truth, np.float32), noise)


def errors(case: Case, tuning: Tuning) -> Array:
    return residuals(Guided(tuning).denoise(case.stats, case.metering, lambda done: None).image, case.truth)


def measures(case: Case, tuning: Tuning) -> np.ndarray:
    return mean_squares(errors(case, tuning)) - case.noise


def softened_errors(case: Case, tuning: Tuning) -> Array:
    """Otherwise the fit chases a handful of pixels, which the next seed would put elsewhere."""
    return np.arcsinh(errors(case, tuning))


def value(tuning: Tuning, constant: Constant) -> float:
    return getattr(getattr(tuning, constant[0]), constant[1])


def free_constants(tuning: Tuning) -> list[Constant]:
    """A zero turns a term off, and stays. Another tuning fits only those in which it differs from the default."""
    default = QUALITIES["default"]
    every = [(part, name) for part in ("first", "second", "stages") for name in getattr(tuning, part)._fields]
    return [
        constant
        for constant in every
        if type(own := value(tuning, constant)) is float and own and constant[1] not in HELD
        if tuning is default or own != value(default, constant)
    ]


def moved(tuning: Tuning, constants: list[Constant], logarithms: np.ndarray) -> Tuning:
    for (part, name), logarithm in zip(constants, logarithms, strict=True):
        changed = float(f"{value(tuning, (part, name)) * math.exp(logarithm):.3g}")
        tuning = tuning._replace(**{part: getattr(tuning, part)._replace(**{name: changed})})
    return tuning


def gram(case: Case, tuning: Tuning, probes: list[tuple[Tuning, Tuning]]) -> np.ndarray:
    """For each measure, the products of the errors' derivatives, with the errors as the last row and column."""
    slopes = [(softened_errors(case, more) - softened_errors(case, less)) / (2 * STEP) for less, more in probes]
    rows = np.stack([*slopes, softened_errors(case, tuning)], 1)
    return np.array([(each @ each.T).tolist() for each in rows]) / rows.shape[2]


def improve(fitted: list[tuple[Case, float]], constants: list[Constant], start: Tuning, tuning: Tuning) -> Tuning:
    """One round. Dividing each squared error by its present value makes the step one for their logarithms."""
    total, unit = 2 * sum(weight for _, weight in fitted), np.eye(len(constants))
    scaled = [(case, weight / total / measures(case, tuning)) for case, weight in fitted]

    def drift(trial: Tuning) -> np.ndarray:
        return np.log([value(trial, constant) / value(start, constant) for constant in constants])

    def loss(trial: Tuning) -> float:
        error = sum(scale @ mean_squares(softened_errors(case, trial)) for case, scale in scaled)
        return float(error + INERTIA * drift(trial) @ drift(trial))

    probes = [(moved(tuning, constants, -STEP * axis), moved(tuning, constants, STEP * axis)) for axis in unit]
    products = np.sum([np.tensordot(scale, gram(case, tuning, probes), 1) for case, scale in scaled], 0)
    curvature, slope = products[:-1, :-1] + INERTIA * unit, products[:-1, -1] + INERTIA * drift(tuning)
    steps = [-np.linalg.solve(curvature * (1 + damping * unit), slope) for damping in DAMPINGS]
    trials = [moved(tuning, constants, step.clip(-LARGEST_MOVE, LARGEST_MOVE)) for step in steps]
    return min([tuning, *trials], key=loss)


def print_scores(every: list[Case], weights: dict[str, float], start: Tuning, tuning: Tuning) -> None:
    for name, weight in weights.items():
        ratios = (measures(case, tuning) / measures(case, start) for case in every if case.name == name)
        print(f"  {name:<18}{'fitted' if weight else 'judged'}", *(f"{a:.3f} {b:.3f}" for a, b in ratios), sep="   ")


def name_and_weight(text: str) -> tuple[str, float]:
    name, weight = text.split("=")
    return name, float(weight)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    quality.add_corpus_arguments(parser)
    parser.add_argument("--procedural", type=Path, metavar="FOLDER", help="what benchmarks.procedural wrote")
    parser.add_argument("--cycles", type=Path, metavar="FOLDER", help="what benchmarks.cycles_render wrote")
    parser.add_argument("--weight", type=name_and_weight, nargs="+", default=[], metavar="NAME=WEIGHT")
    parser.add_argument("--tuning", choices=TUNINGS, default="default")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()

    every = list(cases(arguments))
    names = dict.fromkeys((case.name for case in every), 1.0)
    weights = names | dict(arguments.weight)
    if unknown := weights.keys() - names.keys():
        parser.error(f"there is no scene {', '.join(sorted(unknown))}")
    fitted = [(case, weights[case.name]) for case in every if weights[case.name]]
    start = tuning = TUNINGS[arguments.tuning]
    with variable_macros() if arguments.device == "cuda" else nullcontext():
        for done in range(1, arguments.rounds + 1):
            tuning = improve(fitted, free_constants(start), start, tuning)
            print(f"\nRound {done}: relMSE and tone-mapped MSE over the start's, at {arguments.spp} samples")
            print_scores(every, weights, start, tuning)
            print(tuning, flush=True)


if __name__ == "__main__":
    main()
