"""A kernel that is loaded and bound to its arguments."""

import ctypes
from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from cuda.bindings import driver as cuda

from warpsmith.diagnostics import InputError
from warpsmith.gpu.driver import Context, call
from warpsmith.gpu.memory import Bytes, Region, download, upload
from warpsmith.launch.model import Call
from warpsmith.targets.launching import PORTABLE_CLUSTER_BLOCKS

_ATTRIBUTE = cuda.CUfunction_attribute


class LoadedKernel:
    def __init__(
        self,
        context: Context,
        image: bytes,
        launch: Call,
        addresses: Mapping[str, int],
        variables: Sequence[str],
        contents: Mapping[str, Bytes],
    ) -> None:
        """`variables` are the module's own to watch, and `contents` fills some of them."""
        self._module = call("cuModuleLoadData", image)
        self._function = call("cuModuleGetFunction", self._module, launch.kernel.encode())
        self._allow(context, launch)
        self._config = _config(launch)
        self._parameters = ctypes.create_string_buffer(launch.bind(addresses))
        start = ctypes.addressof(self._parameters)
        self._pointers = np.array([start + offset for offset in launch.parameter_offsets], np.uint64)
        self.variables: dict[str, Region] = {}
        for name in variables:
            status, address, size = cuda.cuModuleGetGlobal(self._module, name.encode())
            # The driver does not show the compiler's own variables, such as strings.
            if status == cuda.CUresult.CUDA_SUCCESS or name in contents:
                address, size = call("cuModuleGetGlobal", self._module, name.encode())
                if name in contents:
                    upload(int(address), contents[name][:size])
                self.variables[name] = Region(int(address), download(int(address), size))

    def _allow(self, context: Context, launch: Call) -> None:
        """Over 48 KiB of dynamic shared memory, a large cluster and a large stack each have to be asked for."""
        static = call("cuFuncGetAttribute", _ATTRIBUTE.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self._function)
        limit = context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        if static + launch.shared > limit:
            raise InputError(
                f"shared: {launch.shared} dynamic and {static} static bytes are more than "
                f"the {limit} that {context.info.name} allows a block"
            )
        if launch.shared:
            self._set(_ATTRIBUTE.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.shared)
        if launch.cluster and not context.attribute("CLUSTER_LAUNCH"):
            raise InputError(f"cluster: {context.info.name} has no thread block clusters")
        if launch.cluster and prod(launch.cluster) > PORTABLE_CLUSTER_BLOCKS:
            self._set(_ATTRIBUTE.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
        if launch.stack_bytes is not None:
            call("cuCtxSetLimit", cuda.CUlimit.CU_LIMIT_STACK_SIZE, launch.stack_bytes)

    def _set(self, attribute: object, value: int) -> None:
        call("cuFuncSetAttribute", self._function, attribute, value)

    def launch(self) -> None:
        call(
            "cuLaunchKernelEx", self._config, self._function, self._pointers.ctypes.data * bool(self._pointers.size), 0
        )

    def unload(self) -> None:
        for variable in self.variables.values():
            variable.free()
        call("cuModuleUnload", self._module)


def _config(launch: Call) -> object:
    attributes = []
    if launch.cluster:
        cluster = cuda.CUlaunchAttribute()
        cluster.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        cluster.value.clusterDim.x, cluster.value.clusterDim.y, cluster.value.clusterDim.z = launch.cluster
        attributes.append(cluster)
    if launch.cooperative:
        cooperative = cuda.CUlaunchAttribute()
        cooperative.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        cooperative.value.cooperative = 1
        attributes.append(cooperative)
    config = cuda.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
    config.sharedMemBytes = launch.shared
    if attributes:
        config.attrs = attributes
        config.numAttrs = len(attributes)
    return config
