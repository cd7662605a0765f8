"""Which lanes run next.

The lanes of a warp that are together at one instruction are a fragment. Fragments of different warps at the same
instruction join into a cohort, which executes as one array operation. Two fragments of the same warp never join by
chance: as on the GPU, only a synchronising instruction brings them together. The cohort at the lowest address runs
first, which lets those behind catch up.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from warpsmith.emulator.lanes import Masks
from warpsmith.emulator.operation import Operation
from warpsmith.emulator.records import Counts, StopError, UnsupportedError
from warpsmith.emulator.threads import Threads
from warpsmith.emulator.waiting import Patience
from warpsmith.isa import WORD_BYTES

if TYPE_CHECKING:
    from warpsmith.emulator.batch import Batch

TURN = 1024
"""After this many backward branches a cohort lets the others run, since it may be waiting for one of them."""
YIELD_COST = 128


@dataclass(slots=True)
class Cohort:
    mask: Masks
    known: int
    """A bit for each register that is surely set in all its lanes."""


class Scheduler:
    def __init__(self, batch: "Batch") -> None:
        self._batch = batch
        self._ready: dict[int, list[Cohort]] = {}
        self._deferred: list[tuple[int, Cohort]] = []
        self._executed = np.zeros(batch.warps, np.int64)
        self._sent: list[tuple[int, Masks]] = []
        self.known = 0
        """That of the running cohort."""
        self.turn = TURN

    @property
    def alone(self) -> bool:
        """No other cohort is ready to run."""
        return not self._ready

    def send(self, address: int, mask: Masks) -> None:
        """From the running instruction, these lanes go to that address."""
        self._sent.append((address, mask))

    def add(self, address: int, mask: Masks, known: int) -> None:
        if not mask.any():
            return
        cohorts = self._ready.setdefault(address, [])
        for cohort in cohorts:
            joining = np.where(cohort.mask == 0, mask, 0)
            if joining.any():
                cohort.mask, cohort.known, mask = cohort.mask | joining, cohort.known & known, mask ^ joining
                if not mask.any():
                    return
        cohorts.append(Cohort(mask, known))

    def run(self, entry: int) -> None:
        batch = self._batch
        self.add(entry, batch.alive.copy(), 0)
        while self._ready or self._refill():
            address = min(self._ready)
            cohort = self._ready[address].pop(0)
            if not self._ready[address]:
                del self._ready[address]
            try:
                self._advance(address, cohort)
            except UnsupportedError as error:
                error.address = batch.address
                raise
        if batch.alive.any():
            batch.waiting.report_deadlock()
            raise StopError

    def _refill(self) -> bool:
        waiting = self._batch.waiting
        waiting.release(Patience.FOR_ALL_BUT_SPINNERS if self._deferred else Patience.FOR_ALL)
        if not self._ready and not self._deferred:
            waiting.release(Patience.NOT_FOR_WAITERS)
        deferred, self._deferred = self._deferred, []
        for address, cohort in deferred:
            self.add(address, cohort.mask, cohort.known)
        return bool(self._ready)

    def _advance(self, address: int, cohort: Cohort) -> None:
        """Runs a cohort until it splits, waits, ends or meets another."""
        batch, machine = self._batch, self._batch.machine
        threads, self.known = Threads(batch, cohort.mask), cohort.known
        budget, steps = machine.step_limit - int(self._executed[threads.rows].max()), 0
        while True:
            batch.address = address
            operation = machine.image.operation(address)
            if operation is None:
                batch.report("bad-jump", cohort.mask, f"execution reaches {address:#x}, where there is no instruction")
                raise StopError
            if steps == budget:
                late = np.where(self._executed + steps >= machine.step_limit, cohort.mask, 0)
                batch.report(
                    "step-limit", late, f"a warp has executed {machine.step_limit:,} instructions without ending"
                )
                raise StopError
            steps += 1
            following = self._step(operation, threads)
            if following is None:
                break
            if following <= address:
                self.turn -= 1
            address = following
            if self.turn <= 0:
                self.turn = TURN
                self._deferred.append((address, Cohort(cohort.mask, self.known)))
                break
            # Parts of a warp share its uniform registers, so they take turns only where control flow parts or meets.
            if address in self._ready or (operation.redirects and self._ready and address > min(self._ready)):
                self.add(address, cohort.mask, self.known)
                break
        self._executed[threads.rows] += steps

    def _step(self, operation: Operation, active: Threads) -> int | None:
        """Executes one instruction. Gives the cohort's next address, or None if it is no longer together."""
        batch, address = self._batch, self._batch.address
        counts = batch.counts = batch.record.counts.get(address) or batch.record.counts.setdefault(address, Counts())
        counts.executions += active.shape[0]
        counts.lanes += active.count
        threads = _guarded(operation, active) if operation.guard_file else active
        watcher = batch.machine.watcher
        if watcher:
            watcher.before(operation, threads)
        if operation.registers > batch.machine.registers:
            message = f"this uses R{operation.registers - 1}, but the kernel has {batch.machine.registers} registers"
            batch.report("out-of-bounds", active.mask, message)
            raise StopError
        if threads.shape[0] and operation.refusal:
            raise UnsupportedError(operation.refusal)
        if (operation.reads | operation.writes) & ~self.known:
            self.known = batch.unset.track(operation, threads, active, self.known)
        if threads.shape[0] and operation.semantics:
            operation.semantics.execute(threads, operation)
            threads.commit()
        if watcher:
            watcher.after(operation, threads)
        if not (threads.shape[0] and operation.redirects):
            return address + WORD_BYTES
        sent, self._sent = self._sent, []
        if threads is not active:
            skipped = active.mask & ~threads.mask
            for _, mask in sent:
                skipped &= ~mask
            sent.append((address + WORD_BYTES, skipped))
        ways: dict[int, Masks] = {}
        for target, mask in sent:
            if mask.any():
                ways[target] = ways[target] | mask if target in ways else mask
        if len(ways) == 1 and np.array_equal(next(iter(ways.values())), active.mask):
            return next(iter(ways))
        ended = active.mask & ~batch.alive
        counts.splits += int((sum((mask != 0 for mask in (ended, *ways.values())), np.int32(0)) > 1).sum())
        for target, mask in ways.items():
            self.turn -= target <= address
            if self.turn > 0 or target > address:
                self.add(target, mask, self.known)
            else:
                self.turn = TURN
                self._deferred.append((target, Cohort(mask, self.known)))
        return None


def _guarded(operation: Operation, active: Threads) -> Threads:
    holds = active.batch.predicates[operation.guard_file][operation.guard]
    mask = active.mask & (~holds if operation.guard_negated else holds)
    return active if np.array_equal(mask, active.mask) else Threads(active.batch, mask, active.mask)
