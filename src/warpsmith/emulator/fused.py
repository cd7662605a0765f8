"""Multiply-add with a single rounding, from float64 arithmetic alone.

The method is Boldo and Melquiond's: split products and sums into a rounded part and its exact error, and round what is
left to odd, so that the last bit remembers whether anything was lost.
"""

import numpy as np

from warpsmith.emulator.lanes import Array
from warpsmith.emulator.rounding import F64, TO_INTEGER, Mode

_SPLITTER = 2.0**27 + 1
_BELOW_A_TIE = (1 << 28) - 1
"""The bits of a float64 that are all zero if it lies half way between two float32s."""
_SAFE_PRODUCT = 2.0**-900
"""The error of a product above this does not underflow."""
_NEGLIGIBLE = -200
"""A term smaller than the other by this power of two counts only by its sign, however much smaller it is."""
_LEAST_EXPONENT = 1 - F64.bias - F64.fraction_bits


def sum_to_odd(a: Array, b: Array, mode: Mode = Mode.RN) -> Array:
    """A sum that can be rounded again, to 51 bits or fewer. The mode only decides the sign of a zero."""
    if mode is Mode.RM:
        return -sum_to_odd(-a, -b)
    total, error = _two_sum(a, b)
    inexact = np.abs(error) > 0  # The error of an infinite sum is NaN.
    truncated = total.view(np.uint64) - (inexact & (np.signbit(error) != np.signbit(total)))
    odd: Array = (truncated | inexact).view(np.float64)
    return odd


def fma32(a: Array, b: Array, c: Array) -> Array:
    """Of float32s, to nearest. Rounding to float64 first does harm only if that lands on a tie."""
    wide = np.multiply(a, b, dtype=np.float64)
    wide = np.add(wide, c, out=wide if wide.shape == c.shape or c.size == 1 else None)
    result: Array = wide.astype(np.float32)
    ties = wide.view(np.uint64).astype(np.uint32) & _BELOW_A_TIE == 0
    if ties.any() and (ties := ties & (wide != result)).any():
        a, b, c = (np.broadcast_to(value, ties.shape)[ties].astype(np.float64) for value in (a, b, c))
        result[ties] = sum_to_odd(a * b, c)
    return result


def fma64(a: Array, b: Array, c: Array, mode: Mode) -> Array:
    """Of float64s. Which NaN it gives is not defined."""
    product, error = _two_product(a, b)
    result, rest = _three_sum(product, error, c)
    size = np.abs(result)
    extreme = ~((np.abs(product) > _SAFE_PRODUCT) & (size > 0) & (size < F64.greatest) & np.isfinite(rest))
    result = _directed(result, rest, mode)
    if extreme.any():
        a, b, c = (np.broadcast_to(value, extreme.shape)[extreme] for value in (a, b, c))
        result[extreme] = _scaled_fma(a, b, c, mode)
    return result


def _scaled_fma(a: Array, b: Array, c: Array, mode: Mode) -> Array:
    """Works on significands, where nothing overflows or underflows, and applies the exponent last."""
    (a_part, a_exponent), (b_part, b_exponent), (c_part, c_exponent) = np.frexp(a), np.frexp(b), np.frexp(c)
    product_exponent = a_exponent + b_exponent
    exponent = np.where(c == 0, product_exponent, np.maximum(product_exponent, c_exponent))
    product, error = _two_product(np.ldexp(a_part, np.maximum(product_exponent - exponent, _NEGLIGIBLE)), b_part)
    total, rest = _three_sum(product, error, np.ldexp(c_part, np.maximum(c_exponent - exponent, _NEGLIGIBLE)))
    total = _directed(total, rest, mode)

    units = np.ldexp(total, np.maximum(exponent - _LEAST_EXPONENT, _NEGLIGIBLE))
    whole = TO_INTEGER[mode](units)
    if mode is Mode.RN:
        false_tie = (np.abs(units - whole) == 0.5) & (rest != 0)
        whole = np.where(false_tie, np.copysign(units + np.copysign(0.5, rest), units), whole)
    subnormal = np.abs(units) < 2.0**F64.fraction_bits
    result = np.where(subnormal, np.ldexp(whole, _LEAST_EXPONENT), np.ldexp(total, exponent))
    result = F64.bounded(result, np.zeros(1, np.bool_), mode)

    # With a zero, an infinity or a NaN, or where the terms cancel, there is nothing to round.
    exact = (a == 0) | (b == 0) | (total == 0) | ~np.isfinite(total)
    term = np.where(np.isfinite(c), a * b, a_part * b_part)
    return np.where(exact, -(-term - c) if mode is Mode.RM else term + c, result)


def _directed(nearest: Array, rest: Array, mode: Mode) -> Array:
    """Steps to the neighbour where rounding to nearest went the wrong way. `rest` has the sign of what it lost."""
    if mode is Mode.RN:
        return nearest
    toward = {Mode.RM: -np.inf, Mode.RP: np.inf, Mode.RZ: 0.0}[mode]
    return np.where(np.sign(rest) == np.sign(toward - nearest), np.nextafter(nearest, toward), nearest)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    b_share = total - a
    return total, (a - (total - b_share)) + (b - b_share)


def _three_sum(product: Array, error: Array, addend: Array) -> tuple[Array, Array]:
    high, low = _two_sum(product, addend)
    return _two_sum(high, sum_to_odd(low, error))


def _halves(value: Array) -> tuple[Array, Array]:
    scaled = value * _SPLITTER
    high = scaled - (scaled - value)
    return high, value - high


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
