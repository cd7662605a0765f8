"""Decoding and encoding for one architecture. Neither calls nvdisasm, and neither guesses a bit."""

from collections.abc import Iterable, Iterator
from functools import cache

from warpsmith.isa.control import HOLD_BIT, WAIT_SHIFT
from warpsmith.isa.encoder import Encoder
from warpsmith.isa.errors import EncodingError
from warpsmith.isa.forms import Form, decoding_rank
from warpsmith.isa.hidden import (
    ONLY_DESCRIPTOR,
    OPENING,
    Hidden,
    bits_annotation,
    descriptor_annotation,
    take_annotations,
)
from warpsmith.isa.instruction import Instruction
from warpsmith.isa.memo import Memo
from warpsmith.isa.table import Table, table_path
from warpsmith.isa.variant import Variant, bits_for, texts_of
from warpsmith.isa.words import CONTROL_MASK, GUARD_MASK, OPCODE_MASK, REUSE_MASK, WORD_MASK
from warpsmith.targets import Architecture

_CODE = WORD_MASK & ~CONTROL_MASK
_LEGALITY = CONTROL_MASK & (1 << WAIT_SHIFT) - 1 | REUSE_MASK
"""The bits that `Form.control_fault` looks at."""
_LONGEST_TEXT = 1000


class _Route:
    """One form as the decoder tries it, with the variants met so far."""

    __slots__ = ("bits", "form", "key_mask", "mask", "variants")

    def __init__(self, form: Form) -> None:
        self.form, self.mask, self.bits = form, form.mask, form.bits
        self.key_mask = _CODE & ~GUARD_MASK & ~form.field_mask
        for index in form.sizing:
            self.key_mask |= form.fields[index].mask
        self.variants: dict[int, tuple[Variant, bool] | None] = {}
        """With each: whether its text alone, NaNs aside, leads back to these bits."""


class InstructionSet:
    def __init__(self, table: Table, name: str) -> None:
        self.table = table
        self._encoder = Encoder(table, name)
        self._routes = cache(self._routes_for)
        self._faults = cache(Form.control_fault)
        self._by_code: Memo[int, Instruction | None] = Memo(self._decode)
        self._by_word = Memo(self._with_control)
        self._by_text: Memo[str, Instruction | None] = Memo(self._anywhere)

    def _routes_for(self, opcode: int) -> list[_Route]:
        mnemonics = [name for name, opcodes in self.table.mnemonics.items() if opcode in opcodes]
        forms = [form for name in mnemonics for form in self.table.forms(name) if form.bits & OPCODE_MASK == opcode]
        return [_Route(form) for form in sorted(forms, key=decoding_rank)]

    def decode(self, word: int, showing: int = 0) -> Instruction | None:
        """`None` if the tables cannot express the word exactly.

        `showing` masks bits that must appear as a number, even where nvdisasm omits a zero.
        """
        return self._if_legal(self._decode(word, showing), word) if showing else self._by_word[word]

    def decode_all(self, words: Iterable[int]) -> Iterator[Instruction | None]:
        return map(self._by_word.__getitem__, words)

    def _with_control(self, word: int) -> Instruction | None:
        # Beside a yield, nvdisasm does not print reuse flags.
        hides = word & REUSE_MASK and not word & HOLD_BIT
        return self._if_legal(self._by_code[word & _CODE if hides else word & _CODE | HOLD_BIT], word)

    def _if_legal(self, instruction: Instruction | None, word: int) -> Instruction | None:
        return None if instruction is None or self._faults(instruction.variant.form, word & _LEGALITY) else instruction

    def _decode(self, word: int, showing: int = 0) -> Instruction | None:
        found = self._read(word, showing)
        if found is None:
            return None
        instruction, usual = found
        variant = instruction.variant
        form = variant.form
        if form.descriptor:
            try:
                instruction.hidden = descriptor_annotation(texts_of(variant.operands[-1])[word & form.descriptor.mask])
            except EncodingError:
                return None
        if usual and not (variant.floats and "NAN" in instruction.text()):
            return instruction
        return instruction if self._annotate(instruction, word) else None

    def _read(self, word: int, showing: int = 0) -> tuple[Instruction, bool] | None:
        shown = word if word & HOLD_BIT else word & ~REUSE_MASK
        for route in self._routes(word & OPCODE_MASK):
            if shown & route.mask != route.bits:
                continue
            form, key = route.form, shown & route.key_mask
            if key not in route.variants:
                route.variants[key] = self._variant(form, key)
            found = route.variants[key]
            if (
                found is None
                or (form.forbidden and form.forbids(shown | showing))
                or (showing and showing & ~form.field_mask)
            ):
                continue
            variant, usual = found
            if word & GUARD_MASK not in variant.guards:
                return None
            instruction = Instruction(word & _CODE, variant)
            try:
                instruction.text()
            except EncodingError:  # A misaligned register.
                return None
            return instruction, usual and shown == word
        return None

    def _variant(self, form: Form, key: int) -> tuple[Variant, bool] | None:
        if any(key & group.mask not in group.entries for group in form.groups):
            return None
        variant = self._encoder.variant_of(form, key)
        if variant is None:
            return None
        first = self._encoder.candidates(form.mnemonic, form.layout, tuple(variant.marks))[0]
        return variant, first.form is form and not (first.bits ^ key) & ~form.field_mask

    def _annotate(self, instruction: Instruction, word: int) -> bool:
        """Adds the bits in which the word differs from what its text gives. False if that does not restore it."""
        form, text = instruction.variant.form, instruction.text() + instruction.hidden
        try:
            differing = (self._choose(text, word & CONTROL_MASK, 0)[1] ^ word) & _CODE
            mask = differing & ~form.field_mask
            for field in instruction.variant.floats:
                mask |= field.mask if differing & field.mask else 0
            annotation = bits_annotation(word, mask)
            instruction.hidden += annotation
            return self._choose(text + annotation, word & CONTROL_MASK, 0)[1] == instruction.word
        except EncodingError:
            return False

    def encode(self, text: str, control: int, address: int = 0) -> int:
        """The word for an instruction's text and annotations. A branch target is an address, as is `address`."""
        return self.assemble(text, control, address).word | control

    def assemble(self, text: str, control: int, address: int = 0) -> Instruction:
        """As `encode`, but gives the instruction. Its text may spell out a default that nvdisasm would omit."""
        if len(text) > _LONGEST_TEXT:
            raise EncodingError(f"an instruction has at most {_LONGEST_TEXT} characters")
        instruction = self._by_text[text]
        if instruction is None:
            variant, word = self._choose(text, control, address)
            instruction = self._by_word[word | control] or Instruction(word, variant)
        if fault := self._faults(instruction.variant.form, (instruction.word | control) & _LEGALITY):
            raise EncodingError(fault)
        return instruction

    def assemble_plain(self, text: str, control: int) -> Instruction | None:
        """As `assemble`, for most text that means the same at any address. None for other text, and for mistakes."""
        instruction = self._by_text[text] if len(text) <= _LONGEST_TEXT and "`" not in text else None
        return instruction and self._if_legal(instruction, instruction.word | control)

    def _anywhere(self, text: str) -> Instruction | None:
        """For most text that means the same at any address and beside any control code."""
        descriptor = ONLY_DESCRIPTOR.search(text) if OPENING in text else None
        found = self._encoder.usual_word(text[: descriptor.start()] if descriptor else text)
        if found is None or (descriptor and not found[0].form.descriptor):
            return None
        variant, word = found
        instruction = Instruction(word, variant)
        if descriptor:
            try:
                instruction.word = _with_descriptor(variant, word, descriptor[1])
            except EncodingError:
                return None
            instruction.hidden = descriptor_annotation(descriptor[1])
        return instruction

    def _choose(self, text: str, control: int, address: int) -> tuple[Variant, int]:
        if OPENING not in text:
            return next(self._encoder.words(text, address))
        text, hidden = take_annotations(text)
        for variant, word in self._encoder.words(text, address):
            annotated = self._annotated(variant, word, hidden, control)
            if annotated is not None:
                return annotated
        raise EncodingError(
            "the annotation does not fit this instruction",
            hidden.column,
            ("It belonged to the line before it was edited. Delete it to get the compiler's usual bits.",),
        )

    def _annotated(self, variant: Variant, word: int, hidden: Hidden, control: int) -> tuple[Variant, int] | None:
        """An annotation may change only what the text does not show."""
        if hidden.descriptor:
            if variant.form.descriptor is None:
                return None
            try:
                word = _with_descriptor(variant, word, hidden.descriptor)
            except EncodingError as error:
                raise EncodingError(error.message, hidden.column, error.hints) from None
        if not hidden.mask:
            return variant, word
        changed = word & ~hidden.mask | hidden.bits
        before, after = self._read(word | control), self._read(changed | control)
        if before and after and before[0].text() == after[0].text():
            return after[0].variant, changed
        return None

    def with_number(self, word: int, index: int, value: int) -> int:
        """The word with another value for one of `Instruction.numbers`."""
        instruction = self.decode(word)
        if instruction is None:
            raise EncodingError(f"{word:#034x} is not a known instruction")
        field = instruction.variant.form.fields[index]
        return word & ~field.mask | (field.bits(field.fitted(value)) or 0)


def _with_descriptor(variant: Variant, word: int, register: str) -> int:
    access = variant.operands[-1]
    return word & ~access.field.mask | bits_for(access)[register]


@cache
def instruction_set(architecture: Architecture) -> InstructionSet:
    return InstructionSet(Table(table_path(architecture).read_bytes()), architecture.name)
