"""A variant: a form with its modifiers chosen. Only the operands and the guard remain, so it is quick both ways."""

from functools import cache

from warpsmith.isa.aliases import may_be_aliased
from warpsmith.isa.errors import EncodingError
from warpsmith.isa.fields import RELATIVE, Field, zero_name
from warpsmith.isa.floats import FLOAT_FORMATS
from warpsmith.isa.forms import Form
from warpsmith.isa.memo import Memo
from warpsmith.isa.registers import Access
from warpsmith.isa.syntax import position_of, template, token_of
from warpsmith.isa.words import GUARD_MASK, GUARD_NEGATED, GUARD_SHIFT, UNGUARDED


def guard_field(file: str) -> Field:
    return Field(file, ((GUARD_SHIFT, 3, 0),), zero=UNGUARDED >> GUARD_SHIFT)


def check_span(access: Access, first: int) -> None:
    """nvdisasm prints a misaligned register without complaint, but the GPU faults on it or reads its neighbour."""
    field, width = access.field, access.width
    if width < 2 or first == field.zero:
        return
    name = field.text(first)
    if first % access.alignment:
        aligned = field.text(first - first % access.alignment)
        raise EncodingError(
            f"{name} cannot start a {32 * width}-bit operand: its number must be a multiple of {access.alignment}",
            hints=(f"The nearest below is {aligned}.",),
        )
    if 0 <= field.zero < first + width:
        raise EncodingError(f"{width} registers from {name} would reach {zero_name(field.kind)}")


@cache
def texts_of(access: Access) -> Memo[int, str]:
    """An operand's text for its bits. Raises `EncodingError` for bits that we would not encode."""

    def text(bits: int) -> str:
        value = access.field.value(bits)
        check_span(access, value)
        return access.field.text(value)

    return Memo(text)


@cache
def bits_for(access: Access) -> Memo[str, int]:
    """An operand's bits for its text."""

    def bits(atom: str) -> int:
        value = access.field.parse(atom)
        check_span(access, value)
        return access.field.bits(value) or 0

    return Memo(bits)


@cache
def _reaches(access: Access) -> Memo[int, int]:
    """The last register of an operand, for its bits; -1 for RZ."""
    field = access.field
    return Memo(lambda bits: -1 if field.value(bits) == field.zero else field.value(bits) + max(access.width - 1, 0))


@cache
def _guards(file: str) -> dict[int, str]:
    field = guard_field(file)
    texts = {
        bits: f"@{'!' * bool(bits & GUARD_NEGATED)}{field.text(field.value(bits))} "
        for bits in range(0, GUARD_MASK + 1, 1 << GUARD_SHIFT)
        if file
    }
    return texts | {UNGUARDED: ""}


class Variant:
    def __init__(self, form: Form, marks: list[str], operands: tuple[Access, ...]) -> None:
        self.form = form
        self.marks = marks
        self.operands = operands
        self.modifiers = tuple(token_of(mark)[1:] for mark in marks if position_of(mark) == 0)
        self.template = template(form.mnemonic, form.layout, marks)
        self.guards = _guards(form.guard)
        self.shown = operands[: len(form.fields)]
        self.readers = [(access.field.mask, texts_of(access)) for access in self.shown]
        self.relative = [index for index, field in enumerate(form.fields) if field.kind == RELATIVE]
        self.floats = [field for field in form.fields if field.kind in FLOAT_FORMATS]
        self.aliased = may_be_aliased(form.mnemonic, form.layout, marks)
        self.reaches = [(access.field.mask, _reaches(access)) for access in operands if access.field.kind == "R"]

    def atoms(self, word: int) -> list[str]:
        return [texts[word & mask] for mask, texts in self.readers]
