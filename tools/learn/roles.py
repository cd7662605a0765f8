"""Learning from `nvdisasm -plr` how many registers each operand reads and writes, and what that depends on."""

import itertools
import logging
import random
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from operator import xor
from typing import TypeAlias, TypeVar

from tools.learn.examples import example_word
from tools.learn.liveness import Effect, effects_of
from tools.learn.subject import subsets
from warpsmith.isa import WORD_BYTES
from warpsmith.isa.fields import INTEGER, RELATIVE, Field
from warpsmith.isa.forms import Form, Role
from warpsmith.isa.syntax import numbered, token_of
from warpsmith.isa.words import GUARD_MASK, GUARD_SHIFT, OPCODE_MASK, bits_of
from warpsmith.targets import Architecture

log = logging.getLogger(__name__)

T = TypeVar("T")
Measurement: TypeAlias = Generator[list[int], Sequence[Effect], T]
Widths = list[tuple[int, int]]
"""For each field, a mask of the registers that it reads, and one of those that it writes."""

_TRACKED = ("R", "UR", "P", "UP")
_INDIRECT = frozenset(("BRX", "BRXU", "CALL", "JMP", "JMX", "JMXU", "RET", "RTT"))
"""nvdisasm refuses to analyse a jump whose target it cannot see. These read a 64-bit address, and predicates."""
_ENDING = frozenset(("BPT", "BRA", "EXIT", "KILL"))
"""These are probed under a guard, so that the code after them stays reachable."""
_PAIR = 0b11
_PROBE_GUARD = 6
_BARRIER = {"BSSY": (0, 1), "BREAK": (1, 1)}
_NO_WIDTH = frozenset(("-", "~", "!", "|", ".reuse"))
_SIZING_BITS = 8
"""A number this small may set a width, as a texture's channel mask does."""
_DESCRIPTOR_FLAG = 1 << 76
"""From sm_80 to sm_89 it is not printed, yet it makes LDGSTS read a descriptor from the register after its offset."""
_SPACING = {"R": 8, "UR": 8, "P": 1, "UP": 1}
_NEAR = {"R": 0, "UR": 4, "P": 0, "UP": 0}
"""nvdisasm does not track UR0 to UR3."""
_FAR = {"R": 128, "UR": 36}
_RANDOM_CHECKS = 4
_CHECKS_A_CAUSE = 24


def learn_roles(forms: Sequence[Form], architecture: Architecture) -> None:
    """Sets each form's `roles`. A hidden descriptor is measured like an operand, and dropped if it is not read."""
    shown = {form: replace(form, fields=(*form.fields, form.descriptor)) if form.descriptor else form for form in forms}
    _learn_all(list(shown.values()), architecture)
    for form, measured in shown.items():
        form.roles = measured.roles
        if form.descriptor and not any(read for read, _ in measured.roles[-1].accesses.values()):
            form.usual &= ~form.descriptor.mask
            form.descriptor, form.roles = None, form.roles[:-1]


def _learn_all(forms: Sequence[Form], architecture: Architecture) -> None:
    """A form that only omits operands of another takes that one's roles."""
    by_opcode: dict[int, list[Form]] = {}
    parents = {}
    for form in sorted(forms, key=lambda form: -len(form.fields)):
        measured = by_opcode.setdefault(form.bits & OPCODE_MASK, [])
        if parent := next((other for other in measured if _contains(other, form)), None):
            parents[form] = parent
        else:
            measured.append(form)
    running = {form: _learn(form) for form in forms if form not in parents}
    answers: dict[Form, list[Effect]] = {}
    while running:
        asked = {}
        for form, measurement in list(running.items()):
            try:
                asked[form] = measurement.send(answers[form]) if form in answers else next(measurement)
            except StopIteration as finished:
                form.roles = finished.value
                del running[form]
        words = [word for own in asked.values() for word in own]
        log.debug("roles: %d probes for %d forms", len(words), len(asked))
        effects = iter(effects_of(words, architecture))
        answers = {form: [next(effects) for _ in own] for form, own in asked.items()}
    for form, parent in parents.items():
        form.roles = tuple(parent.roles[parent.fields.index(field)] for field in form.fields)


def _contains(parent: Form, form: Form) -> bool:
    tables = {group.mask: group.entries for group in parent.groups}
    return (
        all(form.fields.count(field) == parent.fields.count(field) == 1 for field in form.fields)
        and all(group.entries.keys() <= tables.get(group.mask, {}).keys() for group in form.groups)
        and not (parent.mask | sum(tables)) & form.silent
        and parent.holds(example_word(form, random.Random(0)))
    )


def is_measurable(form: Form) -> bool:
    return form.mnemonic not in _INDIRECT and any(field.kind in _TRACKED and field.mask for field in form.fields)


def with_plain_flow(form: Form, word: int) -> int:
    """The word, changed so that the next instruction always follows it."""
    for field in form.fields:
        if field.kind == RELATIVE:
            word = word & ~field.mask | (field.bits(WORD_BYTES) or 0)
    return word & ~GUARD_MASK | _PROBE_GUARD << GUARD_SHIFT if form.mnemonic in _ENDING else word


def _learn(form: Form) -> Measurement[tuple[Role, ...]]:
    """A cause of an operand's width is a group, or a small number, that changes it when nothing else changes."""
    if not is_measurable(form):
        return tuple(Role(0, {0: widths}) for widths in _unmeasured(form))
    chance = random.Random(form.bits)
    base = example_word(form, chance)
    sizing = [
        field.mask for field in form.fields if field.kind == INTEGER and 0 < field.mask.bit_count() <= _SIZING_BITS
    ]
    sizing += [_DESCRIPTOR_FLAG] if form.silent & _DESCRIPTOR_FLAG and form.mnemonic == "LDGSTS" else []
    values = {mask: subsets(mask) for mask in sizing} | {group.mask: list(group.entries) for group in form.groups}
    covers = {mask: [0, mask, *bits_of(mask)] for mask in sizing}
    covers |= {group.mask: _covering(group.entries, base & group.mask) for group in form.groups}
    known: dict[int, Widths] = {}

    def measure(words: Iterable[int]) -> Measurement[None]:
        new = [word for word in dict.fromkeys(words) if word not in known and form.holds(word)]
        known.update(zip(new, (yield from _widths(form, new)), strict=True))

    def drawn(count: int) -> list[int]:
        return [base & ~sum(values) | sum(map(chance.choice, values.values())) for _ in range(count)]

    longest = max(map(len, covers.values()), default=0)
    cycled = [base & ~sum(covers) | sum(own[i % len(own)] for own in covers.values()) for i in range(longest)]
    yield from measure([base, *cycled, *drawn(_RANDOM_CHECKS)])
    if any(widths != known[base] for widths in known.values()):
        yield from measure(base & ~mask | value for mask, own in covers.items() for value in own)
    checked = None
    while True:
        causes = _causes(known, list(values))
        if causes != checked:
            checked, most = causes, max(map(len, causes))
            cases = [_cases(base, {mask: values[mask] for mask in own}) for own in dict.fromkeys(causes)]
            yield from measure(itertools.chain(*cases, drawn(_CHECKS_A_CAUSE * most)))
            continue
        roles = tuple(Role(sum(own), {}) for own in causes)
        firsts: dict[tuple[int, int], int] = {}
        walks = []
        for word, widths in known.items():
            for index, role in enumerate(roles):
                first = firsts.setdefault((index, word & role.mask), word)
                if role.accesses.setdefault(word & role.mask, widths[index]) != widths[index]:
                    walks.append(
                        list(itertools.accumulate(((first ^ word) & mask for mask in values), xor, initial=first))
                    )
        if not walks:
            return roles
        size = len(known)  # Some step between two words that differ, and should not, shows a further cause.
        yield from measure(itertools.chain(*walks[:_RANDOM_CHECKS]))
        if len(known) == size:
            raise RuntimeError(f"nothing explains the operands' widths in {form.mnemonic} {form.layout}")


def _causes(known: dict[int, Widths], masks: Sequence[int]) -> list[tuple[int, ...]]:
    causes: list[set[int]] = [set() for _ in next(iter(known.values()))]
    for mask in masks:
        alike: dict[int, Widths] = {}
        for word, widths in known.items():
            for own, first, second in zip(causes, alike.setdefault(word & ~mask, widths), widths, strict=True):
                if first != second:
                    own.add(mask)
    return [tuple(sorted(own)) for own in causes]


def _cases(base: int, values: dict[int, list[int]]) -> list[int]:
    return [base & ~sum(values) | sum(case) for case in itertools.product(*values.values())]


def _covering(entries: dict[int, str], first: int) -> list[int]:
    """Few values of a group that between them have every mark, each as near the first value as can be."""

    def names(value: int) -> set[str]:
        return set(numbered(mark for mark in entries[value].split() if token_of(mark) not in _NO_WIDTH))

    start = names(first)
    chosen, met = [first], set[str]()
    for value in sorted(entries, key=lambda value: len(names(value) ^ start)):
        if (names(value) ^ start) - met:
            chosen.append(value)
            met |= names(value) ^ start
    return chosen


def _unmeasured(form: Form) -> Widths:
    """Also for convergence barriers, which nvdisasm does not track. BMOV writes its first operand."""
    barrier = (0, 1) if form.mnemonic == "BMOV" and form.layout.startswith("B") else _BARRIER.get(form.mnemonic, (1, 0))
    widths = {"B": barrier, "R": (_PAIR, 0), "UR": (_PAIR, 0), "P": (1, 0), "UP": (1, 0)}
    return [widths.get(field.kind, (0, 0)) for field in form.fields]


def _placed(form: Form, word: int, numbers: dict[int, int]) -> int:
    """The word with those registers in those fields."""
    for index, number in numbers.items():
        field = form.fields[index]
        bits = field.bits(number)
        if bits is not None and not form.forbids(word & ~field.mask | bits):
            word = word & ~field.mask | bits
    return with_plain_flow(form, word)


def _attributed(effect: Effect, field: Field, form: Form, word: int) -> tuple[int, int]:
    """An operand gets the registers from the one that it names up to the one that another operand names."""
    first = field.value(word)
    gaps = [other.value(word) - first for other in form.fields if other.kind == field.kind]
    room = min((gap for gap in gaps if gap > 0), default=max(_FAR.values())) if field.kind in _FAR else 1
    read, written = (sum(1 << step for step in range(room) if (field.kind, first + step) in own) for own in effect)
    return read, written


def _widths(form: Form, words: Sequence[int]) -> Measurement[list[Widths]]:
    """Each operand gets registers of its own. When a wide one runs into the next, each is measured apart."""
    fields = {index: field for index, field in enumerate(form.fields) if field.kind in _TRACKED}
    numbers = {
        index: _NEAR[field.kind]
        + _SPACING[field.kind] * sum(fields[at].kind == field.kind for at in fields if at < index)
        for index, field in fields.items()
    }
    probes = [_placed(form, word, numbers) for word in words]
    results = [_unmeasured(form) for _ in words]
    again = []
    for result, probe, effect in zip(results, probes, (yield probes), strict=True):
        for index, field in fields.items():
            result[index] = _attributed(effect, field, form, probe)
        crowded = {
            field.kind
            for index, field in fields.items()
            if field.kind in _FAR and max(result[index]).bit_length() >= _SPACING[field.kind]
        }
        for index, field in fields.items():
            others = {at: _FAR[field.kind] for at in fields if at != index and fields[at].kind == field.kind in crowded}
            if others:
                again.append((result, index, _placed(form, probe, others | {index: _NEAR[field.kind] + field.offset})))
    if again:
        for (result, index, probe), effect in zip(again, (yield [probe for *_, probe in again]), strict=True):
            result[index] = _attributed(effect, fields[index], form, probe)
    return results
