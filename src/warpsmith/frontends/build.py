"""What every front end gives."""

from dataclasses import dataclass, field

from warpsmith.binary import Cubin
from warpsmith.launch.spec import Spec


@dataclass(frozen=True)
class Build:
    ptx: str
    cubin: Cubin
    specs: list[Spec]
    """A default launch for each kernel."""
    compiler_output: str
    notes: list[str] = field(default_factory=list)
