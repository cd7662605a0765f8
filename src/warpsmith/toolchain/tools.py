"""Where each of NVIDIA's tools is, and running it."""

import re
import subprocess
from functools import cache
from pathlib import Path

from warpsmith.diagnostics import ToolError
from warpsmith.files import StrPath

PACKAGES = {
    "nvcc": "cuda-toolkit[nvcc,cccl,crt,nvvm,cudart]",
    "ptxas": "cuda-toolkit[nvcc,cccl,crt,nvvm,cudart]",
    "nvdisasm": "nvidia-cuda-nvdisasm",
    "cuobjdump": "nvidia-cuda-cuobjdump",
}
"""The wheel that supplies each tool."""


@cache
def find_tool(name: str) -> Path:
    """From NVIDIA's wheels, else from an installed toolkit."""
    from cuda.pathfinder import find_nvidia_binary_utility

    found = find_nvidia_binary_utility(name)
    if found is None:
        raise ToolError(f"{name} was not found. Install it: pip install '{PACKAGES[name]}>=13,<14'")
    return Path(found)


def call_tool(name: str, *arguments: StrPath, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a tool to its end, whatever its exit status."""
    command = [find_tool(name), *arguments]
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", cwd=cwd, check=False
        )
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}") from error


def run_tool(name: str, *arguments: StrPath, cwd: Path | None = None) -> str:
    """The tool's output. If it fails, the error carries its message as it wrote it."""
    done = call_tool(name, *arguments, cwd=cwd)
    if done.returncode:
        raise ToolError(f"{name} failed:\n{(done.stderr or done.stdout).rstrip()}")
    return done.stdout


def tool_version(name: str) -> str:
    found = re.search(r"\bV(\d+(?:\.\d+)+)", run_tool(name, "--version"))
    return found[1] if found else "unknown"
