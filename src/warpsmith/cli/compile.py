"""warpsmith compile"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from warpsmith.cli.options import ArchOption, OutputDirOption
from warpsmith.cli.reports import print_notes


def compile_source(
    source: Annotated[Path, typer.Argument(help="A .cu or .ptx file.")],
    nvcc_flags: Annotated[list[str] | None, typer.Argument(metavar="[-- NVCC_FLAGS]", help="Passed to nvcc.")] = None,
    arch: ArchOption = None,
    output_dir: OutputDirOption = Path("build"),
    line_info: Annotated[bool, typer.Option(help="Record which source line each instruction comes from.")] = True,
) -> None:
    """Compile a source file to NAME.ptx, NAME.cubin and NAME.launch.json."""
    from warpsmith.api.compile import compile

    compiled = compile(source, arch=arch, output_dir=output_dir, nvcc_flags=nvcc_flags or (), line_info=line_info)
    if compiled.compiler_output:
        print(compiled.compiler_output, file=sys.stderr)
    print_notes(compiled.notes)
    for kernel in compiled.kernels:
        print(
            f"{kernel.signature} for {compiled.arch}: {kernel.registers} registers, "
            f"{kernel.shared_bytes} bytes of shared memory, {kernel.stack_bytes} of stack"
        )
    print(f"wrote {compiled.ptx}, {compiled.cubin} and {compiled.launch}")
