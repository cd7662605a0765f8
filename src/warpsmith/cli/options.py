"""The options and exit codes that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

BAD_INPUT = 1
NEGATIVE_VERDICT = 3


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


ArchOption = Annotated[str | None, typer.Option("--arch", "-a", help="The architecture, such as sm_90 or sm_90a.")]
FormatOption = Annotated[Format, typer.Option("--format", "-f", help="How to print the report.")]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", help="Write the report to this file.")]
OutputDirOption = Annotated[Path, typer.Option("--output-dir", "-o", help="The folder to write to.")]
ArgsOption = Annotated[str | None, typer.Option(metavar="JSON_OR_FILE", help="The launch spec.")]
StepLimitOption = Annotated[
    int | None,
    typer.Option(min=1, help="The instructions that one warp may execute in the emulator.", show_default="1,000,000"),
]
