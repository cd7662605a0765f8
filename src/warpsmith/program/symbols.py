"""Symbols as a listing names them, and relocations as operands."""

import re
from collections import Counter
from functools import cached_property

from warpsmith.binary import Cubin
from warpsmith.binary.cubin import CODE_PREFIX
from warpsmith.binary.elf import STT_SECTION, Symbol

NAME = r"[\w$.]+"
_NAME = re.compile(NAME)

ABS32_LO, ABS32_HI = 56, 57
HALVES = {ABS32_LO: "32@lo", ABS32_HI: "32@hi"}


def _bits(first: int, count: int) -> int:
    return (1 << count) - 1 << first


CONSTANT_FIELDS = {64: _bits(40, 14), 66: _bits(38, 16), 115: _bits(37, 17)}
"""The offset in `c[bank][offset]`. These also fill in the bank, in the 5 bits above it, so nvdisasm omits that."""
RELOCATED_BITS = CONSTANT_FIELDS | {
    55: _bits(32, 32),
    ABS32_LO: _bits(32, 32),
    ABS32_HI: _bits(32, 32),
    58: _bits(34, 47),
    74: _bits(40, 24),
    75: _bits(16, 8) | _bits(34, 47),
    114: _bits(16, 8) | _bits(34, 48),
}
"""The bits that each type of relocation patches. Its name, as `cuobjdump -elf` prints it, gives width and position."""
SHOWN_BIT = 1 << 44
"""It is in all of them. A relocated number is zero in the file, and must be decoded even where its text is omitted."""


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def shown_name(name: str) -> str:
    """A function's name as people read it, on one line."""
    if not name.startswith("_Z"):
        return name
    from warpsmith.toolchain.demangle import demangle

    signature = demangle([name])[name]
    return signature if signature.isprintable() else name


class SymbolNames:
    """Finds a cubin's symbols by name, where the name is enough."""

    def __init__(self, cubin: Cubin) -> None:
        self.symbols = cubin.elf.symbols

    @cached_property
    def unique(self) -> dict[str, int]:
        counts = Counter(symbol.name for symbol in self.symbols)
        return {symbol.name: symbol.number for symbol in self.symbols if counts[symbol.name] == 1}


def subroutines(cubin: Cubin, function: str) -> dict[str, Symbol]:
    """The symbols inside a function, by the label that stands for each."""
    found: dict[str, Symbol] = {}
    for symbol in cubin.symbols_by_section.get(cubin.code[function].number, ()):
        is_start = symbol.value == 0 and symbol.name in (function, CODE_PREFIX + function)
        if symbol.type != STT_SECTION and not is_start:
            taken = symbol.name in found or symbol.name == function or symbol.name.startswith((CODE_PREFIX, ".L_"))
            found[symbol.name if is_name(symbol.name) and not taken else f".L_symbol_{symbol.number}"] = symbol
    return found
