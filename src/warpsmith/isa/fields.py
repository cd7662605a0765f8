"""A field: where one atom's value lies in the word. One description serves decoding and encoding."""

import re
from dataclasses import dataclass
from functools import cached_property

from warpsmith.isa.errors import EncodingError
from warpsmith.isa.floats import FLOAT_FORMATS
from warpsmith.isa.syntax import REGISTER_FILES

INTEGER = "int"
RELATIVE = "rel"

_INTEGER = re.compile(r"-?(0[xX][0-9a-fA-F]+|\d+)")
_WORD_32 = 1 << 32


def zero_name(file: str) -> str:
    """RZ reads as zero and PT as true; writes to either are dropped."""
    return file + ("T" if file.endswith("P") else "Z")


@dataclass(frozen=True)
class Field:
    """The value is `offset` plus the bits that `runs` gathers from `word ^ inverted`.

    That one rule covers split, scaled and biased fields. A signed field has its top bit inverted and a negative
    offset. A field with no runs is a constant.
    """

    kind: str
    """A register file, a float format (the value is the bit pattern), `int`, or `rel`: a distance in the code."""
    runs: tuple[tuple[int, int, int], ...] = ()
    """Each has its position in the word, its length, and its position in the value."""
    inverted: int = 0
    offset: int = 0
    zero: int = -1
    """The register number that is written RZ, URZ, PT or UPT."""

    @cached_property
    def mask(self) -> int:
        return sum((1 << length) - 1 << start for start, length, _ in self.runs)

    @cached_property
    def value_mask(self) -> int:
        return sum((1 << length) - 1 << start for _, length, start in self.runs)

    @property
    def is_register(self) -> bool:
        return self.kind in REGISTER_FILES

    def value(self, word: int) -> int:
        word ^= self.inverted
        value = self.offset
        for source, length, target in self.runs:
            value += (word >> source & (1 << length) - 1) << target
        return value

    def bits(self, value: int) -> int | None:
        """The bits of the word that hold the value, or `None` if it does not fit."""
        value -= self.offset
        if value & ~self.value_mask:
            return None
        bits = self.inverted
        for target, length, source in self.runs:
            bits ^= (value >> source & (1 << length) - 1) << target
        return bits

    def text(self, value: int) -> str:
        if self.kind in REGISTER_FILES:
            return zero_name(self.kind) if value == self.zero else f"{self.kind}{value}"
        if self.kind in FLOAT_FORMATS:
            return FLOAT_FORMATS[self.kind].text(value)
        return hex(value)

    def parse(self, atom: str, address: int = 0) -> int:
        """The value that an atom names. It fits the field, or there is an `EncodingError`."""
        if self.kind in REGISTER_FILES:
            return self._register(atom.upper())
        if self.kind in FLOAT_FORMATS:
            return self._float(atom)
        if not _INTEGER.fullmatch(atom):
            raise EncodingError(f"an integer belongs here, not {atom}")
        value = int(atom, 16 if "x" in atom.lower() else 10)
        return self.fitted(value - address if self.kind == RELATIVE else value)

    def fitted(self, value: int) -> int:
        """A full 32-bit immediate may be written signed or unsigned: -0x1 and 0xffffffff are the same bits."""
        if self.bits(value) is not None:
            return value
        if self.kind == INTEGER and self.value_mask == _WORD_32 - 1 and -_WORD_32 // 2 <= value < _WORD_32:
            return (value - self.offset) % _WORD_32 + self.offset
        if not self.runs:
            raise EncodingError(f"this form takes only {hex(self.offset)} here")
        step = self.value_mask & -self.value_mask
        steps = f", in steps of {step}" if step > 1 else ""
        what = "a distance of " if self.kind == RELATIVE else ""
        raise EncodingError(
            f"{what}{hex(value)} does not fit: the field holds {hex(self.offset)} to "
            f"{hex(self.offset + self.value_mask)}{steps}"
        )

    def _register(self, atom: str) -> int:
        named = atom == zero_name(self.kind)
        value = self.zero if named else int(atom[len(self.kind) :])
        if self.bits(value) is not None and (named or value != self.zero):
            return value
        if not self.runs:
            raise EncodingError(f"this form takes only {self.text(self.offset)} here")
        step = self.value_mask & -self.value_mask
        last = self.offset + self.value_mask
        choices = f"{self.text(self.offset)} to {self.text(last - step if last == self.zero else last)}"
        choices += f" in steps of {step}" * (step > 1) + f", or {zero_name(self.kind)}" * (self.zero >= 0)
        raise EncodingError(f"{atom} is not valid here: use {choices}")

    def _float(self, atom: str) -> int:
        kind = FLOAT_FORMATS[self.kind]
        if "x" in atom.lower():
            raise EncodingError(
                f"a floating-point number belongs here, not {atom}",
                hints=("Write its value, such as 1.5, or the bits of a float as in PTX: 0f3FC00000.",),
            )
        if atom.lstrip("-")[:2].lower() == "0f":
            pattern: int | None = int(atom[-8:], 16)
            if self.kind != "f32" or atom.startswith("-"):
                raise EncodingError(f"{atom} cannot stand here: write the value in decimal")
        else:
            pattern = kind.pattern(atom, self.value_mask or -1)
        if pattern is None:
            raise EncodingError(f"{atom} is too large for a {kind.bits}-bit float")
        if self.bits(pattern) is None:
            raise EncodingError(
                f"{atom} cannot be held exactly: the field keeps only the upper {self.value_mask.bit_count()} bits",
                hints=(f"The next value towards zero is {kind.text(pattern & self.value_mask | self.offset)}.",),
            )
        return pattern
