"""Compiled code to learn from: its distinct words, and which of them each form holds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tools.learn.operands import PROBED
from warpsmith.binary import Cubin
from warpsmith.isa.control import HOLD_BIT
from warpsmith.isa.forms import Form
from warpsmith.isa.words import OPCODE_MASK, REUSE_MASK

Words = NDArray[np.uint64]
"""One row a word: its low half, then its high half."""

_HALF = (1 << 64) - 1
_OPCODE_AND_MODIFIERS = OPCODE_MASK | (1 << 105) - (1 << 72)
_MERGE_AT = 4_000_000


def _row(word: int) -> Words:
    return np.array([word & _HALF, word >> 64], np.uint64)


def _digest(words: Words) -> Words:
    """One number a word, so that NumPy can sort and look up."""
    high = words[:, 1] * np.uint64(0x9E3779B97F4A7C15)
    digest: Words = words[:, 0] ^ (high ^ high >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return digest


def integers(words: Words) -> list[int]:
    return [low | high << 64 for low, high in words.tolist()]


def representatives(words: Words, mask: int) -> tuple[Words, NDArray[np.intp]]:
    """One word for each value of the masked bits, and how many words have that value."""
    _, first, counts = np.unique(_digest(words & _row(mask)), return_index=True, return_counts=True)
    return words[first], counts


def distinct_words(cubins: Iterable[Cubin]) -> Words:
    """Without guards and control codes, nor the reuse flags beside a yield, which nvdisasm does not print."""
    parts, size = [np.empty((0, 2), np.uint64)], 0
    for cubin in cubins:
        for section in cubin.code.values():
            words = np.frombuffer(cubin.elf.contents(section), "<u8").reshape(-1, 2)
            holds = (words & _row(HOLD_BIT)).any(axis=1, keepdims=True)
            parts.append(words & np.where(holds, _row(PROBED), _row(PROBED & ~REUSE_MASK)))
            size += len(words)
        if size > _MERGE_AT:
            parts, size = [representatives(np.concatenate(parts), PROBED)[0]], 0
    return representatives(np.concatenate(parts), PROBED)[0]


def first_seeds(words: Words) -> list[int]:
    return integers(representatives(words, _OPCODE_AND_MODIFIERS)[0])


@dataclass
class Census:
    variants: dict[Form, dict[int, int]]
    """For each form: a word for each setting of the bits outside its fields, and how many words have that setting."""
    strays: list[int]
    """Samples of the words that no form holds."""


def take_census(words: Words, forms: dict[int, list[Form]]) -> Census:
    census = Census({}, [])
    for opcode, rest in _by_opcode(words):
        for form in forms.get(opcode, ()):
            held = _held(form, rest)
            if held.any():
                examples, counts = representatives(rest[held], PROBED & ~form.field_mask)
                census.variants[form] = dict(zip(integers(examples), counts.tolist(), strict=True))
                rest = rest[~held]
        census.strays += first_seeds(rest)
    return census


def _by_opcode(words: Words) -> Iterator[tuple[int, Words]]:
    opcodes = words[:, 0] & np.uint64(OPCODE_MASK)
    order = np.argsort(opcodes, kind="stable")
    values, starts = np.unique(opcodes[order], return_index=True)
    return zip(values.tolist(), np.split(words[order], starts[1:]), strict=True)


def _among(words: Words, mask: int, values: Sequence[int]) -> NDArray[np.bool_]:
    return np.isin(_digest(words & _row(mask)), _digest(np.array([_row(value) for value in values])))


def _held(form: Form, words: Words) -> NDArray[np.bool_]:
    """`Form.holds`, for many words at once."""
    held = _among(words, form.mask, [form.bits])
    if held.any():
        for group in form.groups:
            held &= _among(words, group.mask, list(group.entries))
        for mask, value in form.forbidden:
            held &= ~_among(words, mask, [value])
    return held
