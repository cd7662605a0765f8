"""Compiling the cases, and running them."""

import hashlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tools.float_ptx.cases import BLOCK, Case, kernel
from tools.float_ptx.operands import COUNT, operands
from warpsmith.api.compile import compile
from warpsmith.binary import Cubin, read_cubin
from warpsmith.emulator.lanes import Array
from warpsmith.emulator.machine import Machine
from warpsmith.emulator.records import UnsupportedError
from warpsmith.launch.model import Launch
from warpsmith.launch.resolve import resolve
from warpsmith.launch.spec import read_request

RECORDED = Path(__file__).parents[2] / "tests/emulator/float_ptx.json"
_KERNELS_A_CUBIN = 32
"""Loading a cubin takes time in proportion to its size."""


def launches(cases: Sequence[Case], architecture: int) -> Iterator[tuple[Case, Cubin, Launch]]:
    with tempfile.TemporaryDirectory() as folder:
        source, data = Path(folder, "cases.ptx"), Path(folder, "in.npy")
        for first in range(0, len(cases), _KERNELS_A_CUBIN):
            named = {f"case{index}": case for index, case in enumerate(cases[first : first + _KERNELS_A_CUBIN])}
            kernels = "".join(kernel(name, case, architecture) for name, case in named.items())
            source.write_text(f".version 8.8\n.target sm_{architecture}\n.address_size 64\n{kernels}")
            cubin = read_cubin(compile(source, output_dir=Path(folder, "build"), line_info=False).cubin)
            for name, case in named.items():
                np.save(data, operands(case.sources))
                parameters = [
                    {"name": "in", "dtype": "uint64", "init": str(data)},
                    {"name": "out", "dtype": "uint64", "shape": COUNT, "init": "zeros"},
                ]
                spec = {"kernel": name, "grid": COUNT // BLOCK, "block": BLOCK, "params": parameters}
                yield case, cubin, resolve(cubin, read_request(spec), None)


def digest(results: Array) -> str:
    return hashlib.blake2b(results.tobytes(), digest_size=6).hexdigest()


def emulated(cubin: Cubin, launch: Launch) -> Array:
    machine = Machine(cubin, launch)
    machine.run()
    return machine.changed()["out"]


def mismatches(cases: Sequence[Case], architecture: int) -> list[str]:
    """The cases that the emulator refuses, or whose results are not the GPU's."""
    digests, found = json.loads(RECORDED.read_text())["digests"], []
    for case, cubin, launch in launches(cases, architecture):
        try:
            if digest(emulated(cubin, launch)) != digests[case.text]:
                found.append(f"{case.text}: differs")
        except UnsupportedError as error:
            found.append(f"{case.text}: refused: {error}")
    return found
