"""Where several words have one text, finding the one that the compiler writes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tools.learn.corpus import Census
from warpsmith.isa.fields import Field
from warpsmith.isa.forms import Form, Group
from warpsmith.isa.words import OPCODE_MASK, REUSE_MASK

_DESCRIPTOR = "desc[ UR ] "
_FIRST_UNIFORM_REGISTER = 4
"""ptxas allocates from UR4, so that is the descriptor of a small kernel."""


def with_habits(forms: Sequence[Form], census: Census) -> list[Form]:
    """The forms with their usual bits, in the order of preference for encoding."""
    by_mnemonic: dict[str, list[Form]] = {}
    for form in forms:
        by_mnemonic.setdefault(form.mnemonic, []).append(form)
    return [form for _, siblings in sorted(by_mnemonic.items()) for form in _settled(siblings, census)]


def _settled(siblings: Sequence[Form], census: Census) -> list[Form]:
    counts: Counter[tuple[int, int]] = Counter()
    for form in siblings:
        for word, count in census.variants.get(form, {}).items():
            counts.update({(group.mask, word & group.mask): count for group in form.groups})
    settled = [
        _with_usual(
            replace(
                form,
                groups=tuple(_favourites_first(group, counts) for group in form.groups),
                descriptor=_hidden_descriptor(form, siblings),
            ),
            census.variants.get(form, {}),
        )
        for form in siblings
    ]
    compiled = [form for form in settled if form.seen]
    for form in settled:
        if compiled and not form.seen:
            nearest = min(compiled, key=lambda other: (_distance(form, other), -other.seen))
            form.usual = nearest.usual & form.silent & ~nearest.field_mask & ~form.field_mask | _first_descriptor(form)

    def preference(form: Form) -> tuple[int, ...]:
        distance = min((_distance(form, other) for other in compiled), default=0)
        # `IADD3 R0, P0, ...` names either carry, with the other omitted. The first, in the lower bits, is meant.
        return bool(form.bits & REUSE_MASK), -form.seen, distance, -form.field_mask.bit_count(), form.field_mask

    return sorted(settled, key=preference)


def _favourites_first(group: Group, counts: Counter[tuple[int, int]]) -> Group:
    if len(set(group.entries.values())) == len(group.entries):
        return group
    return Group(group.mask, dict(sorted(group.entries.items(), key=lambda entry: -counts[group.mask, entry[0]])))


def _with_usual(form: Form, words: dict[int, int]) -> Form:
    if not words:
        return form
    # Silent reuse flags group instructions for the scheduler in hand-written kernels. They are nobody's habit.
    descriptor = form.descriptor.mask if form.descriptor else 0
    silent, chosen = form.silent & ~descriptor & ~REUSE_MASK, sum(group.mask for group in form.groups)
    overall: Counter[int] = Counter()
    by_choice: dict[int, Counter[int]] = {}
    for word, count in words.items():
        overall[word & silent] += count
        by_choice.setdefault(word & chosen, Counter())[word & silent] += count
    form.seen, form.usual = overall.total(), overall.most_common(1)[0][0] | _first_descriptor(form)
    habits = {choice: own.most_common(1)[0][0] | form.usual & descriptor for choice, own in by_choice.items()}
    form.exceptions = {choice: silent for choice, silent in habits.items() if silent != form.usual}
    return form


def _first_descriptor(form: Form) -> int:
    return (form.descriptor.bits(_FIRST_UNIFORM_REGISTER) or 0) if form.descriptor else 0


def _distance(first: Form, second: Form) -> int:
    """Two forms are near when they have the same opcode, their fields in the same places, and the same fixed bits."""
    both = first.mask & second.mask
    fields = first.field_mask ^ second.field_mask
    return ((first.bits ^ second.bits) & both).bit_count() + fields.bit_count()


def _hidden_descriptor(form: Form, siblings: Sequence[Form]) -> Field | None:
    """From sm_80 to sm_89, one more bit makes nvdisasm show the descriptor register, in bits that are silent here."""
    for other in siblings:
        before, found, after = other.layout.partition(_DESCRIPTOR)
        if found and before + after == form.layout and not (other.bits ^ form.bits) & OPCODE_MASK:
            field = other.fields[sum(token in ("R", "UR", "P", "UP", "#") for token in before.split())]
            apart = (other.bits ^ form.bits) & other.mask & form.mask
            if field.mask and not field.mask & ~form.silent and apart.bit_count() == 1:
                return field
    return None
