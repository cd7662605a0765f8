"""Turning a cubin, alone or from a library, into listings."""

from dataclasses import dataclass
from pathlib import Path

from warpsmith.binary import MAX_CUBIN_BYTES, Cubin
from warpsmith.diagnostics import InputError
from warpsmith.files import StrPath, read_bytes, write_atomically
from warpsmith.frontends.library import Library
from warpsmith.program import Module, lift
from warpsmith.program.ledger import is_recorded_edit
from warpsmith.program.listing import is_edited, print_listings
from warpsmith.program.model import without_collection
from warpsmith.program.sources import source_comments
from warpsmith.program.symbols import shown_name


@dataclass(frozen=True, slots=True)
class Disassembly:
    """The files that `disasm` wrote, and what the user should know of them."""

    sass: Path
    cuasm: Path
    original: Path
    notes: tuple[str, ...]


@without_collection()
def disasm(
    binary: StrPath,
    *,
    arch: str | None = None,
    kernel: str | None = None,
    cubin: int | None = None,
    output_dir: StrPath = "build",
    overwrite: bool = False,
) -> Disassembly:
    """Writes `NAME.sass` to read, `NAME.cuasm` to edit, and a copy of the cubin as `NAME.original.cubin`.

    `binary` may also be a fatbin, an object file, an archive, an executable or a shared library. Then `arch`, `kernel`
    and `cubin`, a number from `contents`, must leave one cubin.

    `kernel` lists only one function, named by its mangled name, its demangled name or a unique part of either. Unless
    `overwrite` is set, nothing is written over an edited listing, nor an edited cubin over an original.
    """
    path, folder = Path(binary), Path(output_dir)
    choice = Library(path).choose(arch=arch, kernel=kernel, number=cubin)
    base = choice.cubin
    sass, cuasm, original = (folder / (choice.stem + suffix) for suffix in (".sass", ".cuasm", ".original.cubin"))
    if not overwrite:
        _protect(base, path, (cuasm, sass), original)
    module = lift(base, None if choice.function is None else [choice.function])
    notes = [*choice.notes, *_notes(module)]
    try:
        comments = source_comments(base, path.stat().st_mtime)
    except InputError as error:
        comments = {}
        notes.append(f"source lines are not shown, because {error}")
    listings = print_listings(module, comments)
    write_atomically(original, base.to_bytes())
    write_atomically(sass, listings.sass)
    write_atomically(cuasm, listings.cuasm)
    return Disassembly(sass, cuasm, original, tuple(notes))


def _protect(cubin: Cubin, path: Path, listings: tuple[Path, ...], original: Path) -> None:
    advice = "Choose another folder with -o, or replace it with --overwrite."
    for listing in listings:
        if is_edited(listing):
            raise InputError(f"{listing} has been edited. {advice}")
    image = cubin.to_bytes()
    replaces = original.exists() and read_bytes(original, MAX_CUBIN_BYTES) != image
    # Taking an edit further, as NAME_new, replaces only the copy of an earlier edit.
    if replaces and any(is_recorded_edit(folder, image) for folder in (path.parent, original.parent)):
        old = read_bytes(original, MAX_CUBIN_BYTES)
        if not any(is_recorded_edit(folder, old) for folder in (path.parent, original.parent)):
            raise InputError(f"{path} is an edited cubin, and {original} is an original. {advice}")


def _notes(module: Module) -> list[str]:
    functions = module.functions.values()
    notes = [
        f"code cannot move in {shown_name(function.name)}: {function.obstacles[0]}"
        for function in functions
        if function.obstacles
    ]
    unread = sum([each.instruction for each in function.statements()].count(None) for function in functions)
    if unread:
        notes.append(f"instructions that the tables cannot express are listed as .inst: {unread}")
    return notes if module.functions else [f"{module.source} holds no code"]
