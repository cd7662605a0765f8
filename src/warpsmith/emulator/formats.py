"""C's printf formats, as the CUDA runtime reads them: it takes `*` for a width, but not for a precision."""

import math
import re
import struct
from functools import lru_cache
from typing import NamedTuple

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d*)(?:\.(\d*))?(hh|h|ll|l|z|j|t|)([diuoxXcspfFeEgGaA%])")
_INTEGER_BITS = {"hh": 8, "h": 16, "": 32}
_DIGITS = {"d": "d", "i": "d", "u": "d", "o": "o", "x": "x", "X": "x", "p": "x"}
_FRACTION_DIGITS = 13
MAX_FIELD = 4096
"""A larger width or precision is cut to this."""


class Conversion(NamedTuple):
    flags: str
    width: str
    precision: str | None
    length: str
    letter: str

    @property
    def size(self) -> int:
        """Of its value among the arguments."""
        return 4 if self.letter in "diuoxXc" and self.length in _INTEGER_BITS else 8

    def render(self, value: int | str, star: int = 0) -> str:
        """A number is given as its bits, and so is the argument for a width of `*`."""
        width = _signed(star, 32) if self.width == "*" else _number(self.width)
        precision = min(_number(self.precision), MAX_FIELD)
        flags, prefix = self.flags + "-" * (width < 0), ""
        if isinstance(value, str):
            body, zeros = value[:precision] if precision >= 0 else value, False
        elif self.letter == "c":
            body, zeros = bytes([value & 0xFF]).decode(errors="replace"), False
        elif self.letter in _DIGITS:
            (prefix, body), zeros = self._integer(value, precision), precision < 0
        else:
            (number,) = struct.unpack("<d", struct.pack("<Q", value))
            (prefix, body), zeros = self._real(number, precision), math.isfinite(number)
        if self.letter.isupper():
            prefix, body = prefix.upper(), body.upper()
        width = min(abs(width), MAX_FIELD)
        if "-" in flags:
            return (prefix + body).ljust(width)
        return prefix + body.rjust(width - len(prefix), "0") if zeros and "0" in flags else (prefix + body).rjust(width)

    def _sign(self, negative: bool) -> str:
        return "-" if negative else next((flag for flag in "+ " if flag in self.flags), "")

    def _integer(self, bits: int, precision: int) -> tuple[str, str]:
        if self.letter == "p":
            return ("0x", f"{bits:x}") if bits else ("", "(nil)")
        size, is_signed = _INTEGER_BITS.get(self.length, 64), self.letter in "di"
        value = _signed(bits, size) if is_signed else bits % (1 << size)
        digits = format(abs(value), _DIGITS[self.letter]).zfill(precision) if value or precision else ""
        if "#" in self.flags and self.letter == "o" and not digits.startswith("0"):
            digits = "0" + digits
        base = "0x" if "#" in self.flags and self.letter in "xX" and value else ""
        return self._sign(value < 0) if is_signed else base, digits

    def _real(self, number: float, precision: int) -> tuple[str, str]:
        sign, alternate = self._sign(math.copysign(1, number) < 0), "#" * ("#" in self.flags)
        if not math.isfinite(number):
            return sign, str(abs(number))
        if self.letter not in "aA":
            return sign, format(abs(number), f"{alternate}.{precision if precision >= 0 else 6}{self.letter.lower()}")
        significand, exponent = abs(number).hex()[2:].split("p")
        whole, fraction = significand.split(".")
        if 0 <= precision < _FRACTION_DIGITS:
            rounded = round(int(whole + fraction, 16) / 16 ** (len(fraction) - precision))
            digits = f"{rounded:0{precision + 1}x}"
            whole, fraction = digits[0], digits[1:]
        fraction = fraction.rstrip("0").ljust(precision, "0")
        return sign + "0x", f"{whole}{'.' if fraction or alternate else ''}{fraction}p{exponent}"


def _signed(bits: int, size: int) -> int:
    half = 1 << size - 1
    return (bits + half) % (2 * half) - half


def _number(text: str | None) -> int:
    return -1 if text is None else int(text.lstrip("0")[:9] or 0)


@lru_cache(maxsize=256)
def parse_format(text: str) -> tuple[str | Conversion, ...]:
    """What is no conversion stands for itself."""
    parts: list[str | Conversion] = []
    end = 0
    for match in _CONVERSION.finditer(text):
        parts += text[end : match.start()], "%" if match[5] == "%" else Conversion(*match.groups())
        end = match.end()
    return (*parts, text[end:])
