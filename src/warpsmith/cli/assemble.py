"""`warpsmith assemble`"""

from pathlib import Path
from typing import Annotated

import typer

from warpsmith.cli.options import OutputDirOption
from warpsmith.cli.reports import print_notes


def assemble(
    listing: Annotated[Path, typer.Argument(help="The .cuasm listing, or the .sass beside it.", show_default=False)],
    base: Annotated[
        Path | None, typer.Option("--base", help="The cubin that supplies everything but the code.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Let through instructions that the GPU is known to reject.")
    ] = False,
    output_dir: OutputDirOption = Path("build"),
) -> None:
    """Write NAME_new.cubin from an edited listing."""
    from warpsmith.api import assemble as api

    done = api.assemble(listing, base=base, force=force, output_dir=output_dir)
    print_notes(done.notes)
    if not done.changed:
        typer.echo("note: the listing has no edit, so this is the original cubin", err=True)
    print(done.cubin)
