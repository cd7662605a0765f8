"""From text to the words that it can mean."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import combinations, islice
from operator import getitem
from typing import NamedTuple

from warpsmith.isa.aliases import alias_of, without_alias
from warpsmith.isa.errors import EncodingError
from warpsmith.isa.fields import RELATIVE
from warpsmith.isa.forms import Form
from warpsmith.isa.memo import Memo
from warpsmith.isa.registers import Access, accesses
from warpsmith.isa.suggestions import no_such_form
from warpsmith.isa.syntax import ATOM, Shape, atom_count, column_in, shape_of, split
from warpsmith.isa.table import Table
from warpsmith.isa.variant import Variant, bits_for, guard_field
from warpsmith.isa.words import GUARD_NEGATED, UNGUARDED

_SUBTRACTION = re.compile(r"(?<=\w)\s*-\s*(?=\w+\s*\])")
"""As in `[R2-0x10]`, which nvdisasm writes `[R2+-0x10]`."""


class Candidate(NamedTuple):
    form: Form
    bits: int
    """All but the operands', the guard's register and the control code."""
    variant: Variant | None
    """`None` where the operands' widths depend on one of them."""


class _Shortcut(NamedTuple):
    """The first candidate of a pattern, with the bits of each piece of the text between commas."""

    variant: Variant
    bits: int
    pieces: list[Memo[str, int]]
    alias: str


@cache
def _piece_bits(operands: tuple[Access, ...]) -> Memo[str, int]:
    return Memo(lambda piece: sum(map(getitem, map(bits_for, operands), split(piece)[1])))


class Encoder:
    def __init__(self, table: Table, architecture: str) -> None:
        self._table = table
        self._architecture = architecture
        self.variant = cache(self._variant)
        self.candidates = cache(self._candidates)
        self._by_pattern = cache(self._read_pattern)
        self._patterns: Memo[str, str] = Memo(lambda piece: split(piece)[0])
        self._shortcuts = Memo(self._shortcut)

    @staticmethod
    def _variant(form: Form, marks: tuple[str, ...], operands: tuple[Access, ...]) -> Variant:
        return Variant(form, list(marks), operands)

    def variant_of(self, form: Form, word: int) -> Variant | None:
        operands = accesses(form, word)
        return None if operands is None else self.variant(form, tuple(form.marks_of(word)), operands)

    def _candidates(self, mnemonic: str, layout: str, marks: tuple[str, ...]) -> list[Candidate]:
        """The forms that have this text, the compiler's favourite first."""
        found = []
        for form in self._table.forms(mnemonic):
            if form.layout == layout and (bits := form.bits_for(marks)) is not None:
                variant = None if form.sizing else self.variant_of(form, bits)
                if variant or form.sizing:
                    found.append(Candidate(form, bits, variant))
        return found

    def _read_pattern(self, pattern: str) -> tuple[Shape, str, list[Candidate]]:
        shape, alias = without_alias(shape_of(pattern))
        return shape, alias, self.candidates(shape.mnemonic, shape.layout, shape.marks)

    def _shortcut(self, patterns: tuple[str, ...]) -> _Shortcut | None:
        shape, alias, candidates = self._by_pattern(",".join(patterns))
        if not candidates:
            return None
        form, bits, variant = candidates[0]
        overlapping = any(first.mask & second.mask for first, second in combinations(form.fields, 2))
        if variant is None or variant.relative or overlapping or shape.guard not in ("", form.guard):
            return None
        operands = iter([Access(guard_field(form.guard), 1, 0)] * bool(shape.guard) + list(variant.shown))
        pieces = [_piece_bits(tuple(islice(operands, atom_count(pattern)))) for pattern in patterns]
        return _Shortcut(variant, bits | (GUARD_NEGATED * shape.negated if shape.guard else UNGUARDED), pieces, alias)

    def usual_word(self, text: str) -> tuple[Variant, int] | None:
        """The first of `words`, for most text, without reading again an operand that was met before."""
        pieces = text.split(",")
        try:
            shortcut = self._shortcuts[tuple(map(self._patterns.__getitem__, pieces))]
            if shortcut is None:
                return None
            variant, word, bits, alias = shortcut
            word += sum(map(getitem, bits, pieces))
            if alias:
                _check_alias(alias, variant, word)
        except EncodingError:
            return None
        return None if variant.form.forbidden and variant.form.forbids(word) else (variant, word)

    def words(self, text: str, address: int) -> Iterator[tuple[Variant, int]]:
        """At least one word without a control code, or an `EncodingError`."""
        pattern, atoms = split(text)
        try:
            shape, alias, candidates = self._by_pattern(pattern)
        except EncodingError as error:
            raise EncodingError(error.message, column_in(text, error.column), error.hints) from None
        if not candidates:
            if _SUBTRACTION.search(text.replace("+-", "+")):
                yield from self.words(_SUBTRACTION.sub("+-", text), address)
                return
            raise no_such_form(self._table, self._architecture, shape, text)
        refusals = []
        for candidate in candidates:
            try:
                found = self._word(candidate, shape, alias, atoms, address)
            except EncodingError as error:
                refusals.append(error)
            else:
                yield found
        if len(refusals) == len(candidates):
            first = max(refusals, key=lambda error: error.column)
            starts = [atom.start() for atom in ATOM.finditer(text)]
            column = starts[first.column] if first.column >= 0 else len(text) - len(text.lstrip())
            raise EncodingError(first.message, column, first.hints)

    def _word(
        self, candidate: Candidate, shape: Shape, alias: str, atoms: list[str], address: int
    ) -> tuple[Variant, int]:
        """Here an error's column is the index of the atom at fault, or -1."""
        form, word, variant = candidate
        guarded = bool(shape.guard)
        if not guarded:
            word |= UNGUARDED
        elif shape.guard == form.guard:
            word |= bits_for(Access(guard_field(form.guard), 1, 0))[atoms[0]] | GUARD_NEGATED * shape.negated
            atoms = atoms[1:]
        else:
            allowed = f"a guard such as @{form.guard}0" if form.guard else "no guard"
            raise EncodingError(f"this form of {form.mnemonic} takes {allowed}")
        index = taken = 0
        try:
            if variant is None:
                sizing = word
                for index in form.sizing:
                    sizing |= form.fields[index].bits(form.fields[index].parse(atoms[index])) or 0
                variant = self.variant_of(form, sizing)
                if variant is None:
                    raise EncodingError(f"{form.mnemonic} does not take {atoms[index]} here")
            for index, access in enumerate(variant.shown):
                atom, field = atoms[index], access.field
                bits = field.bits(field.parse(atom, address)) or 0 if field.kind == RELATIVE else bits_for(access)[atom]
                if taken & field.mask & (word ^ bits):  # Some operands are printed twice, from the same bits.
                    raise EncodingError(
                        f"{atom} follows from an earlier operand: write {field.text(field.value(word))}"
                    )
                word, taken = word | bits, taken | field.mask
        except EncodingError as error:
            raise EncodingError(error.message, index + guarded, error.hints) from None
        for mask, value in form.forbidden:
            if word & mask == value:
                index = max((index for index, field in enumerate(form.fields) if field.mask & mask), default=-1)
                if index < 0:
                    raise EncodingError(f"{form.mnemonic} does not take these modifiers with these operands", -1)
                alone = form.fields[index].mask == mask
                where = "here" if alone else "with these modifiers and operands"
                raise EncodingError(f"{form.mnemonic} does not take {atoms[index]} {where}", index + guarded)
        if alias:
            _check_alias(alias, variant, word)
        return variant, word


def _check_alias(alias: str, variant: Variant, word: int) -> None:
    atoms = variant.atoms(word)
    actual = alias_of(variant.form.layout, atoms) if variant.aliased else ""
    if alias != actual:
        mnemonic = variant.form.mnemonic
        right = mnemonic + actual + (variant.template % tuple(atoms))[len(mnemonic) :]
        raise EncodingError(f"these operands do not make an {mnemonic}{alias}", -1, (f"With them it is: {right}",))
