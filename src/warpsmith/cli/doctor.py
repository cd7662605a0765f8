"""warpsmith doctor"""

from typing import TYPE_CHECKING

import typer

from warpsmith.cli.options import BAD_INPUT, Format, FormatOption, OutputOption
from warpsmith.cli.reports import emit

if TYPE_CHECKING:
    from warpsmith.api.doctor import Component


def examine(form: FormatOption = Format.TEXT, output: OutputOption = None) -> None:
    """Show which tools, driver and GPU were found, and how to get what is missing."""
    from warpsmith.api.doctor import doctor

    components = doctor()
    emit(components, _render, form, output)
    if any(component.required and not component.found for component in components):
        raise typer.Exit(BAD_INPUT)


def _render(components: "list[Component]") -> str:
    lines = []
    for component in components:
        lines.append(f"{'found' if component.found else 'missing':8} {component.name:10} {component.detail}")
        if component.fix:
            lines.append(f"{'':19} {component.fix}")
    return "\n".join(lines)
