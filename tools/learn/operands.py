"""Finding the bits of each operand, by flipping one bit at a time."""

from collections.abc import Sequence

from tools.learn.oracle import Inquiry, Reading
from tools.learn.subject import Subject
from warpsmith.isa.fields import INTEGER, RELATIVE, Field, zero_name
from warpsmith.isa.floats import FLOAT_FORMATS
from warpsmith.isa.syntax import ATOM_KINDS, NUMBER
from warpsmith.isa.words import CONTROL_MASK, GUARD_MASK, WORD_MASK, bits_of

PROBED = WORD_MASK & ~CONTROL_MASK & ~GUARD_MASK
_FLIPS = list(bits_of(PROBED))
_ATTEMPTS = 4
_PREDICATE_TRUE = 7
_LEAST_REGISTER_BITS = 6
_PLAIN_REGISTER_BIT = 4
"""Register 16 is aligned for every width, and no single flip makes it RZ or URZ."""

Flips = dict[int, str]
"""For one atom: each bit that changes it, and its text after that flip."""


def learn_fields(subject: Subject, *, move: bool) -> Inquiry[tuple[Field, ...]]:
    """With `move`, the subject first gets plain operands: RZ, 0 or a NaN would hide bits of their fields."""
    kinds = [token for token in subject.shape.layout.split() if token in ATOM_KINDS]
    for attempt in range(1, _ATTEMPTS + 1):
        first, second, *readings = yield [subject.word ^ flip for flip in (0, 0, *_FLIPS)]
        assert first is not None and second is not None
        subject.relative = [index for index, atom in enumerate(first.atoms) if atom != second.atoms[index]]
        subject.shape = first.shape
        subject.atoms = subject.atoms_in(first) or []
        flips = _flips(subject, readings)
        plainer = (yield from _plainer(subject, kinds, flips)) if move and attempt < _ATTEMPTS else subject.word
        if plainer == subject.word:
            break
        subject.word = plainer
    fields = tuple(
        _field(RELATIVE if index in subject.relative else kind, subject.word, subject.atoms[index], flips[index])
        for index, kind in enumerate(kinds)
    )
    subject.note(0, first)
    for flip, reading in zip(_FLIPS, readings, strict=True):
        if not any(flip & each.mask for each in fields):
            subject.note(flip, reading)
    return fields


def _flips(subject: Subject, readings: Sequence[Reading | None]) -> list[Flips]:
    flips: list[Flips] = [{} for _ in subject.atoms]
    for flip, reading in zip(_FLIPS, readings, strict=True):
        atoms = subject.atoms_in(reading)
        if reading and atoms and reading.shape == subject.shape:
            for index, atom in enumerate(atoms):
                if atom != subject.atoms[index]:
                    flips[index][flip] = atom
    return flips


def _plainer(subject: Subject, kinds: Sequence[str], flips: Sequence[Flips]) -> Inquiry[int]:
    """The subject's word with a plain value in each field that can take one."""
    trials = []
    for index, (kind, own) in enumerate(zip(kinds, flips, strict=True)):
        bits, mask = list(own), sum(own)
        if kind == NUMBER:  # Negative, finite, and far from zero.
            patterns = [sum(bits[::-2])]
        elif len(bits) >= _LEAST_REGISTER_BITS:
            patterns = [bits[_PLAIN_REGISTER_BIT]]
        else:  # Some predicates are stored inverted.
            patterns = [] if subject.atoms[index] == f"{kind}0" else [0, mask]
        trials += [(index, mask, pattern) for pattern in patterns if subject.word & mask != pattern]
    if not trials:
        return subject.word
    readings = yield [subject.word & ~mask | pattern for _, mask, pattern in trials]
    word, moved = subject.word, 0
    for (index, mask, pattern), reading in zip(trials, readings, strict=True):
        legal = reading and reading.shape == subject.shape and reading.atoms[index] != zero_name(kinds[index])
        if legal and not mask & moved:
            word, moved = word & ~mask | pattern, moved | mask
    if word != subject.word:
        (reading,) = yield [word]
        if reading and reading.shape == subject.shape:
            return word
    return subject.word


def _field(kind: str, word: int, atom: str, flips: Flips) -> Field:
    if kind == RELATIVE or "x" in atom:
        values = {flip: int(text, 16) for flip, text in flips.items() if "x" in text}
        return _linear(RELATIVE if kind == RELATIVE else INTEGER, word, int(atom, 16), values)
    if kind == NUMBER:
        return _float_field(word, atom, flips)
    zero = _PREDICATE_TRUE if kind.endswith("P") else (1 << max(len(flips), _LEAST_REGISTER_BITS)) - 1
    zero = 255 if kind == "R" else -1 if kind.endswith("B") else zero

    def number(text: str) -> int:
        return zero if text == zero_name(kind) else int(text[len(kind) :])

    found = _linear(kind, word, number(atom), {flip: number(text) for flip, text in flips.items()})
    return Field(kind, found.runs, found.inverted, found.offset, -1 if found.bits(zero) is None else zero)


def _float_field(word: int, atom: str, flips: Flips) -> Field:
    """The format is the one whose bit pattern the field holds as it is. With none, the atom is a constant."""
    best = Field("f64", offset=FLOAT_FORMATS["f64"].pattern(atom) or 0)
    for name, kind in FLOAT_FORMATS.items():
        exact = {}
        for flip, text in {0: atom, **flips}.items():
            pattern = None if "x" in text or "NAN" in text else kind.pattern(text)
            if pattern is not None and kind.text(pattern) == text:
                exact[flip] = pattern
        if 0 in exact:
            found = _linear(name, word, exact.pop(0), exact)
            if not found.offset and not found.inverted and found.mask.bit_count() > best.mask.bit_count():
                best = found
    return best


def _linear(kind: str, word: int, value: int, flipped: dict[int, int]) -> Field:
    """Keeps each bit that adds or subtracts a power of two of its own. Neighbours come first when two bits tie."""
    weights = {flip: (value - other if word & flip else other - value) for flip, other in flipped.items()}
    runs: list[tuple[int, int, int]] = []
    inverted = taken = 0
    for flip, weight in sorted(weights.items(), key=lambda item: (abs(item[1]), not weights.get(item[0] >> 1))):
        if abs(weight).bit_count() != 1 or abs(weight) & taken:
            continue
        taken |= abs(weight)
        inverted |= flip if weight < 0 else 0
        source, target = flip.bit_length() - 1, abs(weight).bit_length() - 1
        if runs and (source, target) == (runs[-1][0] + runs[-1][1], runs[-1][2] + runs[-1][1]):
            runs[-1] = (runs[-1][0], runs[-1][1] + 1, runs[-1][2])
        else:
            runs.append((source, 1, target))
    return Field(kind, tuple(runs), inverted, value - Field(kind, tuple(runs), inverted).value(word))
