"""A last pass over the finished forms: each value of each modifier, with unlike operands and with scoreboards.

Modifiers are learned with the same register in every field and a plain control code. That hides a modifier which moves
an operand to other bits, or which may not signal a scoreboard when the form's other modifiers may.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tools.learn.examples import example_word
from tools.learn.limits import omits_defaults, reads_as
from tools.learn.oracle import Reading, read
from warpsmith.isa.control import NO_SCOREBOARD, READ_SHIFT, WRITE_SHIFT
from warpsmith.isa.forms import Form
from warpsmith.targets import Architecture

_TRIES = 6
_FEW = 48


def audited(forms: Sequence[Form], architecture: Architecture) -> list[Form]:
    chance = random.Random(0)
    tries = [(form, example_word(form, chance)) for form in forms for _ in range(_TRIES)]
    bases: dict[Form, int] = {}
    for (form, word), reading in zip(tries, read([word for _, word in tries], architecture), strict=True):
        if reads_as(form, word, reading):
            bases.setdefault(form, word)
    words = [
        bases[form] & ~mask & ~scoreboards | value
        for form in bases
        for mask, value in _cases(form)
        for scoreboards in (0, *_scoreboards(form))
    ]
    readings = iter(read(words, architecture))
    result = []
    for form in forms:
        if form in bases:
            result += _corrected(form, bases[form], readings)
        elif form.seen or not form.field_mask:
            result.append(form)
    return result


def _scoreboards(form: Form) -> list[int]:
    """Clearing these bits makes a word signal scoreboard 0."""
    allowed = (form.signals_read, READ_SHIFT), (form.signals_write, WRITE_SHIFT)
    return [NO_SCOREBOARD << shift for may, shift in allowed if may]


def _cases(form: Form) -> list[tuple[int, int]]:
    """As masks and values: every combination of modifiers if there are few, else each value by itself."""
    if math.prod(len(group.entries) for group in form.groups) > _FEW:
        return [(group.mask, value) for group in form.groups for value in group.entries]
    mask = sum(group.mask for group in form.groups)
    return [(mask, sum(values)) for values in itertools.product(*(group.entries for group in form.groups))]


def _corrected(form: Form, base: int, readings: Iterator[Reading | None]) -> list[Form]:
    """The form without its wrong cases. Those that refuse a scoreboard fall through to a copy that has none of it."""
    wrong, quiet = [], []
    may_read, may_write = form.signals_read, form.signals_write
    for mask, value in _cases(form):
        word, plain = base & ~mask | value, next(readings)
        reads, writes = (not may or next(readings) is not None for may in (form.signals_read, form.signals_write))
        if not form.holds(word):
            continue
        if not (plain and (reads_as(form, word, plain) or omits_defaults(form, word, plain))):
            wrong.append((mask, value))
        elif not (reads and writes):
            quiet.append((mask, value))
            may_read, may_write = may_read and reads, may_write and writes
    form = replace(form, forbidden=(*form.forbidden, *wrong))
    if not quiet:
        return [form]
    copy = replace(form, signals_read=may_read, signals_write=may_write)
    return [replace(form, forbidden=(*form.forbidden, *quiet)), copy]
