// Kernels that hold code addresses in different ways, all of which have to follow an inserted instruction.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cstdio>

namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out, int n)
static __device__ int gid() { return blockIdx.x * blockDim.x + threadIdx.x; }

static __device__ __noinline__ int mix(int x, int y) { return x * 31 + (y ^ x >> 3); }
static __device__ __noinline__ int fibonacci(int k) { return k < 2 ? k : fibonacci(k - 1) + fibonacci(k - 2); }
static __device__ __noinline__ int twice(int x) { return 2 * x; }
static __device__ __noinline__ int squared(int x) { return x * x; }
static __device__ __noinline__ int negated(int x) { return -x; }
__device__ int (*operations[])(int) = {twice, squared, negated};

KERNEL(prints) {
  if (gid() == 5) printf("thread %d of %d\n", gid(), n);
  out[gid()] = in[gid()] + 1;
}

KERNEL(calls) { out[gid()] = mix(mix(in[gid()], gid()), n); }

KERNEL(recurses) { out[gid()] = fibonacci(in[gid()] % 9); }

KERNEL(calls_indirectly) { out[gid()] = operations[in[gid()] % 3](gid()); }

KERNEL(cooperates) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int value = in[gid()];
  if (gid() / 8 % 3) value = cg::reduce(tile, value, cg::plus<int>());
  out[gid()] = value;
  cg::this_grid().sync();
  value = out[n - 1 - gid()];
  cg::this_grid().sync();
  out[gid()] = value;
}

KERNEL(jumps) {
  int x = in[gid()];
  asm volatile(
      "{ targets: .branchtargets L0, L1, L2, L3; brx.idx %1, targets;"
      "L0: st.global.s32 [%2], %0; add.s32 %0, %0, 7; bra END; L1: mul.lo.s32 %0, %0, %0; st.global.s32 [%2], %0; bra END;"
      "L2: ld.global.s32 %0, [%3]; bra END; L3: xor.b32 %0, %0, 85; END: }"
      : "+r"(x) : "r"(gid() % 4), "l"(out + gid()), "l"(in + n - 1 - gid()) : "memory");
  out[gid()] = x;
}
