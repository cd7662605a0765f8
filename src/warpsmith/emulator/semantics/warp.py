"""Instructions that work across the enabled lanes of a warp."""

import numpy as np

from warpsmith.emulator.integers import bits_of, register_result, signed
from warpsmith.emulator.lanes import LANE_NUMBERS, LANES, Array, pack
from warpsmith.emulator.operation import Operation, executes
from warpsmith.emulator.threads import Threads, constant

LAST_LANE = LANES - 1
SEGMENT_SHIFT = 8
"""SHFL's last operand has the bound in its lowest byte, and the mask of the segment in the next."""
REDUCTIONS: dict[str, np.ufunc] = {
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "SUM": np.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
}
SIGN, INFINITY, CANONICAL_NAN = 0x80000000, 0x7F800000, 0x7FFFFFFF


@executes("SHFL", modifiers="IDX UP DOWN BFLY")
def shuffle(threads: Threads, operation: Operation) -> None:
    """As PTX's `shfl.sync`: a lane whose source is out of range keeps its own value, and its predicate is false."""
    (in_range, result), (value, operand, limits) = operation.results, map(threads.u32, operation.sources)
    own, step = signed(LANE_NUMBERS), signed(operand & LAST_LANE)
    segment = signed(limits >> SEGMENT_SHIFT & LAST_LANE)
    bound = own & segment | signed(limits & LAST_LANE) & ~segment
    (mode,) = operation.modifiers
    lane = {"IDX": own & segment | step & ~segment, "UP": own - step, "DOWN": own + step, "BFLY": own ^ step}[mode]
    valid = lane >= bound if mode == "UP" else lane <= bound
    lane, value = np.where(valid, lane, own), threads.full(value)
    moved = value.take(lane[0], axis=1) if len(lane) == 1 else np.take_along_axis(value, lane, axis=1)
    threads.write(result, moved)
    threads.write(in_range, valid)


@executes("VOTE", "VOTEU", modifiers="ALL ANY EQ")
def vote(threads: Threads, operation: Operation) -> None:
    *ballot, verdict = operation.results
    enabled = threads.enabled[:, None]
    votes = threads.predicate_masks(operation.sources[0])[:, None] & enabled
    every, some = votes == enabled, votes != 0
    threads.write(verdict, {"ALL": every, "ANY": some, "EQ": every | ~some}[operation.modifiers[0]])
    for register in ballot:
        threads.write(register, votes)


@executes("MATCH", modifiers="ANY ALL U64")
def match(threads: Threads, operation: Operation) -> None:
    value = threads.full(bits_of(threads, operation.sources[0], wide=operation.has("U64")))
    enabled = threads.enabled[:, None]
    if operation.has("ANY"):
        peers = pack((value[:, :, None] == value[:, None, :]).reshape(-1, LANES)).reshape(threads.shape) & enabled
    else:
        same = pack(value == threads.uniform(value))[:, None] & enabled == enabled
        peers = enabled * same
        for predicate in operation.results[:-1]:
            threads.write(predicate, same)
    threads.write(register_result(operation), peers)


def _reduced(threads: Threads, function: np.ufunc, value: Array) -> Array:
    """A column. Where the function has no use for zeros, idle lanes repeat an enabled lane's value."""
    value = threads.full(value)
    if not threads.whole:
        value = np.where(threads.lanes, value, 0 if function.identity == 0 else threads.uniform(value))
    column: Array = function.reduce(value, axis=1, dtype=value.dtype, keepdims=True)
    return column


def _ordered(bits: Array) -> Array:
    """Maps floats to int32 of the same order, with -0 below +0; and back again."""
    keys: Array = signed(bits) ^ signed(bits) >> 31 & SIGN - 1
    return keys


def _float_extreme(threads: Threads, operation: Operation, bits: Array) -> Array:
    """NaNs are passed over, unless there is nothing else or `.NAN` asks for them."""
    magnitude, least = bits & SIGN - 1, operation.has("MIN", "MINABS")
    is_nan = magnitude > INFINITY
    keys = _ordered(magnitude if operation.has("MINABS", "MAXABS") else bits)
    keys = np.where(is_nan, SIGN - 1 if least else -SIGN, keys)
    found = _ordered(_reduced(threads, np.minimum if least else np.maximum, keys)).view(np.uint32)
    spoiled = _reduced(threads, np.maximum if operation.has("NAN") else np.minimum, is_nan)
    return np.where(spoiled, constant(CANONICAL_NAN), found)


@executes("REDUX", "CREDUX", modifiers=f"{' '.join(REDUCTIONS)} S32 F32 NAN MINABS MAXABS")
def reduce_lanes(threads: Threads, operation: Operation) -> None:
    value = threads.u32(operation.sources[0])
    if operation.has("F32"):
        reduced = _float_extreme(threads, operation, value)
    else:
        function = REDUCTIONS[operation.choice(" ".join(REDUCTIONS), "AND")]
        reduced = _reduced(threads, function, signed(value) if operation.has("S32") else value)
    threads.write(operation.results[0], reduced)


@executes("ELECT", modifiers="IGNOREKILL")
def elect(threads: Threads, operation: Operation) -> None:
    """Picks the lowest of the candidates, which a predicate or a mask names. With none, the lane's number is -1."""
    (chosen, number), (source,) = operation.results, operation.sources
    named = threads.predicate_masks(source)[:, None] if source.is_predicate else bits_of(threads, source)
    candidates = threads.enabled[:, None] & named
    lane = np.bitwise_count(~candidates & candidates - 1).astype(np.uint32)
    threads.write(chosen, lane == LANE_NUMBERS)
    threads.write(number, np.where(candidates, lane, constant(-1)))
