"""How far `run`'s times can be trusted. Needs an otherwise idle GPU, and Nsight Compute's `ncu` on the PATH.

python benchmarks/timing.py [--trials 20] [--record samples.json]
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import warpsmith
from warpsmith.binary import read_cubin
from warpsmith.gpu.device import open_gpu
from warpsmith.launch.dtypes import as_bytes
from warpsmith.launch.file import find_launch_file
from warpsmith.launch.resolve import resolve
from warpsmith.launch.spec import read_request

EXAMPLES = Path(__file__).parents[1] / "examples"
PROFILED_LAUNCHES = 9

# Its time is that of its dependent chain, so 2% more steps are 2% more time. The extra steps change no result.
CHAIN = """extern "C" __global__ void chain(float* x, float keep, int n) {
  float value = x[threadIdx.x + blockIdx.x * blockDim.x];
#pragma unroll 50
  for (int step = 0; step < STEPS; ++step) value = value * keep + 1;
  x[threadIdx.x + blockIdx.x * blockDim.x] = value;
}
"""
CHAIN_ARGS = {"n": 1 << 14, "keep": 0.5}
CASES = [
    ("vector_add", {"n": 1 << 16}),
    ("vector_add", {"n": 12_000_000}),
    ("reduction", {"n": 1 << 25}),
    ("transpose", {}),
    ("sgemm", {"m": 1024, "n": 1024, "k": 512}),
    ("sgemm", {"m": 2048, "n": 2048, "k": 2048}),
    ("chain", CHAIN_ARGS),
]


def build(folder):
    for name, steps in (("chain", 25_000), ("longer_chain", 25_500)):
        (folder / f"{name}.cu").write_text(f"#define STEPS {steps}\n{CHAIN}")
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda path: warpsmith.compile(path, output_dir=folder), [*EXAMPLES.glob("*.cu"), *folder.glob("*.cu")]
            )
        )


def load(folder, name, args):
    path = folder / f"{name}.cubin"
    return (cubin := read_cubin(path)), resolve(cubin, read_request(args), find_launch_file(path))


def launch_under_profiler(folder):
    """Plain launches, in this process, with none of the stopwatch."""
    from warpsmith.gpu.session import Session

    session = Session()
    for name, args in [*CASES, ("longer_chain", CHAIN_ARGS)]:
        cubin, launch = load(folder, name, args)
        session.prepare(launch.call, {key: as_bytes(buffer.initial) for key, buffer in launch.buffers.items()}, {})
        session.load([(cubin.to_bytes(), [])])
        for _ in range(PROFILED_LAUNCHES):
            session.execute()


def nsight_microseconds(folder):
    options = "--metrics gpu__time_duration.sum --clock-control none --cache-control all --print-units base --csv"
    command = ["ncu", *options.split(), sys.executable, __file__, "--profiled", folder]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    rows = csv.DictReader(line for line in lines if line.startswith('"'))
    times = [float(row["Metric Value"].replace(",", "")) / 1000 for row in rows]
    return [median(times[start : start + PROFILED_LAUNCHES]) for start in range(0, len(times), PROFILED_LAUNCHES)]


def against_nsight(folder):
    *theirs, longer = nsight_microseconds(folder)
    for (name, args), nsight in zip(CASES, theirs, strict=True):
        report = warpsmith.run(folder / f"{name}.cubin", args=args)
        ours = report.timing.median_ms * 1000
        print(f"{name} {args}: {ours:.2f} us, Nsight Compute {nsight:.2f} us, ratio {ours / nsight:.3f}")
    print(f"Nsight Compute gives the longer chain a speed-up of {theirs[-1] / longer:.4f}; on {report.device}")


def compare(folder, name, other, args, trials):
    """Each trial is a whole run, with a new worker and a new context."""
    cubin, baseline = folder / f"{name}.cubin", folder / f"{other}.cubin"
    results = [warpsmith.run(cubin, compare_with=baseline, args=args).comparison for _ in range(trials)]
    speedups, verdicts = [result.speedup for result in results], [result.verdict for result in results]
    print(
        f"{name} against {other} {args}, {results[0].timing.median_ms * 1000:.1f} us: "
        f"{ {verdict: verdicts.count(verdict) for verdict in set(verdicts)} }, "
        f"{sum(abs(speedup - 1) <= 0.005 for speedup in speedups)} of {trials} within 0.5% of 1, "
        f"speed-ups {min(speedups):.4f} to {max(speedups):.4f}"
    )


def record(folder, path):
    """Raw samples in milliseconds, for testing the statistics without a GPU."""
    recorded = {}
    with open_gpu() as gpu:
        for key, name, other, args in (
            ("same", "vector_add", "vector_add", CASES[1][1]),
            ("slower", "longer_chain", "chain", CHAIN_ARGS),
        ):
            baseline, launch = load(folder, other, args)
            cubins = [read_cubin(folder / f"{name}.cubin"), baseline]
            gpu.execute(baseline, launch)
            timer = gpu.timer(cubins, launch, flush_l2=True)
            timer(64)
            recorded[key] = [[round(time, 6) for time in times] for times in timer(256)]
        path.write_text(json.dumps({"device": gpu.name, **recorded}) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--record", type=Path)
    parser.add_argument("--profiled", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.profiled:
        launch_under_profiler(options.profiled)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        build(folder)
        if options.record:
            record(folder, options.record)
        for name, args in (CASES[1], CASES[4]):
            compare(folder, name, name, args, options.trials)
        compare(folder, "longer_chain", "chain", CHAIN_ARGS, max(1, options.trials // 4))
        if shutil.which("ncu"):
            against_nsight(folder)
        else:
            print("ncu is not on the PATH, so nothing was compared with Nsight Compute")


if __name__ == "__main__":
    main()
