// One kernel for each thing that a launch can involve.
#include <cassert>
#include <cooperative_groups.h>
#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

static __device__ int gid() { return blockIdx.x * blockDim.x + threadIdx.x; }

namespace math {
template <typename T> __global__ void scale(T factor, const T* __restrict__ in, T* const out, size_t n) {
  if (gid() < n) out[gid()] = factor * in[gid()];
}
template __global__ void scale(float, const float*, float*, size_t);
template __global__ void scale(double, const double*, double*, size_t);
}  // namespace math

struct Affine {
  char shift;
  double slope;
  const float* data;
  short taps[3];
};
__constant__ float weights[4];
__device__ unsigned visits;

extern "C" {
__global__ void mixed(int8_t a, __half b, uint64_t c, bool d, __nv_bfloat16 e, const __half* h, const float4* v,
                      __nv_bfloat16* low, int64_t* wide, int n) {
  int i = gid();
  if (i >= n) return;
  low[i] = float(h[i]) * float(b) + float(e) + v[i].w;
  wide[i] += d ? c + a : 0;
}

__global__ void by_value(Affine f, float* out, int n) {
  if (gid() < n) out[gid()] = f.slope * f.data[gid()] + f.shift + f.taps[2];
}

__global__ void grid_constant(float* out, const __grid_constant__ Affine f, int n) {
  if (gid() < n) out[gid()] = f.slope;
}

__global__ void coordinates(int* out) {
  int x = gid(), y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
  out[(z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x] = x + 100 * y + 10000 * z;
}

__global__ void reverse(float* data, int words) {
  extern __shared__ float staged[];
  for (int i = threadIdx.x; i < words; i += blockDim.x) staged[i] = data[i];
  __syncthreads();
  for (int i = threadIdx.x; i < words; i += blockDim.x) data[i] = staged[words - 1 - i];
}

__global__ void neighbour(int* out) {
  __shared__ int mine;
  auto cluster = cooperative_groups::this_cluster();
  mine = blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
}

__global__ void __cluster_dims__(4) __launch_bounds__(64) ranks(int* out, int n) {
  if (gid() < n) out[gid()] = cooperative_groups::this_cluster().block_rank();
}

__global__ void weigh(float* out, int n) {
  if (gid() < n) out[gid()] = weights[gid() % 4], atomicAdd(&visits, 1);
}

// Traps if it is launched again without its memory being restored.
__global__ void once(int* count) {
  if ((*count)++ || visits++) __trap();
}

__global__ void misbehave(volatile int* flag, int mode) {
  if (mode == 1) flag[1ll << 40] = 1;
  if (mode == 2) while (*flag >= 0) {}
  assert(mode != 3);
}

__global__ void nothing() {}
}
