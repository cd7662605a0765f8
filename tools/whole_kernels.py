"""Holds the emulator to what a GPU gave for the whole kernels in tests/emulator/kernels.

python -m tools.whole_kernels record [--output FILE]      on a GPU, after changing a kernel
python -m tools.whole_kernels check [--arch sm_75 ...]     anywhere
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

import numpy as np

from warpsmith.api.compile import compile
from warpsmith.binary import Cubin, read_cubin
from warpsmith.diagnostics import ToolError
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.machine import Machine
from warpsmith.emulator.records import UnsupportedError
from warpsmith.gpu.device import open_gpu
from warpsmith.launch.model import Launch
from warpsmith.launch.resolve import resolve
from warpsmith.launch.spec import read_request

FOLDER = Path(__file__).parents[1] / "tests/emulator/kernels"
SOURCES = sorted(FOLDER.glob("*.cu"))
RECORDED = FOLDER / "recorded.npz"
ARCHITECTURES = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")
INPUTS, OUTPUTS = 8192, 2048

APPROXIMATE = frozenset({"softmax", "gelu", "gravity", "fast_intrinsics", "float_library", "unordered_sum"})
"""The last adds floats in whatever order its threads come. The others show the result of a MUFU."""
TOLERANCE = 1e-5
SECONDS_A_KERNEL = 5


def inputs() -> Array:
    """In [0, 1). NumPy promises that a bit generator's raw stream never changes."""
    return (np.random.PCG64(0).random_raw(INPUTS) >> 40).astype(np.float32) / np.float32(1 << 24)


def launch_of(cubin: Cubin, kernel: str, folder: Path, outputs: int = OUTPUTS, **changes: object) -> Launch:
    np.save(folder / "in.npy", inputs())
    parameters = [
        {"name": "in", "dtype": "float32", "init": str(folder / "in.npy")},
        {"name": "out", "dtype": "uint32", "shape": outputs, "init": "zeros"},
        {"name": "n", "dtype": "int32", "value": 371},
    ]
    own = json.loads((FOLDER / "launches.json").read_text()).get(kernel, {}) | changes
    return resolve(cubin, read_request({"kernel": kernel, "grid": 3, "block": 128, "params": parameters} | own), None)


def difference(cubin: Cubin, launch: Launch, recorded: Mapping[str, Array]) -> str:
    """How the emulator's run departs from the GPU's; empty if it does not. No kernel here deserves an incident."""
    kernel, machine = launch.call.kernel, Machine(cubin, launch)
    try:
        record = machine.run()
    except UnsupportedError as error:
        return f"refused: {error}"
    for incident in record.incidents.values():
        return f"{incident.rule} at {machine.image.locate(incident.address)}: {incident.message}"
    ours, theirs = machine.changed().get("out", launch.buffers["out"].initial), recorded[kernel]
    wrong = ours != theirs
    if kernel in APPROXIMATE:
        wrong = ~np.isclose(ours.view(np.float32), theirs.view(np.float32), rtol=TOLERANCE, atol=0)
    if wrong.any():
        first = int(wrong.argmax())
        return f"{wrong.sum()} words differ; out[{first}] is {ours[first]:#x}, not {theirs[first]:#x}"
    printed = "".join(record.printed)
    return "" if printed == str(recorded.get(f"{kernel}.printed", "")) else f"printed {printed!r}"


def _launches(arch: str) -> Iterator[tuple[Cubin, Launch]]:
    with tempfile.TemporaryDirectory() as folder:
        for source in SOURCES:
            cubin = read_cubin(compile(source, arch=arch, output_dir=folder).cubin)
            for kernel in cubin.kernels:
                yield cubin, launch_of(cubin, kernel, Path(folder))


def record(arch: str, output: Path) -> None:
    with closing(open_gpu(timeout=SECONDS_A_KERNEL)) as gpu:
        results = {"gpu.name": np.array(gpu.name)}
        for cubin, launch in _launches(arch):
            try:
                outcome = gpu.execute(cubin, launch)
            except ToolError as error:
                print(f"{launch.call.kernel} is left out: {error}")
                continue
            results[launch.call.kernel] = outcome.changed["out"]
            if outcome.printed:
                results[f"{launch.call.kernel}.printed"] = np.array(outcome.printed)
    np.savez_compressed(output, allow_pickle=False, **results)


def check(arch: str) -> bool:
    recorded = dict(np.load(RECORDED))
    found = {launch.call.kernel: difference(cubin, launch, recorded) for cubin, launch in _launches(arch)}
    failures = [f"  {kernel}: {message}" for kernel, message in found.items() if message]
    print(f"{arch}: {len(found) - len(failures)} of {len(found)} match the {recorded['gpu.name']}", *failures, sep="\n")
    return not failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    recording, checking = commands.add_parser("record"), commands.add_parser("check")
    recording.add_argument("--arch", default="sm_90")
    recording.add_argument("--output", type=Path, default=RECORDED)
    checking.add_argument("--arch", nargs="+", default=ARCHITECTURES)
    options = parser.parse_args()
    if options.command == "record":
        record(options.arch, options.output)
        return 0
    return sum(not check(arch) for arch in options.arch)


if __name__ == "__main__":
    sys.exit(main())
