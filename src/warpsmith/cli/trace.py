"""warpsmith trace"""

import struct
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpsmith.cli.options import NEGATIVE_VERDICT, ArgsOption, Format, FormatOption, OutputOption, StepLimitOption
from warpsmith.cli.reports import emit, finding_lines, print_notes

if TYPE_CHECKING:
    from warpsmith.api.trace import Trace, TraceStep

_SHOWN_LANES = 6
_FLOAT_OPCODES = frozenset(("FADD", "FMUL", "FFMA", "FMNMX", "FSEL", "FSETP", "FRND", "FCHK"))


def trace_warp(
    cubin: Annotated[Path, typer.Argument(help="The cubin to step through.")],
    args: ArgsOption = None,
    block: Annotated[str | None, typer.Option(metavar="X[,Y[,Z]]", help="The warp's block.", show_default="0")] = None,
    warp: Annotated[int | None, typer.Option(min=0, help="Its number in the block.", show_default="0")] = None,
    line: Annotated[list[int] | None, typer.Option(help="Show only this source line. May be repeated.")] = None,
    listing_line: Annotated[list[int] | None, typer.Option(help="Show only this line of the .cuasm.")] = None,
    register: Annotated[list[str] | None, typer.Option(help="Show only steps that read or write it.")] = None,
    compare_with: Annotated[Path | None, typer.Option(help="Find the first store at which this cubin differs.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most steps to show.")] = 200,
    all_lanes: Annotated[bool, typer.Option("--all-lanes", help="Show every lane's value.")] = False,
    step_limit: StepLimitOption = None,
    form: FormatOption = Format.TEXT,
    output: OutputOption = None,
) -> None:
    """Step one warp in the emulator. Exits 3 if it finds an error, or the two cubins' stores part."""
    from warpsmith.api.trace import trace

    try:
        coordinates = None if block is None else [int(part) for part in block.split(",")]
    except ValueError:
        raise typer.BadParameter("it takes numbers, such as 3 or 3,1,0", param_hint="--block") from None
    report = trace(
        cubin,
        args=args,
        block=coordinates,
        warp=warp,
        lines=line or (),
        listing_lines=listing_line or (),
        registers=register or (),
        compare_with=compare_with,
        limit=limit,
        step_limit=step_limit,
    )
    print_notes(report.notes)
    emit(report, lambda report: render(report, all_lanes=all_lanes), form, output)
    if report.parting or any(finding.severity == "error" for finding in report.findings):
        raise typer.Exit(NEGATIVE_VERDICT)


def render(report: "Trace", *, all_lanes: bool) -> str:
    from warpsmith.toolchain.demangle import demangle

    lines = [
        f"{demangle([report.kernel])[report.kernel]} in {report.cubin}: block {list(report.block)}, warp {report.warp}"
    ]
    for step in report.steps:
        lines += _step(step, all_lanes)
    for finding in report.findings:
        lines += ["", *finding_lines(finding)]
    if parting := report.parting:
        other = "nothing" if parting.other is None else " ".join(map(_both_ways, parting.other))
        lines += [
            "",
            f"The stores part at step {parting.step.step}, /*{parting.step.offset:04x}*/ {parting.step.instruction}",
            f"  Lane {parting.lane} stores {' '.join(map(_both_ways, parting.stored))} at {parting.place}.",
            f"  {report.compared_with} stores {other}.",
        ]
    elif report.compared_with:
        lines += ["", f"This warp stores the same in {report.compared_with}."]
    return "\n".join(lines)


def _as_float(bits: int) -> str:
    return f"{struct.unpack('<f', struct.pack('<I', bits))[0]:.7g}"


def _both_ways(bits: int) -> str:
    return f"{bits:#x} ({_as_float(bits)})"


def _step(step: "TraceStep", all_lanes: bool) -> list[str]:
    where = f"  // line {step.line}" if step.line else ""
    guard = f"  (enabled {step.enabled:08x})" if step.enabled != step.active else ""
    lines = [f"{step.step:6}  {step.active:08x}  /*{step.offset:04x}*/ {step.instruction}{guard}{where}"]
    floats = any(word.partition(".")[0] in _FLOAT_OPCODES for word in step.instruction.split()[:2])
    for verb, registers in (("reads ", step.reads), ("writes", step.writes)):
        for name, values in registers.items():
            if step.enabled or "P" in name:
                text = _values(name, values, step.active if "P" in name else step.enabled, floats, all_lanes)
                lines.append(f"{'':20}{verb} {name:5}{text}")
    return lines


def _values(name: str, values: list[int], mask: int, floats: bool, all_lanes: bool) -> str:
    if "P" in name:
        return f"{sum(value << lane for lane, value in enumerate(values)) & mask:08x}" if values[1:] else str(values[0])
    show = _as_float if floats else hex
    lanes = [(lane, value) for lane, value in enumerate(values) if mask >> lane & 1 or len(values) == 1]
    if len({value for _, value in lanes}) == 1:
        return show(lanes[0][1])
    slopes = {divmod(second - first, later - lane) for (lane, first), (later, second) in pairwise(lanes)}
    if len(lanes) > 2 and len(slopes) == 1 and not min(slopes)[1] and not (floats or all_lanes):
        return f"{show(lanes[0][1])} in lane {lanes[0][0]}, then {min(slopes)[0]:+} a lane"
    shown = lanes if all_lanes else lanes[:_SHOWN_LANES]
    return " ".join(f"{lane}:{show(value)}" for lane, value in shown) + " ..." * (len(shown) < len(lanes))
