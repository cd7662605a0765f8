"""Keeps the register and barrier counts in step with the code."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from operator import attrgetter

from warpsmith.binary import Cubin
from warpsmith.binary.attributes import Kind
from warpsmith.binary.editor import CubinEditor
from warpsmith.binary.elf import STT_FUNC
from warpsmith.diagnostics import Problem
from warpsmith.isa import Instruction, instruction_set
from warpsmith.program.lift import code_words
from warpsmith.program.model import Module, Statement

SPARE_REGISTERS = 3
"""ptxas's count is the highest register that the code names, plus this."""
MAX_REGISTERS = 255
BARRIERS = 16

_BARRIER = re.compile(r"\bBAR\S* (\w+)")
_Code = Collection[Instruction | None]


def _registers(code: _Code) -> int:
    return max(map(attrgetter("highest_register"), filter(None, code)), default=-1) + SPARE_REGISTERS


def _barriers(code: _Code) -> int:
    """A barrier that a register names may be any of them."""
    found = (_BARRIER.search(instruction.text()) for instruction in code if instruction and instruction.opcode == "BAR")
    return max(
        (int(match[1], 16) + 1 if match[1].startswith("0x") else BARRIERS for match in found if match), default=0
    )


def _is_whole(code: _Code) -> bool:
    """Nothing that runs is unread, or in another section."""
    return all(found and not (found.opcode == "CALL" and "ABS" in found.modifiers) for found in code)


class Counts:
    """A count rises with the code. It falls too, if it was exactly what the old code needed."""

    def __init__(self, module: Module, editor: CubinEditor) -> None:
        self._module, self._base, self._editor = module, module.base, editor
        self._registers: dict[str, int] = {}
        self._barriers: dict[str, int] = {}

    def follow(self, function: str, statements: Sequence[Statement]) -> Iterator[Problem]:
        code = {statement.instruction for statement in statements}
        if (barriers := self._followed(function, code, _barriers, self._base.barriers(function))) is not None:
            self._barriers[function] = barriers
        count = self._base.registers(function)
        registers = self._followed(function, code, _registers, count)
        if registers is None:
            return
        limit, reason = MAX_REGISTERS, f"a thread has {MAX_REGISTERS} registers"
        if any(attribute.kind == Kind.REG_RECONFIG for attribute in self._base.function_attributes(function)):
            # The count is what the launch allocates. USETMAXREG shares that out between the warps.
            asked = (n.value for found in code if found and found.opcode == "USETMAXREG" for n in found.numbers)
            limit = min(MAX_REGISTERS, max([count, *asked]))
            reason = f"USETMAXREG gives a thread of this kernel at most {limit} registers"
        else:
            self._registers[function] = registers
        for statement in statements if registers > limit else ():
            if statement.instruction and (highest := statement.instruction.highest_register) + SPARE_REGISTERS > limit:
                hint = f"The highest that the code can use is R{limit - SPARE_REGISTERS}."
                yield self._module.problem(statement, f"R{highest} is too high: {reason}, and two are reserved", hint)

    def _followed(self, function: str, code: _Code, needed: Callable[[_Code], int], count: int) -> int | None:
        """The new count; None if it stays."""
        now = needed(code)
        if now == count:
            return None
        old = set(instruction_set(self._base.target.architecture).decode_all(code_words(self._base, function)))
        before = needed(old)
        grew = now > max(count, before)
        shrank = now < before == count and _is_whole(code) and _is_whole(old)
        return now if grew or shrank else None

    def apply(self) -> None:
        """A kernel is launched with its own counts, so they must also cover the device functions that it may call."""
        for counts, original, write in (
            (self._registers, self._base.registers, self._editor.set_registers),
            (self._barriers, self._base.barriers, self._editor.set_barriers),
        ):
            called = [
                count for name, count in counts.items() if name not in self._base.kernels and count > original(name)
            ]
            for kernel in self._base.kernels if called and not self._base.is_relocatable else ():
                if _calls_out(self._base, kernel) and max(called) > counts.get(kernel, original(kernel)):
                    counts[kernel] = max(called)
            for name, count in counts.items():
                write(name, count)


def _calls_out(cubin: Cubin, kernel: str) -> bool:
    return any(cubin.elf.symbols[row.symbol].type == STT_FUNC for row in cubin.code_relocations(kernel))
