"""Where a form ends: operand values that it cannot hold, and the guards and control codes that it takes."""

from collections.abc import Iterator
from dataclasses import replace

from tools.learn.oracle import Inquiry, Reading, together
from tools.learn.subject import Subject, culprits, subsets
from warpsmith.isa.control import NO_SCOREBOARD, READ_SHIFT, STALL_SHIFT, WRITE_SHIFT
from warpsmith.isa.fields import RELATIVE, Field
from warpsmith.isa.forms import PACES, REUSE_VALUES, Form
from warpsmith.isa.words import GUARD_MASK, GUARD_NEGATED, GUARD_SHIFT, REUSE_MASK, REUSE_SHIFT

_ENUMERATED_BITS = 5
_SAMPLES = 48
_ROUNDS = 5
_SHRUNK_AT_ONCE = 8


def reads_as(form: Form, word: int, reading: Reading | None) -> bool:
    """Whether nvdisasm's text for a word that the form holds is the form's own."""
    return (
        reading is not None
        and (reading.shape.mnemonic, reading.shape.layout) == (form.mnemonic, form.layout)
        and reading.atoms == _atoms(form, word, reading.address)
        and list(reading.shape.marks) == form.marks_of(word)
    )


def _atoms(form: Form, word: int, address: int) -> list[str]:
    return [each.text(each.value(word) + (address if each.kind == RELATIVE else 0)) for each in form.fields]


def omits_defaults(form: Form, word: int, reading: Reading) -> bool:
    """nvdisasm leaves out some operands at their default, as in `[R2+0x0]`. The longer text means the same bits."""
    ours = iter(_atoms(form, word, reading.address))
    return (
        reading.shape.mnemonic == form.mnemonic
        and len(reading.atoms) < len(form.fields)
        and all(atom in ours for atom in reading.atoms)
    )


def _edge_values(field: Field) -> list[int]:
    """As bits of the word: every value of a small field, and the likely special ones of a large one."""
    if field.mask.bit_count() <= _ENUMERATED_BITS:
        return subsets(field.mask)
    named = (field.bits(value) for value in (0, 1, field.zero))
    return list(dict.fromkeys([0, field.mask, *(bits for bits in named if bits is not None)]))


def learn_limits(subject: Subject, form: Form) -> Inquiry[Form | None]:
    """Adds the combinations that nvdisasm reads otherwise. `None` if they do not come to an end."""
    chance = subject.chance
    edges = {field.mask: _edge_values(field) for field in form.fields if field.mask}

    def fails(changes: list[int]) -> Inquiry[list[bool]]:
        words = [subject.word ^ change for change in changes]
        failed = []
        for word, reading in zip(words, (yield words), strict=True):
            held = form.holds(word)
            right = held and reads_as(form, word, reading)
            if reading and not right:
                subject.offer(word, reading)
            failed.append(held and not right and not (reading and omits_defaults(form, word, reading)))
        return failed

    def sample() -> int:
        word = subject.word
        for mask, values in edges.items():
            word = word & ~mask | (chance.choice(values) if chance.random() < 0.3 else chance.getrandbits(128) & mask)
        for group in form.groups:
            word = word & ~group.mask | chance.choice(list(group.entries))
        return word ^ subject.word

    def zeros() -> Iterator[int]:
        """RZ in each field with each modifier: `[RZ.U32+UR4]` is legal, and `[RZ.64+UR4]` is not."""
        tables = [list(group.entries) for group in form.groups]
        for turn in range(min(max(map(len, tables), default=0), _SAMPLES)):
            chosen = sum(table[turn % len(table)] for table in tables)
            for field in form.fields:
                if field.kind in ("R", "UR") and field.zero >= 0:
                    mask = field.mask | sum(group.mask for group in form.groups)
                    yield subject.word & mask ^ (chosen | (field.bits(field.zero) or 0))

    masks = [*edges, *(group.mask for group in form.groups)]
    singles = [(mask, value) for mask, values in edges.items() for value in values]
    failed = yield from fails([subject.word & mask ^ value for mask, value in singles])
    form.forbidden = tuple(single for single, wrong in zip(singles, failed, strict=True) if wrong)
    for _ in range(_ROUNDS):
        changes = [*zeros(), *(sample() for _ in range(_SAMPLES if edges else 0))]
        wrong = [change for change, bad in zip(changes, (yield from fails(changes)), strict=True) if bad]
        if not wrong:
            return form
        pieces = [[change & mask for mask in masks if change & mask] for change in wrong[:_SHRUNK_AT_ONCE]]
        for found in (yield from together(culprits(own, fails) for own in pieces)):
            mask = sum(mask for mask in masks if mask & sum(found))
            form.forbidden += ((mask, (subject.word ^ sum(found)) & mask),)
        form.forbidden = tuple(dict.fromkeys(form.forbidden))
    return None


def learn_control(subject: Subject, form: Form) -> Inquiry[Form]:
    """Adds the guard's register file, the legal stalls, and the scoreboards that the form may signal."""
    bare = subject.word & ~REUSE_MASK & ~(PACES - 1 << STALL_SHIFT)
    readings = yield [
        *(bare | pace << STALL_SHIFT for pace in range(PACES)),
        *(bare | stall << STALL_SHIFT | flags << REUSE_SHIFT for stall in (1, 0) for flags in range(REUSE_VALUES)),
        *(subject.word & ~(NO_SCOREBOARD << shift) for shift in (READ_SHIFT, WRITE_SHIFT)),
        subject.word & ~GUARD_MASK | GUARD_NEGATED | 1 << GUARD_SHIFT,
    ]
    *tried, signals_read, signals_write, guarded = readings
    legal = sum(1 << index for index, reading in enumerate(tried) if reading)
    shown = guarded is not None and guarded.shape.negated and guarded.atoms[0] == f"{guarded.shape.guard}1"
    return replace(
        form,
        guard=guarded.shape.guard if guarded and shown else "",
        paces=legal & (1 << PACES) - 1,
        flags_with_yield=legal >> PACES,
        signals_read=signals_read is not None,
        signals_write=signals_write is not None,
    )
