// One kernel for each kind of code offset that a cubin holds, and for each instruction that has tripped an assembler.
#include <cstdio>

__device__ int counter[4];
__constant__ float table[16];

__device__ __noinline__ float scaled(float x) { return x * table[3] + 1; }
__device__ __noinline__ float counted(float x) { return x * 3 + counter[1]; }
__device__ float (*pointers[2])(float) = {scaled, counted};

__device__ __forceinline__ float inner(const float* in, float x) { return x * in[5]; }
__device__ __forceinline__ float outer(const float* in, float x) { return inner(in, x + in[2]) - in[7]; }

#define KERNEL(name) extern "C" __global__ void name(const float* in, float* out, int n)

KERNEL(add) { out[threadIdx.x] = in[threadIdx.x] + in[n]; }

KERNEL(exits) {
  if (threadIdx.x >= n) return;
  out[threadIdx.x] = outer(in, in[threadIdx.x]);
}

KERNEL(jump) {
  float x = in[threadIdx.x];
  switch (((const int*)in)[threadIdx.x + 64]) {
    case 0: x = x * x; break;
    case 1: x += in[3]; break;
    case 2: x = __expf(x); break;
    case 3: x = __sinf(x); out[9] = 1; break;
    case 4: x -= in[7] * x; break;
    case 5: x = __log2f(x); break;
    case 6: x *= in[9]; break;
    case 7: out[77] = x; break;
    case 8: x = __cosf(x); break;
    case 9: out[99] = x * x; break;
  }
  out[threadIdx.x] = x;
}

KERNEL(calls) { out[threadIdx.x] = scaled(in[0]) / in[n]; }

KERNEL(indirect) { out[threadIdx.x] = pointers[n](in[0]); }

KERNEL(prints) {
  printf("%d\n", n);
  out[0] = 1;
}

__launch_bounds__(128) __global__ void groups(const float* in, float* out, int n) {
  __shared__ float tile[128];
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  float x = tile[n];
  if (x > 0) x = __shfl_xor_sync(n, x, 1);
  atomicAdd(counter, 1);
  out[threadIdx.x] = x;
}

KERNEL(mbarrier) {
#if __CUDA_ARCH__ >= 800
  __shared__ unsigned long long barrier;
  unsigned address = __cvta_generic_to_shared(&barrier);
  unsigned long long state;
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(n));
  asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(state) : "r"(address));
  out[0] = state;
#endif
}

extern "C" __global__ void __launch_bounds__(1024, __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 800 ? 2 : 1)
    spills(const float* in, float* out, int n) {
  float v[36];
#pragma unroll
  for (int i = 0; i < 36; i++) v[i] = in[i];
#pragma unroll 1
  for (int k = 0; k < n; k++) {
#pragma unroll
    for (int i = 0; i < 36; i++) v[i] = v[i] * v[(i + 7) % 36] + 1;
  }
#pragma unroll
  for (int i = 0; i < 36; i++) out[i] = v[i];
}

KERNEL(loop) {
  float x = in[0];
#pragma unroll 1
  for (int i = 0; i < n; i++) x = x * x + in[i];
  out[0] = x;
}

extern "C" __global__ void rotate(unsigned* data, int n) {
  data[threadIdx.x] = __funnelshift_l(data[threadIdx.x], data[threadIdx.x], n);
}

extern "C" __global__ void wide_add(unsigned __int128* data) { data[threadIdx.x] += data[threadIdx.x + 32]; }

extern "C" __global__ void evict_last(const uint4* in, uint4* out) {
  uint4 v;
  asm volatile("ld.global.L1::evict_last.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(in + threadIdx.x));
  out[threadIdx.x] = v;
}
