"""Fences, cache control and questions about addresses. The emulator has no caches, and nothing is ever in flight."""

import numpy as np

from warpsmith.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, in_window
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.shared import RANK_SHIFT
from warpsmith.emulator.spaces import ADDRESS_SUFFIXES
from warpsmith.emulator.threads import Threads


@executes("MEMBAR", modifiers="SC ALL CTA SM GPU SYS VC MMIO")
def fence(threads: Threads, operation: Operation) -> None:
    threads.batch.shared.fence(threads)


@executes("DEPBAR", "LDGDEPBAR", "ERRBAR", "CGAERRBAR", "FENCE", modifiers="LE VIEW ASYNC S G T")
def wait_for_earlier_work(threads: Threads, operation: Operation) -> None:
    """It is done already."""


@executes(
    "CCTL",
    "CCTLL",
    modifiers="E U C I PF1 PF2 WB IV RS IVALL IVALLP WBALL WBALLP PML2 DML2 RML2 LDC LDCU DEEP",
    suffixes=ADDRESS_SUFFIXES,
    refuse=lambda operation: "a result" if operation.results else None,
)
def control_cache(threads: Threads, operation: Operation) -> None:
    """A prefetch may name any address, valid or not."""


def _register_result(operation: Operation) -> str | None:
    return None if operation.results[-1].atoms[0].zero else "a register as its result"


@executes("QSPC", modifiers="E G L S D", suffixes=ADDRESS_SUFFIXES, refuse=_register_result)
def query_space(threads: Threads, operation: Operation) -> None:
    """S is the block's own shared memory, and D that of any block in its cluster."""
    addresses = threads.address(operation.sources[0])
    cluster, local = in_window(addresses, SHARED_WINDOW), in_window(addresses, LOCAL_WINDOW)
    own = addresses.astype(np.uint32) >> RANK_SHIFT == threads.blocks % threads.batch.machine.blocks_a_cluster
    answers = {"G": ~(cluster | local), "L": local, "S": cluster & own, "D": cluster}
    threads.write(operation.results[0], answers[operation.choice("G L S D")])
