"""Plot error against time, for our three qualities and OIDN's three.

    python -m benchmarks.speed gpu-1080p > build/times.txt
    python -m benchmarks.tradeoff SCENES REFERENCES build/times.txt docs/images/tradeoff.png

The folders are those of benchmarks.quality. An error is the geometric mean over the scenes and sample counts, over
that of OIDN high. Both denoisers get the guides, and ours the variances too.
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import bcdpy
from benchmarks import oidn, quality

OURS = "preview", "fast", "default"
THEIRS = {f"OIDN {each}": each for each in reversed(oidn.QUALITIES)}
MEASURES = {"relmse": "Relative MSE", "display_mse": "Tone-mapped MSE"}


def errors(arguments: argparse.Namespace) -> dict[str, np.ndarray]:
    scenes, logs = json.loads(arguments.scores.read_text(encoding="utf-8")), defaultdict(list)
    for name in sorted(scenes.keys() - quality.UNAVERAGED):
        truth = quality.read_reference(arguments.references / f"{name}.exr")
        for spp in arguments.spp:
            stats = quality.scene_statistics(name, spp, scenes[name]["size"], arguments)
            images = {each: bcdpy.denoise(stats, quality=each) for each in OURS}
            for label, each in THEIRS.items():
                with oidn.prepared(stats, quality=each) as denoise:
                    images[label] = denoise()
            for label, image in images.items():
                scores = quality.score(image, truth, scenes[name]["reference_noise"])
                logs[label].append(np.log([scores[measure] for measure in MEASURES]))
    return {label: np.exp(np.mean(each, 0) - np.mean(logs["OIDN high"], 0)) for label, each in logs.items()}


def plot(path: Path, times: dict[str, float], found: dict[str, np.ndarray]) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    for index, (axes, title) in enumerate(zip(figure.subplots(1, 2), MEASURES.values(), strict=True)):
        for name, labels, color in (("bcdpy", OURS, "#0b6fb8"), ("OIDN", tuple(THEIRS), "#777777")):
            points = [(times[label], found[label][index]) for label in labels]
            axes.plot(*zip(*points, strict=True), "o-", color=color, label=name)
            for label, point in zip(labels, points, strict=True):
                offset = 7, -11 if label == "OIDN high" else 4
                axes.annotate(label.removeprefix("OIDN "), point, offset, textcoords="offset points", color=color)
        axes.set(xlabel="Milliseconds for 1920x1080", ylabel=f"{title}, over OIDN high")
        axes.set_xlim(0, 1.2 * max(times[label] for label in found))
        axes.margins(y=0.12)
        axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    quality.add_corpus_arguments(parser)
    parser.add_argument("times", type=Path, help="what benchmarks.speed printed")
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    rows = re.findall(
        r"^ +([\w ]+)(?:, with guides)?, 1920x1080 +([\d.]+) ms", arguments.times.read_text("utf-8"), re.M
    )
    times = {label: float(time) for label, time in reversed(rows)}  # Later sections time other things.
    if missing := [label for label in (*OURS, *THEIRS) if label not in times]:
        parser.error(f"{arguments.times} has no time for {', '.join(missing)}")
    found = errors(arguments)
    for label, (relative, shown) in found.items():
        print(f"| {label} | {times[label]:.1f} ms | {relative:.2f} | {shown:.2f} |")
    plot(arguments.picture, times, found)


if __name__ == "__main__":
    main()
