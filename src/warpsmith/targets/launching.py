"""What a launch may ask for, and which GPU runs which cubin. From the CUDA C++ Programming Guide."""

from warpsmith.targets.architectures import ARCHITECTURES, Architecture, Target

MAX_THREADS_PER_BLOCK = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
PORTABLE_CLUSTER_BLOCKS = 8
MAX_PARAMETER_BYTES = 32764
POINTER_BYTES = 8

Capability = tuple[int, int]
"""A GPU's compute capability: major and minor."""


def capability_name(capability: Capability) -> str:
    return "sm_{}{}".format(*capability)


def capability_of(architecture: Architecture) -> Capability:
    return divmod(architecture.number, 10)


def native_target(capability: Capability) -> Target | None:
    """None for a GPU whose architecture is not known here."""
    architecture = ARCHITECTURES.get(capability[0] * 10 + capability[1])
    return Target(architecture) if architecture else None


def runs_on(target: Target, capability: Capability) -> bool:
    """Code runs on later minor versions of its own major version, unless it is architecture-specific."""
    major, minor = capability_of(target.architecture)
    if target.variant == "a":
        return (major, minor) == capability
    return major == capability[0] and minor <= capability[1]
