"""For text that no form has: what is wrong with it, and the nearest valid forms."""

import difflib
from collections import Counter
from collections.abc import Sequence

from warpsmith.isa.errors import EncodingError
from warpsmith.isa.fields import RELATIVE
from warpsmith.isa.floats import FLOAT_FORMATS
from warpsmith.isa.forms import Form
from warpsmith.isa.syntax import ATOM, Shape, position_of, template, token_of
from warpsmith.isa.table import Table

_SHOWN = 4
_LISTED_MODIFIERS = 40


def no_such_form(table: Table, architecture: str, shape: Shape, text: str) -> EncodingError:
    start = text.upper().find(shape.mnemonic, text.find(" ", text.find("@")) + 1 if "@" in text else 0)
    forms = table.forms(shape.mnemonic)
    if not forms:
        near = difflib.get_close_matches(shape.mnemonic, table.mnemonics, _SHOWN)
        names = (f"The nearest are {', '.join(near)}.",) if near else ()
        return EncodingError(f"{architecture} has no instruction {shape.mnemonic}", max(start, 0), names)
    fitting = [form for form in forms if form.layout == shape.layout]
    if not fitting:
        nearest = sorted(forms, key=lambda form: (-_likeness(form, shape), -form.seen))
        lines = [_nearest_text(form, shape, _placeholders(form)) for form in nearest[: 4 * _SHOWN]]
        operands = text.find(" ", start) + 1 if " " in text[start:].strip() else start
        return EncodingError(f"{shape.mnemonic} has no form with these operands", max(operands, 0), _nearest(lines))
    atoms = ATOM.findall(text)[bool(shape.guard) :]
    hints = _nearest([_nearest_text(form, shape, atoms) for form in fitting])
    known = {mark.upper(): mark for form in fitting for mark in _vocabulary(form)}
    for mark in shape.marks:
        if mark.upper() not in known:
            return _unknown_mark(shape, text, mark, list(known.values()), hints)
    return EncodingError(
        f"{shape.mnemonic} does not take these modifiers together, or in this order", max(start, 0), hints
    )


def _vocabulary(form: Form) -> list[str]:
    return [*form.marks.split(), *(mark for group in form.groups for mark in group.vocabulary)]


def _unknown_mark(shape: Shape, text: str, mark: str, known: Sequence[str], hints: tuple[str, ...]) -> EncodingError:
    token, position = token_of(mark), position_of(mark)
    choices = [token_of(other) for other in known if position_of(other) == position]
    if len(choices) > _LISTED_MODIFIERS:
        choices = difflib.get_close_matches(token, choices, 2 * _SHOWN, 0)
    commas = shape.layout.split()[: max(position - 1, 0)].count(",")
    operand = sum(len(part) + 1 for part in text.split(",")[:commas])
    where = "" if position == 0 else f" on operand {commas + 1}"
    return EncodingError(
        f"{shape.mnemonic} does not take {token}{where} with these operands",
        max(text.find(token, operand), 0),
        (*hints, f"Valid there: {' '.join(choices)}") if choices else hints,
    )


def _nearest(lines: Sequence[str]) -> tuple[str, ...]:
    return ("The nearest valid forms:", *(f"  {line}" for line in list(dict.fromkeys(lines))[:_SHOWN]))


def _likeness(form: Form, shape: Shape) -> float:
    ours, theirs = (layout.split(" , ") for layout in (form.layout, shape.layout))
    modifiers = {mark.upper() for mark in shape.marks if position_of(mark) == 0}
    lacking = modifiers - {mark.upper() for mark in _vocabulary(form)}
    alike = difflib.SequenceMatcher(None, ours, theirs).ratio()
    return alike - 0.3 * abs(len(ours) - len(theirs)) - 0.5 * len(lacking) + 0.2 * bool(form.seen)


def _placeholders(form: Form) -> list[str]:
    names = {RELATIVE: "label", **dict.fromkeys(FLOAT_FORMATS, "float")}
    return [
        field.text(field.offset) if not field.mask else f"<{names.get(field.kind, field.kind)}>"
        for field in form.fields
    ]


def _nearest_text(form: Form, shape: Shape, atoms: Sequence[str]) -> str:
    """The form with as many of the wanted marks as it can have."""
    same = form.layout == shape.layout
    wanted = Counter(mark.upper() for mark in shape.marks if same or position_of(mark) == 0)

    def distance(entry: str) -> int:
        own = Counter(entry.upper().split())
        return (own - wanted).total() - 2 * (own & wanted).total()

    word = form.bits
    for group in form.groups:
        word |= min(group.entries, key=lambda value: distance(group.entries[value]))
    return template(form.mnemonic, form.layout, form.marks_of(word)) % tuple(atoms)
