"""Runs a probe's instruction in the emulator, on registers that are set directly, and compares it with the GPU."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tools.probes.kernel import template
from tools.probes.probe import Probe, Words
from warpsmith.binary import Cubin
from warpsmith.emulator.batch import Batch
from warpsmith.emulator.lanes import LANES, Array, Flags, pack, unpack
from warpsmith.emulator.machine import Machine
from warpsmith.emulator.operation import Operation
from warpsmith.emulator.threads import Threads
from warpsmith.launch.resolve import resolve
from warpsmith.launch.spec import read_request


class Error(NamedTuple):
    """A result passes if it is within either bound."""

    last_places: int
    absolute: float = 0.0


MUFU_ERRORS = {
    "RCP": Error(1),
    "RSQ": Error(2),
    "SQRT": Error(1),
    "EX2": Error(2),
    "LG2": Error(2, 2**-22),
    "SIN": Error(0, 2**-20.5),
    "COS": Error(0, 2**-20.5),
    "TANH": Error(2**8),
    "RCP64H": Error(1),
    "RSQ64H": Error(1),
}
"""Between the GPU's result and the emulator's, the true value rounded. A 16-bit result may be one place off."""


def machine_for(cubin: Cubin) -> Machine:
    return Machine(cubin, resolve(cubin, read_request({"block": [LANES], "grid": [1]}), None))


@cache
def _machine() -> Machine:
    return machine_for(Cubin.parse(template(), "probe.cubin"))


@cache
def _batch(warps: int) -> Batch:
    return Batch(_machine(), [(block, 0, 0) for block in range(warps)])


def emulate(probe: Probe) -> Words:
    """Raises `UnsupportedError` if the emulator refuses the values that it is given."""
    operation, batch = Operation(probe.instruction), _batch(probe.warps)
    assert operation.semantics and not operation.refusal
    for (file, index), values in probe.inputs().items():
        if file in batch.predicates:
            batch.predicates[file][index] = pack(values != 0)
        else:
            batch.files[file][index] = values
    mask = batch.predicates[operation.guard_file][operation.guard].copy() if operation.guard_file else batch.alive
    threads = Threads(batch, mask, batch.alive)
    with np.errstate(all="ignore"):
        operation.semantics.execute(threads, operation)
        threads.commit()
    results = np.empty(probe.shape, np.uint32)
    for plane, (file, index) in zip(results, probe.writes, strict=True):
        final = unpack(batch.predicates[file][index]) if file in batch.predicates else batch.files[file][index]
        plane[:] = final[:, : probe.columns]
    return results


def _as_numbers(words: Words, modifiers: tuple[str, ...]) -> Array:
    if "F16" in modifiers:
        return words.astype(np.uint16).view(np.float16)
    if modifiers[0].endswith("64H"):
        return (words.astype(np.uint64) << 32).view(np.float64)
    return (words << 16 * ("BF16" in modifiers)).view(np.float32)


def differences(probe: Probe, recorded: Words, emulated: Words) -> Flags:
    """The results that are not the same bits or, for MUFU, not within its error. NaNs and infinities are exact."""
    differs: Flags = recorded != emulated
    if probe.instruction.opcode != "MUFU":
        return differs
    modifiers = probe.instruction.modifiers
    error = MUFU_ERRORS[modifiers[0]]
    last_places = 1 if {"F16", "BF16"} & set(modifiers) else error.last_places
    with np.errstate(all="ignore"):
        first, second = (_as_numbers(words, modifiers).astype(np.float64) for words in (recorded, emulated))
        near = np.abs(recorded.astype(np.int64) - emulated) <= last_places
        near |= np.abs(first - second) < error.absolute
    differs &= ~(near & np.isfinite(first) & np.isfinite(second))
    return differs
