"""Average checkpoints of which each went on from the one before.

    python -m training.average build/weights/history/* build/mean

A checkpoint leans toward the scenes that it saw last, and a mean less so.
"""

import argparse
import shutil
from pathlib import Path

import torch

from training import chain
from training.losses import RELATIVE_FLOOR
from training.networks import COLOR, RECORD, Networks
from training.pictures import paint

_DOUBT = slice(4 * 5, 4 * 6)  # a refiner's sixth output, for the four pixels of a block


@torch.no_grad()
def keep_error_level(mean: Networks, latest: Networks) -> None:
    """A mean of weights expects about a tenth less error, and errs nearly as much. Its level is set back."""
    torch.manual_seed(0)
    pictures = paint(torch.zeros(32, 3, 64, 64), 8, torch.tensor(True))
    planes = pictures.planes(pictures.by_samples)
    for name, first in {"refiner": chain.filtered(planes, "default", guided=True), "preview": planes[:, COLOR]}.items():
        results = (getattr(networks, name)(planes, first) for networks in (latest, mean))
        wanted, found = ((error / (image**2 + RELATIVE_FLOOR)).mean((1, 2, 3)) for image, error in results)
        getattr(mean, name).last.bias[_DOUBT] += (wanted / found).log().nanmean() / 2


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoints", type=Path, nargs="+", help="the latest last")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args(argv)
    if (arguments.output / RECORD).exists():
        parser.error(f"{arguments.output} holds a checkpoint, which this would overwrite")

    checkpoints = [Networks.load(folder) for folder in arguments.checkpoints]
    states, mean = [each.state_dict() for each in checkpoints], Networks()
    mean.load_state_dict({name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]})
    keep_error_level(mean, checkpoints[-1])
    mean.save(arguments.output)
    shutil.copyfile(arguments.checkpoints[-1] / RECORD, arguments.output / RECORD)


if __name__ == "__main__":
    main()
