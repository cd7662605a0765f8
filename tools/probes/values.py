"""The numbers that probes are given. Each is a hash of its position, which no version of NumPy can change."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpsmith.emulator.lanes import LANES, Array

Bits = Array
"""Of uint64, which NumPy's stubs lose track of in arithmetic with Python's integers."""

CASES = 1024
"""The length of every series. A probe uses the start of it."""
CROSSED = 16
CROSSED_FROM = 128
"""From this case on, the first two operands take every pair of the first `CROSSED` edge values."""


class Format(NamedTuple):
    exponent: int
    fraction: int

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1

    @property
    def sign(self) -> int:
        return 1 << self.exponent + self.fraction

    @property
    def infinity(self) -> int:
        return self.sign - (1 << self.fraction)

    def power(self, exponent: int) -> int:
        return min(max(exponent + self.bias, 0) << self.fraction, self.infinity)


FORMATS = {"f16": Format(5, 10), "bf16": Format(8, 7), "f32": Format(8, 23), "f64": Format(11, 52)}
_WIDTHS = {"i32": 32, "i64": 64}
_LIMITS = (
    -149,
    -133,
    -126,
    -25,
    -24,
    -14,
    -10,
    -9,
    -6,
    -1,
    1,
    7,
    8,
    9,
    15,
    16,
    23,
    24,
    31,
    32,
    52,
    53,
    63,
    64,
    126,
    128,
)
"""Exponents at which a narrower float, or an integer, runs out."""


@cache
def edges(kind: str) -> tuple[int, ...]:
    """The most important come first."""
    if kind in FORMATS:
        own = FORMATS[kind]
        one, normal, sign, infinity = own.power(0), 1 << own.fraction, own.sign, own.infinity
        first = [0, sign, 1, sign | normal - 1, normal, sign | normal, one, sign | one, one - 1, one + 1]
        first += [infinity - 1, sign | infinity - 1, infinity, sign | infinity, infinity | normal // 2 | 5]
        first += [sign | infinity | 3, sign - 1, infinity | normal // 2, normal - 1, sign | 1, normal + 1]
        near = [max(own.power(limit) + step, 0) for limit in _LIMITS for step in (-1, 0)]
        return (*first, *near, *(sign | value for value in near))
    top = 1 << _WIDTHS[kind]
    first = [0, 1, -1, top // 2, top // 2 - 1, top // 2 + 1, 2, 31, 32, 33, 63, 64, 0xFFFF, 0x8000, 0x7FFF8000, -32]
    near = [(1 << bits) + step for bits in (7, 8, 11, 15, 16, 24, 31, 32, 53) for step in (-1, 0, 1)]
    rest = [0x80007FFF, 0x80808080, 0x7F7F7F7F, 0xFF00FF00, 65519, 65520, *near, *(-value for value in near)]
    return tuple(value % top for value in first + rest)


def noise(*key: object) -> Bits:
    """SplitMix64, seeded by the key's text."""
    state = (np.arange(1, CASES + 1, dtype=np.uint64) + (zlib.crc32(repr(key).encode()) << 20)) * 0x9E3779B97F4A7C15
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
    state = (state ^ state >> 27) * 0x94D049BB133111EB
    return (state ^ state >> 31).astype(np.uint64)


def _one_of(choices: list[Bits], picks: Bits) -> Bits:
    chosen: Bits = np.array(choices, np.uint64)[picks % len(choices), np.arange(CASES)]
    return chosen


def _among(values: tuple[int, ...], picks: Bits) -> Bits:
    chosen: Bits = np.array(values, np.uint64)[picks % len(values)]
    return chosen


def _by_warp(values: Bits) -> Bits:
    return np.repeat(values[: CASES // LANES], LANES)


def _integers(kind: str, key: object) -> list[Bits]:
    width, bits, pick = _WIDTHS[kind], noise(key, "bits"), noise(key, "pick")
    random = bits >> 64 - width
    short = random >> pick % width
    tie = (random >> (pick >> 8) % width | 1) << pick % width
    kinds = [_among(edges(kind), pick), _among(edges(kind)[:CROSSED], pick), random, random, short, -short, tie]
    return [each & (1 << width) - 1 for each in (*kinds, bits % 70)]


def _floats(kind: str, key: object) -> dict[str, Bits]:
    own, bits, pick = FORMATS[kind], noise(key, "bits"), noise(key, "pick")
    ones = (1 << own.fraction) - 1
    sign, fraction, cut = (pick >> 63) * own.sign, bits & ones, (pick >> 16) % own.fraction

    def number(low: int, high: int, fraction: Bits) -> Bits:
        low, high = max(low + own.bias, 0), min(high + own.bias, 2 * own.bias)
        numbers: Bits = sign | (low + pick % (high - low + 1)) << own.fraction | fraction
        return numbers

    tie = (fraction >> cut | 1) << cut
    return {
        "edge": _among(edges(kind), pick),
        "special": _among(edges(kind)[:CROSSED], pick),
        "any": bits >> 63 - own.exponent - own.fraction,
        "ordinary": number(-3, 3, fraction),
        "short": number(-2, 8, fraction >> own.fraction - 4 << own.fraction - 4),
        "tie": number(-26, 34, tie),
        "near a tie": number(-8, 12, tie + (pick >> 32) % 3 - 1 & ones),
        "near a power": number(-2, 2, (pick >> 32) % 5 - 2 & ones),
        "tiny": number(-own.bias, 2 - own.bias, fraction >> cut * (pick >> 40 & 1)),
        "root of tiny": number(-(own.bias + own.fraction) // 2, 1 - own.bias // 2, fraction),
        "spread": number(-10, 6, fraction),
    }


def _product(kind: str, first: Bits, second: Bits) -> Bits:
    """To within a unit in the last place, and of no use unless it is normal. Python's integers make it portable."""
    own = FORMATS[kind]
    hidden, products = 1 << own.fraction, []
    for left, right in zip(first.tolist(), second.tolist(), strict=True):
        wide = (left % hidden | hidden) * (right % hidden | hidden)
        carry = wide >> 2 * own.fraction + 1
        exponent = (left % own.sign >> own.fraction) + (right % own.sign >> own.fraction) - own.bias + carry
        size = (exponent - 1 << own.fraction) + (wide >> own.fraction + carry)
        products.append((left ^ right) & own.sign | min(max(size, 0), own.infinity))
    return np.array(products, np.uint64)


@cache
def _scalars(kind: str, place: int, part: int) -> Bits:
    key = kind, place, part
    choices = list(_floats(kind, key).values()) if kind in FORMATS else _integers(kind, key)
    together = noise(part, "together")
    values = _one_of(choices, np.where(together >> 63, together, noise(key, "choice")))
    width = _WIDTHS.get(kind) or FORMATS[kind].sign.bit_length()
    relation, nudge = noise(key, "relation"), _among((0, 0, 1, 2**64 - 1), noise(key, "nudge"))
    if place == 1:  # Equal, opposite, or nearly so.
        related = (_scalars(kind, 0, part) ^ relation >> 63 << width - 1) + nudge
        values = np.where(relation % 8 == 0, related, values)
    elif place == 2 and kind in FORMATS:  # An addend that cancels the product, or has it as half its last place.
        own, product = FORMATS[kind], _product(kind, _scalars(kind, 0, part), _scalars(kind, 1, part))
        above = (product >> own.fraction) + own.fraction + (relation >> 8) % 3 << own.fraction
        related = np.where(relation >> 63, (product ^ own.sign) + nudge, above | values % (1 << own.fraction))
        values = np.where(relation % 3 == 0, related, values)
    if place < 2:
        pairs = np.arange(CROSSED**2, dtype=np.uint64) // CROSSED**place % CROSSED
        values[CROSSED_FROM : CROSSED_FROM + CROSSED**2] = _among(edges(kind), (pairs + 5 * part * place) % CROSSED)
    return values & (1 << width) - 1


def _elements(kind: str, place: int, part: int) -> Bits:
    """For a matrix. One NaN spoils a whole row, so each warp keeps to one sort of number."""
    key = kind, place, part, "matrix"
    own = _floats(kind, key)
    rare = np.where(noise(key) % 24 == 0, own["special"], own["short"])
    zeros = np.where(noise(key) % 24 == 0, own["short"], own["any"] & FORMATS[kind].sign)
    small = own["tiny" if place == 2 else "root of tiny"]
    sorts = [own["short"], own["ordinary"], own["spread"], rare, small, own["tie"], zeros]
    sorts.append(own["ordinary" if place == 1 else "tiny"])
    return _one_of(sorts, np.arange(CASES, dtype=np.uint64) // LANES)


@cache
def series(kind: str, place: int, step: int) -> NDArray[np.uint32]:
    """The values of one register: the one `step` on from the start of the source operand numbered `place`."""
    bits = noise(kind, place, step)
    if kind == "flag":  # Some warps agree, which a vote needs.
        words = _one_of([bits >> 63, bits >> 63, _by_warp(bits >> 63)], _by_warp(noise("agreement", place)))
    elif kind == "coin":
        words = bits >> 63
    elif kind == "crowd":  # Lanes with equal values.
        own = _scalars("i32", place, step)
        words = _one_of([own, _by_warp(own), bits % 3, _by_warp(own) ^ (bits % 16 == 0)], _by_warp(noise("crowd")))
    elif kind == "clamp":  # A shuffle's segment mask and last lane.
        usual = _among((0x1F, 0, 0x101F, 0x1000, 0x181F, 0x1800, 0x1C1F, 0x1E1F), noise("clamp"))
        words = _one_of([_by_warp(usual), _by_warp(usual), _by_warp(bits), bits], _by_warp(noise("sort")))
    elif kind == "high f64":
        words = _scalars("f64", place, step) >> 32
    else:
        scalar = kind.removeprefix("matrix ")
        make = _scalars if scalar == kind else _elements
        if scalar.endswith("64"):
            words = make(scalar, place, step // 2) >> 32 * (step % 2)
        elif scalar.endswith("16"):
            words = make(scalar, place, 2 * step) | make(scalar, place, 2 * step + 1) << 16
        else:
            words = make(scalar, place, step)
    return words.astype(np.uint32)
