"""The share of the instructions in cuRAND and NPP that the emulator would run, with their modifiers and operands."""

import argparse
from collections import Counter

import numpy as np

from tools.learn.corpus import integers, representatives
from tools.libraries import CURAND, UNSEEN, library_cubins
from warpsmith.binary import read_cubin
from warpsmith.emulator import semantics  # noqa: F401  Importing it registers the opcodes.
from warpsmith.emulator.operation import Operation
from warpsmith.isa import instruction_set
from warpsmith.isa.words import OPCODE_MASK
from warpsmith.targets import ARCHITECTURES, Architecture, parse_target

OPCODE_AND_MODIFIERS = OPCODE_MASK | (1 << 105) - (1 << 72) | 0xF << 60
"""Words that agree in these bits are judged by one of them."""


def refusals(package: str, architecture: Architecture) -> Counter[str]:
    """How many instructions are refused for each reason. Those that run are under the empty one."""
    isa, found = instruction_set(architecture), Counter[str]()
    cubins = map(read_cubin, library_cubins(package, architecture))
    code = b"".join(cubin.elf.contents(section) for cubin in cubins for section in cubin.code.values())
    words, counts = representatives(np.frombuffer(code, "<u8").reshape(-1, 2), OPCODE_AND_MODIFIERS)
    for word, count in zip(integers(words), counts.tolist(), strict=True):
        instruction = isa.decode(word)
        found[Operation(instruction).refusal if instruction else ".inst"] += count
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", nargs="+", default=[row.name for row in ARCHITECTURES.values()])
    for name in parser.parse_args().arch:
        for library, package in (("cuRAND", CURAND), ("NPP", UNSEEN)):
            found = refusals(package, parse_target(name).architecture)
            if total := found.total():
                share = 100 * found.pop("", 0) / total
                print(f"{name} {library}: {share:.3f}% of {total:,}; refused: {found.most_common(6)}")


if __name__ == "__main__":
    main()
