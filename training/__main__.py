"""Train the gauge, the refiner and preview together, on fresh random scenes.

    python -m training build/weights --minutes 20

It goes on from the checkpoint in that folder. If there is none, it starts from the weights that bcdpy ships, or with
--from-scratch from random ones. Without a GPU everything is tiny, which only shows that it runs.
"""

import argparse
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product as combinations
from pathlib import Path

import torch

from training import chain, examples, product, smoothing
from training.examples import Ring, make_examples
from training.learner import Learner, side_by_side
from training.losses import gauge_loss, refiner_loss
from training.networks import PLANES, RECORD, Networks
from training.renders import PACKED_CHANNELS
from training.scenes.chance import Chance
from training.sizes import SIZES
from training.supply import FIRST_TRAINING_SEED, Supply
from training.validation import validate

STEPS = {"gauge": 0.5, "refiner": 1.0, "preview": 0.75}  # for each of the refiner's
_WARM_UP, _COOL_DOWN = 0.02, 0.8  # the shares of a run in which the rate rises from 0, and falls to 0
_FIRST_RATE, _RATE = 1.2e-3, 6e-4  # At the first, ten minutes overwrite much of what earlier scenes taught.
_REPORT_SECONDS = 60


def compile_filters() -> None:
    planes = torch.ones(1, PLANES, 64, 64, device="cuda")
    for quality, guided in combinations(examples.FILTERS, (True, False)):
        chain.filtered(planes, quality, guided=guided)


def make_learners(networks: Networks, names: list[str], pool: Ring, batch: int, compiled: bool) -> dict[str, Learner]:
    of_gauge, of_refiner = gauge_loss, refiner_loss
    networks.refiner.smooth = networks.preview.smooth = smoothing.smooth
    if compiled:  # Kernels are not chosen by timing them, since the tracer has the GPU meanwhile.
        options = {"triton.autotune_pointwise": False}
        of_gauge, of_refiner = (torch.compile(loss, dynamic=False, options=options) for loss in (of_gauge, of_refiner))
    learners = {
        "gauge": Learner(networks.gauge, of_gauge, pool.images, batch),
        "refiner": Learner(networks.refiner, of_refiner, pool.images, batch),
        "preview": Learner(networks.preview, of_refiner, pool.images, batch, filtered=False),
    }
    learners = {name: learners[name] for name in names}
    if compiled:
        with ThreadPoolExecutor() as threads:
            filters = threads.submit(compile_filters)
            for learner in learners.values():
                learner.warm_up()
            filters.result()
        for learner in learners.values():
            learner.capture()
    return learners


def train(networks: Networks, record: dict[str, int], arguments: argparse.Namespace) -> None:
    began, device = time.monotonic(), "cuda" if torch.cuda.is_available() else "cpu"
    sizes, chance = SIZES[device], Chance(record["next_seed"], 2)
    steps = sizes.refreshed * sizes.reuse / sizes.batch / max(STEPS[name] for name in arguments.only)

    def refresh() -> None:
        for arrived in supply.arrivals():
            renders.add(arrived)
        pool.add(make_examples(renders.draw(sizes.refreshed), networks.gauge, chance, "refiner" in learners))

    def report() -> None:
        seconds = round(time.monotonic() - began)
        totals = Counter(record)
        totals.update({"seconds": seconds, "scenes": supply.scenes})
        totals.update({f"{name}_steps": learner.steps for name, learner in learners.items()})
        text = json.dumps({**totals, "next_seed": supply.next_seed}, indent=2)
        for folder in (arguments.folder, arguments.folder / "history" / f"{totals['seconds']:07}"):
            networks.save(folder)
            (folder / RECORD).write_text(text + "\n", encoding="utf-8")
        losses = (f"{name} {learner.recent_loss():.4f} in {learner.steps} steps" for name, learner in learners.items())
        print(f"{seconds} s, {supply.scenes} scenes: {', '.join(losses)}\n{validate(networks, held_out)}", flush=True)

    with Supply(networks if not arguments.from_scratch else None, record["next_seed"], device) as supply:
        networks.to(device, memory_format=torch.channels_last)
        renders = Ring(sizes.renders, PACKED_CHANNELS, sizes.side, device)
        pool = Ring(sizes.examples, examples.CHANNELS, sizes.side, device)
        compiled = device == "cuda" and not arguments.no_compile
        learners = make_learners(networks, arguments.only, pool, sizes.batch, compiled)
        held_out = supply.validation().to(device)
        while pool.added < sizes.examples:
            refresh()
        print("Dead channels revived:", *(f"{name} {learner.revive()}" for name, learner in learners.items()))
        report()

        start = reported = time.monotonic()
        length, done = max(began + 60 * arguments.minutes - start, 1), 0.0
        while done < 1:
            rate = arguments.rate * min(done / _WARM_UP + 0.01, 1, (1 - done) / _COOL_DOWN)
            side_by_side({learner: round(steps * STEPS[name]) for name, learner in learners.items()}, rate)
            refresh()
            done = (time.monotonic() - start) / length
            if done >= 1 or time.monotonic() - reported > _REPORT_SECONDS:
                report()
                reported = time.monotonic()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="gets a checkpoint every minute, and keeps each in history/")
    parser.add_argument("--minutes", type=float, default=20, help="in all. The rate falls to 0 by their end")
    parser.add_argument("--rate", type=float, help=f"the highest learning rate: {_RATE}, or {_FIRST_RATE} from scratch")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS), help="the networks that learn")
    parser.add_argument("--from-scratch", action="store_true")
    parser.add_argument("--no-compile", action="store_true", help="starts sooner, and runs several times slower")
    arguments = parser.parse_args(argv)

    if arguments.rate is None:
        arguments.rate = _FIRST_RATE if arguments.from_scratch else _RATE
    resumed = (arguments.folder / RECORD).exists()
    if arguments.from_scratch and resumed:
        parser.error(f"{arguments.folder} holds a checkpoint, which --from-scratch would overwrite")
    if arguments.from_scratch:
        record = {"next_seed": FIRST_TRAINING_SEED}
        torch.manual_seed(record["next_seed"])
        networks = Networks()
    else:
        source = arguments.folder if resumed else product.WEIGHTS
        record, networks = json.loads((source / RECORD).read_text(encoding="utf-8")), Networks.load(source)
        torch.manual_seed(record["next_seed"])
    train(networks, record, arguments)


if __name__ == "__main__":
    main()
