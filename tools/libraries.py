"""Real code from NVIDIA's libraries, fetched as wheels and kept in a cache outside the repository."""

import subprocess
import sys
import tempfile
from pathlib import Path

from warpsmith.targets import Architecture
from warpsmith.toolchain.tools import call_tool

CACHE = Path(tempfile.gettempdir(), "warpsmith-corpus")

CURAND = "nvidia-curand==10.4.5.76"
CUBLAS = "nvidia-cublas==13.11.0.59"
"""The wheel holds cuBLASLt too."""
TRAINING = (CURAND, CUBLAS)
UNSEEN = "nvidia-npp==13.2.0.93"
"""Nothing is ever learned from NPP: it is the test."""


def library_cubins(package: str, architecture: Architecture, library: str = "lib*") -> list[Path]:
    """The package's cubins for an architecture and its variants. `library` is a pattern such as `libcublasLt`."""
    root = CACHE / package
    if not root.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", root, package], check=True
        )
    folder = root / "all"
    if not folder.exists():
        partial = Path(tempfile.mkdtemp(dir=root))
        for path in sorted((root / "nvidia").rglob("lib*.so.*")):
            call_tool("cuobjdump", "-xelf", "all", path, cwd=partial)  # It fails on a library with no device code.
        partial.rename(folder)
    names = [architecture.name + variant for variant in ("", *architecture.variants)]
    return sorted(path for name in names for path in folder.glob(f"{library}.*.{name}.cubin"))
