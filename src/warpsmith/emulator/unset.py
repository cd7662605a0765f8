"""Finds values that come from a register which nothing set.

Compilers read such registers on purpose: they compute ahead of a condition, save registers around a call, and fill a
register half at a time. So a read only makes the instruction's results unset too. It is reported once the value
reaches memory, an address or a decision, and then at the instruction that read it first.
"""

from typing import TYPE_CHECKING

import numpy as np

from warpsmith.emulator.lanes import ALL_LANES, Masks
from warpsmith.emulator.operation import REGISTER_SLOTS, SLOTS, Operation, slot_name
from warpsmith.emulator.threads import Threads
from warpsmith.isa.operands import Operand

if TYPE_CHECKING:
    from warpsmith.emulator.batch import Batch

_INSERTS = frozenset({"PRMT", "UPRMT", "P2R", "UP2UR", "RPCMOV"})
"""They keep bits of a source without looking at them."""
_MASKS = frozenset({"LOP3", "ULOP3", "PLOP3", "UPLOP3"})
"""One source can hide another."""
_SELECTS = frozenset({"SEL", "USEL", "FSEL", "UFSEL"})
_EXCHANGES = frozenset({"SHFL", "R2UR", "MOVM"})
"""They may take their value from another lane."""
_NO_LANES = np.uint32(0)


def _slots(operand: Operand) -> list[int]:
    return [
        REGISTER_SLOTS[atom.kind] + atom.value + step
        for atom in operand.atoms
        if atom.kind in REGISTER_SLOTS and not atom.zero
        for step in range(atom.width)
    ]


class UnsetRegisters:
    def __init__(self, batch: "Batch") -> None:
        self._batch = batch
        self._set = np.zeros((SLOTS, batch.warps), np.uint32)
        """The lanes in which each register has a value."""
        self._origins: dict[int, tuple[int, int]] = {}
        """For a register that was given an unset value: the address and the register of the first read."""

    def track(self, operation: Operation, threads: Threads, active: Threads, known: int) -> int:
        """Call it before an instruction. `known` has a bit for each register that is surely set in the active lanes.

        Gives the same for afterwards.
        """
        unset: dict[int, Masks] = {}
        for slot in operation.read_slots:
            if not known >> slot & 1:
                lanes = active.mask & ~self._set[slot]
                if lanes.any():
                    unset[slot] = lanes if slot == operation.guard_slot else lanes & threads.mask
                else:
                    known |= 1 << slot
        spoiled = self._spoiled(operation, threads, unset) if unset else None
        if spoiled is None or not spoiled.any():
            for slot in operation.written_slots:
                if not known >> slot & 1:
                    self._set[slot, threads.rows] |= _written(slot, threads.enabled)
                    if threads is active:
                        self._origins.pop(slot, None)
            return known | operation.writes if threads is active else known
        source = next(slot for slot, lanes in unset.items() if (lanes & spoiled).any())
        origin = self._origins.get(source, (self._batch.address, source))
        for slot in operation.written_slots:
            self._set[slot] = (self._set[slot] | _written(slot, threads.mask)) & ~_written(slot, spoiled)
            self._origins[slot] = origin
        return known & ~operation.writes

    def _spoiled(self, operation: Operation, threads: Threads, unset: dict[int, Masks]) -> Masks | None:
        """The lanes whose results are unset. None if the instruction has an effect, which is reported."""
        opcode, sources = operation.opcode, operation.sources
        if opcode in _INSERTS or not any(lanes.any() for lanes in unset.values()):
            return None
        if opcode == "STL":
            unset = {slot: lanes for slot, lanes in unset.items() if slot not in _slots(sources[-1])}
        if operation.has_effects:
            for slot, lanes in unset.items():
                address, first = self._origins.get(slot, (self._batch.address, slot))
                user = None if address == self._batch.address else self._batch.address
                message = f"{slot_name(first)} is read, but was never set"
                message += ", and the result goes on to another instruction" if user else ""
                self._batch.report("unset-register", lanes, message, user, address)
            return None

        def of(operand: Operand) -> Masks:
            lanes = np.zeros_like(threads.mask)
            for slot in _slots(operand):
                lanes |= unset.get(slot, _NO_LANES)
            return lanes

        spoiled: Masks = np.bitwise_or.reduce(list(unset.values()))
        if opcode in _MASKS:
            for operand in filter(_slots, sources):
                spoiled &= of(operand)
        elif opcode in _EXCHANGES:
            spoiled = np.where(spoiled == threads.mask, spoiled, _NO_LANES)
        elif opcode in _SELECTS:
            first_taken = threads.spread(threads.predicate(sources[-1]))
            spoiled = of(sources[0]) & first_taken | of(sources[1]) & ~first_taken | of(sources[-1])
        elif "SETP" in opcode and operation.has("AND", "OR") and (conditions := operation.sources_of(predicates=True)):
            decided = threads.spread(threads.predicate(conditions[0]) == operation.has("OR"))
            spoiled &= ~decided | of(conditions[0])
        return spoiled


def _written(slot: int, lanes: Masks) -> Masks:
    """A uniform register is written for the whole warp."""
    uniform = REGISTER_SLOTS["UR"] <= slot < REGISTER_SLOTS["P"] or slot >= REGISTER_SLOTS["UP"]
    return (lanes != 0) * np.uint32(ALL_LANES) if uniform else lanes
