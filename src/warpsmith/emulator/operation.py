"""An instruction ready to run, and the register of functions that say what each opcode does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from warpsmith.isa import Instruction, Register
from warpsmith.isa.operands import Operand, operands_of
from warpsmith.isa.registers import PREDICATES
from warpsmith.isa.words import GUARD_NEGATED, GUARD_SHIFT

if TYPE_CHECKING:
    from warpsmith.emulator.threads import Threads

Execute = Callable[["Threads", "Operation"], None]
Refuse = Callable[["Operation"], str | None]

REGISTER_SLOTS = {"R": 0, "UR": 256, "P": 512, "UP": 520}
"""Where each file starts when all registers are numbered in one series."""
SLOTS = 528


@dataclass(frozen=True, slots=True)
class Semantics:
    execute: Execute
    modifiers: frozenset[str]
    suffixes: frozenset[str]
    refuse: Refuse | None
    redirects: bool


SEMANTICS: dict[str, Semantics] = {}


def executes(
    *opcodes: str, modifiers: str = "", suffixes: str = "", refuse: Refuse | None = None, redirects: bool = False
) -> Callable[[Execute], Execute]:
    """Registers what some opcodes do. An instruction with a modifier or an operand suffix not listed here is refused.

    `refuse` names anything else that the function cannot do. `redirects` marks control flow: the function sends
    every enabled lane on, with `Threads.jump`, or leaves it to wait or end.
    """

    def register(execute: Execute) -> Execute:
        semantics = Semantics(execute, frozenset(modifiers.split()), frozenset(suffixes.split()), refuse, redirects)
        for opcode in opcodes:
            assert opcode not in SEMANTICS, f"{opcode} is registered twice"
            SEMANTICS[opcode] = semantics
        return execute

    return register


class Operation:
    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction
        self.opcode = instruction.opcode
        self.modifiers = instruction.modifiers
        self._modifiers = frozenset(self.modifiers)
        self.operands = operands_of(instruction)
        self.results = tuple(operand for operand in self.operands if operand.is_result)
        """In the order of the text. One that nvdisasm omits, such as an unused carry, is not here."""
        self.sources = tuple(operand for operand in self.operands if not operand.is_result)
        self.semantics = SEMANTICS.get(self.opcode)
        self.redirects = bool(self.semantics and self.semantics.redirects)
        self.guard_file = instruction.variant.form.guard if instruction.guard else ""
        self.guard = instruction.word >> GUARD_SHIFT & PREDICATES
        self.guard_negated = bool(instruction.word & GUARD_NEGATED)
        self.read_slots, self.written_slots = _slots(instruction.reads), _slots(instruction.writes)
        self.reads, self.writes = (sum(1 << slot for slot in own) for own in (self.read_slots, self.written_slots))
        self.guard_slot = REGISTER_SLOTS[self.guard_file] + self.guard if self.guard_file else None
        self.registers = max(
            (index + 1 for file, index in (*instruction.reads, *instruction.writes) if file == "R"), default=0
        )
        """How many a kernel must have for it."""
        self.has_effects = not (self.results or self.writes) or any(operand.is_address for operand in self.operands)
        """It reaches memory or steers control, rather than only computing."""
        self.refusal = self._refusal()
        """What the emulator lacks to run it; empty if nothing."""

    def has(self, *modifiers: str) -> bool:
        return not self._modifiers.isdisjoint(modifiers)

    def choice(self, options: str, default: str = "") -> str:
        """The first of its modifiers that is among the options, which are separated by spaces."""
        return next((modifier for modifier in self.modifiers if modifier in options.split()), default)

    def sources_of(self, *, predicates: bool) -> list[Operand]:
        return [operand for operand in self.sources if operand.is_predicate == predicates]

    def _refusal(self) -> str:
        if self.semantics is None:
            return self.opcode
        lacking = [modifier for modifier in self.modifiers if modifier not in self.semantics.modifiers]
        for operand in self.operands:
            suffixes = [*operand.suffixes, *(suffix for atom in operand.atoms for suffix in atom.suffixes)]
            lacking += [suffix for suffix in suffixes if suffix not in self.semantics.suffixes]
        if lacking:
            return f"{self.opcode} with .{lacking[0]}"
        if any(operand.layout.startswith("cx[") for operand in self.operands):
            return f"{self.opcode} with a bindless constant"
        what = self.semantics.refuse and self.semantics.refuse(self)
        return f"{self.opcode} with {what}" if what else ""


def _slots(registers: tuple[Register, ...]) -> list[int]:
    return [REGISTER_SLOTS[file] + index for file, index in registers if file in REGISTER_SLOTS]


def slot_name(slot: int) -> str:
    file = max((file for file, first in REGISTER_SLOTS.items() if first <= slot), key=REGISTER_SLOTS.__getitem__)
    return f"{file}{slot - REGISTER_SLOTS[file]}"
