"""From seed words to forms. A legal word that no form explains becomes one, and its probes are further seeds."""

import logging
import random
from collections import Counter, deque
from collections.abc import Sequence

from tools.learn.limits import learn_control, learn_limits, reads_as
from tools.learn.modifiers import learn_modifiers
from tools.learn.operands import PROBED, learn_fields
from tools.learn.oracle import Inquiry, Reading, read
from tools.learn.subject import Subject
from warpsmith.isa.control import PLAIN_CONTROL
from warpsmith.isa.forms import Form, decoding_rank
from warpsmith.isa.words import OPCODE_MASK, UNGUARDED
from warpsmith.targets import Architecture

log = logging.getLogger(__name__)

_EXPLORED_FORMS = 6
"""For one opcode and layout. Compiled code is exempt: each of its words gets a form."""
_GRAPHICS = frozenset(("AL2P", "ALD", "AST", "CSMTEST", "IPA", "ISBERD", "ISBEWR", "LDTRAM", "OUT", "PIXLD"))
"""These serve shader stages, which a kernel does not have. Names such as __HIR0X1E0 are placeholders."""
_WAITING_SEEDS = 64
_WORDS_A_ROUND = 500_000

Family = tuple[int, str, str]


def probe_word(word: int) -> int:
    """The word with no guard and a plain control code."""
    return word & PROBED | UNGUARDED | PLAIN_CONTROL


class Explorer:
    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.forms: dict[int, list[Form]] = {}
        """By opcode, in the order that decoding tries them."""
        self.probes = 0
        self._seeds: dict[Family, deque[tuple[int, Reading, bool]]] = {}
        self._attempts: Counter[Family] = Counter()
        self._groupings: dict[int, list[frozenset[int]]] = {}

    def form_of(self, word: int) -> Form | None:
        return next((form for form in self.forms.get(word & OPCODE_MASK, ()) if form.holds(word)), None)

    def explains(self, word: int, reading: Reading) -> bool:
        form = self.form_of(word)
        return form is not None and reads_as(form, word, reading)

    def explore(self, compiled: Sequence[int], invented: Sequence[int] = ()) -> None:
        """Learns the forms of these words, and all that can be reached from them."""
        self._attempts.clear()
        words = [probe_word(word) for word in (*compiled, *invented)]
        for index, (word, reading) in enumerate(zip(words, read(words, self.architecture), strict=True)):
            if reading:
                self.offer(word, reading, index < len(compiled))
        running: dict[Family, tuple[Inquiry[None], list[int]]] = {}
        while running or self._seeds:
            for family in [family for family in self._seeds if family not in running]:
                self._advance(running, family, self._learn_family(family), None)
            batch, size = [], 0
            for family, (_, asked) in running.items():
                if size < _WORDS_A_ROUND:
                    batch.append(family)
                    size += len(asked)
            readings = iter(read([word for family in batch for word in running[family][1]], self.architecture))
            self.probes += size
            for family in batch:
                inquiry, asked = running.pop(family)
                self._advance(running, family, inquiry, [next(readings) for _ in asked])
            log.debug("%d probes, %d forms, %d under way", self.probes, len(self.all_forms()), len(running))

    def all_forms(self) -> list[Form]:
        return [form for _, forms in sorted(self.forms.items()) for form in forms]

    @staticmethod
    def _advance(
        running: dict[Family, tuple[Inquiry[None], list[int]]],
        family: Family,
        inquiry: Inquiry[None],
        answer: list[Reading | None] | None,
    ) -> None:
        try:
            running[family] = inquiry, next(inquiry) if answer is None else inquiry.send(answer)
        except StopIteration:
            return

    def offer(self, word: int, reading: Reading, compiled: bool = False) -> None:
        family = word & OPCODE_MASK, reading.shape.mnemonic, reading.shape.layout
        if not compiled and (reading.shape.mnemonic in _GRAPHICS or reading.shape.mnemonic.startswith("__")):
            return
        if compiled or (
            self._attempts[family] < _EXPLORED_FORMS
            and len(self._seeds.get(family, ())) < _WAITING_SEEDS
            and not self.explains(word, reading)
        ):
            self._seeds.setdefault(family, deque()).append((word, reading, compiled))

    def _learn_family(self, family: Family) -> Inquiry[None]:
        """One seed at a time, since the form of one usually explains the rest."""
        seeds = self._seeds[family]
        while seeds:
            word, reading, compiled = seeds.popleft()
            # Moving the operands to plain values can lead out of a seed's form. Then it is learned as it stands.
            for move in (True, False):
                if (compiled or self._attempts[family] < _EXPLORED_FORMS) and not self.explains(word, reading):
                    self._attempts[family] += not compiled
                    form = yield from self._learn_form(word, reading, move)
                    if form and form.holds(word) and reads_as(form, word, reading):
                        forms = self.forms.setdefault(word & OPCODE_MASK, [])
                        forms.append(form)
                        forms.sort(key=decoding_rank)
                    elif not move:
                        self._attempts[family] += _EXPLORED_FORMS // 2
        del self._seeds[family]

    def _learn_form(self, word: int, reading: Reading, move: bool) -> Inquiry[Form | None]:
        subject = Subject(word, reading.shape, reading.atoms, self.offer, random.Random(word))
        fields = yield from learn_fields(subject, move=move)
        free, opcode = PROBED, word & OPCODE_MASK
        for field in fields:
            free &= ~field.mask
        modifiers = yield from learn_modifiers(subject, free, self._groupings.setdefault(opcode, []))
        fixed = free & ~modifiers.silent & ~sum(group.mask for group in modifiers.groups)
        form = Form(
            subject.shape.mnemonic, subject.shape.layout, fixed, subject.word & fixed, fields,
            modifiers.groups, modifiers.constant, modifiers.order, silent=modifiers.silent,
        )  # fmt: skip
        limited = yield from learn_limits(subject, (yield from learn_control(subject, form)))
        if limited is None:
            log.debug("no %s form fits %#x: its limits do not close", form.mnemonic, subject.word)
        return limited
