"""Stepping one warp in the emulator."""

import re
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from msgspec import Struct

from warpsmith.binary import read_cubin
from warpsmith.diagnostics import Finding, InputError
from warpsmith.emulator.lanes import LANES
from warpsmith.emulator.watchers import Step, Warp
from warpsmith.files import StrPath
from warpsmith.launch.model import Dimensions, Launch
from warpsmith.runner.tracing import MOST_STEPS, Difference, Traced, first_difference, first_warp_to_differ, trace_warp
from warpsmith.runner.trial import launch_for

DEFAULT_LIMIT = 200


class TraceStep(Struct, frozen=True):
    step: int
    function: str
    offset: int
    line: int | None
    listing_line: int | None
    instruction: str
    active: int
    """A bit for each lane that is at this instruction."""
    enabled: int
    """Those of them whose guard holds."""
    reads: dict[str, list[int]]
    """The bits in each lane, or one value for a uniform register."""
    writes: dict[str, list[int]]


class Parting(Struct, frozen=True):
    """The first store on which two cubins disagree."""

    cubin: str
    step: TraceStep
    lane: int
    place: str
    stored: list[int]
    other: list[int] | None
    """What the other cubin stored there; None if it stored nothing."""


class Trace(Struct, frozen=True, kw_only=True):
    version: int = 1
    cubin: str
    kernel: str
    block: Dimensions
    warp: int
    steps: list[TraceStep]
    compared_with: str | None
    parting: Parting | None
    findings: list[Finding]
    notes: list[str]


def trace(
    cubin: StrPath,
    *,
    args: Mapping[str, Any] | StrPath | None = None,
    block: Sequence[int] | None = None,
    warp: int | None = None,
    lines: Sequence[int] = (),
    listing_lines: Sequence[int] = (),
    registers: Sequence[str] = (),
    compare_with: StrPath | None = None,
    limit: int = DEFAULT_LIMIT,
    step_limit: int | None = None,
) -> Trace:
    """Each instruction that one warp executes, with the values that it read and wrote; the first `limit` of them.

    `lines` of the source, `listing_lines` and `registers` each keep only the steps that have one of them. With
    `compare_with`, the steps are the last before the two cubins' stores part; unless `block` or `warp` is given,
    the warp is the first whose results differ.
    """
    if not 1 <= limit <= MOST_STEPS:
        raise InputError(f"the limit must be between 1 and {MOST_STEPS:,}")
    names = {name.strip().upper() for name in registers}
    if odd := [name for name in sorted(names) if not re.fullmatch(r"U?[RP]\d+", name)]:
        raise InputError(f"{odd[0]!r} is not a register, such as R3, UR4 or P0")
    ours = read_cubin(cubin)
    baseline = None if compare_with is None else read_cubin(compare_with)
    launch = launch_for(ours, baseline, args)
    chosen, notes = _warp(launch, block or (), warp or 0), []
    if baseline and block is None and warp is None:
        differing = first_warp_to_differ([ours, baseline], launch, step_limit)
        notes += [] if differing else ["both cubins leave the same bits in every buffer"]
        chosen = differing or chosen
    filtered = bool(baseline or lines or listing_lines or names)
    shown = traced = trace_warp(ours, launch, chosen, step_limit, MOST_STEPS if filtered else limit)
    parting = None
    if baseline:
        theirs = trace_warp(baseline, launch, chosen, step_limit)
        if traced.cut_short or theirs.cut_short:
            raise InputError(f"stores are compared for at most {MOST_STEPS:,} steps of a warp; make the launch smaller")
        for first, second in ((traced, theirs), (theirs, traced)):
            if parting is None and (difference := first_difference(first.steps, second.steps)):
                parting, shown = (
                    _parting(first, difference),
                    first._replace(steps=first.steps[: difference.position + 1]),
                )
    steps = [
        _step(shown, position)
        for position in _kept(shown, lines, listing_lines, names)[slice(-limit, None) if parting else slice(limit + 1)]
    ]
    if traced.cut_short or len(steps) > limit:
        notes.append(f"the trace is cut short; the limit is {limit:,} steps shown, of {MOST_STEPS:,} searched")
    if filtered and not steps:
        notes.append("no step fits the filter")
    return Trace(
        cubin=shown.emulation.cubin.name,
        kernel=launch.call.kernel,
        block=chosen.block,
        warp=chosen.number,
        steps=steps[:limit],
        compared_with=(baseline.name if shown.emulation.cubin is ours else ours.name) if baseline else None,
        parting=parting,
        findings=traced.emulation.findings(),
        notes=notes,
    )


def _warp(launch: Launch, block: Sequence[int], number: int) -> Warp:
    call, warps = launch.call, -(prod(launch.call.block) // -LANES)
    x, y, z = [*block, 0, 0, 0][:3]
    if len(block) > len(call.grid) or not all(0 <= at < size for at, size in zip((x, y, z), call.grid, strict=True)):
        raise InputError(f"there is no block {list(block)} in a grid of {list(call.grid)}")
    if not 0 <= number < warps:
        raise InputError(f"there is no warp {number}: a block has {warps}, numbered from 0")
    return Warp((x, y, z), number)


def _place(traced: Traced, step: Step) -> tuple[str, int]:
    found = traced.emulation.machine.image.locate(step.address)
    assert found is not None
    return found


def _kept(traced: Traced, lines: Sequence[int], listing_lines: Sequence[int], names: set[str]) -> list[int]:
    places = traced.emulation.places

    def fits(step: Step) -> bool:
        instruction, place = step.operation.instruction, _place(traced, step)
        return (
            (not lines or places.source(*place)[1] in lines)
            and (not listing_lines or places.listing(*place)[1] in listing_lines)
            and (not names or not names.isdisjoint(map(str, (*instruction.reads, *instruction.writes))))
        )

    fitting = {address for address, step in {step.address: step for step in traced.steps}.items() if fits(step)}
    return [position for position, step in enumerate(traced.steps) if step.address in fitting]


def _step(traced: Traced, position: int) -> TraceStep:
    step, places = traced.steps[position], traced.emulation.places
    place = _place(traced, step)
    reads, writes = ({str(name): values.tolist() for name, values in own.items()} for own in (step.reads, step.writes))
    lines = places.source(*place)[1], places.listing(*place)[1]
    return TraceStep(position, *place, *lines, places.text(*place), step.active, step.enabled, reads, writes)


def _parting(traced: Traced, difference: Difference) -> Parting:
    stored = difference.stored
    region = None if stored.shared else traced.emulation.machine.memory.nearest(stored.address)
    place = f"byte {stored.address - region.start:,} of {region.name}" if region else f"{stored.address:#x}"
    return Parting(
        traced.emulation.cubin.name,
        _step(traced, difference.position),
        stored.lane,
        place + " in shared memory" * stored.shared,
        list(stored.words),
        None if difference.other is None else list(difference.other),
    )
