"""A workbench for NVIDIA GPU kernels at the level of their machine code, SASS.

The names in `__all__` are the public API. Each is imported on first use, because start-up time is most of the edit
loop.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from warpsmith.api.assemble import Assembly, assemble
    from warpsmith.api.codec import decode, encode
    from warpsmith.api.compile import compile
    from warpsmith.api.contents import Contents, contents
    from warpsmith.api.demo import demo
    from warpsmith.api.disasm import Disassembly, disasm
    from warpsmith.api.doctor import doctor
    from warpsmith.api.run import run
    from warpsmith.diagnostics import InputError, ToolError, WarpsmithError

__version__ = "0.1.0"

__all__ = [
    "Assembly",
    "Contents",
    "Disassembly",
    "InputError",
    "ToolError",
    "WarpsmithError",
    "assemble",
    "compile",
    "contents",
    "decode",
    "demo",
    "disasm",
    "doctor",
    "encode",
    "run",
]

_HOMES = {
    "Assembly": "api.assemble",
    "Disassembly": "api.disasm",
    "assemble": "api.assemble",
    "Contents": "api.contents",
    "contents": "api.contents",
    "disasm": "api.disasm",
    "InputError": "diagnostics",
    "ToolError": "diagnostics",
    "WarpsmithError": "diagnostics",
    "decode": "api.codec",
    "encode": "api.codec",
    "run": "api.run",
    "doctor": "api.doctor",
    "demo": "api.demo",
    "compile": "api.compile",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
