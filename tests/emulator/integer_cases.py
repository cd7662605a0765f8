"""Pieces of PTX, each with its result as the PTX ISA defines it.

$a, $b and $c are 32-bit inputs and $A, $B and $C 64-bit ones. The result is $d or $D. p, q, t, u and T are scratch.
A function takes the inputs that its piece names, the narrow ones first, as unsigned integers.
"""

import math
import operator
import struct
from functools import reduce
from typing import NamedTuple

TARGETS = "sm_75", "sm_90", "sm_100f", "sm_120f"
SINCE_HOPPER = TARGETS[1:]


class Case(NamedTuple):
    ptx: str
    result: object
    targets: tuple = TARGETS
    across_lanes: bool = False
    """The function takes the lane and then a list of 32 values for each input."""


def typed(value, name):
    bits = int(name[1:])
    value &= (1 << bits) - 1
    return value - (value >> bits - 1 << bits) if name[0] == "s" else value


def parts(word, name):
    return [typed(word >> low, name) for low in range(0, 32, int(name[1:]))]


def packed(values, name):
    bits = int(name[1:])
    return sum((value & (1 << bits) - 1) << bits * index for index, value in enumerate(values))


def each(function, name):
    return lambda *words: packed(map(function, *(parts(word, name) for word in words)), name)


def on(function, name):
    return lambda *values: function(*(typed(value, name) for value in values))


def clamp(value, name):
    bits = int(name[1:])
    lowest = -(1 << bits - 1) if name[0] == "s" else 0
    return min(max(value, lowest), lowest + (1 << bits) - 1)


def wide(ptx, name):
    """The same piece on 64-bit values, if the type asks for them."""
    for letter in "abcd" if name[1:] == "64" else "":
        ptx = ptx.replace(f"${letter}", f"${letter.upper()}")
    return ptx


def leading(value, name, from_top):
    position = max(value, ~value).bit_length() - 1
    return int(name[1:]) - 1 - position if from_top and position >= 0 else position


def arithmetic(name):
    bits = int(name[1:])
    pieces = {
        "add.{0} $d, $a, $b": operator.add,
        "sub.{0} $d, $a, $b": operator.sub,
        "add.{0} $d, $a, $b; sub.{0} $d, $d, $c": lambda a, b, c: a + b - c,
        "min.{0} $d, $a, $b": min,
        "max.{0} $d, $a, $b": max,
        "max.{0} $d, $a, $b; max.{0} $d, $d, $c": max,
        "add.{0} $d, $a, $b; min.{0} $d, $d, $c": lambda a, b, c: min(typed(a + b, name), c),
        "mad.lo.{0} $d, $a, $b, $c": lambda a, b, c: a * b + c,
        "mul.lo.{0} $d, $a, $b; sub.{0} $d, $d, $c": lambda a, b, c: a * b - c,
        "mul.hi.{0} $d, $a, $b": lambda a, b: a * b >> bits,
        "mad.hi.{0} $d, $a, $b, $c": lambda a, b, c: (a * b >> bits) + c,
        "sad.{0} $d, $a, $b, $c": lambda a, b, c: abs(a - b) + c,
        "shl.b{1} $d, $a, 5; add.{0} $d, $d, $b": lambda a, b: (a << 5) + b,
        "shl.b{1} $d, $a, 3; sub.{0} $d, $b, $d": lambda a, b: b - (a << 3),
        "shr.{0} $d, $a, 7; add.{0} $d, $d, $b": lambda a, b: (a >> 7) + b,
        "rem.{0} $d, $a, 1000003": lambda a: abs(a) % 1000003 * (-1 if a < 0 else 1),
        "abs.s{1} $d, $a": lambda a: abs(typed(a, f"s{bits}")),
    }
    for relation in ("lt", "le", "gt", "ge", "eq", "ne"):
        holds = getattr(operator, relation)
        pieces[f"setp.{relation}.{{0}} p, $a, $b; selp.{{0}} $d, $c, 7, p"] = lambda a, b, c, f=holds: (
            c if f(a, b) else 7
        )
    for connective, connect in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)):
        ptx = f"setp.lt.{{0}} p, $a, $c; setp.ge.{connective}.{{0}} p|q, $a, $b, !p; selp.{{0}} $d, 1, 0, p"
        pieces[ptx + "; @q add.{0} $d, $d, 2"] = lambda a, b, c, f=connect: f(a >= b, a >= c) + 2 * f(a < b, a >= c)
    for ptx, function in pieces.items():
        yield Case(wide(ptx.format(name, bits), name), on(function, name))
    d, x = ("$D", "$A") if bits == 64 else ("$d", "$b")
    for count, mask in (("mov.b32 t, $a", -1), ("and.b32 t, $a, 127", 127), ("and.b32 t, $a, 31", 31)):
        yield Case(f"{count}; shr.{name} {d}, {x}, t", lambda a, v, m=mask: typed(v, name) >> min(a & m, 64))
        yield Case(f"{count}; shl.b{bits} {d}, {x}, t", lambda a, v, m=mask: v << min(a & m, 64))
    yield Case(f"bfind.{name} $d, {x}", on(lambda v: leading(v, name, False), name))
    yield Case(f"bfind.shiftamt.{name} $d, {x}", on(lambda v: leading(v, name, True), name))
    yield Case(f"popc.b{bits} $d, {x}", int.bit_count)
    yield Case(f"clz.b{bits} $d, {x}", lambda v: bits - v.bit_length())
    yield Case(f"brev.b{bits} {d}, {x}", lambda v: int(f"{v:0{bits}b}"[::-1], 2))


def widening(sign):
    name, half, byte = f"{sign}32", f"{sign}16", f"{sign}8"
    yield Case(f"mad.wide.{name} $D, $a, $b, $C", lambda a, b, c: typed(a, name) * typed(b, name) + c)
    yield Case(f"mul.wide.{name} T, $a, 16; add.u64 $D, T, $B", lambda a, b: typed(a, name) * 16 + b)
    yield Case(f"mul.wide.{name} T, $a, $b; sub.u64 $D, T, $C", lambda a, b, c: typed(a, name) * typed(b, name) - c)
    yield Case(f"cvt.{sign}64.{name} T, $a; sub.u64 $D, $B, T", lambda a, b: b - typed(a, name))
    for mode, limit in (("wrap", lambda n: n & 31), ("clamp", lambda n: min(n, 32))):
        yield Case(
            f"and.b32 t, $b, 63; szext.{mode}.{name} $d, $a, t",
            lambda a, b, f=limit: f(b & 63) and typed(a, f"{sign}{f(b & 63)}"),
        )
    yield Case(f"bfe.{name} $d, $a, 5, 11", lambda a: typed(a >> 5, f"{sign}11"))
    for narrow in (half, byte):
        yield Case(f"cvt.sat.{narrow}.s32 $d, $a", on(lambda a, n=narrow: clamp(a, n), "s32"))
        yield Case(f"cvt.{name}.{narrow} $d, $a", lambda a, n=narrow: typed(a, n))
    yield Case(f"cvt.pack.sat.{half}.s32 $d, $a, $b", on(lambda a, b: pack_two(a, b, 0, half), "s32"))
    for narrow in (byte, f"{sign}4", f"{sign}2"):
        yield Case(
            f"cvt.pack.sat.{narrow}.s32.b32 $d, $a, $b, $c", on(lambda a, b, c, n=narrow: pack_two(a, b, c, n), "s32")
        )
    for other in "us":
        for opcode, left, skipped in (("dp4a", byte, 0), ("dp2a.lo", half, 0), ("dp2a.hi", half, 2)):
            yield Case(
                f"{opcode}.{name}.{other}32 $d, $a, $b, $c",
                lambda a, b, c, n=left, o=other, s=skipped: sum(
                    map(operator.mul, parts(a, n), parts(b, f"{o}8")[s:]), c
                ),
            )
    distances = each(lambda a, b: abs(a - b), byte)
    video = f"mov.b32 t, $a; mov.b32 u, $b; mov.b32 $d, $c; vabsdiff4.{name}.{name}.{name}"
    yield Case(f"{video} $d, t, u, $d", lambda a, b, c: distances(a, b))
    yield Case(f"{video}.add $d, t, u, $d", lambda a, b, c: sum(parts(distances(a, b), "u8")) + c)
    for ptx, function in {
        "add.{0} $d, $a, $b": operator.add,
        "min.{0} $d, $a, $b": min,
        "max.{0} $d, $a, $b; max.{0} $d, $d, $c": max,
        "add.{0} $d, $a, $b; max.{0} $d, $d, $c": lambda a, b, c: max(typed(a + b, half), c),
    }.items():
        yield Case(in_registers(ptx.format(f"{half}x2")), each(function, half), SINCE_HOPPER)


def in_registers(ptx):
    """For an instruction that takes no immediates."""
    moves = [f"mov.b32 r{letter}, ${letter}; " for letter in "abc" if f"${letter}" in ptx]
    return "".join(moves) + ptx.replace("$a", "ra").replace("$b", "rb").replace("$c", "rc")


def pack_two(upper, lower, rest, name):
    return packed([clamp(lower, name), clamp(upper, name)], name) | rest << 2 * int(name[1:])


def permuted(low, high, selector):
    chosen = [((high << 32 | low) >> 8 * (nibble & 7) & 255, nibble & 8) for nibble in parts(selector, "u4")[:4]]
    return packed([-(byte >> 7) if sign else byte for byte, sign in chosen], "u8")


PERMUTATIONS = {
    "f4e": lambda selector, place: selector + place,
    "b4e": lambda selector, place: (selector - place) % 8,
    "rc8": lambda selector, place: selector,
    "ecl": max,
    "ecr": min,
    "rc16": lambda selector, place: selector % 2 * 2 + place % 2,
}


def looked_up(table, a, b, c):
    return sum((table >> (a >> i & 1) * 4 + (b >> i & 1) * 2 + (c >> i & 1) & 1) << i for i in range(32))


def bitwise():
    yield Case("prmt.b32 $d, $a, $b, $c", permuted)
    for mode, source in PERMUTATIONS.items():
        yield Case(
            f"prmt.b32.{mode} $d, $a, $b, $c",
            lambda a, b, c, f=source: permuted(a, b, packed([f(c & 3, place) for place in range(4)], "u4")),
        )
    for table in (0x1B, 0x96, 0xCA, 0xE8, 0x01, 0x7E):
        yield Case(f"lop3.b32 $d, $a, $b, $c, {table}", lambda a, b, c, t=table: looked_up(t, a, b, c))
    yield Case("and.b32 t, $a, $b; setp.ne.u32 p, t, 0; selp.b32 $d, $c, 3, p", lambda a, b, c: c if a & b else 3)
    yield Case(
        "setp.lt.s32 p, $a, 0; setp.lt.s32 q, $b, 0; xor.pred p, p, q; setp.lt.s32 q, $c, 0; or.pred p, p, q;"
        "selp.b32 $d, 5, 9, p",
        lambda a, b, c: 5 if (a ^ b | c) >> 31 else 9,
    )
    yield Case(
        "mov.b32 $d, $b"
        + "".join(f"; and.b32 t, $a, {256 << i}; setp.ne.u32 p, t, 0; @p mad.lo.u32 $d, $d, 3, {i}" for i in range(6)),
        lambda a, b: reduce(lambda d, i: d * 3 + i if a & 256 << i else d, range(6), b),
    )
    for mode, limit in (("wrap", lambda n: n & 31), ("clamp", lambda n: min(n, 32))):
        yield Case(f"shf.l.{mode}.b32 $d, $a, $b, $c", lambda a, b, c, f=limit: (b << 32 | a) << f(c) >> 32)
        yield Case(f"shf.r.{mode}.b32 $d, $a, $b, $c", lambda a, b, c, f=limit: (b << 32 | a) >> f(c))
        yield Case(
            f"and.b32 t, $a, 63; and.b32 u, $b, 63; bmsk.{mode}.b32 $d, t, u",
            lambda a, b, f=limit: (1 << f(b & 63)) - 1 << f(a & 63),
        )


def carryless(a, b):
    return reduce(operator.xor, (a << bit for bit in range(64) if b >> bit & 1), 0)


def carrying():
    yield Case("clmad.lo.u64 $D, $A, $B, $C", lambda a, b, c: carryless(a, b) ^ c, SINCE_HOPPER)
    yield Case("clmad.hi.u64 $D, $A, $B, $C", lambda a, b, c: carryless(a, b) >> 64 ^ c, SINCE_HOPPER)
    yield Case("add.cc.u64 T, $A, $B; addc.u64 $D, $C, 0", lambda a, b, c: c + (a + b >> 64))
    yield Case("sub.cc.u64 T, $A, $B; subc.u64 $D, $C, 0", lambda a, b, c: c - (a < b))
    yield Case(
        "add.cc.u32 t, $a, $b; addc.cc.u32 t, $c, $a; addc.u32 $d, 0, 0", lambda a, b, c: c + a + (a + b >> 32) >> 32
    )
    yield Case("sub.cc.u32 t, $a, $b; subc.u32 $d, $c, $a", lambda a, b, c: c - a - (a < b))
    yield Case("mad.lo.cc.u32 t, $a, $b, $c; madc.hi.u32 $d, $a, $b, $c", lambda a, b, c: (a * b + c >> 32) + c)
    yield Case(
        "mad.hi.cc.u32 t, $a, $b, $c; addc.u32 $d, t, 0", lambda a, b, c: sum(divmod((a * b >> 32) + c, 1 << 32))
    )
    yield Case("add.cc.u32 t, $a, $c; madc.hi.u32 $d, $a, $b, $c", lambda a, b, c: (a * b >> 32) + c + (a + c >> 32))
    yield Case("add.sat.s32 $d, $a, $b", on(lambda a, b: clamp(a + b, "s32"), "s32"))
    yield Case("sub.sat.s32 $d, $a, $b", on(lambda a, b: clamp(a - b, "s32"), "s32"))
    yield Case("min.relu.s32 $d, $a, $b", on(lambda a, b: max(min(a, b), 0), "s32"), SINCE_HOPPER)
    yield Case(in_registers("max.relu.s16x2 $d, $a, $b"), each(lambda a, b: max(a, b, 0), "s16"), SINCE_HOPPER)


def packed_forms():
    for name in ("s16", "u16"):
        for function in (min, max):
            ptx = (
                f"{function.__name__}.{name}x2 $d, $a, $b; mov.b32 {{h0, h1}}, $d; mov.b32 {{h2, h3}}, $a;"
                f"setp.eq.{name} p, h0, h2; setp.eq.{name} q, h1, h3; @p xor.b32 $d, $d, 1; @q xor.b32 $d, $d, 0x10000"
            )
            yield Case(in_registers(ptx), each(lambda a, b, f=function: f(a, b) ^ (f(a, b) == a), name), SINCE_HOPPER)
    pieces = {"neg.s8x4 $d, $a": each(operator.neg, "s8"), "add.sat.u32 $d, $a, $b": lambda a, b: clamp(a + b, "u32")}
    for sign in "us":
        byte, half = f"{sign}8", f"{sign}16"
        pieces[f"add.sat.{half}x2 $d, $a, $b"] = each(lambda a, b, n=half: clamp(a + b, n), half)
        for function in (operator.add, operator.sub, min, max):
            pieces[f"{function.__name__}.{byte}x4 $d, $a, $b"] = each(function, byte)
        for function in (operator.add, operator.sub):
            saturated = each(lambda a, b, f=function, n=byte: clamp(f(a, b), n), byte)
            pieces[f"{function.__name__}.sat.{byte}x4 $d, $a, $b"] = saturated
    pieces["min.relu.s8x4 $d, $a, $b"] = each(lambda a, b: max(min(a, b), 0), "s8")
    for ptx, function in pieces.items():
        yield Case(in_registers(ptx), function, ("sm_120f",))


def float_extreme(function, options, words):
    words = [word & 0x7FFFFFFF if "abs" in options else word for word in words]
    values = {word: struct.unpack("<f", struct.pack("<I", word))[0] for word in words}
    numbers = [word for word in words if not math.isnan(values[word])]
    if not numbers or ("NaN" in options and numbers != words):
        return 0x7FFFFFFF
    return function(numbers, key=lambda word: (values[word], math.copysign(1, values[word])))


def shuffled(mode, lane, values, steps, width):
    first, step = lane - lane % width, steps[lane] & 31
    source = {"idx": first + step % width, "up": lane - step, "down": lane + step, "bfly": lane ^ step}[mode]
    valid = source >= first if mode == "up" else source < first + width
    return values[source] if valid else values[lane] + 1


def ballot(flags):
    return sum(flag << lane for lane, flag in enumerate(flags))


def across_lanes():
    for mode in ("idx", "up", "down", "bfly"):
        for width in (8, 32):
            limits = 32 - width << 8 | (0 if mode == "up" else 31)
            yield (
                f"and.b32 t, $b, 31; shfl.sync.{mode}.b32 $d|p, $a, t, {limits}, -1; @!p add.u32 $d, $d, 1",
                lambda lane, a, b, m=mode, w=width: shuffled(m, lane, a, b, w),
            )
    less = "setp.lt.u32 p, $a, $b; vote.sync"
    yield f"{less}.ballot.b32 $d, !p, -1", lambda lane, a, b: ballot(map(operator.ge, a, b))
    for mode, verdict in (("all", all), ("any", any), ("uni", lambda flags: len(set(flags)) == 1)):
        yield (
            f"{less}.{mode}.pred p, p, -1; selp.b32 $d, 1, 0, p",
            lambda lane, a, b, f=verdict: f(map(operator.lt, a, b)),
        )
    for kind, x in (("b32", "$a"), ("b64", "$A")):
        yield f"match.any.sync.{kind} $d, {x}, -1", lambda lane, a: ballot(value == a[lane] for value in a)
        yield f"match.all.sync.{kind} $d|p, {x}, -1; @p add.u32 $d, $d, 5", lambda lane, a: 4 * (len(set(a)) == 1)
    for name, function in (("add.s32", operator.add), ("and.b32", operator.and_), ("xor.b32", operator.xor)):
        yield in_registers(f"redux.sync.{name} $d, $a, -1"), lambda lane, a, f=function: reduce(f, a), SINCE_HOPPER
    for name in ("s32", "u32"):
        for function in (min, max):
            ptx = in_registers(f"redux.sync.{function.__name__}.{name} $d, $a, -1")
            yield ptx, lambda lane, a, f=function, n=name: f(typed(value, n) for value in a), SINCE_HOPPER
    for function in (min, max):
        for options in ("", ".abs", ".NaN"):
            ptx = in_registers(f"redux.sync.{function.__name__}{options}.f32 $d, $a, -1")
            yield ptx, lambda lane, a, f=function, o=options: float_extreme(f, o, a), ("sm_100f",)
    yield "elect.sync $d|p, -1; @p add.u32 $d, $d, 64", lambda lane: 0 if lane else 64, SINCE_HOPPER


CASES = [
    *(case for name in ("u32", "s32", "u64", "s64") for case in arithmetic(name)),
    *widening("u"),
    *widening("s"),
    *bitwise(),
    *carrying(),
    *packed_forms(),
    *(Case(*fields, across_lanes=True) for fields in across_lanes()),
]
