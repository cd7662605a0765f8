"""Turning an edited listing into a cubin."""

from dataclasses import dataclass
from pathlib import Path

from warpsmith.binary import Cubin, read_cubin
from warpsmith.diagnostics import InputError, SourceError
from warpsmith.files import StrPath, write_atomically
from warpsmith.program import Module, lower
from warpsmith.program.adjacency import rejoin_calls
from warpsmith.program.ledger import record_edit
from warpsmith.program.listing import ListingFile, is_edited, is_foreign, read_listing
from warpsmith.program.model import without_collection
from warpsmith.program.rejections import rejected_additions
from warpsmith.program.symbols import shown_name

MERCURY_NOTE = (
    "this cubin also holds its code in a second form (the .nv.capmerc and .nv.merc sections), which is not edited. "
    "The driver is reported to run the edit on {}, but on another GPU of the family it may translate that form instead."
)


@dataclass(frozen=True, slots=True)
class Assembly:
    """The file that `assemble` wrote, and what the user should know of it."""

    cubin: Path
    changed: bool
    """False if it is the original, byte for byte."""
    notes: tuple[str, ...]


@without_collection()
def assemble(
    listing: StrPath, *, base: StrPath | None = None, force: bool = False, output_dir: StrPath = "build"
) -> Assembly:
    """Writes `NAME_new.cubin` from `NAME.cuasm`. Given `NAME.sass`, it takes the `.cuasm` beside it.

    `base` is a cubin that supplies everything but the code, in place of the one at the end of the listing. `force`
    lets through instructions that the GPU is known to reject. Mistakes in the listing raise one `InputError` that
    lists them all.

    A CuAssembler listing needs a base: by default `NAME.cubin` beside it.
    """
    path = Path(listing)
    notes: list[str] = []
    if path.suffix.lower() == ".sass":
        path = path.with_suffix(".cuasm")
        if not path.exists():
            raise InputError(f"{listing} is only for reading, and there is no {path} beside it to assemble")
    output = Path(output_dir) / f"{path.stem}_new.cubin"
    module = _read(path, base, notes)
    original = module.base
    if base is not None and output.exists() and output.samefile(base):
        raise InputError(f"the result would replace its base, {base}. Choose another folder with -o.")
    if rejoined := rejoin_calls(module):
        notes.append(f"NOPs between a LEPC and its CALL were moved in front of the LEPC. Calls affected: {rejoined}")
    if not force and (problems := list(rejected_additions(module))):
        raise SourceError(problems)
    image = lower(module)
    changed = image != original.to_bytes()
    if changed:
        notes += _changed_counts(original, Cubin.parse(image, str(output)))
        if original.has_mercury_code:
            notes.append(MERCURY_NOTE.format(original.target.architecture.name))
        record_edit(output.parent, image)
    write_atomically(output, image)
    return Assembly(output, changed, tuple(notes))


def _read(path: Path, base: StrPath | None, notes: list[str]) -> Module:
    text = read_listing(path)
    if is_foreign(text):
        from warpsmith.program.cuassembler import parse_foreign

        beside = (path.with_suffix(suffix) for suffix in (".cubin", ".original.cubin"))
        base = base or next((cubin for cubin in beside if cubin.exists()), None)
        if base is None:
            raise InputError(f"{path} is a CuAssembler listing. Name the cubin that it came from with --base.")
        module, remarks = parse_foreign(text, str(path), read_cubin(base))
        notes += remarks
        return module
    file = ListingFile(text, str(path))
    if is_edited(sass := path.with_suffix(".sass")):
        notes.append(f"{sass} has been edited, but it is only for reading. Only edits in {path} count.")
    return file.parse(read_cubin(base) if base is not None else file.original() or _beside(path))


def _beside(listing: Path) -> Cubin:
    original = listing.with_suffix(".original.cubin")
    if not original.exists():
        raise InputError(f"{listing} has lost the original cubin at its end. Name that cubin with --base.")
    return read_cubin(original)


def _changed_counts(old: Cubin, new: Cubin) -> list[str]:
    return [
        f"{shown_name(name)} now has {after(name)} {what}; it had {before(name)}"
        for name in old.code
        for what, before, after in (
            ("registers", old.registers, new.registers),
            ("barriers", old.barriers, new.barriers),
        )
        if before(name) != after(name)
    ]
