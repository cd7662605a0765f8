"""The lanes that execute one instruction, and their view of the registers. This is what semantics are written against.

A value has a row for each of their warps and a column for each lane, or a single row or column that stands for all: a
uniform register is one column, and an immediate is one element. Lanes that are not enabled hold arbitrary values.
"""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from warpsmith.emulator.lanes import ALL_LANES, LANES, Array, Flags, Masks, pack, unpack
from warpsmith.emulator.records import StopError
from warpsmith.isa.operands import Atom, Operand

if TYPE_CHECKING:
    from warpsmith.emulator.batch import Batch


@lru_cache(maxsize=1 << 14)
def constant(value: int, dtype: type[np.unsignedinteger] = np.uint32) -> Array:
    array = np.full((1, 1), value & np.iinfo(dtype).max, dtype)
    array.flags.writeable = False
    return array


def joined(low: Array, high: Array) -> Array:
    """Two 32-bit halves as one uint64."""
    wide: Array = high.astype(np.uint64) << np.uint64(32) | low
    return wide


class Threads:
    def __init__(self, batch: "Batch", mask: Masks, active: Masks | None = None) -> None:
        self.batch = batch
        self.mask = mask
        """The enabled lanes, for every warp of the batch."""
        self.active = mask if active is None else active
        """The same, with the lanes that are at this instruction but whose guard is false."""
        self.warps = np.flatnonzero(mask)
        """The warp of each row."""
        count = len(self.warps)
        contiguous = count and self.warps[-1] - self.warps[0] + 1 == count
        self.rows: slice | Array = slice(self.warps[0], self.warps[-1] + 1) if contiguous else self.warps
        self.shape = count, LANES
        self.enabled: Masks = mask[self.rows]
        self.whole = bool((self.enabled == ALL_LANES).all())
        self._writes: list[tuple[Atom, int, Array]] = []

    @cached_property
    def lanes(self) -> Flags:
        return unpack(self.enabled)

    @cached_property
    def count(self) -> int:
        return int(np.bitwise_count(self.enabled).sum())

    @cached_property
    def blocks(self) -> Array:
        """A column with each row's block, counted from the batch's first."""
        return (self.warps // self.batch.warps_a_block)[:, None]

    def full(self, value: Array) -> Array:
        return value if value.shape == self.shape else np.broadcast_to(value, self.shape)

    def only(self, flags: Flags) -> "Threads":
        """Those of these lanes for which a flag is set. It has no row for a warp with none."""
        return Threads(self.batch, self.spread(flags), self.active)

    def spread(self, flags: Flags) -> Masks:
        """The enabled lanes for which a flag is set, for every warp of the batch."""
        mask = np.zeros_like(self.mask)
        mask[self.rows] = self.enabled & self._packed(flags)
        return mask

    def _packed(self, flags: Flags) -> Masks:
        masks = pack(flags)
        return masks if len(masks) == self.shape[0] else masks.repeat(self.shape[0])

    def register(self, atom: Atom, step: int = 0) -> Array:
        """One register of an operand, as uint32. Do not write to it."""
        if atom.zero:
            return constant(0)
        return self.batch.files[atom.kind][atom.value + step, self.rows]

    def u32(self, operand: Operand, step: int = 0) -> Array:
        """The bits of a register, an immediate or a constant, or those `step` words on. Signs are not applied."""
        atom = operand.atoms[0]
        if operand.is_constant:
            if operand.layout == "c[ # ] [ # ]":
                return self.batch.constants.word(self, atom.value, operand.value + 4 * step)
            return self.batch.constants.load(self, atom.value, self.offset(operand.atoms[1:]) + np.uint32(4 * step), 4)
        if operand.is_immediate:
            return constant(atom.value >> 32 * step)
        return self.register(atom, step)

    def u64(self, operand: Operand, step: int = 0) -> Array:
        """A double's immediate is its whole bit pattern. A negative integer is sign-extended."""
        if operand.is_immediate:
            return constant(operand.value, np.uint64)
        return joined(self.u32(operand, step), self.u32(operand, step + 1))

    def offset(self, atoms: tuple[Atom, ...]) -> Array:
        """The 32-bit sum in a pair of brackets. `.X4` and the like scale a register."""
        total = constant(sum(atom.value for atom in atoms if atom.kind == "int"))
        for atom in atoms:
            if atom.kind != "int" and not atom.zero:
                scale = next((int(suffix[1:]) for suffix in atom.suffixes if suffix[0] == "X"), 1)
                total = total + (self.register(atom) * np.uint32(scale) if scale > 1 else self.register(atom))
        return total

    def address(self, operand: Operand) -> Array:
        """The 64-bit sum in an operand's last brackets. A register that is read alone is zero-extended."""
        atoms = operand.atoms[operand.layout.startswith("desc[") :]
        total = constant(sum(atom.value for atom in atoms if atom.kind == "int"), np.uint64)
        for atom in atoms:
            if atom.kind != "int" and not atom.zero:
                low = self.register(atom)
                total = total + (joined(low, self.register(atom, 1)) if atom.width > 1 else low)
        return total

    def predicate_masks(self, operand: Operand) -> Masks:
        """A predicate as a mask for each row, with its `!` applied."""
        masks: Masks = self.batch.predicates[operand.layout][operand.value, self.rows]
        return ~masks if "!" in operand.prefix else masks

    def predicate(self, operand: Operand) -> Flags:
        """With its `!` applied."""
        if operand.atoms[0].zero:
            return np.full((1, 1), "!" not in operand.prefix)
        masks = self.predicate_masks(operand)
        return masks[:, None] != 0 if operand.layout == "UP" else unpack(masks)

    def write(self, operand: Operand, value: Array, step: int = 0) -> None:
        """Flags go to a predicate, 32-bit values to a register and 64-bit ones to a pair, from `step` registers on.

        Only enabled lanes are written, and only after the instruction, so that it can still read its sources.
        """
        atom = operand.atoms[0]
        if atom.zero:
            return
        if operand.is_predicate:
            self._writes.append((atom, 0, self._packed(value)))
        elif value.itemsize == 8:
            bits = value.view(np.uint64)
            self._writes += (atom, step, bits.astype(np.uint32)), (atom, step + 1, (bits >> 32).astype(np.uint32))
        else:
            assert value.itemsize == 4, f"a register cannot take {value.dtype}"
            self._writes.append((atom, step, value.view(np.uint32)))

    def write_predicate_masks(self, file: str, index: int, masks: Masks) -> None:
        self._writes.append((Atom(file, index, False, 0, 1), 0, masks))

    def commit(self) -> None:
        writes, self._writes = self._writes, []
        if len(writes) > 1:  # One value may be a view of the register that another goes to.
            writes = [(atom, step, value if value.base is None else value.copy()) for atom, step, value in writes]
        for atom, step, value in writes:
            if atom.kind in self.batch.predicates:
                self._commit_predicate(atom, value)
                continue
            register = self.batch.files[atom.kind][atom.value + step]
            if atom.kind == "UR":
                register[self.rows] = self.uniform(value)
            elif self.whole:
                register[self.rows] = value
            else:
                register[self.rows] = np.where(self.lanes, value, register[self.rows])

    def _commit_predicate(self, atom: Atom, masks: Masks) -> None:
        if atom.zero:
            return
        predicate = self.batch.predicates[atom.kind][atom.value]
        if atom.kind == "UP":
            predicate[self.rows] = (masks & self.enabled != 0) * np.uint32(ALL_LANES)
        else:
            predicate[self.rows] = masks & self.enabled | predicate[self.rows] & ~self.enabled

    def uniform(self, value: Array) -> Array:
        """A column with the value in each warp's first enabled lane."""
        if value.shape[1] == 1:
            return value
        return np.take_along_axis(self.full(value), self.lanes.argmax(axis=1)[:, None], axis=1)

    def report(self, rule: str, flags: Flags, message: str, other: int | None = None) -> None:
        """Records an incident if the flag of an enabled lane is set."""
        self.batch.report(rule, self.spread(flags), message, other)

    def first(self, flags: Flags, value: Array) -> int:
        """The value in the first enabled lane whose flag is set."""
        return int(self.full(value)[self.full(flags) & self.lanes][0])

    def jump(self, targets: Array) -> None:
        """Sends each enabled lane to its own address."""
        chosen = self.full(targets)[self.lanes]
        distinct = chosen[:1] if (chosen == chosen[:1]).all() else np.unique(chosen)
        for target in distinct.tolist():
            if self.batch.machine.image.locate(target) is None:
                distance = target - self.batch.address
                self.report("bad-jump", targets == target, f"this jumps {distance:+#x} bytes, to no instruction")
                raise StopError
            self.batch.scheduler.send(target, self.spread(targets == target) if len(distinct) > 1 else self.mask)
