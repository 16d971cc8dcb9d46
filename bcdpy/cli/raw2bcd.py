"""raw2bcd: raw samples to the three-file layout, with the arguments of the 2017 reference tool."""

import argparse
import sys
from collections.abc import Sequence

from bcdpy.cli import options
from bcdpy.cli.accumulate import accumulate
from bcdpy.cli.console import Console
from bcdpy.cli.program import run_program
from bcdpy.io.raw import open_raw


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="raw2bcd", description="Turn raw samples into the three files that bcd_cli reads.", allow_abbrev=False
    )
    parser.add_argument("input", type=options.path, metavar="INPUT", help="raw samples")
    parser.add_argument("prefix", type=options.path, metavar="PREFIX", help="of PREFIX.exr, _hist.exr and _cov.exr")
    arguments = parser.parse_args(argv)

    def run(console: Console) -> int:
        inputs = [open_raw(arguments.input)]
        return accumulate(inputs, f"{arguments.prefix}.exr", console, three=True, histograms=True, device="auto")

    return run_program(parser, run)


if __name__ == "__main__":
    sys.exit(main())
