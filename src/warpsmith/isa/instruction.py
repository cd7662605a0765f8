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

    __slots__ = ("_text", "hidden", "variant", "word")

    def __init__(self, word: int, variant: Variant) -> None:
        self.word = word
        self.variant = variant
        self.hidden = ""
        """Annotations for the bits that nvdisasm's text does not show. With them, the text encodes to this word."""
        self._text = self._format([texts[word & mask] for mask, texts in variant.readers])

    def __repr__(self) -> str:
        return f"<{self._text}{self.hidden}>"

    def _format(self, atoms: list[str], plain: list[str] | None = None) -> str:
        variant = self.variant
        text = variant.template % tuple(atoms)
        if variant.aliased:
            text = ALIASED + alias_of(variant.form.layout, plain or atoms) + text[len(ALIASED) :]
        return variant.guards[self.word & GUARD_MASK] + text

    def text(self, address: int = 0, symbols: Mapping[int, str] | None = None) -> str:
        """As nvdisasm prints it at that address. `symbols` replaces numbers, by their index."""
        variant = self.variant
        if not symbols and not (address and variant.relative):
            return self._text
        plain = [texts[self.word & mask] for mask, texts in variant.readers]
        for index in variant.relative:
            plain[index] = hex(variant.form.fields[index].value(self.word) + address)
        return self._format([(symbols or {}).get(index, atom) for index, atom in enumerate(plain)], plain)

    @property
    def opcode(self) -> str:
        return self.variant.form.mnemonic

    @property
    def modifiers(self) -> tuple[str, ...]:
        """Without the dots, and without an alias such as IMAD's `MOV`."""
        return self.variant.modifiers

    @property
    def guard(self) -> str:
        return self.variant.guards[self.word & GUARD_MASK].rstrip()

    @property
    def relative(self) -> bool:
        return bool(self.variant.relative)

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
        highest = -1
        for field, further in self.variant.general:
            first = field.value(self.word)
            if first != field.zero:
                highest = max(highest, first, first + further)
        return highest
