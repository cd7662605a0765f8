"""The edit loop on a packaged example. Each step is the very command that it prints."""

import itertools
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from warpsmith.diagnostics import ToolError
from warpsmith.files import MIB, StrPath, read_bytes, read_text, write_atomically

_PACKAGE = Path(__file__).resolve().parents[1]
EXAMPLES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[1] / "examples"
"""In the wheel, or beside the sources in a checkout."""

NAME = "vector_add"
RESULTS_DIFFER = 3


def demo(*, output_dir: StrPath = "build", echo: Callable[[str], None] = print) -> Path:
    """Compiles a vector add, makes it a multiply in its machine code, and runs both, on a GPU or in the emulator.

    Works in a new folder under `output_dir`, which it returns.
    """
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    folder = next(path for name in names if not (path := Path(output_dir, name)).exists())
    for path in EXAMPLES.glob(f"{NAME}.*"):
        write_atomically(folder / path.name, read_bytes(path, MIB))
    source, cubin, original, listing, edited = (
        folder / f"{NAME}{ending}" for ending in (".cu", ".cubin", ".original.cubin", ".cuasm", "_new.cubin")
    )

    def step(purpose: str, *words: StrPath, status: int = 0) -> None:
        command = [str(word) for word in words]
        echo(f"\n# {purpose}\n$ {shlex.join(command)}")
        program = [sys.executable, "-P", "-m"] if command[0] == "warpsmith" else []
        done = subprocess.run(
            program + command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
        if done.stdout:
            echo(done.stdout.rstrip())
        if done.returncode != status:
            raise ToolError(f"the demo stopped: that command exited with {done.returncode}, not {status}")

    def show(opcode: str, sign: str) -> None:
        for line in read_text(listing, MIB).splitlines():
            if f"{opcode} " in line:
                echo(f"{sign}{line}")

    echo(f"This works in {folder}. You can repeat any of its commands.")
    step("Compile CUDA C++ to a cubin and a launch spec.", "warpsmith", "compile", source, "-o", folder)
    step("Disassemble it to a listing that you can edit.", "warpsmith", "disasm", cubin, "-o", folder)
    show("FADD", " ")
    step("Edit the machine code: the add becomes a multiply.", "sed", "-i", "s/FADD /FMUL /", listing)
    show("FMUL", " ")
    step("Assemble the edited listing.", "warpsmith", "assemble", listing, "-o", folder)
    run, compare = ("warpsmith", "run"), ("--compare-with", original)
    step("Unedited, it gives the original's results. A GPU also compares their speed.", *run, cubin, *compare)
    step("Edited, it does not: out is a * b, and the check fails.", *run, edited, *compare, status=RESULTS_DIFFER)
    product = folder / "product.reference.py"
    write_atomically(product, "def reference(a, b):\n    return a * b\n")
    step("A NumPy reference confirms that it now multiplies.", *run, edited, "--reference", product)
    return folder
