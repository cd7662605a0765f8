"""Matches the statements that have no offset comment to the instructions that they came from.

Only source lines and debug ranges rest on this. All that the GPU needs is in the listing's labels and marks.
"""

from collections import Counter
from collections.abc import Sequence

from warpsmith.isa.words import OPCODE_MASK
from warpsmith.program.model import Statement

LOOK_AHEAD = 16
"""How many deleted instructions a match may skip, where no unique instruction shows the way."""


def recover_origins(statements: Sequence[Statement], original: Sequence[int]) -> None:
    """`original` is the base function's words. A statement that matches none is new, and keeps no origin."""
    free = dict(enumerate(original))
    for statement in statements:
        if statement.origin is not None:
            free.pop(statement.origin, None)
    if not free:
        return
    edited = Counter(statement.word for statement in statements if statement.origin is None)
    counts = Counter(free.values())
    unique = {word: at for at, word in free.items() if counts[word] == 1 == edited[word]}
    for statement in statements:
        if statement.origin is None and statement.word in unique and not statement.operand:
            statement.origin = unique[statement.word]
            del free[statement.origin]
    expected = 0
    for statement in statements:
        if statement.origin is None:
            statement.origin = _nearby(statement, free, expected)
        if statement.origin is not None:
            free.pop(statement.origin, None)
            expected = statement.origin + 1


def _nearby(statement: Statement, free: dict[int, int], expected: int) -> int | None:
    # A NOP's operands cannot have been edited, so one with other bits is new.
    if expected in free and not (free[expected] ^ statement.word) & (-1 if statement.opcode == "NOP" else OPCODE_MASK):
        return expected
    if statement.opcode == "NOP":
        return None
    mask = OPCODE_MASK if statement.operand else -1
    ahead = range(expected + 1, expected + LOOK_AHEAD)
    return next((at for at in ahead if at in free and not (free[at] ^ statement.word) & mask), None)
