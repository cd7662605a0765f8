"""Floating-point immediates: bit patterns, and the text that nvdisasm gives them."""

import math
import struct
from typing import NamedTuple


class FloatFormat(NamedTuple):
    """BF16 needs no format of its own: such a field is the upper half of an F32."""

    code: str
    """The format's letter in `struct`."""
    bits: int
    fraction_bits: int

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def infinity(self) -> int:
        return self.sign - (1 << self.fraction_bits)

    @property
    def quiet(self) -> int:
        return 1 << self.fraction_bits - 1

    def value(self, pattern: int) -> float:
        return float(struct.unpack("<" + self.code, pattern.to_bytes(self.bits // 8, "little"))[0])

    def text(self, pattern: int) -> str:
        sign = "-" if pattern & self.sign else "+"
        if pattern & self.infinity == self.infinity:
            return sign + (
                "INF" if pattern & ~self.sign == self.infinity else "QNAN" if pattern & self.quiet else "SNAN"
            )
        if pattern == self.sign:
            return "-0.0"
        value = self.value(pattern)
        return f"{value:.20e}" if abs(value) >= _FIRST_WITH_EXPONENT else f"{value:.20g}"

    def pattern(self, text: str, available: int = -1) -> int | None:
        """Rounds to nearest; `None` if that overflows. `available` masks the bits that the field has.

        A NaN's text hides its payload. `+QNAN` gets the GPU's own NaN, all ones; the others get the least payload.
        """
        sign = self.sign if text.startswith("-") else 0
        match text.lstrip("+-").upper():
            case "INF":
                return sign | self.infinity
            case "QNAN":
                return sign | self.infinity | (self.quiet if sign else 2 * self.quiet - 1 & available)
            case "SNAN":
                return sign | self.infinity | available & -available
        try:
            value = float(text)
            return None if math.isinf(value) else int.from_bytes(struct.pack("<" + self.code, value), "little")
        except OverflowError:
            return None


_FIRST_WITH_EXPONENT = 1e9

FLOAT_FORMATS = {"f16": FloatFormat("e", 16, 10), "f32": FloatFormat("f", 32, 23), "f64": FloatFormat("d", 64, 52)}
