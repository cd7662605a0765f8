"""The barriers of a block and of a cluster."""

import numpy as np

from warpsmith.emulator.lanes import LANES
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.semantics.control import go_on
from warpsmith.emulator.threads import Threads, constant
from warpsmith.emulator.waiting import BLOCK_BARRIERS, Wait

_COUNT_SHIFT = 16
"""When both are in registers, one register holds the count above the barrier's number."""
_COUNT_MASK = 0xFFF


@executes("BAR", modifiers="SYNC ARV RED POPC AND OR DEFER_BLOCKING", redirects=True)
def barrier(threads: Threads, operation: Operation) -> None:
    """`BAR id, threads, predicate`. Without a count of threads, it waits for all that are alive."""
    waiting, blocks = threads.batch.waiting, threads.blocks[:, 0]
    identity, *count = operation.sources_of(predicates=False)
    ids = threads.uniform(threads.full(threads.u32(identity))) % np.uint32(BLOCK_BARRIERS)
    expected = threads.uniform(threads.u32(count[0]))[:, 0] if count else 0
    if count and not identity.is_immediate and not count[0].is_immediate:
        expected = expected >> _COUNT_SHIFT
    waiting.expected[ids[:, 0], blocks] = (expected & _COUNT_MASK) // LANES
    if operation.has("RED"):
        holds = threads.enabled & threads.predicate_masks(operation.sources[-1])
        for votes, masks in zip(waiting.votes, (threads.enabled, holds), strict=True):
            np.add.at(votes, (ids[:, 0], blocks), np.bitwise_count(masks))
        waiting.needs_all[threads.rows] = operation.has("AND")
    if operation.has("ARV"):
        np.add.at(waiting.arrived, (ids[:, 0], blocks), 1)
        go_on(threads)
    else:
        waiting.park(Wait.BLOCK, threads, ids)


@executes("B2R", modifiers="RESULT", refuse=lambda operation: None if operation.has("RESULT") else "a barrier's state")
def barrier_result(threads: Threads, operation: Operation) -> None:
    waiting = threads.batch.waiting
    came, held = waiting.tally[:, threads.rows, None]
    threads.write(operation.results[0], held.copy())
    for predicate in operation.results[1:]:
        threads.write(predicate, np.where(waiting.needs_all[threads.rows, None], held == came, held != 0))


@executes("UCGABAR_ARV")
def arrive_at_cluster_barrier(threads: Threads, operation: Operation) -> None:
    threads.batch.waiting.cluster_arrivals[threads.rows] += threads.lanes


@executes("UCGABAR_WAIT", redirects=True)
def wait_at_cluster_barrier(threads: Threads, operation: Operation) -> None:
    threads.batch.waiting.park(Wait.CLUSTER, threads, constant(0))
