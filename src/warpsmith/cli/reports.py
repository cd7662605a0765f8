"""Printing a report, as text or JSON."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from warpsmith.cli.options import Format
from warpsmith.diagnostics import Finding
from warpsmith.files import write_atomically

_Report = TypeVar("_Report")


def emit(report: _Report, render: Callable[[_Report], str], form: Format, output: Path | None) -> None:
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(report)).decode() if form is Format.JSON else render(report)
    if output:
        write_atomically(output, text + "\n")
    else:
        print(text)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented, with each column aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["".join(cell.rjust(width + 2) for cell, width in zip(row, widths, strict=True)) for row in rows]


def finding_lines(finding: Finding) -> list[str]:
    places = [
        f"{path}:{line}"
        for path, line in ((finding.listing, finding.listing_line), (finding.source, finding.line))
        if path
    ]
    who = (
        f"  First in block {list(finding.block)}, thread {list(finding.thread)}."
        if finding.block and finding.thread
        else ""
    )
    return [
        f"{places[0] if places else finding.file}: {finding.severity}: {finding.message} [{finding.rule}]",
        f"  /*{finding.offset:04x}*/ {finding.instruction}" + "".join(f"  // {place}" for place in places[1:]),
        *filter(None, (who, finding.fix and f"  {finding.fix}")),
    ]
