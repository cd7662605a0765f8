"""Records these kernels on an sm_90 GPU, with Nsight Compute: python -m tests.emulator.memory.record OUT"""

import csv
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.emulator.memory.cases import FOLDER, LAUNCHES, bank_launch
from warpsmith import compile
from warpsmith.binary import read_cubin
from warpsmith.gpu.device import open_gpu


def outputs(gpu, source, make_launch):
    with TemporaryDirectory() as folder:
        cubin = read_cubin(compile(FOLDER / f"{source}.cu", arch="sm_90", output_dir=folder).cubin)
    for kernel in cubin.kernels:
        launch = make_launch(cubin, kernel)
        yield kernel, gpu.execute(cubin, launch).contents(launch.buffers["out"])


def wavefronts():
    """For each kernel of banks.cu, those of each instruction that has any."""
    ncu = ["ncu", "--target-processes", "all", "--section", "SourceCounters", "--page", "source", "--csv"]
    table = subprocess.check_output([*ncu, sys.executable, "-m", __spec__.name], text=True)
    kernels, column = {}, None
    for row in csv.reader(line for line in table.splitlines() if line.startswith('"')):
        if row[0] == "Kernel Name":
            own = kernels[row[1]] = []
        elif row[0] == "Address":
            column = row.index("L1 Wavefronts Shared") if "L1 Wavefronts Shared" in row else None
        elif column and row[column] != "0":
            own.append(int(row[column]))
    return kernels


def main(folder=None):
    with open_gpu() as gpu:
        if folder is None:
            list(outputs(gpu, "banks", bank_launch))
            return
        results = {kernel: out for source, make in LAUNCHES.items() for kernel, out in outputs(gpu, source, make)}
        name = gpu.name
    np.savez_compressed(Path(folder, "recorded.npz"), gpu=name, **results)
    Path(folder, "banks.json").write_text(json.dumps({"gpu": name, "wavefronts": wavefronts()}) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
