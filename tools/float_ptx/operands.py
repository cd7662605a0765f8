"""Operands for the cases: every combination of some edge values, then random ones that favour what is hard to round."""

from functools import cache

import numpy as np

from warpsmith.emulator.lanes import Array
from warpsmith.emulator.rounding import F32, F64, FORMATS, Format

COUNT = 8192
_NEARLY_NORMAL = F32.least_normal * (1 - np.arange(16) * 2.0**-26)
"""They show whether a conversion flushes before or after it rounds."""


def _edges(form: Format, payload: int) -> Array:
    normal, one = 1 << form.fraction_bits, form.bias << form.fraction_bits
    infinity = form.sign - normal
    positive = [0, 1, normal, normal + 1, one - 2, one - 1, one, one + 1, infinity - 1, infinity]
    negative = [0, normal - 1, normal, one, one + normal // 2, infinity]
    nans = [infinity | normal // 2 | payload, form.sign | infinity | payload]
    return np.array([*positive, *(form.sign | bits for bits in negative), *nans], np.uint64)


def _random(seed: int, rows: int) -> Array:
    """NumPy promises that a bit generator's raw stream never changes."""
    return np.random.PCG64(seed).random_raw(rows * COUNT).reshape(rows, COUNT)


def _one_of(choice: Array, *options: Array) -> Array:
    chosen: Array = np.choose((choice % len(options)).astype(np.intp), options)
    return chosen


def floats(form: Format, seed: int) -> Array:
    sign, exponent, fraction, shift, *choices = _random(seed, 6)
    top, ones = (1 << form.exponent_bits) - 1, np.uint64((1 << form.fraction_bits) - 1)
    near = exponent % 4 + form.bias - 2, exponent % 96 + form.bias - 28, exponent % 32 + form.bias // 2 - 24 + top + 1
    narrower = exponent % 32 + form.bias + (top + 1) * 32 - 152, exponent % 4 + form.bias + 126
    exponent = _one_of(choices[0], exponent, exponent % 3, top - exponent % 3, *near, *near[:2], *narrower) & top
    shift %= form.fraction_bits + 1
    short = fraction << shift
    fraction = _one_of(choices[1], fraction, fraction, short, short + 1, short - 1, ones << shift, ones >> shift) & ones
    bits: Array = (sign & 1) << form.bits - 1 | exponent << form.fraction_bits | fraction
    return bits


def _column(kind: str, index: int, count: int) -> Array:
    form = FORMATS.get(kind.removesuffix("x2").upper())
    if form is None:
        bits, left, right, step = _random(index, 4)
        whole: Array = ((bits << left % 64).view(np.int64) >> (right % 64).view(np.int64)).view(np.uint64)
        whole += step % 3 - 1
        return whole
    column, edges = floats(form, index), _edges(form, index + 1)
    crossed = np.arange(len(edges) ** count)
    column[crossed] = edges[crossed // len(edges) ** index % len(edges)]
    if form is F64:
        column[-len(_NEARLY_NORMAL) :] = _NEARLY_NORMAL.view(np.uint64)
    return column | column[::-1] << form.bits if kind.endswith("x2") else column


@cache
def operands(kinds: tuple[str, ...]) -> Array:
    """A row of three for each thread."""
    rows = np.zeros((COUNT, 3), np.uint64)
    for index, kind in enumerate(kinds):
        rows[:, index] = _column(kind, index, len(kinds))
    return rows
