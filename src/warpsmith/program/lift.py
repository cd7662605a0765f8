"""From a cubin to a Module: each code offset becomes a label or a mark, or else an obstacle to moving the code."""

from collections.abc import Iterable, Iterator
from itertools import count

from warpsmith.binary import Cubin
from warpsmith.binary.elf import SHF_EXECINSTR
from warpsmith.binary.marks import EXIT, IndirectBranch, Mark, read_marks
from warpsmith.binary.relocations import Relocation
from warpsmith.diagnostics import InputError
from warpsmith.isa import WORD_BYTES, instruction_set, words_in
from warpsmith.program import calls
from warpsmith.program.model import (
    ADDRESS,
    BEFORE_CALL,
    JUMP_TABLE,
    RAW_RELOCATION,
    BaseOperand,
    Function,
    Label,
    LabelOperand,
    Module,
    Statement,
    SymbolOperand,
    without_collection,
)
from warpsmith.program.symbols import RELOCATED_BITS, SHOWN_BIT, is_name, subroutines

OPERATION_MASK = 0x1FF
ADDRESSING_OPERATIONS = frozenset({0x143, 0x144, 0x145, 0x147, 0x148, 0x149, 0x14A, 0x14C, 0x14E, 0x150, 0x158, 0x159})
"""The low opcode bits of CALL, BSSY, BRA, WARPSYNC, BRX, JMP, JMX, LEPC, RET, BRXU and JMXU, from Turing on."""

INDIRECT_BRANCHES = frozenset({"BRX", "BRXU"})
ABSOLUTE_JUMPS = frozenset({"JMP", "JMX", "JMXU"})
_NOTABLE = INDIRECT_BRANCHES | ABSOLUTE_JUMPS | {"CALL", "LEPC"}


def lift(cubin: Cubin, functions: Iterable[str] | None = None) -> Module:
    """Lifts the functions named, or all."""
    lifter = Lifter(cubin)
    with without_collection():
        lifted = {name: lifter.function(name) for name in (cubin.code if functions is None else functions)}
    return Module(cubin, lifted, cubin.name)


def code_words(cubin: Cubin, function: str) -> list[int]:
    code = cubin.elf.contents(cubin.code[function])
    if len(code) % WORD_BYTES:
        raise InputError(f"{cubin.name} is damaged: the code of {function} ends inside an instruction")
    return words_in(code)


class Lifter:
    """Lifts a cubin's functions one at a time, and numbers their labels in one series."""

    def __init__(self, cubin: Cubin) -> None:
        self.cubin = cubin
        self.isa = instruction_set(cubin.target.architecture)
        self.label_numbers: Iterator[int] = count()
        symbols = cubin.elf.symbols
        self.entered_from_outside = {
            symbols[row.symbol].section
            for number, tables in cubin.relocations.items()
            if cubin.elf.sections[number].flags & SHF_EXECINSTR
            for rows in tables.values()
            for row in rows
            if row.addend and symbols[row.symbol].section != number
        }
        """The sections into whose middle another function's code points."""

    def function(self, name: str) -> Function:
        return _FunctionLifter(self, name).lift()


class _FunctionLifter:
    def __init__(self, lifter: Lifter, name: str) -> None:
        self._lifter, self._cubin, self._name = lifter, lifter.cubin, name
        self._section = lifter.cubin.code[name]
        words = code_words(lifter.cubin, name)
        self._statements = list(map(Statement, words, lifter.isa.decode_all(words), range(len(words))))
        self._places = range(0, self._section.size + 1, WORD_BYTES)
        self._labels: dict[int, list[str]] = {}
        self._obstacles: list[str] = []

    def lift(self) -> Function:
        for label, symbol in subroutines(self._cubin, self._name).items():
            if symbol.value in self._places:
                self._labels.setdefault(symbol.value, []).append(label)
            else:
                self._obstacles.append(f"the symbol {label} is not at an instruction")
        entries = set(self._labels)
        if self._section.number in self._lifter.entered_from_outside:
            self._obstacles.append("another function holds the address of one of its instructions")
        for relocation in self._cubin.code_relocations(self._name):
            self._relocation(relocation)
        section = self._cubin.constants_section(self._name)
        constants = self._cubin.elf.contents(section) if section else b""
        self._attributes(constants)
        notable = [
            (at, statement)
            for at, statement in enumerate(self._statements)
            if (instruction := statement.instruction) is None or instruction.relative or instruction.opcode in _NOTABLE
        ]
        for at, statement in notable:
            self._control_flow(at, statement)
        if any(statement.opcode in ("CALL", "LEPC") for _, statement in notable):
            self._return_addresses(entries | {0})
        indirect = any(found.instruction and calls.calls_through_pointer(found.instruction) for _, found in notable)
        if indirect and not calls.find_pointers(constants, entries):
            self._obstacles.append("it calls through a pointer, and the table of pointers was not found")
        return Function(self._name, self._body(), tuple(self._obstacles))

    def _body(self) -> list[Label | Statement]:
        body: list[Label | Statement] = []
        done = 0
        for offset in sorted(self._labels):
            body += self._statements[done : offset // WORD_BYTES]
            body += map(Label, self._labels[offset])
            done = offset // WORD_BYTES
        body += self._statements[done:]
        return body

    def _new_label(self) -> str:
        return f".L_x_{next(self._lifter.label_numbers)}"

    def _label(self, offset: int) -> str:
        """As in nvdisasm's text, a symbol is preferred to a made-up label."""
        if offset == 0 and is_name(self._name):
            return self._name
        if offset not in self._labels:
            self._labels[offset] = [self._new_label()]
        return self._labels[offset][0]

    def _relocation(self, relocation: Relocation) -> None:
        at, misaligned = divmod(relocation.offset, WORD_BYTES)
        if misaligned or at >= len(self._statements):
            raise InputError(f"{self._cubin.name} is damaged: a relocation in {self._name} is not at an instruction")
        statement, symbol = self._statements[at], self._cubin.elf.symbols[relocation.symbol]
        inward = symbol.section == self._section.number and relocation.addend != 0
        labelled = inward and symbol.value == 0 and relocation.addend in self._places
        bits = RELOCATED_BITS.get(relocation.type, 0)
        usable = bits and not statement.word & bits and not statement.operand and is_name(symbol.name)
        instruction = self._lifter.isa.decode(statement.word, SHOWN_BIT) if usable else None
        numbers = [number for number in instruction.numbers if number.mask & bits] if instruction else []
        if numbers:
            number = max(numbers, key=lambda number: (number.mask & bits).bit_count())
            addend = self._label(relocation.addend) if labelled else relocation.addend
            statement.instruction = instruction
            statement.operand = SymbolOperand(number.index, relocation.type, relocation.symbol, addend)
        else:
            statement.marks += (Mark(RAW_RELOCATION, relocation[1:]),)
        if (inward and not (labelled and numbers)) or (
            symbol.section == self._section.number and statement.word & bits
        ):
            self._obstacles.append(f"the relocation at {relocation.offset:#x} holds a code offset in an unknown form")

    def _attributes(self, constants: bytes) -> None:
        found = read_marks(self._cubin.function_attributes(self._name), self._section.size)
        self._obstacles += (f"its attribute {kind:#x} is not understood" for kind in sorted(found.unread))
        for offset, mark in found.marks:
            statement = self._statements[offset // WORD_BYTES]
            # Lowering lists every EXIT.
            if mark.name != EXIT or statement.opcode != "EXIT":
                statement.marks += (mark,)
        tables = calls.find_jump_tables(found.branches, constants, self._statements)
        for branch in found.branches:
            self._jump_table(branch, tables.get(branch.offset))

    def _jump_table(self, branch: IndirectBranch, table: int | None) -> None:
        if table is None:
            self._obstacles.append(f"the jump table of the branch at {branch.offset:#x} was not found")
        else:
            mark = Mark(JUMP_TABLE, (table, *map(self._label, branch.targets)))
            self._statements[branch.offset // WORD_BYTES].marks += (mark,)

    def _control_flow(self, at: int, statement: Statement) -> None:
        instruction, offset = statement.instruction, at * WORD_BYTES
        if instruction is None:
            if statement.word & OPERATION_MASK in ADDRESSING_OPERATIONS:
                self._obstacles.append(f"the .inst at {offset:#x} may hold a code offset")
        elif statement.operand:
            return
        elif instruction.relative:
            number = next(number for number in instruction.numbers if number.relative)
            if offset + number.value in self._places:
                statement.operand = LabelOperand(number.index, self._label(offset + number.value))
            else:
                self._obstacles.append(f"the {instruction.opcode} at {offset:#x} leads outside the function")
        elif instruction.opcode in INDIRECT_BRANCHES:
            numbers = instruction.numbers
            if numbers and numbers[-1].value == -offset - WORD_BYTES and statement.mark(JUMP_TABLE):
                statement.operand = BaseOperand(numbers[-1].index)
            else:
                self._obstacles.append(f"the targets of the {instruction.opcode} at {offset:#x} are not known")
        elif instruction.opcode in ABSOLUTE_JUMPS:
            self._obstacles.append(f"the {instruction.opcode} at {offset:#x} takes an absolute address")

    def _return_addresses(self, entries: set[int]) -> None:
        found = calls.ReturnAddressFinder(self._statements, entries, set(self._labels)).find()
        self._obstacles += found.obstacles
        anchors = {at * WORD_BYTES: self._new_label() for at in sorted(found.anchors)}
        for offset, label in anchors.items():
            self._statements[offset // WORD_BYTES].marks += (Mark(ADDRESS, (label,)),)
        for at in found.adjacent:
            self._statements[at].marks += (Mark(BEFORE_CALL),)
        for at, offset in sorted(found.offsets.items()):
            statement = self._statements[at]
            if statement.instruction:
                label = anchors[offset] if offset in anchors and offset < at * WORD_BYTES else self._label(offset)
                statement.operand = LabelOperand(statement.instruction.numbers[0].index, label)
