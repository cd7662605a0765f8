"""Printing a report, as text or JSON."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from warpsmith.cli.options import Format
from warpsmith.files import write_atomically

_Report = TypeVar("_Report")


def emit(report: _Report, render: Callable[[_Report], str], form: Format, output: Path | None) -> None:
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(report)).decode() if form is Format.JSON else render(report)
    if output:
        write_atomically(output, text + "\n")
    else:
        print(text)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented, with each column aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["".join(cell.rjust(width + 2) for cell, width in zip(row, widths, strict=True)) for row in rows]
