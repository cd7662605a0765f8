"""Prints a Module: as `.sass`, which is nvdisasm's text, or as `.cuasm`, which also shows what that text hides."""

import re
from collections.abc import Iterator, Mapping

from warpsmith.binary.cubin import CODE_PREFIX
from warpsmith.binary.marks import Mark
from warpsmith.diagnostics import InputError
from warpsmith.isa import WORD_BYTES, Instruction, format_control, instruction_set
from warpsmith.program.model import BaseOperand, Function, Label, LabelOperand, Module, Statement, SymbolOperand
from warpsmith.program.symbols import CONSTANT_FIELDS, HALVES, SymbolNames

RELOCATION = "RELOCATION"
"""Beside an operand that is a symbol: the relocation's type and, if the name is not enough, the symbol's number."""
RAW_WORD = ".inst"
GUARD_WIDTH = 5
NO_CONTROL = " " * len("[B------:R-:W-:-:S00]")

Comments = Mapping[str, Mapping[int, str]]
"""By function, then by origin: the comment that goes in front of that instruction."""

_BANK = re.compile(r"c\[0x\w+\]\[(?:RZ\+)?(?=[^]]*`)")


def base_expression(function: str) -> str:
    return f"`((({CODE_PREFIX}{function} - .) - {WORD_BYTES:#x}))"


def format_mark(mark: Mark) -> str:
    values = ", ".join(value if isinstance(value, str) else hex(value) for value in mark.values)
    return f'(*"{mark.name} {values}"*)' if values else f'(*"{mark.name}"*)'


def _aligned(text: str) -> str:
    guard, _, rest = text.partition(" ") if text.startswith("@") else ("", "", text)
    return f"{guard:>{GUARD_WIDTH}} {rest}"


class Printer:
    def __init__(self, module: Module, comments: Comments) -> None:
        self._module, self._comments = module, comments
        self._isa = instruction_set(module.base.target.architecture)
        self._names = SymbolNames(module.base)
        self._plain: dict[int, tuple[str, str, str]] = {}
        """For each word that reads the same anywhere: its control code, and its text in `.sass` and in `.cuasm`."""

    def functions(self) -> Iterator[tuple[str, str]]:
        """Each function's text in `.sass` and in `.cuasm`."""
        for function in self._module.functions.values():
            if not function.name.isprintable() or re.search(r"[\s/]|^$", function.name):
                raise InputError(f"{self._module.source} is damaged: a function is named {function.name[:80]!r}")
            yield self._function(function)

    def _function(self, function: Function) -> tuple[str, str]:
        head = f"\n{CODE_PREFIX}{function.name}:\n"
        head += "".join(f"// Code cannot move in this function: {obstacle}.\n" for obstacle in function.obstacles)
        readable, editable = [head], [head]
        labels, comments, plain = function.label_offsets(), self._comments.get(function.name, {}), self._plain
        offset = 0
        for item in function.body:
            if isinstance(item, Label):
                readable.append(f"{item.name}:\n")
                editable.append(f"{item.name}:\n")
                continue
            if comments and item.origin is not None and item.origin in comments:
                readable.append(comments[item.origin])
                editable.append(comments[item.origin])
            parts = None if item.operand or item.marks else plain.get(item.word)
            control, sass, cuasm = parts or self._parts(item, offset, function, labels)
            line = f"  {control}  /*{offset:04x}*/ {sass} ;\n"
            readable.append(line)
            editable.append(line if cuasm is sass else f"  {control}  /*{offset:04x}*/ {cuasm} ;\n")
            offset += WORD_BYTES
        return "".join(readable), "".join(editable)

    def _parts(
        self, statement: Statement, offset: int, function: Function, labels: dict[str, int]
    ) -> tuple[str, str, str]:
        instruction, marks = statement.instruction, statement.marks
        if instruction is None:
            control, hidden = NO_CONTROL, ""
            sass = cuasm = _aligned(f"{RAW_WORD} {statement.word:#034x}")
        else:
            control, hidden = format_control(statement.word), instruction.hidden
            if statement.operand:
                sass, cuasm = map(_aligned, self._with_operand(statement, instruction, offset, function, labels))
                marks = (*self._relocation_marks(statement), *marks)
            else:
                sass = cuasm = _aligned(instruction.text(offset))
        if marks:
            sass, cuasm = (
                " ".join([sass, *map(format_mark, statement.marks)]),
                " ".join([cuasm, *map(format_mark, marks)]),
            )
        parts = control, sass, cuasm + hidden if hidden else cuasm
        if not (marks or statement.operand or (instruction and instruction.relative)):
            self._plain[statement.word] = parts
        return parts

    def _with_operand(
        self, statement: Statement, instruction: Instruction, offset: int, function: Function, labels: dict[str, int]
    ) -> tuple[str, str]:
        operand = statement.operand
        if isinstance(operand, LabelOperand):
            expression = f"`({operand.label})"
            shown = expression if instruction.relative else hex(labels[operand.label])
        elif isinstance(operand, BaseOperand):
            expression = base_expression(function.name)
            shown = expression if self._module.base.is_relocatable else hex(-offset - WORD_BYTES)
        else:
            assert operand is not None
            text = instruction.text(offset, {operand.number: self._symbol_expression(operand)})
            return _BANK.sub("c[", text) if operand.relocation in CONSTANT_FIELDS else text, text
        text = instruction.text(offset, {operand.number: expression})
        return text.replace(expression, shown), text

    def _symbol_expression(self, operand: SymbolOperand) -> str:
        name = self._names.symbols[operand.symbol].name
        if operand.addend:
            name = f"({name} + {operand.addend + '@srel' if isinstance(operand.addend, str) else hex(operand.addend)})"
        return f"{HALVES.get(operand.relocation, '`')}({name})"

    def _relocation_marks(self, statement: Statement) -> list[Mark]:
        operand = statement.operand
        if not isinstance(operand, SymbolOperand):
            return []
        if self._names.symbols[operand.symbol].name not in self._names.unique:
            return [Mark(RELOCATION, (operand.relocation, operand.symbol))]
        return [] if operand.relocation in HALVES else [Mark(RELOCATION, (operand.relocation,))]
