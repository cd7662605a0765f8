"""Prints a Module: as `.sass`, which is nvdisasm's text, or as `.cuasm`, which also shows what that text hides."""

import re
from collections.abc import Iterator, Mapping

from warpsmith.binary.cubin import CODE_PREFIX
from warpsmith.binary.marks import Mark
from warpsmith.diagnostics import InputError
from warpsmith.isa import CONTROL_MASK, WORD_BYTES, Instruction, format_control
from warpsmith.isa.memo import Memo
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


def _ending(text: str) -> str:
    """The line after its offset, with the mnemonics in one column."""
    indent = GUARD_WIDTH - text.index(" ") if text[0] == "@" else GUARD_WIDTH + 1
    return f"*/ {' ' * indent}{text} ;\n"


_STARTS: Memo[int, str] = Memo(lambda control: f"  {format_control(control)}  /*")


class Printer:
    def __init__(self, module: Module, comments: Comments) -> None:
        self._module, self._comments = module, comments
        self._names = SymbolNames(module.base)
        self._plain: dict[int, tuple[str, str, str]] = {}
        """The parts of each word that reads the same anywhere."""
        self._offsets: list[str] = []

    def functions(self) -> Iterator[tuple[str, str]]:
        """Each function's text in `.sass` and in `.cuasm`."""
        for function in self._module.functions.values():
            if not function.name.isprintable() or re.search(r"[\s/]|^$", function.name):
                raise InputError(f"{self._module.source} is damaged: a function is named {function.name[:80]!r}")
            yield self._function(function)

    def _function(self, function: Function) -> tuple[str, str]:
        head = f"\n{CODE_PREFIX}{function.name}:\n"
        head += "".join(f"// Code cannot move in this function: {obstacle}.\n" for obstacle in function.obstacles)
        readable: list[str] = [head]
        differing: dict[int, str] = {}
        labels, comments, plain = function.label_offsets(), self._comments.get(function.name, {}), self._plain
        offsets, at = self._offsets, 0
        offsets += (f"{index * WORD_BYTES:04x}" for index in range(len(offsets), len(function.body)))
        for item in function.body:
            if type(item) is Label:
                readable.append(f"{item.name}:\n")
                continue
            if comments and item.origin is not None and item.origin in comments:
                readable.append(comments[item.origin])
            parts = None if item.operand or item.marks else plain.get(item.word)
            start, sass, cuasm = parts or self._parts(item, at * WORD_BYTES, function, labels)
            readable += start, offsets[at], sass
            if cuasm:
                differing[len(readable) - 1] = cuasm
            at += 1
        text = "".join(readable)
        for index, cuasm in differing.items():
            readable[index] = cuasm
        return text, "".join(readable) if differing else text

    def _parts(
        self, statement: Statement, offset: int, function: Function, labels: dict[str, int]
    ) -> tuple[str, str, str]:
        """The line before its offset, and after it; then that in `.cuasm`, if it differs."""
        instruction, marks = statement.instruction, statement.marks
        if instruction is None:
            start, hidden = f"  {NO_CONTROL}  /*", ""
            sass = cuasm = f"{RAW_WORD} {statement.word:#034x}"
        else:
            start, hidden = _STARTS[statement.word & CONTROL_MASK], instruction.hidden
            if statement.operand:
                sass, cuasm = self._with_operand(statement, instruction, offset, function, labels)
                marks = (*self._relocation_marks(statement), *marks)
            else:
                sass = cuasm = instruction.text(offset)
        if marks:
            sass = " ".join([sass, *map(format_mark, statement.marks)])
            cuasm = " ".join([cuasm, *map(format_mark, marks)])
        parts = start, _ending(sass), _ending(cuasm + hidden) if hidden or cuasm != sass else ""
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
