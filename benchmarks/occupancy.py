"""Work out how many blocks of each guided and learned kernel a gaming card holds at once. Needs NVRTC, and no GPU.

    python -m benchmarks.occupancy

Registers and shared memory are the compiler's figures for each architecture. Nothing is timed.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cupy_backends.cuda.libs import nvrtc

from bcdpy.runtime.gpu.source import OPTIONS, PIXEL_BLOCK, Defines, read_source
from benchmarks.measuring import kernel_variants

# A multiprocessor of the RTX 30, 40 and 50 series. They differ only in the most blocks.
MOST_BLOCKS = {"sm_86": 16, "sm_89": 24, "sm_120": 24}
WARPS, REGISTERS, SHARED = 48, 65536, 100 * 1024
LANES, PARTITIONS, REGISTER_UNIT, SHARED_UNIT, DRIVER_SHARED = 32, 4, 256, 128, 1024


class Needs(NamedTuple):
    """Of one block."""

    warps: int
    registers: int  # of a thread
    shared: int

    def blocks(self, architecture: str) -> int:
        by_registers = REGISTERS // PARTITIONS // rounded(LANES * self.registers, REGISTER_UNIT) * PARTITIONS
        by_shared = SHARED // rounded(self.shared + DRIVER_SHARED, SHARED_UNIT)
        return min(MOST_BLOCKS[architecture], min(WARPS, by_registers) // self.warps, by_shared)


def rounded(amount: int, unit: int) -> int:
    return amount + -amount % unit


def number(pattern: str, text: str, otherwise: int = 0) -> int:
    return int(found[1]) if (found := re.search(pattern, text, re.DOTALL)) else otherwise


def kernels(file: str, defines: Defines, architecture: str) -> Iterator[tuple[str, Needs]]:
    """A kernel that states no launch bounds has a thread for each pixel."""
    program = nvrtc.createProgram(read_source(file, defines), file, [], [])
    nvrtc.compileProgram(program, [*OPTIONS, f"--gpu-architecture={architecture}", "--ptxas-options=-v", "--no-cache"])
    log, ptx = nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode()
    nvrtc.destroyProgram(program)
    dynamic = number(r"\.entry count_shared_bytes\(.*?(?:mov|st\.global)\.[ub]32[^;]*, (\d+);", ptx)
    for name, usage in re.findall(r"entry function '(\w+)'.*?(Used [^\n]*)", log, re.DOTALL):
        threads = number(rf"\.entry {name}\([^{{]*\.maxntid (\d+)", ptx, PIXEL_BLOCK[0] * PIXEL_BLOCK[1])
        shared = dynamic if name == "collaborate" else number(r"(\d+) bytes smem", usage)
        if name != "count_shared_bytes":
            yield name, Needs(threads // LANES, number(r"(\d+) registers", usage), shared)


def main() -> None:
    print("| Blocks at once (warps of 48; registers; shared bytes) |", " | ".join(MOST_BLOCKS), "|")
    print("|---" * (len(MOST_BLOCKS) + 1) + "|")
    rows: dict[str, dict[str, str]] = {}
    for file, defines in kernel_variants():
        if not file.startswith(("guided/", "learned/")):
            continue
        for architecture in MOST_BLOCKS:
            for name, needs in kernels(file, defines, architecture):
                if name == "collaborate":
                    name += ", pass {}, step {STEP}, search {SEARCH}".format(
                        dict(defines)["SECOND"] + 1, **dict(defines)
                    )
                blocks = needs.blocks(architecture)
                cell = f"{blocks} ({blocks * needs.warps}; {needs.registers}; {needs.shared:,})"
                rows.setdefault(f"{file}:{name}", {}).setdefault(architecture, cell)
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells.values()), "|")


if __name__ == "__main__":
    main()
