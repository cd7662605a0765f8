"""Asking nvdisasm what words mean. It is slow to start, so many inquiries share each call."""

import os
import re
import tempfile
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple, TypeAlias, TypeVar

from warpsmith.diagnostics import ToolError
from warpsmith.isa.aliases import without_alias
from warpsmith.isa.control import PLAIN_CONTROL
from warpsmith.isa.syntax import Shape, shape_of, split
from warpsmith.isa.words import UNGUARDED, WORD_BYTES, code_of
from warpsmith.targets import Architecture, Target
from warpsmith.toolchain.tools import call_tool

NOP = 0x918 | UNGUARDED | PLAIN_CONTROL
LINE = re.compile(r"/\*([0-9a-f]{4,})\*/ +(\S[^;\n]*?) *;")
_AMBIGUOUS = "More than one pattern matched"
_WORDS_A_CALL = 150_000
_WORTH_SPLITTING = 40_000

T = TypeVar("T")


class Reading(NamedTuple):
    shape: Shape
    atoms: list[str]
    address: int


Inquiry: TypeAlias = Generator[list[int], Sequence[Reading | None], T]
"""Yields words, is sent what nvdisasm made of each (`None` for an illegal one), and returns what it learned."""


def richest_target(architecture: Architecture) -> Target:
    """The `a` variant has every instruction of the others, with the same encodings."""
    return Target(architecture, architecture.variants[:1])


def disassemble(words: Sequence[int], architecture: Architecture) -> list[str | None]:
    """nvdisasm's text for each word, as if they lay in order from address 0. `None` marks an illegal word."""
    return [None if not text or "INVALID" in text or "???" in text else text for text in printed(words, architecture)]


def printed(words: Sequence[int], architecture: Architecture) -> list[str | None]:
    """As `disassemble`, with the text of a word whose opcode is known but one of whose modifiers is not."""
    workers = os.cpu_count() or 1
    size = min(_WORDS_A_CALL, max(_WORTH_SPLITTING, -(-len(words) // workers)))
    with ThreadPoolExecutor(workers) as pool:
        parts = pool.map(lambda at: _call(words[at : at + size], at, architecture), range(0, len(words), size))
        return [text for part in parts for text in part]


def _nvdisasm(words: Iterable[int], first: int, architecture: Architecture) -> tuple[CompletedProcess[str], list[int]]:
    """With the index of each illegal word. One of those empties stdout, but stderr lists them all."""
    name = str(richest_target(architecture)).replace("sm_", "SM")
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(code_of(words))
        done = call_tool("nvdisasm", "-b", name, "-ndf", "-base", hex(first * WORD_BYTES), file.name)
    addresses = re.findall(r"error .* at address (0x\w+)", done.stderr)
    return done, [int(address, 16) // WORD_BYTES - first for address in addresses]


def _call(words: Sequence[int], first: int, architecture: Architecture) -> list[str | None]:
    illegal: set[int] = set()
    while True:
        done, named = _nvdisasm((NOP if at in illegal else word for at, word in enumerate(words)), first, architecture)
        if not done.returncode:
            break
        if _AMBIGUOUS in done.stderr:
            # That stops nvdisasm without an address. With an illegal word after each suspect, the errors count to it.
            suspects = [at for at in range(max(named, default=-1) + 1, len(words)) if at not in illegal]
            reached = _nvdisasm(chain.from_iterable((words[at], 0) for at in suspects), 0, architecture)[1]
            named.append(suspects[(max(reached, default=-1) + 1) // 2])
        if illegal.issuperset(named):
            raise ToolError(f"nvdisasm failed:\n{done.stderr[-1000:]}")
        illegal.update(named)
    texts: list[str | None] = [None] * len(words)
    for address, text in LINE.findall(done.stdout):
        index = int(address, 16) // WORD_BYTES - first
        if index not in illegal:
            texts[index] = text
    return texts


@lru_cache(maxsize=1 << 18)
def _shape(pattern: str) -> Shape:
    return without_alias(shape_of(pattern))[0]


def read(words: Sequence[int], architecture: Architecture) -> list[Reading | None]:
    readings: list[Reading | None] = []
    for index, text in enumerate(disassemble(words, architecture)):
        if text is None:
            readings.append(None)
        else:
            pattern, atoms = split(text)
            readings.append(Reading(_shape(pattern), atoms, index * WORD_BYTES))
    return readings


def together(inquiries: Iterable[Inquiry[T]]) -> Inquiry[list[T]]:
    """Runs inquiries side by side, so that they take as many calls as the longest."""
    results: dict[int, T] = {}
    answers: dict[int, Sequence[Reading | None] | None] = {}
    running = dict(enumerate(inquiries))
    while running:
        asked = {}
        for index, inquiry in list(running.items()):
            try:
                answer = answers.get(index)
                asked[index] = next(inquiry) if answer is None else inquiry.send(answer)
            except StopIteration as finished:
                results[index] = finished.value
                del running[index]
        if asked:
            readings = iter((yield [word for words in asked.values() for word in words]))
            answers = {index: [next(readings) for _ in words] for index, words in asked.items()}
    return [results[index] for index in sorted(results)]
