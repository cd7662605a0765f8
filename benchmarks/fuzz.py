"""Feeds mutated inputs to `disasm`, `contents` and `assemble`. Each must be accepted, or refused with an `InputError`.

Run it from the project's root: python -m benchmarks.fuzz --cases 1000 --seed 1
"""

import argparse
import re
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from random import Random

from tests.program.support import cuassembler_listing, listings, with_nops
from warpsmith import InputError, assemble, contents, disasm
from warpsmith.binary import Cubin, read_cubin
from warpsmith.toolchain.tools import run_tool

SAMPLES = Path(__file__).parents[1] / "tests/program/samples/toolkits"
EXTREMES = (0, 1, 0x10, 0x7F, 0xFF, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF, (1 << 63) - 1, (1 << 64) - 1)
TOKENS = [
    *'[ ] ( ) ` ; : , " /* */ // (* *) @ ! - | .inst .text. .section R255 R999 UR64 0x -0x10 1e999 +QNAN'.split(),  # noqa: SIM905
    *("\0", "\n", "é", "²", "9" * 5000, "0x" + "f" * 40, "/*ffffff00*/", "`(small)", "32@lo(total)", "UNDEF 0x1"),
    *('(*"JUMP_TABLE 0x0, small"*)', '(*"ADDRESS small"*)', '(*"BEFORE_CALL"*)', '(*"RAW_RELOCATION 2, 1, -1"*)'),
]


@cache
def _cubins() -> list[Cubin]:
    return [read_cubin(path) for path in sorted(SAMPLES.glob("*.cubin")) if "sm_70" not in path.name]


@cache
def _fatbins() -> list[bytes]:
    images = [f"--image3=kind=elf,sm=90,file={SAMPLES / '11.8.sm_90.lineinfo.cubin'}"]
    images += [f"--image3=kind=ptx,sm=75,file={SAMPLES / 'small.ptx'}"]
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for mode in ("none", "speed", "size"):
            run_tool("fatbinary", "--create=a", "--compress-all", f"--compress-mode={mode}", *images, cwd=Path(folder))
            found.append(Path(folder, "a").read_bytes())
    return found


@cache
def _listing(cubin: Cubin, *, foreign: bool) -> str:
    """Without the parts that are not read, so that mutations land in code."""
    if foreign:
        return "".join(cuassembler_listing(cubin).partition("\t.section\t.text.")[1:])
    return listings(cubin).cuasm.partition("\n.original")[0]


def _mutated_bytes(random: Random, data: bytes, spans: list[range]) -> bytes:
    result = bytearray(data)
    for _ in range(random.choice((1, 1, 2, 4))):
        width = random.choice((1, 1, 2, 4, 8))
        at = random.choice(random.choice(spans)) // width * width
        old = int.from_bytes(result[at : at + width], "little")
        value = random.choice((random.choice(EXTREMES), old ^ 1 << random.randrange(8 * width), old + 16, old - 1))
        result[at : at + width] = (value % (1 << 8 * width)).to_bytes(width, "little")
    return bytes(result[: random.randrange(len(result))] if random.random() < 0.03 else result)


def _mutated_text(random: Random, text: str) -> str:
    lines = text.split("\n")
    for _ in range(random.choice((1, 1, 2, 4))):
        at, other = random.randrange(len(lines)), random.choice(lines)
        words = re.findall(r"\w+|\s+|.", lines[at]) or [""]
        word = random.randrange(len(words))
        borrowed = random.choice(re.findall(r"\w+", other) or [""])
        words[word] = random.choice(("", borrowed, random.choice(TOKENS), words[word] + random.choice(TOKENS)))
        lines[at : at + 1] = random.choice(([], [other, lines[at]], [other], *[["".join(words)]] * 4))
    return "\n".join(lines)


def _cubin(random: Random, folder: Path) -> None:
    """One that is accepted must also round-trip, and take an insertion or refuse it."""
    cubin = random.choice(_cubins())
    spans = [range(found.offset, found.offset + found.file_size) for found in cubin.elf.sections if found.file_size]
    table = range(cubin.elf.header.shoff, len(cubin.to_bytes()))
    image = _mutated_bytes(random, cubin.to_bytes(), [range(64), *spans, *[table] * 5])
    (folder / "in.cubin").write_bytes(image)
    listing = disasm(folder / "in.cubin", output_dir=folder, overwrite=True).cuasm
    assert assemble(listing, output_dir=folder).cubin.read_bytes() == image, "the round trip changed it"
    listing.write_text(with_nops(listing.read_text()))
    assemble(listing, output_dir=folder)


def _container(random: Random, folder: Path) -> None:
    data = random.choice(_fatbins())
    (folder / "in.fatbin").write_bytes(_mutated_bytes(random, data, [range(96), range(len(data))]))
    contents(folder / "in.fatbin")
    disasm(folder / "in.fatbin", kernel="small", output_dir=folder, overwrite=True)


def _text(random: Random, folder: Path, *, foreign: bool = False) -> None:
    cubin = random.choice(_cubins())
    (folder / "text.cubin").write_bytes(cubin.to_bytes())
    (folder / "text.cuasm").write_text(_mutated_text(random, _listing(cubin, foreign=foreign)))
    read_cubin(assemble(folder / "text.cuasm", base=folder / "text.cubin", output_dir=folder).cubin)


READERS: dict[str, Callable[[Random, Path], None]] = {
    "cubin": _cubin,
    "container": _container,
    "listing": _text,
    "cuassembler": lambda random, folder: _text(random, folder, foreign=True),
}


def outcomes(reader: str, cases: int, seed: int) -> Iterator[str]:
    """For each case `accepted`, `refused`, or the case's name and where it failed."""
    with tempfile.TemporaryDirectory() as folder:
        for case in (f"{reader} {seed} {number}" for number in range(cases)):
            try:
                READERS[reader](Random(case), Path(folder))
            except InputError:
                yield "refused"
            except Exception:  # noqa: BLE001
                yield f"FAILED {case}\n{traceback.format_exc(-2)}"
            else:
                yield "accepted"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="for each reader")
    parser.add_argument("--seed", type=int, default=1)
    options, failures = parser.parse_args(), 0
    for reader in READERS:
        counts = Counter(outcomes(reader, options.cases, options.seed))
        accepted, refused = counts.pop("accepted", 0), counts.pop("refused", 0)
        print(f"{reader}: {accepted} accepted, {refused} refused, {len(counts)} failed", *counts, sep="\n", flush=True)
        failures += len(counts)
    return bool(failures)


if __name__ == "__main__":
    raise SystemExit(main())
