"""Atomics, and reductions, which are atomics without a result."""

from functools import partial
from typing import NamedTuple

import numpy as np

from warpsmith.emulator import updates
from warpsmith.emulator.access import WORD, Use, among
from warpsmith.emulator.lanes import Array, Flags
from warpsmith.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, in_window
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.spaces import ADDRESS_SUFFIXES, HINTS, address_in, locate
from warpsmith.emulator.threads import Threads, constant
from warpsmith.emulator.traffic import Sharing
from warpsmith.isa.operands import Operand


class _Type(NamedTuple):
    cell: str
    """As NumPy names it. A float is held as its bits."""
    cells: int = 1
    """A vector's elements are each atomic on their own."""
    number: str = ""


_TYPES = {"32": _Type("u4"), "S32": _Type("i4"), "64": _Type("u8"), "S64": _Type("i8"), "128": _Type("V16")}
_TYPES |= {"F32": _Type("u4", 1, "F32"), "F64": _Type("u8", 1, "F64")}
_TYPES |= {f"F32x{count}": _Type("u4", count, "F32") for count in (2, 4)}
_TYPES |= {f"{half}x{count}": _Type("u2", count, half) for half in ("F16", "BF16") for count in (2, 4, 8)}
_UPDATES = {
    "ADD": updates.combining(np.add),
    "POPC": updates.combining(np.add),
    "MIN": updates.combining(np.minimum),
    "MAX": updates.combining(np.maximum),
    "AND": updates.combining(np.bitwise_and),
    "OR": updates.combining(np.bitwise_or),
    "XOR": updates.combining(np.bitwise_xor),
    "INC": updates.INCREMENT,
    "DEC": updates.DECREMENT,
    "EXCH": updates.EXCHANGE,
    "CAS": updates.COMPARE_AND_SWAP,
    "CAST": updates.COMPARE_AND_SWAP,
}
"""POPC.INC adds one for each lane. CAST gives whether it stored, rather than the old value."""
_SPACES = {"ATOM": "", "ATOMG": "G", "ATOMS": "S", "RED": "", "REDG": "G"}


def _kind_and_type(operation: Operation) -> tuple[str, _Type]:
    kind = "POPC" if operation.has("POPC") else operation.choice(" ".join(_UPDATES))
    return kind, _TYPES[operation.choice(" ".join(_TYPES), "32")]


def _mismatch(operation: Operation) -> str | None:
    kind, (cell, _, number) = _kind_and_type(operation)
    if number and kind != "ADD":
        return f".{kind} on {number}"
    wrong = (cell == "V16" and kind not in ("EXCH", "CAS")) or (cell != "u4" and kind in ("INC", "DEC", "POPC"))
    return f".{kind} on this type" if wrong or not kind else None


def _cells_of(threads: Threads, operand: Operand, cell: str, size: int) -> Array:
    """With a last axis for the elements of a vector."""
    return np.stack([threads.full(threads.u32(operand, step)) for step in range(size // WORD)], axis=-1).view(cell)


def _served(addresses: Array, kind: str, number: str, size: int) -> Flags:
    """A generic atomic's predicate is false for what the space cannot do. The compiler's code then does that."""
    in_shared = not number and (size == WORD or kind in ("EXCH", "CAS", "CAST"))
    return ~in_window(addresses, LOCAL_WINDOW) & (~in_window(addresses, SHARED_WINDOW) | in_shared)


@executes(
    *_SPACES,
    modifiers=" ".join([*_TYPES, *_UPDATES, HINTS, "SPIN FTZ RN"]),
    suffixes=ADDRESS_SUFFIXES,
    refuse=_mismatch,
)
def atomic(threads: Threads, operation: Operation) -> None:
    kind, (cell, count, number) = _kind_and_type(operation)
    (address, *sources), space, width = operation.sources, _SPACES[operation.opcode], np.dtype(cell).itemsize
    size, addresses, served = width * count, address_in(threads, space, address), np.ones((1, 1), np.bool_)
    if operation.opcode == "ATOM" and not operation.results[0].atoms[0].zero:
        served = _served(addresses, kind, number, size)
    if kind == "POPC" and space == "S":
        places = threads.batch.shared.locate_own(threads, addresses, size, Use.ATOMIC, Sharing.IN_A_PASS)
    else:
        places = among(threads, served, addresses, partial(locate, space=space, size=size, use=Use.ATOMIC))
    operands = [_cells_of(threads, source, cell, size) for source in sources] or [constant(1)[..., None]]
    how = updates.FLOAT_SUMS[number] if number else _UPDATES[kind]
    olds = []
    for index in range(count):
        own = [place._replace(offsets=place.offsets + index * width) for place in places]
        olds.append(updates.update(threads, own, how, [operand[..., index] for operand in operands]))
    words = np.stack(olds, axis=-1).view(np.uint32)
    if kind == "CAST":
        stored = olds[0] == operands[0][..., 0]
        words, served = stored[..., None].astype(cell).view(np.uint32), stored if space == "S" else served
    for result in operation.results:
        if result.is_predicate:
            threads.write(result, served)
        else:
            for step in range(words.shape[-1]):
                threads.write(result, words[..., step], step)
