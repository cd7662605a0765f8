"""`warpsmith disasm`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpsmith.cli.options import ArchOption, Format, FormatOption, OutputDirOption
from warpsmith.cli.reports import print_notes

if TYPE_CHECKING:
    from warpsmith.api.contents import Contents

SHOWN_UNASKED = 60
"""Without --list, contents that take more lines than this are summed up by architecture."""
KIND_NAMES = {"cubin": "cubin", "ptx": "PTX", "other": "intermediate code"}


def disasm(
    binary: Annotated[
        Path, typer.Argument(help="A cubin, fatbin, object file, archive, executable or library.", show_default=False)
    ],
    arch: ArchOption = None,
    kernel: Annotated[
        str | None, typer.Option("--kernel", "-k", help="List only this function: its name, or a unique part of it.")
    ] = None,
    cubin: Annotated[int | None, typer.Option("--cubin", help="The cubin with this number in --list.")] = None,
    listing: Annotated[bool, typer.Option("--list", "-l", help="Print what the file holds; write nothing.")] = False,
    form: FormatOption = Format.TEXT,
    output_dir: OutputDirOption = Path("build"),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an edited listing, or an original with an edited cubin.")
    ] = False,
) -> None:
    """Write NAME.sass to read, NAME.cuasm to edit, and NAME.original.cubin."""
    from warpsmith.api import disasm as api
    from warpsmith.frontends.library import ChoiceError

    if listing:
        _print_contents(binary, form, whole=True, arch=arch, kernel=kernel, cubin=cubin)
        return
    try:
        done = api.disasm(binary, arch=arch, kernel=kernel, cubin=cubin, output_dir=output_dir, overwrite=overwrite)
    except ChoiceError:
        if arch is not None or kernel is not None:
            raise
        _print_contents(binary, form, whole=False)
        typer.echo("note: nothing was written. Choose a cubin with --arch, --kernel or --cubin.", err=True)
        return
    print_notes(done.notes)
    if form is Format.JSON:
        import dataclasses
        import json

        print(json.dumps(dataclasses.asdict(done), default=str, indent=2))
    else:
        print(done.sass, done.cuasm, done.original, sep="\n")


def _print_contents(
    binary: Path,
    form: Format,
    *,
    whole: bool,
    arch: str | None = None,
    kernel: str | None = None,
    cubin: int | None = None,
) -> None:
    from warpsmith.api.contents import contents
    from warpsmith.cli.reports import emit

    found = contents(binary, arch=arch, kernel=kernel, cubin=cubin)
    short = whole or sum(1 + len(image.functions) for image in found.images) <= SHOWN_UNASKED
    emit(found, _every_function if short else _by_architecture, form, None)


def _every_function(found: "Contents") -> str:
    rows = []
    for image in found.images:
        rows.append(f"{KIND_NAMES[image.kind]} {image.number}: {image.arch}, {image.bytes:,} bytes")
        rows += (f"  {function.demangled}" for function in image.functions)
    return "\n".join(row if row.isprintable() else ascii(row) for row in rows)


def _by_architecture(found: "Contents") -> str:
    from warpsmith.cli.reports import table

    rows = [["architecture", "cubins", "functions", "PTX"]]
    for arch in sorted({image.arch for image in found.images}, key=lambda name: (len(name.rstrip("af")), name)):
        images = [image for image in found.images if image.arch == arch]
        kinds = [image.kind for image in images]
        counts = kinds.count("cubin"), sum(len(image.functions) for image in images), kinds.count("ptx")
        rows.append([arch, *(f"{count:,}" for count in counts)])
    return "\n".join([*table(rows), "--list names every function."])
