"""`warpsmith disasm`"""

from pathlib import Path
from typing import Annotated

import typer

from warpsmith.cli.options import ArchOption, OutputDirOption


def disasm(
    binary: Annotated[Path, typer.Argument(help="The cubin.", show_default=False)],
    arch: ArchOption = None,
    kernel: Annotated[
        str | None, typer.Option("--kernel", "-k", help="List only this function: its name, or a unique part of it.")
    ] = None,
    output_dir: OutputDirOption = Path("build"),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an edited listing, or an original with an edited cubin.")
    ] = False,
) -> None:
    """Write NAME.sass to read, NAME.cuasm to edit, and NAME.original.cubin."""
    from warpsmith.api import disasm as api

    done = api.disasm(binary, arch=arch, kernel=kernel, output_dir=output_dir, overwrite=overwrite)
    for note in done.notes:
        typer.echo(f"note: {note}", err=True)
    print(done.sass, done.cuasm, done.original, sep="\n")
