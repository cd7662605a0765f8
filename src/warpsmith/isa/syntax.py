"""The text of one instruction, taken apart the same way for learning, encoding and printing.

`@!P0 FADD.FTZ R1, -|R2|, 0.5` has

- *atoms*, the registers and numbers: `P0`, `R1`, `R2` and `0.5`;
- a *layout*, the kinds of its operands' atoms with the punctuation between them: `R , R , #`;
- *marks*, everything else, each with the position in the layout that it stands before. Position 0 is the mnemonic's:
  `0:.FTZ`, `3:-`, `3:|` and `4:|`.

All but the atoms' values make its `Shape`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from warpsmith.isa.errors import EncodingError

NUMBER = "#"
REGISTER_FILES = ("R", "UR", "P", "UP", "B", "SB")
ATOM_KINDS = frozenset((NUMBER, *REGISTER_FILES))

ATOM = re.compile(
    r"""(?<![\w.])(
          U?R(?:\d+|Z) | U?P(?:\d+|T) | S?B\d+
        | -?(?:0x[0-9a-f]+ | 0f[0-9a-f]{8} | \d+(?:\.\d*)?(?:e[-+]?\d+)?)(?![\d, ]{0,16}\})
        | [-+]?(?:INF|[QS]NAN)
    )(?!\w)""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)

# In a pattern, each atom is replaced by one of these private-use characters.
_PLACEHOLDERS = {kind: chr(0xE000 + index) for index, kind in enumerate((NUMBER, *REGISTER_FILES))}
_KINDS = {placeholder: kind for kind, placeholder in _PLACEHOLDERS.items()}
_BY_PREFIX = {
    first + second: _PLACEHOLDERS[file]
    for file in REGISTER_FILES
    for first in (file[0], file[0].lower())
    for second in ((file[1], file[1].lower()) if file[1:] else "0123456789ZzTt")
}
_ANY_PLACEHOLDER = f"[{''.join(_KINDS)}]"
_HEAD = re.compile(rf"\s*(?:@\s*(!?)\s*({_ANY_PLACEHOLDER})\s*)?([A-Za-z_]\w*)((?:\.\w+)*)", re.ASCII)
_TOKEN = re.compile(
    rf"""\s*(?: (?P<layout>{_ANY_PLACEHOLDER} | [A-Za-z]*\s*\[ | [],+])
              | (?P<mark>[-~!|] | \.\w+ | \w[\w.]* | \{{[\d, ]*\}})
              | (?P<stray>\S))""",
    re.ASCII | re.VERBOSE,
)


class Shape(NamedTuple):
    guard: str
    """The register file of the guard, or empty. A guard is the first atom."""
    negated: bool
    mnemonic: str
    layout: str
    marks: tuple[str, ...]


def split(text: str) -> tuple[str, list[str]]:
    """The text's pattern, which is the same for all values of its atoms, and the atoms."""
    pieces = ATOM.split(text if text.isascii() else text.encode("ascii", "replace").decode())
    atoms = pieces[1::2]
    number = _PLACEHOLDERS[NUMBER]
    pieces[1::2] = [_BY_PREFIX.get(atom[:2], number) for atom in atoms]
    return "".join(pieces), atoms


def atom_count(pattern: str) -> int:
    return sum(map(pattern.count, _KINDS))


@lru_cache(maxsize=1 << 18)
def shape_of(pattern: str) -> Shape:
    """An `EncodingError` gives its column in the pattern; see `column_in`."""
    head = _HEAD.match(pattern)
    if head is None:
        raise EncodingError("expected an instruction, such as FADD R0, R1, R2", len(pattern) - len(pattern.lstrip()))
    layout: list[str] = []
    marks = [f"0:.{modifier}" for modifier in head[4].split(".")[1:]]
    for token in _TOKEN.finditer(pattern.rstrip(), head.end()):
        if token["stray"]:
            raise EncodingError(f"unexpected {token['stray']!r}", token.start("stray"))
        if token["layout"]:
            layout.append(_KINDS.get(token["layout"]) or "".join(token["layout"].lower().split()))
        else:
            marks.append(f"{len(layout) + 1}:{token['mark'].replace(' ', '')}")
    return Shape(_KINDS.get(head[2], ""), bool(head[1]), head[3].upper(), " ".join(layout), tuple(marks))


def column_in(text: str, column_in_pattern: int) -> int:
    column = column_in_pattern
    for atom in ATOM.finditer(text):
        if atom.start() < column:
            column += len(atom[0]) - 1
    return column


def position_of(mark: str) -> int:
    return int(mark.partition(":")[0])


def token_of(mark: str) -> str:
    return mark.partition(":")[2]


def numbered(marks: Iterable[str]) -> Iterator[str]:
    """Tells apart the marks of one group by their rank at their position: F2F has both `.F16.F32` and `.F32.F16`."""
    positions = []
    for mark in marks:
        positions.append(position_of(mark))
        yield f"{mark}#{positions.count(positions[-1])}"


def template(mnemonic: str, layout: str, marks: Iterable[str]) -> str:
    """The text in nvdisasm's spacing, with `%s` for each atom. The marks at one position keep their order."""
    tokens = layout.split()
    before: list[list[str]] = [[] for _ in range(len(tokens) + 2)]
    for mark in marks:
        before[position_of(mark)].append(token_of(mark))
    operands = ""
    for position, token in enumerate([*tokens, ""], start=1):
        for piece in (*before[position], "%s" if token in ATOM_KINDS else token):
            adjacent = operands[-1:].isalnum() and (piece[:1].isalnum() or piece == "%s")
            operands += " " * adjacent + piece + " " * (piece == ",")
    return f"{mnemonic}{''.join(before[0])} {operands}".rstrip()
