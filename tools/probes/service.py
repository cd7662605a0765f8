"""Runs probes, inside a GPU worker."""

import numpy as np

from tools.probes.kernel import NAME, image
from tools.probes.probe import Probe, Words
from warpsmith.emulator.lanes import LANES
from warpsmith.gpu.driver import Context, allocate, call
from warpsmith.gpu.memory import download, upload

_BUFFER_BYTES = 4 << 20


class Service:
    def __init__(self) -> None:
        Context().activate()
        self._buffers = np.array([allocate(_BUFFER_BYTES), allocate(_BUFFER_BYTES)], np.uint64)
        self._pointers = np.array([self._buffers.ctypes.data, self._buffers.ctypes.data + 8], np.uint64)

    def run(self, template: bytes, text: str, warps: int) -> Words:
        probe = Probe(text, warps)
        inputs, outputs = self._buffers.tolist()
        planes = np.array([np.broadcast_to(values, (warps, LANES)) for values in probe.inputs().values()], np.uint32)
        upload(inputs, planes.reshape(-1).view(np.uint8))
        module = call("cuModuleLoadData", image(template, probe))
        function = call("cuModuleGetFunction", module, NAME.encode())
        call("cuLaunchKernel", function, warps, 1, 1, LANES, 1, 1, 0, 0, self._pointers.ctypes.data, 0)
        results = download(outputs, 4 * len(probe.writes) * warps * LANES).view(np.uint32)
        call("cuModuleUnload", module)
        return results.reshape(-1, warps, LANES)[:, :, : probe.columns].copy()
