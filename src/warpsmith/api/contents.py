"""What a cubin, a fatbin or a host binary holds."""

from dataclasses import dataclass
from pathlib import Path

from warpsmith.binary.fatbin import EntryKind
from warpsmith.diagnostics import InputError
from warpsmith.files import StrPath
from warpsmith.frontends.library import Library
from warpsmith.targets import parse_target
from warpsmith.toolchain.demangle import demangle


@dataclass(frozen=True, slots=True)
class FunctionName:
    name: str
    demangled: str


@dataclass(frozen=True, slots=True)
class Image:
    kind: EntryKind
    number: int
    """From 1, among those of its kind. `disasm` takes a cubin's as `cubin`."""
    arch: str
    bytes: int
    functions: tuple[FunctionName, ...]
    """A cubin's kernels, and the device functions that were compiled apart."""


@dataclass(frozen=True, slots=True)
class Contents:
    images: tuple[Image, ...]


def contents(
    binary: StrPath, *, arch: str | None = None, kernel: str | None = None, cubin: int | None = None
) -> Contents:
    """Lists the cubins and the PTX in a file. `kernel` keeps the functions with that text in either of their names."""
    library, images = Library(Path(binary)), []
    text = "".join((kernel or "").split())
    known: dict[str, FunctionName] = {}
    for entry in library.matching(None if arch is None else parse_target(arch), cubin):
        names = library.functions(entry)
        known |= {name: FunctionName(name, shown) for name, shown in demangle(set(names) - known.keys()).items()}
        functions = tuple(
            known[name] for name in names if text in name or text in known[name].demangled.replace(" ", "")
        )
        if functions or not text:
            images.append(Image(entry.kind, entry.number, entry.target, entry.size, functions))
    if not images:
        raise InputError(f"no function in {binary} has {kernel!r} in its name")
    return Contents(tuple(images))
