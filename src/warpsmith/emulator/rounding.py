"""Floating-point formats, and rounding to them. Every number of every format is exactly a float64."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from warpsmith.emulator.lanes import Array


class Mode(Enum):
    RN = "to nearest, ties to even"
    RM = "toward minus infinity"
    RP = "toward plus infinity"
    RZ = "toward zero"


TO_INTEGER = {Mode.RN: np.rint, Mode.RM: np.floor, Mode.RP: np.ceil, Mode.RZ: np.trunc}


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True
    """Without one, the last exponent holds numbers too, and only all ones is NaN."""

    @cached_property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @cached_property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @cached_property
    def nan(self) -> int:
        """The one NaN that the GPU's arithmetic gives, in all but FP64."""
        return self.sign - 1

    @cached_property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @cached_property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @cached_property
    def greatest(self) -> float:
        step = 2.0**-self.fraction_bits
        return (2 - step) * 2.0**self.bias if self.has_infinity else (2 - 2 * step) * 2.0 ** (self.bias + 1)

    @cached_property
    def _numbers(self) -> Array:
        exponent, fraction = np.divmod(np.arange(self.sign), 1 << self.fraction_bits)
        significand = fraction + (exponent > 0) * (1 << self.fraction_bits)
        numbers = np.ldexp(significand.astype(np.float64), np.maximum(exponent, 1) - self.bias - self.fraction_bits)
        numbers = np.where(numbers <= self.greatest, numbers, np.where(fraction == 0, np.inf, np.nan))
        return np.concatenate([numbers, -numbers])

    def decode(self, bits: Array) -> Array:
        """The float64 that the low bits stand for."""
        if self.bits == 64:
            return bits.view(np.float64)
        if self.bits == 32:
            return bits.view(np.float32).astype(np.float64)
        return self._numbers.take(bits & (1 << self.bits) - 1)

    def encode(self, value: Array) -> Array:
        """The bits of numbers that the format can hold, as uint32. Not for FP64."""
        bits: Array
        if self.bits == 32:
            bits = value.astype(np.float32).view(np.uint32)
        else:
            # Scaled so, a float64 has this format's exponent field, and is subnormal where this format is.
            wide = (np.abs(value, dtype=np.float64) * 2.0 ** (self.bias - F64.bias)).view(np.uint64)
            magnitude = (wide >> F64.fraction_bits - self.fraction_bits).astype(np.uint32) & self.nan
            bits = magnitude | np.signbit(value) * np.uint32(self.sign)
        return np.where(np.isnan(value), np.uint32(self.nan), bits)

    def round(self, value: Array, mode: Mode = Mode.RN, *, flush: bool = False) -> Array:
        """`value` is exact, or was rounded to odd, which keeps all that a second rounding needs.

        To flush, the GPU rounds as if the exponent had no lower limit, and then makes what is too small a zero.
        """
        if self is F32 and mode is Mode.RN and not flush:
            return value.astype(np.float32).astype(np.float64)
        exponent = np.frexp(value)[1] - 1
        last_place = (exponent if flush else np.maximum(exponent, 1 - self.bias)) - self.fraction_bits
        result = np.ldexp(TO_INTEGER[mode](np.ldexp(value, -last_place)), last_place)
        return self.bounded(self.flushed(result) if flush else result, np.isinf(value), mode)

    def bounded(self, value: Array, infinite: Array, mode: Mode) -> Array:
        """Overflow gives an infinity, unless the mode rounds away from it. `infinite` marks what did not overflow."""
        beyond = (np.abs(value) > self.greatest) & ~infinite
        if not beyond.any():
            return value
        above = np.inf if mode in (Mode.RN, Mode.RP) else self.greatest
        below = np.inf if mode in (Mode.RN, Mode.RM) else self.greatest
        return np.where(beyond, np.where(value > 0, above, -below), value)

    def flushed(self, value: Array) -> Array:
        """With each subnormal number made a zero of its sign."""
        kept: Array = value * (np.abs(value) >= self.least_normal)
        return kept


F64, F32, TF32, BF16, F16 = Format(11, 52), Format(8, 23), Format(8, 10), Format(8, 7), Format(5, 10)
E5M2, E4M3 = Format(5, 2), Format(4, 3, has_infinity=False)
FORMATS = {"F64": F64, "F32": F32, "TF32": TF32, "BF16": BF16, "F16": F16, "E5M2": E5M2, "E4M3": E4M3}
