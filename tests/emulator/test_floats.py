"""Rounding and fused multiply-add, against exact rational arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.float_ptx.operands import floats
from warpsmith.emulator.fused import fma32, fma64, sum_to_odd
from warpsmith.emulator.rounding import BF16, E4M3, E5M2, F16, F32, F64, TF32, Mode

CASES = 1200
TO_INTEGER = {Mode.RN: round, Mode.RM: math.floor, Mode.RP: math.ceil, Mode.RZ: math.trunc}


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def rounded(exact, form, mode):
    """IEEE 754's definition, for a fraction that is not zero."""
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, 1 - form.bias) - form.fraction_bits)
    result = abs(TO_INTEGER[mode](exact / unit) * unit)
    if result > form.greatest:
        result = math.inf if mode in (Mode.RN, Mode.RP if exact > 0 else Mode.RM) else form.greatest
    return float(result) if exact > 0 else -float(result)


def exact_fma(a, b, c, form, mode):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if exact := Fraction(a) * Fraction(b) + Fraction(c):
        return rounded(exact, form, mode)
    negative = [math.copysign(1, term) < 0 for term in (a * b, c)]
    return -0.0 if (any if mode is Mode.RM else all)(negative) else 0.0


def numbers(form, seed):
    bits = floats(form, seed)[:CASES]
    return form.decode(bits if form is F64 else bits.astype(np.uint32))


def triples(form):
    """A third of the addends nearly cancel the product, and a third lie about its last place."""
    a, b, c = (numbers(form, seed) for seed in range(3))
    c[::3] = -form.round(a * b)[::3]
    c[1::3] = form.round(np.ldexp(np.frexp(c)[0], np.frexp(a * b)[1] - form.fraction_bits))[1::3]
    return a, b, c


def texts(values):
    """They tell the zeros apart, and make all NaNs equal."""
    return [float(value).hex() for value in values]


def assert_fused(results, operands, form, mode):
    rows = zip(*(column.tolist() for column in operands), strict=True)
    assert texts(results) == texts(exact_fma(*row, form, mode) for row in rows)


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("form", [F32, TF32, BF16, F16, E5M2, E4M3])
def test_rounding_follows_the_definition(form, mode):
    values = np.concatenate([numbers(F64, 0)[:300], numbers(F32, 1)[:300], numbers(F16, 2)[:300]])
    values = values[np.isfinite(values) & (values != 0)]
    assert texts(form.round(values, mode)) == texts(rounded(Fraction(value), form, mode) for value in values)


@pytest.mark.parametrize("form", [BF16, F16, E5M2, E4M3])
def test_every_pattern_survives_decoding_and_encoding(form):
    bits = np.arange(1 << form.bits, dtype=np.uint32)
    values = form.decode(bits)
    assert np.array_equal(form.encode(values), np.where(np.isnan(values), form.nan, bits))


def test_fp16_decodes_as_numpy_does():
    bits = np.arange(1 << 16, dtype=np.uint32)
    assert np.array_equal(F16.decode(bits), bits.astype(np.uint16).view(np.float16), equal_nan=True)


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("form", [F32, BF16, F16])
def test_a_sum_to_odd_rounds_as_the_exact_sum_does(form, mode):
    a, b, c = operands = triples(form)
    assert_fused(form.round(sum_to_odd(a * b, c, mode), mode), operands, form, mode)


def test_the_quick_fp32_path_is_fused():
    operands = triples(F32)
    assert_fused(fma32(*(column.astype(np.float32) for column in operands)), operands, F32, Mode.RN)


@pytest.mark.parametrize("addend", [2.0**24 + 2, 2.0**-127 + 2.0**-149])
def test_the_quick_fp32_path_does_not_round_twice(addend):
    """The product is just under half of the addend's last place, and the addend is odd."""
    root = 1.0 if addend > 1 else 2.0**-75
    a, b, c = (np.float32([value]) for value in (root * (1 + 2.0**-23), root * (1 - 2.0**-23), addend))
    assert (a.astype(np.float64) * b + c).astype(np.float32) != c
    assert fma32(a, b, c) == c


@pytest.mark.parametrize("mode", Mode)
def test_fp64_is_fused(mode):
    operands = triples(F64)
    assert_fused(fma64(*operands, mode), operands, F64, mode)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.tuples(st.floats(), st.floats(), st.floats()), st.sampled_from(Mode))
def test_fp64_is_fused_for_any_operands(row, mode):
    operands = np.array(row)[:, None]
    with np.errstate(all="ignore"):
        assert_fused(fma64(*operands, mode), operands, F64, mode)
