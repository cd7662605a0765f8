"""Words that no compiler wrote, made up to reach the forms that no flipped bit leads to."""

import random
from collections.abc import Sequence

from tools.learn.explore import probe_word
from tools.learn.operands import PROBED
from tools.learn.oracle import printed
from tools.learn.subject import subsets
from warpsmith.isa.forms import Form
from warpsmith.isa.words import OPCODE_MASK, REUSE_MASK, WORD_BITS, bits_of
from warpsmith.targets import Architecture

_UNIFORM_OPERAND = 1 << 91
"""In effect the opcode's thirteenth bit."""
_OPERAND_KINDS = 0xE80 | _UNIFORM_OPERAND
"""Bits 9 to 11 choose between register, immediate and constant operands. Bit 7 often selects the uniform datapath."""
_OPCODE = OPCODE_MASK | _UNIFORM_OPERAND
_REST = PROBED & ~_OPCODE & ~REUSE_MASK
_TYPES = (1 << 87) - (1 << 72)
"""Where most instructions keep their types and sizes."""
_OPERATION = 0x1FF
"""The opcode without its kind of operand."""
_PLAIN_KINDS = (0x200, 0x800)
"""Registers, and an immediate or nothing. Flipped bits lead from these to the others."""
_TYPE_PAIR = 0x7 << 75 | 0x7 << 84
"""The result's and the source's type, in a conversion."""
_FILLINGS = 48


class Inventor:
    def __init__(self, compiled: Sequence[int], architecture: Architecture) -> None:
        self._compiled = compiled
        self._chance = random.Random(0)
        opcodes = subsets(_OPCODE)
        trials = [probe_word(opcode | rest) for rest in (0, self._filling(), self._filling()) for opcode in opcodes]
        texts = printed(trials, architecture)
        self._known = sorted({word & ~_REST for word, text in zip(trials, texts, strict=True) if text})
        """The opcodes that nvdisasm reads with almost any modifiers."""

    def _filling(self) -> int:
        return self._chance.getrandbits(WORD_BITS) & self._chance.getrandbits(WORD_BITS) & _REST

    def first_seeds(self) -> list[int]:
        """A compiled word of each opcode with each other kind of operand, then every opcode with random bits."""
        by_opcode = {word & _OPCODE: word for word in self._compiled}
        kinds = [word ^ change for word in by_opcode.values() for change in subsets(_OPERAND_KINDS)]
        return kinds + [word | (self._filling() if turn else 0) for turn in range(_FILLINGS) for word in self._known]

    def last_seeds(self, forms: Sequence[Form]) -> list[int]:
        """Some modifiers are legal only together, as the two types of a conversion are.

        Each compiled set goes to its opcode's other kinds of operand. Operations with no form yet get every pair.
        """
        typed = {word & (_OPCODE | _TYPES): word for word in self._compiled}
        kinds = [word ^ change for word in typed.values() for change in subsets(_OPERAND_KINDS)]
        formless = set(subsets(_OPERATION)) - {form.bits & _OPERATION for form in forms}
        opcodes = [
            each | kind | high for each in sorted(formless) for kind in _PLAIN_KINDS for high in (0, _UNIFORM_OPERAND)
        ]
        return kinds + [
            opcode | bits for opcode in opcodes for bits in (*subsets(_TYPE_PAIR), *bits_of(_TYPES & ~_TYPE_PAIR))
        ]
