"""Whole-process time of `disasm` and `assemble` on a small kernel, each as a ratio to one nvdisasm call.

Run it as `python benchmarks/startup.py`. It fails if either ratio is 1 or more.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from warpsmith.toolchain.tools import find_tool, run_tool, tool_version

ROUNDS = 11
SOURCE = """extern "C" __global__ void add(const float* a, const float* b, float* c, int n) {
  int i = threadIdx.x + blockDim.x * blockIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}
"""


def seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def measure(folder: Path) -> dict[str, list[float]]:
    """The three commands take turns, so that a busy machine slows them alike."""
    source, cubin, listing = (folder / f"add.{suffix}" for suffix in ("cu", "cubin", "cuasm"))
    source.write_text(SOURCE)
    run_tool("nvcc", "-cubin", "-arch=sm_90", "-lineinfo", source, "-o", cubin)
    warpsmith = (sys.executable, "-m", "warpsmith")
    times: dict[str, list[float]] = {"nvdisasm": [], "disasm": [], "assemble": []}
    for _ in range(ROUNDS):
        listing.unlink(missing_ok=True)
        times["nvdisasm"].append(seconds(find_tool("nvdisasm"), "-c", cubin))
        times["disasm"].append(seconds(*warpsmith, "disasm", cubin, "-o", folder))
        edit = "[B------:R-:W-:-:S01] MOV R20, RZ ;\n"
        listing.write_text(listing.read_text().replace(".text.add:\n", f".text.add:\n{edit}"))
        times["assemble"].append(seconds(*warpsmith, "assemble", listing, "-o", folder))
    return times


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        medians = {name: statistics.median(times) for name, times in measure(Path(folder)).items()}
    baseline = medians.pop("nvdisasm")
    print(f"nvdisasm {tool_version('nvdisasm')}: {baseline:.3f} s, the median of {ROUNDS}")
    for name, median in medians.items():
        print(f"{name}: {median:.3f} s, {median / baseline:.2f} of nvdisasm's time")
    return int(max(medians.values()) >= baseline)


if __name__ == "__main__":
    sys.exit(main())
