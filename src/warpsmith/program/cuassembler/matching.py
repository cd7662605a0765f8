"""Finds the instruction of the base that each line of a CuAssembler listing stands for."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

from warpsmith.program.cuassembler.sections import Line
from warpsmith.program.model import LabelOperand, Statement

DESCRIPTOR = re.compile(r"\s*\(\*desc=(\w+)\*\)")
EXPLICIT_DESCRIPTOR = re.compile(r"desc\[(\w+)\]", re.IGNORECASE)
LABEL = re.compile(r"(?<=`\()[\w$.]++(?=\))|(?<![\w$.])[\w$.]++(?=@srel)")
_ANNOTATION = re.compile(r"\s*\(\*.*?\*\)")
_NAN = re.compile(r"[-+]?QNAN")
_OPCODE = re.compile(r"(?:@\S+\s+)?(\w*)")


def opcode_of(text: str) -> str:
    found = _OPCODE.match(text)
    return found[1].upper() if found else ""


def key_of(text: str, symbols: Container[str]) -> str:
    """The same for two spellings of an instruction, whatever its local label is called."""
    if "(" in text:
        text = LABEL.sub(lambda label: label[0] if label[0] in symbols else "?", text)
    return "".join(text.upper().split())


@dataclass(eq=False)
class Known:
    """An instruction of the base, with its text in `.sass` and in `.cuasm`."""

    statement: Statement
    sass: str
    cuasm: str

    @cached_property
    def shown(self) -> str:
        return _ANNOTATION.sub("", self.sass).strip()

    @cached_property
    def body(self) -> str:
        return _ANNOTATION.sub("", self.cuasm).strip()

    @property
    def hidden(self) -> str:
        return self.statement.instruction.hidden if self.statement.instruction else ""

    @property
    def holds_offset(self) -> bool:
        """It has a code offset that nvdisasm prints as a plain number."""
        instruction = self.statement.instruction
        return isinstance(self.statement.operand, LabelOperand) and not (instruction and instruction.relative)

    @property
    def unseen(self) -> object:
        """All that its text does not tell."""
        return self.hidden, self.statement.marks, self.holds_offset

    def spellings(self) -> list[str]:
        """CuAssembler spells out a NaN's bits, and sets the bit that makes nvdisasm show a descriptor."""
        found = [self.shown]
        if "QNAN" in self.shown:
            found.append(_NAN.sub(f"0f{self.statement.word >> 32 & 0xFFFFFFFF:08x}", self.shown))
        if descriptor := DESCRIPTOR.search(self.hidden):
            head, _, address = self.shown.rpartition("[")
            found.append(f"{head}desc[{descriptor[1]}][{address}")
        return found


class Matching:
    """By offset comment and text together, then by text alone, and last by the comment alone."""

    def __init__(self, lines: Sequence[Line], base: Sequence[Known], symbols: Container[str]) -> None:
        self._lines, self._base = lines, base
        self._keys = {line: key_of(line.text, symbols) for line in lines}
        self._spellings = [[key_of(text, symbols) for text in known.spellings()] for known in base]
        self.origins = {
            line: line.claimed for line in lines if line.claimed is not None and self._is(line, line.claimed)
        }
        self.alike: dict[Line, int] = {}
        """Lines that are one of several instructions, which differ in nothing but their place."""
        self.doubtful: list[Line] = []
        """Lines that are one of several instructions, where it matters which."""
        self._copied: set[int] = set()
        self.free = set(range(len(base))).difference(self.origins.values())
        self._by_text()
        self.moved = len(lines) != len(base) or any(self.origins.get(line, at) != at for at, line in enumerate(lines))
        self._edited()

    def _is(self, line: Line, origin: int) -> bool:
        return origin < len(self._base) and self._keys[line] in self._spellings[origin]

    def is_unchanged(self, line: Line) -> bool:
        return line in self.alike or (line in self.origins and self._is(line, self.origins[line]))

    def _pair(self, line: Line, origin: int) -> None:
        self.origins[line] = origin
        self.free.discard(origin)

    def _by_text(self) -> None:
        candidates, wanting = defaultdict(list), defaultdict(list)
        for origin in sorted(self.free):
            for key in self._spellings[origin]:
                candidates[key].append(origin)
        for at, line in enumerate(self._lines):
            in_place = line.claimed == at and len(self._lines) == len(self._base)
            if line not in self.origins and not in_place:
                wanting[self._keys[line]].append(line)
        for key, lines in wanting.items():
            origins = [origin for origin in candidates[key] if origin in self.free]
            if len(origins) == len(lines):
                for line, origin in zip(lines, origins, strict=True):
                    self._pair(line, origin)
            elif len({self._base[origin].unseen for origin in origins}) > 1:
                self.doubtful += lines
            elif origins:
                self.alike |= dict.fromkeys(lines, origins[0])
                self._copied.update(origins if len(lines) > len(origins) else ())

    def _edited(self) -> None:
        for at, line in enumerate(self._lines):
            origin = line.claimed if self.moved else at
            if line in self.origins or origin is None or origin not in self.free:
                continue
            if not self.moved or opcode_of(line.text) == self._base[origin].statement.opcode:
                self._pair(line, origin)
                self.alike.pop(line, None)
        self.doubtful = [line for line in self.doubtful if line not in self.origins]
        self.free -= self._copied
