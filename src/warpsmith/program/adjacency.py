"""Keeps a LEPC directly before its CALL, where the subroutine returns to a fixed distance after the LEPC."""

from warpsmith.isa.control import NO_SCOREBOARD, READ_SHIFT, WAIT_SHIFT, WRITE_SHIFT
from warpsmith.program.model import BEFORE_CALL, Label, Module, Statement


def rejoin_calls(module: Module) -> int:
    """Moves the NOPs between such a pair to just before it, and gives the number of pairs.

    That brings the pair as close as it was built, and no other two instructions closer than they were without the
    NOPs. Anything else between them is left for lowering to refuse.
    """
    rejoined = 0
    for function in module.functions.values():
        body = function.body
        marked = [at for at, item in enumerate(body) if isinstance(item, Statement) and item.marks]
        for at in marked:
            counter = body[at]
            if not (isinstance(counter, Statement) and counter.mark(BEFORE_CALL)):
                continue
            end = at + 1
            while end < len(body) and _can_pass(body[end], counter):
                end += 1
            if at + 1 < end < len(body) and isinstance(call := body[end], Statement) and call.opcode == "CALL":
                body[at:end] = [*body[at + 1 : end], counter]
                rejoined += 1
    return rejoined


def _can_pass(item: Label | Statement, counter: Statement) -> bool:
    if isinstance(item, Label) or item.opcode != "NOP" or item.marks:
        return False
    signalled = {counter.word >> shift & NO_SCOREBOARD for shift in (READ_SHIFT, WRITE_SHIFT)} - {NO_SCOREBOARD}
    return not any(item.word >> WAIT_SHIFT + scoreboard & 1 for scoreboard in signalled)
