"""An instruction's operands as objects, for code that runs or analyses it."""

from dataclasses import dataclass
from typing import NamedTuple

from warpsmith.isa.instruction import Instruction
from warpsmith.isa.syntax import ATOM_KINDS, NUMBER, position_of, token_of


class Atom(NamedTuple):
    """A register or a number in an operand."""

    kind: str
    """As `Field.kind`."""
    value: int
    """A register's number, an integer, a float's bit pattern, or a distance in the code."""
    zero: bool
    """It is RZ, URZ, PT or UPT."""
    read: int
    """As in `Access`: a mask of the registers from this one."""
    written: int
    suffixes: tuple[str, ...] = ()
    """Inside brackets: the `64` of `[R2.64]`."""

    @property
    def width(self) -> int:
        return (self.read | self.written).bit_length()


@dataclass(frozen=True, slots=True)
class Operand:
    """What stands between two commas. `BRX R4 -0x20` has one, with two atoms."""

    layout: str
    """`R`, `UP`, `#`, `c[ # ] [ # ]`, `desc[ UR ] [ R + # ]` and so on; empty for a name."""
    atoms: tuple[Atom, ...]
    name: str
    """Of an operand such as `SR_TID.X` or `PR`."""
    prefix: str
    """Any of `-`, `~`, `!` and `|`."""
    suffixes: tuple[str, ...]
    """Such as `H0_H0`, without the dot. `reuse` is left out."""

    @property
    def is_result(self) -> bool:
        return any(atom.written for atom in self.atoms)

    @property
    def is_predicate(self) -> bool:
        return self.layout in ("P", "UP")

    @property
    def is_constant(self) -> bool:
        return self.layout.startswith(("c[", "cx["))

    @property
    def is_address(self) -> bool:
        return "[" in self.layout and not self.is_constant

    @property
    def is_immediate(self) -> bool:
        return self.layout == NUMBER

    @property
    def value(self) -> int:
        """That of its last atom."""
        return self.atoms[-1].value


def operands_of(instruction: Instruction) -> tuple[Operand, ...]:
    variant = instruction.variant
    tokens = [*variant.form.layout.split(), ","]
    marks: list[list[str]] = [[] for _ in tokens]
    for mark in variant.marks:
        if position_of(mark) and token_of(mark) != ".reuse":
            marks[position_of(mark) - 1].append(token_of(mark))
    accesses = iter(variant.shown)
    operands: list[Operand] = []
    layout: list[str] = []
    atoms: list[Atom] = []
    outer: list[str] = []
    depth = 0
    for token, before in zip(tokens, marks, strict=True):
        if depth and before:
            atoms[-1] = atoms[-1]._replace(suffixes=tuple(mark[1:] for mark in before))
        else:
            outer += before
        if token == ",":
            if layout or outer:
                operands.append(_operand(layout, atoms, outer))
            layout, atoms, outer = [], [], []
            continue
        layout.append(token)
        depth += token.endswith("[") - (token == "]")
        if token in ATOM_KINDS:
            field, read, written, _ = next(accesses)
            value = field.value(instruction.word)
            atoms.append(Atom(field.kind, value, field.is_register and value == field.zero, read, written))
    return tuple(operands)


def _operand(layout: list[str], atoms: list[Atom], marks: list[str]) -> Operand:
    return Operand(
        " ".join(layout),
        tuple(atoms),
        "".join(mark for mark in marks if mark[0] not in "-~!|."),
        "".join(dict.fromkeys(mark for mark in marks if mark in "-~!|")),
        tuple(mark[1:] for mark in marks if mark[0] == "."),
    )
