"""The one interface through which every launch goes."""

from collections.abc import Callable, Sequence
from typing import Protocol

from warpsmith.binary import Cubin
from warpsmith.diagnostics import InputError
from warpsmith.gpu.device import open_gpu
from warpsmith.gpu.messages import NoGpuError
from warpsmith.launch.model import Launch, Outcome
from warpsmith.targets.launching import runs_on

Timer = Callable[[int], list[list[float]]]
"""Takes so many more samples of each cubin, in milliseconds. Those at one index were taken side by side."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def execute(self, cubin: Cubin, launch: Launch) -> Outcome:
        """One launch, from the first contents of memory."""

    def timer(self, cubins: Sequence[Cubin], launch: Launch, *, flush_l2: bool) -> Timer | None:
        """None from a back end whose times would mean nothing."""

    def close(self) -> None: ...


def open_backend(
    device: str, cubins: Sequence[Cubin], *, timeout: float, step_limit: int | None
) -> tuple[Backend, list[str]]:
    """With a note if `auto` chose the emulator."""
    if device not in ("auto", "gpu", "cpu"):
        raise InputError(f"the device is auto, gpu or cpu, not {device!r}")
    reason = ""
    if device != "cpu":
        try:
            gpu = open_gpu(timeout=timeout)
        except NoGpuError as error:
            if device == "gpu":
                raise NoGpuError(f"{error}. `warpsmith doctor` says what is needed.") from None
            reason = str(error)
        else:
            foreign = [cubin for cubin in cubins if not runs_on(cubin.target, gpu.info.capability)]
            if device == "gpu" or not foreign:
                return gpu, []
            reason = f"{foreign[0].name} is for {foreign[0].target}, which this GPU ({gpu.name}) cannot run"
            gpu.close()
    from warpsmith.runner.emulation import Emulator

    notes = [f"this ran in the emulator, which gives no times, because {reason}"] if reason else []
    return Emulator(step_limit), notes
