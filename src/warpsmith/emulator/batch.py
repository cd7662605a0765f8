"""The state of the blocks that run together: their registers, predicates and private memories."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from warpsmith.emulator.lanes import ALL_LANES, LANES, Array, Masks, first_lane, pack
from warpsmith.emulator.local import LocalMemory
from warpsmith.emulator.operation import REGISTER_SLOTS, SLOTS, Operation, slot_name
from warpsmith.emulator.records import Counts, Incident
from warpsmith.emulator.scheduler import Scheduler
from warpsmith.emulator.shared import SharedMemory
from warpsmith.emulator.waiting import Waiting
from warpsmith.isa.registers import PREDICATES
from warpsmith.launch.model import Dimensions

if TYPE_CHECKING:
    from warpsmith.emulator.machine import Machine
    from warpsmith.emulator.threads import Threads

REGISTERS = 256


def coordinates(index: int, sizes: Dimensions) -> Dimensions:
    return index % sizes[0], index // sizes[0] % sizes[1], index // (sizes[0] * sizes[1])


class Batch:
    def __init__(self, machine: "Machine", blocks: Sequence[Dimensions]) -> None:
        self.machine = machine
        self.record = machine.record
        self.constants = machine.image.constants
        self.blocks = np.array(blocks, np.uint32)
        """A row for each block: its x, y and z in the grid. The blocks of a cluster are neighbours, in order of rank."""
        self.warps_a_block = machine.warps_a_block
        self.warps = len(blocks) * self.warps_a_block
        # Zeroed pages cost nothing until they are touched, so there is no need to know how many registers are used.
        self.files: dict[str, Array] = {
            "R": np.zeros((REGISTERS, self.warps, LANES), np.uint32),
            "UR": np.zeros((REGISTERS, self.warps, 1), np.uint32),
        }
        self.predicates = {file: np.zeros((PREDICATES + 1, self.warps), np.uint32) for file in ("P", "UP")}
        for file in self.predicates.values():
            file[PREDICATES] = ALL_LANES
        exists = np.arange(self.warps_a_block * LANES).reshape(-1, LANES) < machine.threads_a_block
        self.launched: Masks = np.tile(pack(exists), len(blocks))
        self.alive = self.launched.copy()
        self.set = np.zeros((SLOTS, self.warps), np.uint32)
        """The lanes in which each register has been written."""
        self.shared = SharedMemory(self)
        self.local = LocalMemory(self)
        self.scheduler = Scheduler(self)
        self.waiting = Waiting(self)
        self.address = 0
        """Of the instruction that is running."""
        self.counts = Counts()
        """Its counts."""

    def report(self, rule: str, mask: Masks, message: str, other: int | None = None) -> None:
        if not mask.any():
            return
        key = rule, self.address
        if key not in self.record.incidents:
            warp, lane = first_lane(mask)
            block, warp_in_block = divmod(warp, self.warps_a_block)
            x, y, z = self.blocks[block].tolist()
            thread = coordinates(warp_in_block * LANES + lane, self.machine.call.block)
            self.record.incidents[key] = Incident(rule, self.address, message, (x, y, z), thread, other=other)
        self.record.incidents[key].lanes += int(np.bitwise_count(mask).sum())

    def check_reads(self, operation: Operation, threads: "Threads", known: int) -> None:
        """`known` has a bit for each register that is surely set in these lanes."""
        for slot in operation.read_slots:
            if not known >> slot & 1:
                self.report(
                    "unset-register", threads.mask & ~self.set[slot], f"{slot_name(slot)} is read, but was never set"
                )

    def note_writes(self, operation: Operation, threads: "Threads", known: int) -> None:
        for slot in operation.written_slots:
            if not known >> slot & 1:
                uniform = REGISTER_SLOTS["UR"] <= slot < REGISTER_SLOTS["P"] or slot >= REGISTER_SLOTS["UP"]
                self.set[slot, threads.rows] |= np.uint32(ALL_LANES) if uniform else threads.enabled
