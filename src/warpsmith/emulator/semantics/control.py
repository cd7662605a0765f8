"""Branches, calls, exits and the convergence barriers that bring a warp together again."""

import numpy as np

from warpsmith.emulator.lanes import LANES, Array, Masks, unpack
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.records import StopError
from warpsmith.emulator.scheduler import YIELD_COST
from warpsmith.emulator.services import serve
from warpsmith.emulator.threads import Threads, constant, joined
from warpsmith.emulator.waiting import Wait
from warpsmith.isa import WORD_BYTES
from warpsmith.isa.operands import Operand


def go_on(threads: Threads, mask: Masks | None = None) -> None:
    threads.batch.scheduler.send(threads.batch.address + WORD_BYTES, threads.mask if mask is None else mask)


def _chosen(threads: Threads, operation: Operation) -> Masks:
    """The enabled lanes for which the predicates among the operands hold too."""
    mask = threads.mask.copy()
    for predicate in operation.sources_of(predicates=True):
        mask[threads.rows] &= threads.predicate_masks(predicate)
    return mask


def _takers(threads: Threads, operation: Operation) -> Threads:
    """The others go on to the next instruction."""
    if not operation.sources_of(predicates=True):
        return threads
    mask = _chosen(threads, operation)
    go_on(threads, threads.mask & ~mask)
    return Threads(threads.batch, mask, threads.active)


def lane_mask(threads: Threads, operand: Operand) -> Array:
    value = threads.u32(operand)
    return ~value if "~" in operand.prefix else value


@executes("BRA", modifiers="U ANY DIV CONV", redirects=True)
def branch(threads: Threads, operation: Operation) -> None:
    """With a modifier, the lanes whose predicates hold decide for all that are active.

    `.DIV` is taken if they are missing some living lane of the mask, and `.CONV` if not. Neither is if there are none.
    """
    batch, taken = threads.batch, _chosen(threads, operation)
    if operation.has("DIV", "CONV"):
        wanted = batch.alive.copy()
        for operand in operation.sources_of(predicates=False)[:-1]:
            wanted[threads.rows] &= threads.uniform(lane_mask(threads, operand))[:, 0]
        taken = np.where((taken != 0) & ((wanted & ~taken != 0) == operation.has("DIV")), threads.active, 0)
    elif operation.has("U"):
        together = taken != 0 if operation.has("ANY") else taken == threads.active
        taken = np.where(together, threads.active, 0)
    batch.scheduler.send(batch.address + operation.operands[-1].value, taken)
    go_on(threads, threads.mask & ~taken)


def _target(threads: Threads, operation: Operation) -> Array:
    """The sum of a register pair and a number, either of which may be missing."""
    operand = operation.operands[-1]
    if operand.is_constant:
        return threads.u64(operand)
    total = constant(0, np.uint64)
    for atom in operand.atoms:
        if atom.kind in ("R", "UR"):
            total = total + joined(threads.register(atom), threads.register(atom, 1))
        else:
            total = total + constant(atom.value + threads.batch.address * (atom.kind == "rel"), np.uint64)
    return total


@executes("BRX", "BRXU", redirects=True)
def branch_indirectly(threads: Threads, operation: Operation) -> None:
    takers = _takers(threads, operation)
    takers.jump(_target(takers, operation) + np.uint64(threads.batch.address + WORD_BYTES))


@executes("CALL", "RET", "JMP", "JMX", "JMXU", modifiers="REL ABS NOINC NODEC", redirects=True)
def jump(threads: Threads, operation: Operation) -> None:
    """The compiler keeps return addresses in registers, so calls and returns are plain jumps."""
    takers = _takers(threads, operation)
    if operation.has("ABS"):
        for address, name in threads.batch.machine.image.services.items():
            callers = takers.only(_target(takers, operation) == address)
            if callers.count:
                serve(callers, name)
                takers = Threads(threads.batch, takers.mask & ~callers.mask)
    takers.jump(_target(takers, operation))


@executes("LEPC", "ULEPC")
def load_address(threads: Threads, operation: Operation) -> None:
    distance = sum(operand.value for operand in operation.sources)
    threads.write(operation.results[0], constant(threads.batch.address + distance, np.uint64))


@executes("EXIT", modifiers="KEEPREFCOUNT NO_ATEXIT", redirects=True)
def end(threads: Threads, operation: Operation) -> None:
    threads.batch.alive &= ~_takers(threads, operation).mask


@executes("BPT", modifiers="TRAP INT")
def trap(threads: Threads, operation: Operation) -> None:
    threads.batch.report("trap", threads.mask, "the kernel executes a trap")
    raise StopError


def _barrier(operation: Operation) -> int:
    return next(operand.value for operand in operation.operands if operand.layout == "B")


@executes("BSSY", modifiers="RECONVERGENT RELIABLE")
def set_convergence_barrier(threads: Threads, operation: Operation) -> None:
    chosen = Threads(threads.batch, _chosen(threads, operation)) if operation.sources_of(predicates=True) else threads
    threads.batch.convergence.gather(_barrier(operation), chosen)


@executes("BREAK", modifiers="RELIABLE")
def leave_convergence_barrier(threads: Threads, operation: Operation) -> None:
    threads.batch.convergence.leave(_barrier(operation), _chosen(threads, operation))


@executes("BSYNC", modifiers="RECONVERGENT RELIABLE", redirects=True)
def converge(threads: Threads, operation: Operation) -> None:
    batch, takers, barrier = threads.batch, _takers(threads, operation), _barrier(operation)
    members = batch.convergence.awaited_by(barrier, takers.mask)[takers.rows]
    together = not (members & batch.alive[takers.rows] & ~takers.enabled).any()
    if together and batch.scheduler.alone and not batch.waiting.anyone_at(batch.address):
        go_on(takers)
    else:
        batch.waiting.park(Wait.CONVERGENCE, takers, np.int64(barrier << LANES) | members[:, None])


def _other_state(operation: Operation) -> str | None:
    return next((operand.name for operand in operation.operands if operand.name), None)


@executes("BMOV", modifiers="32 CLEAR", refuse=_other_state)
def move_convergence_barrier(threads: Threads, operation: Operation) -> None:
    """A function saves and restores the barriers that it uses."""
    convergence, (target, source) = threads.batch.convergence, operation.operands
    saving = source.layout == "B"
    value = convergence.members(source.value)[threads.rows].copy() if saving else threads.u32(source)
    if saving and operation.has("CLEAR"):
        convergence.assign(source.value, threads, constant(0))
    if target.layout == "B":
        convergence.assign(target.value, threads, value)
    else:
        threads.write(target, value)


@executes("RPCMOV", modifiers="32", suffixes="LO HI")
def move_resume_address(threads: Threads, operation: Operation) -> None:
    """Outside a collective region, compilers use it as a spare register."""
    target, source = operation.operands
    halves = threads.batch.waiting.resume.view(np.uint32)
    half = halves[:, int("HI" in (*target.suffixes, *source.suffixes)) :: 2]
    if source.name:
        threads.write(target, half[threads.rows].copy())
    else:
        half[threads.rows] = np.where(threads.lanes, threads.u32(source), half[threads.rows])


@executes("WARPSYNC", modifiers="ALL COLLECTIVE EXCLUSIVE", redirects=True)
def synchronise_warp(threads: Threads, operation: Operation) -> None:
    """Lanes with different masks wait apart."""
    batch, takers = threads.batch, _takers(threads, operation)
    operands, collective = operation.sources_of(predicates=False), operation.has("COLLECTIVE")
    if collective:
        np.copyto(
            batch.waiting.resume, batch.address + operands.pop().value, where=unpack(takers.mask), casting="unsafe"
        )
    while takers.shape[0]:
        masks = lane_mask(takers, operands[0]) if operands else constant(-1)
        first = takers.uniform(masks)
        same = takers.spread(masks == first)
        batch.waiting.park(Wait[operation.choice("COLLECTIVE EXCLUSIVE", "WARP")], Threads(batch, same), first)
        takers = Threads(batch, takers.mask & ~same)


@executes("ENDCOLLECTIVE", redirects=True)
def end_collective(threads: Threads, operation: Operation) -> None:
    takers = _takers(threads, operation)
    takers.jump(threads.batch.waiting.resume[takers.rows])


@executes("YIELD", "NANOSLEEP", modifiers="RAND WARP SYNCS CLEAR")
def give_way(threads: Threads, operation: Operation) -> None:
    threads.batch.convergence.yielded |= threads.mask
    threads.batch.scheduler.turn -= YIELD_COST


@executes("NOP", "PMTRIG", "PREEXIT", "ACQBULK")
def nothing(threads: Threads, operation: Operation) -> None:
    """The last two order a launch with others that overlap it. Here it runs alone."""
