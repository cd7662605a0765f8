"""The cubin file: ELF, attributes, relocations, line tables and frame descriptions."""

from warpsmith.binary.cubin import MAX_CUBIN_BYTES, Cubin, KernelInfo, Parameter, Variable, read_cubin

__all__ = ["MAX_CUBIN_BYTES", "Cubin", "KernelInfo", "Parameter", "Variable", "read_cubin"]
