"""Average checkpoints of which each went on from the one before.

    python -m training.average bcdpy/learned/weights build/weights build/mean

A run leans toward the few thousand scenes that it saw. The mean of its start and its end has less error than either.
"""

import argparse
import shutil
from pathlib import Path

import torch

from training.networks import RECORD, Networks


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoints", type=Path, nargs="+", help="the latest last")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args(argv)
    if (arguments.output / RECORD).exists():
        parser.error(f"{arguments.output} holds a checkpoint, which this would overwrite")

    states, mean = [Networks.load(folder).state_dict() for folder in arguments.checkpoints], Networks()
    mean.load_state_dict({name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]})
    mean.save(arguments.output)
    shutil.copyfile(arguments.checkpoints[-1] / RECORD, arguments.output / RECORD)


if __name__ == "__main__":
    main()
