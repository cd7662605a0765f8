"""Compiling a source file to PTX, a cubin and a launch file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from warpsmith.diagnostics import InputError
from warpsmith.files import StrPath, read_text, write_atomically
from warpsmith.frontends.cuda import MAX_SOURCE_BYTES, compile_cuda, compile_ptx, target_in_flags
from warpsmith.frontends.ptx import declared_target
from warpsmith.gpu.device import local_gpu
from warpsmith.launch.arguments import about
from warpsmith.launch.file import SUFFIX, write_launch_file
from warpsmith.launch.merge import merge
from warpsmith.launch.spec import MAX_SPEC_BYTES, Options, Spec, parse_json, to_request
from warpsmith.targets import DEFAULT_TARGET, Target, parse_target
from warpsmith.targets.launching import native_target
from warpsmith.toolchain.demangle import demangle, select_kernel

_FRONT_ENDS = {".cu": compile_cuda, ".ptx": compile_ptx}


@dataclass(frozen=True, slots=True)
class CompiledKernel:
    name: str
    signature: str
    registers: int
    shared_bytes: int
    stack_bytes: int


@dataclass(frozen=True, slots=True)
class Compiled:
    ptx: Path
    cubin: Path
    launch: Path
    arch: str
    kernels: tuple[CompiledKernel, ...]
    compiler_output: str
    """Warnings, as the compiler wrote them."""
    notes: tuple[str, ...]


def compile(
    source: StrPath,
    *,
    arch: str | None = None,
    output_dir: StrPath = "build",
    nvcc_flags: Sequence[str] = (),
    line_info: bool = True,
) -> Compiled:
    """Writes NAME.ptx, NAME.cubin and NAME.launch.json for a `.cu` or `.ptx` file.

    The architecture is by default the file's own, else the local GPU's, else sm_90. NAME.args.json and
    NAME.reference.py beside the source give the launch and the expected results.
    """
    source, folder = Path(source), Path(output_dir)
    if source.suffix not in _FRONT_ENDS:
        raise InputError(f"cannot compile {source}: a source file ends in {' or '.join(_FRONT_ENDS)}")
    flagged, flags = target_in_flags(nvcc_flags)
    target = parse_target(arch) if arch is not None else flagged or _default_target(source)
    if flagged and flagged != target:
        raise InputError(f"--arch says {target}, but nvcc's flags say {flagged}")
    build = _FRONT_ENDS[source.suffix](source, target, flags, line_info=line_info)
    if not build.specs:
        raise InputError(f"{source} has no kernel. A template becomes one only where it is launched or instantiated.")
    specs = _with_companions(build.specs, source)

    ptx, cubin, launch = (folder / f"{source.stem}{suffix}" for suffix in (".ptx", ".cubin", SUFFIX))
    if ptx.resolve() != source.resolve():
        write_atomically(ptx, build.ptx)
    write_atomically(cubin, build.cubin.to_bytes())
    notes = build.notes + write_launch_file(launch, specs)
    signatures = demangle(build.cubin.kernels)
    kernels = tuple(
        CompiledKernel(name, signatures[name], kernel.registers, kernel.shared_bytes, kernel.stack_bytes)
        for name, kernel in sorted(build.cubin.kernels.items())
    )
    return Compiled(ptx, cubin, launch, str(target), kernels, build.compiler_output, tuple(notes))


def _default_target(source: Path) -> Target:
    if source.suffix == ".ptx" and (own := declared_target(read_text(source, MAX_SOURCE_BYTES))):
        return own
    gpu = local_gpu()
    return (native_target(gpu.capability) if gpu else None) or DEFAULT_TARGET


def _with_companions(specs: list[Spec], source: Path) -> list[Spec]:
    """Lays NAME.args.json, which is a spec or a list of them, over the guesses, and names NAME.reference.py."""
    by_kernel = {str(spec.kernel): spec for spec in specs}
    if (reference := source.with_suffix(".reference.py")).is_file():
        for spec in specs:
            spec.options = replace(spec.options or Options(), reference=str(reference))
    if (path := source.with_suffix(".args.json")).exists():
        content = parse_json(read_text(path, MAX_SPEC_BYTES), str(path))
        for entry in content if isinstance(content, list) else [content]:
            request = to_request(entry, str(path), path.parent)
            with about(str(path)):
                wanted = request.spec.kernel
                for name in list(by_kernel) if wanted is None else [select_kernel(by_kernel, wanted)]:
                    merged = merge(by_kernel[name], request)
                    options = replace(merged.options or Options(), guessed=None)
                    by_kernel[name] = replace(merged, kernel=name, options=options)
    return list(by_kernel.values())
