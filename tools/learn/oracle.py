"""Asking nvdisasm what words mean. It is slow to start, so many inquiries share each call."""

import os
import re
import tempfile
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from warpsmith.diagnostics import ToolError
from warpsmith.isa.aliases import without_alias
from warpsmith.isa.control import PLAIN_CONTROL
from warpsmith.isa.syntax import Shape, shape_of, split
from warpsmith.isa.words import UNGUARDED, WORD_BYTES
from warpsmith.targets import Architecture, Target
from warpsmith.toolchain.tools import call_tool

NOP = 0x918 | UNGUARDED | PLAIN_CONTROL
LINE = re.compile(r"/\*([0-9a-f]{4,})\*/ +(\S[^;\n]*?) *;")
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
    workers = os.cpu_count() or 1
    size = min(_WORDS_A_CALL, max(_WORTH_SPLITTING, -(-len(words) // workers)))
    with ThreadPoolExecutor(workers) as pool:
        parts = pool.map(lambda at: _call(words[at : at + size], at, architecture), range(0, len(words), size))
        return [text for part in parts for text in part]


def _call(words: Sequence[int], first: int, architecture: Architecture) -> list[str | None]:
    name = str(richest_target(architecture)).replace("sm_", "SM")
    illegal: set[int] = set()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "words")
        while True:
            legal = (NOP if index in illegal else word for index, word in enumerate(words))
            path.write_bytes(b"".join(word.to_bytes(WORD_BYTES, "little") for word in legal))
            done = call_tool("nvdisasm", "-b", name, "-ndf", "-base", hex(first * WORD_BYTES), path)
            if not done.returncode:
                break
            # One illegal word empties stdout, but stderr lists them all.
            named = {int(at, 16) // WORD_BYTES - first for at in re.findall(r"at address (0x\w+)", done.stderr)}
            if named <= illegal:
                raise ToolError(f"nvdisasm failed:\n{done.stderr[-1000:]}")
            illegal |= named
    texts: list[str | None] = [None] * len(words)
    for address, text in LINE.findall(done.stdout):
        index = int(address, 16) // WORD_BYTES - first
        if index not in illegal and "INVALID" not in text and "???" not in text:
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
