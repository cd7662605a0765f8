"""One decoded instruction."""

from collections.abc import Mapping
from typing import NamedTuple

from warpsmith.isa.aliases import ALIASED, alias_of
from warpsmith.isa.fields import INTEGER, RELATIVE
from warpsmith.isa.registers import Register, touched
from warpsmith.isa.variant import Variant
from warpsmith.isa.words import GUARD_MASK


class Number(NamedTuple):
    """An integer operand."""

    index: int  # type: ignore[assignment]
    """Its place among the instruction's atoms, the guard aside."""
    value: int
    """If it is relative, the distance from this instruction's own address."""
    mask: int
    relative: bool


class Instruction:
    """Everything in a word but its control code. Equal words share one object, so treat it as immutable."""

    __slots__ = ("_highest", "_text", "hidden", "opcode", "relative", "variant", "word")

    def __init__(self, word: int, variant: Variant) -> None:
        self.word = word
        self.variant = variant
        self.opcode = variant.form.mnemonic
        self.relative = bool(variant.relative)
        """Whether one of its numbers is a code address."""
        self.hidden = ""
        """Annotations for the bits that nvdisasm's text does not show. With them, the text encodes to this word."""
        self._text = ""
        self._highest: int | None = None

    def __repr__(self) -> str:
        return f"<{self.text()}{self.hidden}>"

    def text(self, address: int = 0, symbols: Mapping[int, str] | None = None) -> str:
        """As nvdisasm prints it at that address. `symbols` replaces numbers, by their index."""
        plain = not symbols and not (address and self.relative)
        if plain and self._text:
            return self._text
        variant, word = self.variant, self.word
        shown = atoms = variant.atoms(word)
        if not plain:
            for index in variant.relative:
                atoms[index] = hex(variant.form.fields[index].value(word) + address)
            shown = [(symbols or {}).get(index, atom) for index, atom in enumerate(atoms)]
        text = variant.template % tuple(shown)
        if variant.aliased:
            text = ALIASED + alias_of(variant.form.layout, atoms) + text[len(ALIASED) :]
        text = variant.guards[word & GUARD_MASK] + text
        if plain:
            self._text = text
        return text

    @property
    def modifiers(self) -> tuple[str, ...]:
        """Without the dots, and without an alias such as IMAD's `MOV`."""
        return self.variant.modifiers

    @property
    def guard(self) -> str:
        return self.variant.guards[self.word & GUARD_MASK].rstrip()

    @property
    def numbers(self) -> tuple[Number, ...]:
        return tuple(
            Number(index, field.value(self.word), field.mask, field.kind == RELATIVE)
            for index, field in enumerate(self.variant.form.fields)
            if field.kind in (INTEGER, RELATIVE)
        )

    @property
    def reads(self) -> tuple[Register, ...]:
        """Each register of a wide operand, and the guard. A call's effects are the callee's, and are not included."""
        return self._touched(writing=False)

    @property
    def writes(self) -> tuple[Register, ...]:
        return self._touched(writing=True)

    def _touched(self, *, writing: bool) -> tuple[Register, ...]:
        variant = self.variant
        return tuple(dict.fromkeys(touched(variant.form, variant.marks, variant.operands, self.word, writing=writing)))

    @property
    def highest_register(self) -> int:
        """Of the general registers that it names or touches; -1 if there is none."""
        if self._highest is None:
            self._highest = max([-1] + [reach[self.word & mask] for mask, reach in self.variant.reaches])
        return self._highest
