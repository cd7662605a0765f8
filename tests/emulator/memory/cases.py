"""The launches of the kernels in this folder, for the GPU that records their results and for the emulator."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from warpsmith.launch.resolve import resolve
from warpsmith.launch.spec import read_request

FOLDER = Path(__file__).parent
OUT_WORDS = 16384
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
"""The bits of exponent and of fraction."""


def noise(count, seed):
    """uint64, the same with every version of NumPy: SplitMix64."""
    x = (np.arange(count, dtype=np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return x ^ x >> np.uint64(31)


def launch_of(cubin, kernel, words, *, grid=2, block=64, n=1, out_words=OUT_WORDS):
    """For a kernel that takes `in`, `out` and `n`."""
    params = [
        {"name": "in", "dtype": "uint32", "shape": [len(words)], "init": "zeros"},
        {"name": "out", "dtype": "uint32", "shape": [out_words], "init": "zeros"},
        {"name": "n", "dtype": "int32", "value": n},
    ]
    launch = resolve(cubin, read_request({"kernel": kernel, "grid": grid, "block": block, "params": params}), None)
    launch.buffers["in"] = replace(launch.buffers["in"], fill=lambda: words)
    return launch


def form_launch(cubin, kernel):
    edges = [0, 0, 1, 2, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x7F800000, 0xFF800000, 0x7FC00001, 0x7F7FFFFF, 0x00800000]
    edges += [
        0x80800001,
        0x007FFFFF,
        0x3F800000,
        0x7FF00000,
        0xFFF00000,
        0x7FF80001,
        0x7C00FC00,
        0xFC007BFF,
        0x80010001,
    ]
    random = noise(4096, 1)
    words = np.where(noise(4096, 2) % 3 == 0, random >> 32, np.array(edges, np.uint64)[random % len(edges)])
    return launch_of(cubin, kernel, words.astype(np.uint32))


def _matrix_words(kind, seed, words):
    """Sixteen warps' worth. The warps differ in how far exponents spread, and in how many edge values they have."""
    if kind == "int":
        random = noise(512 * words, seed)
        near_limit = (random >> 8 & 0xFFFF) + 0x7FFF8000
        return np.where(random % 2 == 0, random >> 32, near_limit).astype(np.uint32).reshape(512, -1)
    exponent_bits, fraction_bits = FORMATS[kind]
    bits, top = 1 + exponent_bits + fraction_bits, (1 << exponent_bits) - 1
    a, b, c = (noise(512 * words * 32 // bits, seed + step).reshape(16, -1) for step in range(3))
    bias, is_addend = top // 2, seed > 20
    small = 1 if is_addend else bias // 2 - fraction_bits // 4
    large = top - 2 if is_addend else bias + bias // 2
    middles = np.array([*[bias] * 8, small, small, small - 4, 1, large, large - 2, bias, bias])[:, None]
    spreads = np.array([1, 2, 3, 4, 6, 8, 12, top, 2, 6, 3, 2, 2, 3, 2, 8])[:, None]
    exponents = np.clip(middles + (a % 4096).astype(int) % (2 * spreads + 1) - spreads, 0, top - 1).astype(np.uint64)
    values = exponents << fraction_bits | b % (1 << fraction_bits)
    zeros = np.array([0, 0, 0, 0, 30, 0, 0, 0, 0, 50, 20, 0, 0, 0, 90, 10], np.uint64)[:, None]
    values = np.where(c % 100 < zeros, 0, values)
    values[15] = np.where(c[15] % 41 == 0, top << fraction_bits | (b[15] % 3 == 0) * np.uint64(5), values[15])
    return (values | c >> 63 << bits - 1).astype(f"<u{bits // 8}").view(np.uint32).reshape(512, -1)


def product_launch(cubin, kernel):
    """The kernel's name starts with the formats of its factors and of its sum."""
    factors, addend, _ = kernel.split("_")
    words = np.hstack([_matrix_words(factors, 10, 8), _matrix_words(addend, 30, 8)])
    return launch_of(cubin, kernel, words.reshape(-1), grid=8, out_words=4096)


def bank_patterns():
    """Thirty-two requests, in elements. -1 is a lane that takes no part."""
    lane, random = np.arange(32), (noise(32 * 6, 5) >> 40).astype(int).reshape(6, 32)
    patterns = [lane * stride for stride in (1, 0, 2, 3, 4, 8, 16, 32)]
    patterns += [lane // 2, lane // 4, lane // 8, lane // 16, lane % 2, lane % 4, lane % 8, lane % 16]
    patterns += [lane // 4 * 2 + lane % 2, lane // 2 * 8, np.where(lane < 16, lane // 2, lane), lane // 16 * 32]
    patterns += [random[0] % 1024, random[1] % 64, random[2] % 8, random[3].repeat(2)[:32] % 256]
    patterns += [np.where(taking, lane, -1) for taking in (lane < 8, lane < 16, lane % 2 == 0, lane % 8 == 0)]
    patterns += [np.where(lane == 5, 9, -1), np.where(lane % 16 < 4, lane * 8, -1)]
    patterns += [np.where(random[4] % 2, random[5] % 128, -1), np.where(lane // 8 % 2, lane, -1)]
    return np.array(patterns)


def bank_launch(cubin, kernel):
    """The kernel's name ends with the bytes in an element."""
    offsets = np.maximum(bank_patterns() * int(kernel.split("_")[1]), 0 if kernel.startswith("matrix") else -1)
    return launch_of(cubin, kernel, offsets.astype(np.uint32).reshape(-1), grid=1, block=32, out_words=32)


LAUNCHES = {"forms": form_launch, "products": product_launch}
