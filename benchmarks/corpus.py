"""Exactness on whole libraries, and of every form. It fails if anything is inexact.

`round-trip`: each cubin is printed and assembled again, and must come back identical. A word may be `.inst` only
if nvdisasm cannot print it either.
`unseen`: each distinct word of NPP that we read has nvdisasm's text, and that text alone encodes to the same text.
`forms`: random lines of every form are read back by nvdisasm, and their operand roles are those of `nvdisasm -plr`.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tools.differential import compiled_role_disagreements, drawn_role_disagreements, text_disagreements
from tools.learn.corpus import distinct_words, integers
from tools.learn.explore import probe_word
from tools.learn.oracle import disassemble
from tools.libraries import CUBLAS, CURAND, UNSEEN, library_cubins
from warpsmith.binary import read_cubin
from warpsmith.isa import WORD_BYTES, EncodingError, instruction_set
from warpsmith.isa.control import PLAIN_CONTROL
from warpsmith.program import lift, lower
from warpsmith.program.model import without_collection
from warpsmith.program.parser import parse_code
from warpsmith.program.printer import Printer
from warpsmith.targets import ARCHITECTURES, Architecture, parse_target

CUBLASLT_CUBINS = 100
UNSEEN_WORDS = 100_000
DRAWS_A_FORM = 20
SMALL_CUBIN = 400_000


def spread(items: Sequence[Path], count: int) -> Sequence[Path]:
    return items[:: max(1, len(items) // count)][:count]


@without_collection()
def round_trip(architecture: Architecture) -> bool:
    lt = library_cubins(CUBLAS, architecture, "libcublasLt")
    special = [path for path in lt if path.stem.endswith("a")]  # Hopper's tensor and TMA code is in sm_90a cubins.
    libraries = {
        "cuRAND": library_cubins(CURAND, architecture),
        "cuBLAS": library_cubins(CUBLAS, architecture, "libcublas"),
        "cuBLASLt": spread(special if len(special) >= CUBLASLT_CUBINS else lt, CUBLASLT_CUBINS),
    }
    exact = True
    for library, paths in libraries.items():
        counts: Counter[str] = Counter()
        raw: list[int] = []
        for path in paths:
            cubin = read_cubin(path)
            module = lift(cubin)
            code = [each for function in module.functions.values() for each in function.statements()]
            raw += [each.word for each in code if each.instruction is None]
            text = "".join(editable for _, editable in Printer(module, {}).functions())
            same = lower(parse_code(text, path.name, cubin)) == cubin.to_bytes()
            counts.update(identical=same, instructions=len(code))
            counts.update(immovable=sum(bool(function.obstacles) for function in module.functions.values()))
        if paths:
            print(
                f"{architecture.name} {library}: {counts['identical']}/{len(paths)} cubins identical, "
                f"{counts['instructions']:,} instructions, {len(raw)} .inst, "
                f"{counts['immovable']} functions immovable"
            )
        exact &= counts["identical"] == len(paths) and not any(disassemble(raw, architecture))
    return exact


@without_collection()
def unseen(architecture: Architecture) -> bool:
    isa, paths = instruction_set(architecture), library_cubins(UNSEEN, architecture)
    if not paths:
        print(f"{architecture.name} is not in NPP")
        return True
    words = [probe_word(word) for word in integers(distinct_words(map(read_cubin, paths)))]
    raw = [word for word, instruction in zip(words, isa.decode_all(words), strict=True) if instruction is None]
    sample = words[:: max(1, len(words) // UNSEEN_WORDS)]
    wrong = []
    for index, (word, theirs) in enumerate(zip(sample, disassemble(sample, architecture), strict=True)):
        instruction, address, text = isa.decode(word), index * WORD_BYTES, theirs or "illegal"
        try:
            again = isa.decode(isa.encode(text, PLAIN_CONTROL, address))
        except EncodingError:
            again = None
        if instruction and {each and each.text(address).replace(" ", "") for each in (instruction, again)} != {
            text.replace(" ", "")
        }:
            wrong.append(text)
    annotated = sum("bits" in instruction.hidden for instruction in isa.decode_all(sample) if instruction)
    print(
        f"{architecture.name} NPP: {len(raw)} .inst in {len(words):,} distinct words; of {len(sample):,} of them, "
        f"{len(wrong)} differ from nvdisasm and {annotated} have unusual hidden bits",
        *wrong[:5],
        *disassemble(raw[:: max(1, len(raw) // 5)], architecture),
        sep="\n  ",
    )
    return not wrong and not raw


def forms(architecture: Architecture) -> bool:
    small = [path for path in library_cubins(UNSEEN, architecture) if path.stat().st_size < SMALL_CUBIN]
    compiled = [compiled_role_disagreements(path) for path in spread(small, 4)]
    results = {
        "random lines": text_disagreements(architecture, DRAWS_A_FORM, seed=1),
        "roles of random lines": drawn_role_disagreements(architecture, seed=1),
        "roles in NPP": (sum(count for count, _ in compiled), [each for _, own in compiled for each in own]),
    }
    for name, (count, failures) in results.items():
        print(f"{architecture.name} {name}: {len(failures)} of {count:,} differ", *failures[:5], sep="\n  ")
    return not any(failures for _, failures in results.values())


def main() -> int:
    checks = {"round-trip": round_trip, "unseen": unseen, "forms": forms}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--arch", nargs="+", default=[row.name for row in ARCHITECTURES.values()])
    options = parser.parse_args()
    results = []
    for arch in options.arch:
        results += [checks[name](parse_target(arch).architecture) for name in options.check]
        instruction_set.cache_clear()
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
