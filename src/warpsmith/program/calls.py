"""Finds the code offsets that look like plain data: return addresses, jump tables and tables of function pointers."""

import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from warpsmith.binary.marks import IndirectBranch
from warpsmith.isa import WORD_BYTES, Instruction
from warpsmith.program.model import Statement

TABLE_LOAD_DISTANCE = 64
"""How many instructions before a BRX to look for the load from its table."""
POINTER = struct.Struct("<Q")


@dataclass(slots=True)
class ReturnAddresses:
    offsets: dict[int, int] = field(default_factory=dict)
    """The position of each MOV that holds a code offset, and that offset."""
    anchors: set[int] = field(default_factory=set)
    """The positions of the LEPCs whose own offset one of them holds."""
    adjacent: set[int] = field(default_factory=set)
    """The positions of the LEPCs that must stay just before their CALL."""
    obstacles: list[str] = field(default_factory=list)


def target_of(instruction: Instruction, position: int) -> int | None:
    """The offset that a relative operand leads to."""
    return next((position * WORD_BYTES + number.value for number in instruction.numbers if number.relative), None)


def calls_through_pointer(instruction: Instruction) -> bool:
    """The register holds a subroutine's offset, read from a table in the function's constant bank."""
    return instruction.opcode == "CALL" and "REL" in instruction.modifiers and _reads_register(instruction)


def _reads_register(instruction: Instruction) -> bool:
    return any(register.file in ("R", "UR") for register in instruction.reads)


class ReturnAddressFinder:
    """ptxas passes a return address as the immediate of an ordinary MOV, which no attribute points out."""

    def __init__(self, statements: Sequence[Statement], entries: Collection[int], targets: Collection[int]) -> None:
        """`entries` are the offsets of the subroutines, and `targets` those of everything that is branched to."""
        self._code = {at: statement.instruction for at, statement in enumerate(statements) if statement.instruction}
        self._entries, self._targets = entries, targets
        self._found = ReturnAddresses()
        self._moves: dict[int, list[int]] = defaultdict(list)
        self._calls: list[int] = []
        self._counters: list[int] = []
        self._return_registers: set[int] = set()
        self._return_distances: dict[int, set[int]] = defaultdict(set)
        for at, instruction in self._code.items():
            opcode = instruction.opcode
            if (
                opcode == "MOV"
                and instruction.numbers
                and not statements[at].operand
                and "c[" not in instruction.text()
            ):
                self._moves[instruction.numbers[0].value].append(at)
            elif opcode == "CALL":
                self._calls.append(at)
            elif opcode == "LEPC" and not instruction.relative:
                self._counters.append(at)
            elif opcode == "RET":
                self._return_registers |= {register.index for register in instruction.reads if register.file == "R"}
                if "ABS" in instruction.modifiers:
                    self._return_distances[instruction.highest_register] |= {n.value for n in instruction.numbers}

    def find(self) -> ReturnAddresses:
        by_callee = defaultdict(list)
        for call in self._calls:
            instruction = self._code[call]
            if "REL" in instruction.modifiers and "NOINC" in instruction.modifiers:
                by_callee[None if calls_through_pointer(instruction) else target_of(instruction, call)].append(call)
        for callee, calls in by_callee.items():
            if callee is None or callee in self._entries:
                self._relative_calls(calls)
            elif self._return_registers:
                # Before sm_90 a CALL to a plain label is usually just a branch. With a MOV, it lost its symbol.
                self._relative_calls([call for call in calls if self._in_block(self._returning(call), call)])
        for counter in self._counters:
            self._program_counter(counter)
        return self._found

    def _holding(self, position: int) -> list[int]:
        return self._moves.get(position * WORD_BYTES, [])

    def _returning(self, call: int) -> list[int]:
        """The MOVs that hold the offset after a call. In code that was edited before, NOPs may come between."""
        after = call + 1
        while not self._holding(after) and after in self._code and self._code[after].opcode == "NOP":
            after += 1
        return self._holding(after)

    def _hold(self, move: int) -> None:
        self._found.offsets[move] = self._code[move].numbers[0].value

    def _register(self, move: int) -> int:
        return self._code[move].highest_register

    def _in_block(self, moves: Sequence[int], call: int) -> list[int]:
        """Those from which control runs straight to the call."""
        start, first = call, min(moves, default=call)
        while start > first and start * WORD_BYTES not in self._targets and start - 1 not in self._found.offsets:
            start -= 1
        return [move for move in moves if start <= move < call]

    def _relative_calls(self, calls: Sequence[int]) -> None:
        """A constant can equal a return address. But every call of a subroutine passes that in the same register."""
        used = [{self._register(move) for move in self._returning(call)} for call in calls]
        shared = set.intersection(*used) if used else set()
        shared = shared & self._return_registers or shared
        for call in calls:
            moves = self._returning(call)
            if len(moves) > 1:
                moves = [move for move in moves if self._register(move) in shared]
            if len(moves) > 1:
                moves = self._in_block(moves, call)
            if len(moves) == 1:
                self._hold(moves[0])
            else:
                self._found.obstacles.append(f"the return address of the CALL at {call * WORD_BYTES:#x} was not found")

    def _returns_past_call(self, counter: int) -> bool:
        """Every RET through the LEPC's register adds the length of the LEPC and its CALL, as in `RET.ABS R64 0x20`."""
        return self._return_distances.get(self._code[counter].highest_register, set()) <= {2 * WORD_BYTES}

    def _program_counter(self, counter: int) -> None:
        """Before sm_90, an absolute return address is LEPC's result, less LEPC's offset, plus the return offset."""
        following = bisect_right(self._calls, counter)
        call = self._calls[following] if following < len(self._calls) else counter
        if call == counter + 1 and "NOINC" not in self._code[call].modifiers and self._returns_past_call(counter):
            self._found.adjacent.add(counter)
            return
        holders = self._holding(counter), self._returning(call)
        own, back = ([move for move in moves if counter < move < call] for moves in holders)
        if len(own) == len(back) == 1:
            self._found.anchors.add(counter)
            self._hold(own[0])
            self._hold(back[0])
        else:
            self._found.obstacles.append(
                f"the use of the address from the LEPC at {counter * WORD_BYTES:#x} is not known"
            )


def _occurrences(data: bytes, pattern: bytes, alignment: int) -> Iterator[int]:
    at = data.find(pattern)
    while at >= 0:
        if at % alignment == 0:
            yield at
        at = data.find(pattern, at + 1)


def jump_table(targets: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(targets)}I", *targets)


def find_jump_tables(
    branches: Sequence[IndirectBranch], constants: bytes, statements: Sequence[Statement]
) -> dict[int, int]:
    """Where in the constant bank each branch's table is, by the branch's offset. One that is in doubt is left out."""
    found = {}
    for offset, targets in branches:
        # For sm_90, ptxas 11.8 records a single target of 0 in place of the real ones.
        if targets == (0,):
            continue
        places = list(_occurrences(constants, jump_table(targets), 4))
        position = offset // WORD_BYTES
        for statement in reversed(statements[max(0, position - TABLE_LOAD_DISTANCE) : position]):
            if len(places) > 1 and statement.instruction and "c[0x2][" in statement.instruction.text():
                numbers = statement.instruction.numbers
                loaded = numbers[1].value if len(numbers) > 1 else 0
                places = [loaded] if loaded in places else places
        if len(places) == 1:
            found[offset] = places[0]
    return found


def find_pointers(constants: bytes, entries: Collection[int]) -> dict[int, int]:
    """The entries of a table of function pointers: where each is in the constant bank, and the offset that it holds."""
    return {
        at: entry for entry in entries if entry for at in _occurrences(constants, POINTER.pack(entry), POINTER.size)
    }
