"""The one interface through which every launch goes."""

from collections.abc import Callable, Sequence
from typing import Protocol

from warpsmith.binary import Cubin
from warpsmith.diagnostics import InputError, ToolError
from warpsmith.gpu.device import open_gpu
from warpsmith.gpu.messages import NoGpuError
from warpsmith.launch.model import Launch, Outcome

Timer = Callable[[int], list[list[float]]]
"""Takes so many more samples of each cubin, in milliseconds. Those at one index were taken side by side."""

_NO_EMULATOR = "this version has no emulator to run a kernel on the CPU"


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def execute(self, cubin: Cubin, launch: Launch) -> Outcome:
        """One launch, from the first contents of memory."""

    def timer(self, cubins: Sequence[Cubin], launch: Launch, *, flush_l2: bool) -> Timer | None:
        """None from a back end whose times would mean nothing."""

    def close(self) -> None: ...


def open_backend(device: str, *, timeout: float) -> Backend:
    if device not in ("auto", "gpu", "cpu"):
        raise InputError(f"the device is auto, gpu or cpu, not {device!r}")
    if device == "cpu":
        raise ToolError(f"{_NO_EMULATOR}; use --device gpu")
    try:
        return open_gpu(timeout=timeout)
    except NoGpuError as error:
        fallback = f", and {_NO_EMULATOR}" if device == "auto" else ""
        raise NoGpuError(f"{error}{fallback}. `warpsmith doctor` says what is needed.") from None
