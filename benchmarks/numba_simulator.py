"""Prints the seconds that Numba's CUDA simulator takes: `python benchmarks/numba_simulator.py KERNEL N`."""

import os
import sys
import time

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numpy as np
from numba import cuda, float32

TILE = 16


@cuda.jit
def vector_add(a, b, c, n):
    i = cuda.grid(1)
    if i < n:
        c[i] = a[i] + b[i]


@cuda.jit
def matmul(a, b, c, n):
    left = cuda.shared.array((TILE, TILE), float32)  # The simulator tells shared arrays apart by their line.
    right = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, n, TILE):
        left[y, x] = a[row, start + x]
        right[y, x] = b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row, column] = total


def main():
    name, n = sys.argv[1], int(sys.argv[2])
    a, b, c = np.random.default_rng(0).random((3, n, n) if name == "matmul" else (3, n), np.float32)
    kernel = matmul[(n // TILE, n // TILE), (TILE, TILE)] if name == "matmul" else vector_add[n // 256, 256]
    start = time.perf_counter()
    kernel(a, b, c, n)
    print(time.perf_counter() - start)
    assert np.allclose(c, a @ b if name == "matmul" else a + b, rtol=1e-4)


if __name__ == "__main__":
    main()
