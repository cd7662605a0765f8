"""The emulator's speed, with every check on; the same launches in Numba's CUDA simulator; and its memory."""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import warpsmith
from warpsmith.binary import Cubin, read_cubin
from warpsmith.launch.model import Launch, Outcome
from warpsmith.runner.emulation import Emulator
from warpsmith.runner.trial import launch_for

HERE = Path(__file__).parent
LARGE = {"vector_add": 1 << 22, "matmul": 256}
BESIDE_NUMBA = {"vector_add": 1 << 15, "matmul": 64}
ROUNDS = 3


def launch_of(cubin: Cubin, kernel: str, n: int) -> Launch:
    square = kernel == "matmul"
    buffers = [{"name": name, "dtype": "float32", "shape": [n, n] if square else [n]} for name in "abc"]
    shape = {"grid": [n // 16, n // 16], "block": [16, 16]} if square else {"grid": [n // 256], "block": [256]}
    launch = launch_for(cubin, None, {"kernel": kernel, "params": buffers, "n": n, **shape})
    for buffer in launch.buffers.values():
        _ = buffer.initial  # Made on first use, which is not the emulator's work.
    return launch


def emulate(cubin: Cubin, kernel: str, n: int) -> tuple[float, Outcome]:
    launch, times = launch_of(cubin, kernel, n), []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        outcome = Emulator().execute(cubin, launch)
        times.append(time.perf_counter() - start)
    a, b = (launch.buffers[name].initial for name in "ab")
    assert np.allclose(outcome.changed["c"], a @ b if kernel == "matmul" else a + b, rtol=1e-4, atol=1e-4)
    return float(np.median(times)), outcome


def extra_memory(cubin: Cubin, n: int) -> float:
    """In MB: the peak of a launch that has n threads, but buffers of a fixed size."""
    launch = launch_for(cubin, None, {"kernel": "vector_add", "n": 1 << 16, "grid": [n // 256], "block": [256]})
    tracemalloc.start()
    Emulator().execute(cubin, launch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numba", default=sys.executable, metavar="PYTHON", help="an interpreter that has Numba")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cubin = read_cubin(warpsmith.compile(HERE / "kernels/emulated.cu", arch="sm_90", output_dir=folder).cubin)
        for kernel, n in LARGE.items():
            seconds, outcome = emulate(cubin, kernel, n)
            assert outcome.counters
            rate = outcome.counters.thread_instructions / seconds / 1e6
            print(f"{kernel}, n = {n:,}: {seconds:.2f} s, {rate:.0f} million thread-instructions a second")
        for kernel, n in BESIDE_NUMBA.items():
            command = [options.numba, str(HERE / "numba_simulator.py"), kernel, str(n)]
            theirs, ours = float(subprocess.check_output(command)), emulate(cubin, kernel, n)[0]
            print(
                f"{kernel}, n = {n:,}: Numba {theirs:.1f} s, Warpsmith {ours:.4f} s: {theirs / ours:.0f} times as fast"
            )
        for threads in (1 << 16, 1 << 20, 1 << 23):
            print(f"{threads:,} threads: a peak of {extra_memory(cubin, threads):.1f} MB")


if __name__ == "__main__":
    main()
