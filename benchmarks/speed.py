"""Whole-process time and memory of `disasm` and `assemble` on large cubins, against nvdisasm on the same file."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tools.libraries import UNSEEN, library_cubins
from warpsmith.binary import read_cubin
from warpsmith.isa import WORD_BYTES
from warpsmith.program import Statement, lift, lower
from warpsmith.targets import ARCHITECTURES
from warpsmith.toolchain.tools import find_tool

ROUNDS = 3
GROWTH = 10
LARGEST_FILE = 8_000_000
WARPSMITH = (sys.executable, "-m", "warpsmith")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(*command: str | Path) -> Cost:
    """A small parent starts the command, because a child's peak memory is never less than its parent's."""
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-ISc", parent, *command], check=True, capture_output=True, text=True)
    return Cost(time.perf_counter() - start, int(done.stdout) / 1024)


def instructions(path: Path) -> int:
    return sum(section.size for section in read_cubin(path).code.values()) // WORD_BYTES


def grown(path: Path, donors: list[Path]) -> bytes:
    """The cubin with real instructions of other cubins after each of its own, so that distinct words grow too."""

    def plain() -> Iterator[Statement]:
        for donor in donors:
            for function in lift(read_cubin(donor)).functions.values():
                for statement in function.statements():
                    if not (statement.operand or statement.marks) and statement.opcode not in ("EXIT", "CALL", "BAR"):
                        yield Statement(statement.word, statement.instruction)

    module, filler = lift(read_cubin(path)), plain()
    for function in module.functions.values():
        function.body = [
            each
            for item in function.body
            for each in (*(islice(filler, GROWTH - 1) if isinstance(item, Statement) else ()), item)
        ]
    return lower(module)


def edited(listing: str) -> str:
    """R8 to R15 trade places with R16 to R23, so that nearly every line changes."""
    return re.sub(r"\bR([89]|1\d|2[0-3])\b", lambda m: f"R{int(m[1]) + (8 if int(m[1]) < 16 else -8)}", listing)


def measure(cubin: Path, folder: Path, rounds: int, *, baseline: bool) -> dict[str, Cost]:
    costs: dict[str, list[Cost]] = {}
    listing = folder / f"{cubin.stem}.cuasm"
    for _ in range(rounds):
        if baseline:
            costs.setdefault("nvdisasm", []).append(cost(find_tool("nvdisasm"), "-c", cubin))
        costs.setdefault("disasm", []).append(cost(*WARPSMITH, "disasm", cubin, "-o", folder))
        listing.write_text(edited(listing.read_text()))
        costs.setdefault("assemble", []).append(cost(*WARPSMITH, "assemble", listing, "--force", "-o", folder))
        listing.unlink()
    return {name: Cost(*map(statistics.median, zip(*own, strict=True))) for name, own in costs.items()}


def main() -> None:
    cubins = [path for path in library_cubins(UNSEEN, ARCHITECTURES[90]) if path.stat().st_size < LARGEST_FILE]
    cubins.sort(key=instructions, reverse=True)
    with tempfile.TemporaryDirectory() as name:
        folder, size = Path(name), instructions(cubins[0])
        first = measure(cubins[0], folder, ROUNDS, baseline=True)
        print(f"{cubins[0].name}: {size:,} instructions, {os.cpu_count()} cores, the median of {ROUNDS}")
        for tool, own in first.items():
            ratio = first["nvdisasm"].seconds / own.seconds
            print(f"  {tool:9}{own.seconds:6.2f} s {own.megabytes:6.0f} MB  {ratio:.1f} times nvdisasm's speed")
        large = folder / "large.cubin"
        large.write_bytes(grown(cubins[0], cubins[1:]))
        factor = instructions(large) / size
        print(f"{factor:.1f} times as many instructions")
        for tool, own in measure(large, folder, 1, baseline=False).items():
            ratio = own.seconds / first[tool].seconds
            print(f"  {tool:9}{own.seconds:6.2f} s {own.megabytes:6.0f} MB  {ratio:.1f} times as long")


if __name__ == "__main__":
    main()
