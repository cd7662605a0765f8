// Launch shapes, and Nsight Compute's source-level totals on an NVIDIA H200: labelled.json.
// in, out: 1<<24 floats each, 256-byte aligned; in is uniform in [0,1); n = 1<<16.
#include <mma.h>

static __device__ __forceinline__ int gid() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Two unlike loops with run-time trip counts. A branch around them cannot become predication.
static __device__ __forceinline__ float decay(float x, int steps) {
#pragma unroll 1
  for (int k = 0; k < steps; ++k) x = fmaf(x, 0.75f, 0.125f);
  return x;
}
static __device__ __forceinline__ float logistic(float x, int steps) {
#pragma unroll 1
  for (int k = 0; k < steps; ++k) x = 3.5f * x * (1.0f - x);
  return x;
}

extern "C" __global__ void copy_coalesced(const float* in, float* out, int n) {
  int i = gid();
  if (i < n) out[i] = 2.0f * in[i];
}

extern "C" __global__ void copy_ragged_tail(const float* in, float* out, int n) {
  int i = gid();
  if (i >= n - 5) return;
  out[i] = decay(in[i], n >> 12);
}

extern "C" __global__ void load_stride2(const float* in, float* out, int n) {
  int i = gid();
  out[i] = in[2 * i];
}

extern "C" __global__ void load_misaligned(const float* in, float* out, int n) {
  int i = gid();
  out[i] = in[i + 1];
}

extern "C" __global__ void copy_float4(const float* in, float* out, int n) {
  int i = gid();
  float4 v = reinterpret_cast<const float4*>(in)[i];
  reinterpret_cast<float4*>(out)[i] = make_float4(v.w, v.z, v.y, v.x);
}

struct Point { float x, y, z; };
extern "C" __global__ void aos_fields(const float* in, float* out, int n) {
  int i = gid();
  const Point* p = reinterpret_cast<const Point*>(in);
  out[i] = p[i].x * p[i].z;
}

extern "C" __global__ void block2d_column_walk(const float* in, float* out, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  out[y * 256 + x] = in[x * 256 + y];
}

extern "C" __global__ void transpose_unpadded(const float* in, float* out, int n) {
  __shared__ float t[32][32];
  int tx = threadIdx.x, ty = threadIdx.y, bx = blockIdx.x * 32, by = blockIdx.y * 32;
  for (int r = 0; r < 32; r += 8) t[ty + r][tx] = in[(by + ty + r) * 256 + bx + tx];
  __syncthreads();
  for (int r = 0; r < 32; r += 8) out[(bx + ty + r) * 256 + by + tx] = t[tx][ty + r];
}

extern "C" __global__ void transpose_padded(const float* in, float* out, int n) {
  __shared__ float t[32][33];
  int tx = threadIdx.x, ty = threadIdx.y, bx = blockIdx.x * 32, by = blockIdx.y * 32;
  for (int r = 0; r < 32; r += 8) t[ty + r][tx] = in[(by + ty + r) * 256 + bx + tx];
  __syncthreads();
  for (int r = 0; r < 32; r += 8) out[(bx + ty + r) * 256 + by + tx] = t[tx][ty + r];
}

extern "C" __global__ void transpose_xor(const float* in, float* out, int n) {
  __shared__ float t[32][32];
  int tx = threadIdx.x, ty = threadIdx.y, bx = blockIdx.x * 32, by = blockIdx.y * 32;
  for (int r = 0; r < 32; r += 8) t[ty + r][tx ^ (ty + r)] = in[(by + ty + r) * 256 + bx + tx];
  __syncthreads();
  for (int r = 0; r < 32; r += 8) out[(bx + ty + r) * 256 + by + tx] = t[tx][(ty + r) ^ tx];
}

extern "C" __global__ void shared_broadcast(const float* in, float* out, int n) {
  __shared__ float s[256];
  int i = gid();
  s[threadIdx.x] = in[i];
  __syncthreads();
  out[i] = s[threadIdx.x / 32 * 32] + s[64];
}

extern "C" __global__ void shared_64bit(const float* in, float* out, int n) {
  __shared__ float2 s[256];
  int i = gid();
  s[threadIdx.x] = reinterpret_cast<const float2*>(in)[i];
  __syncthreads();
  reinterpret_cast<float2*>(out)[i] = s[(threadIdx.x + 32) % 256];
}

extern "C" __global__ void branch_per_warp(const float* in, float* out, int n) {
  int i = gid();
  float x = in[i];
  if ((threadIdx.x / 32) % 2) x = decay(x, n >> 12); else x = logistic(x, n >> 13);
  out[i] = x;
}

extern "C" __global__ void branch_per_lane(const float* in, float* out, int n) {
  int i = gid();
  float x = in[i];
  if (threadIdx.x % 2) x = decay(x, n >> 12); else x = logistic(x, n >> 13);
  out[i] = x;
}

extern "C" __global__ void branch_per_block(const float* in, float* out, int n) {
  int i = gid();
  float x = in[i];
  if (blockIdx.x % 2) x = decay(x, n >> 12); else x = logistic(x, n >> 13);
  out[i] = x;
}

extern "C" __global__ void grid_stride_even(const float* in, float* out, int n) {
  for (int i = gid(); i < n; i += gridDim.x * blockDim.x) out[i] = in[i] + 1.0f;
}

extern "C" __global__ void branch_on_data(const float* in, float* out, int n) {
  int i = gid();
  float x = in[i];
  if (x < 0.5f) x = decay(x, n >> 12); else x = logistic(x, n >> 13);
  out[i] = x;
}

extern "C" __global__ void gather_by_data(const float* in, float* out, int n) {
  int i = gid();
  out[i] = in[(int)(in[i] * n)];
}

extern "C" __global__ void __launch_bounds__(1024, 2) forced_spill(const float* in, float* out, int n) {
  int i = gid();
  float a[48];
#pragma unroll
  for (int k = 0; k < 48; ++k) a[k] = in[i + k * 65536];
#pragma unroll 1
  for (int pass = 0; pass < (n >> 14); ++pass) {
#pragma unroll
    for (int k = 0; k < 48; ++k) a[k] = fmaf(a[k], a[(k + 7) % 48], 0.125f) * 0.5f;
  }
#pragma unroll
  for (int k = 0; k < 48; ++k) out[i + k * 65536] = a[k];
}

extern "C" __global__ void local_table(const float* in, float* out, int n) {
  int i = gid();
  float t[64];
#pragma unroll 1
  for (int k = 0; k < 64; ++k) t[k] = in[i + k * n];
  out[i] = t[(int)(t[0] * 64.0f) & 63];
}

extern "C" __global__ void missing_barrier(const float* in, float* out, int n) {
  __shared__ float s[256];
  int i = gid();
  s[threadIdx.x] = in[i];
  out[i] = s[255 - threadIdx.x];
}

// Does not hang: the threads that skip the barrier have exited.
extern "C" __global__ void barrier_after_exit(const float* in, float* out, int n) {
  __shared__ float s[256];
  if (threadIdx.x >= 200) return;
  int i = gid();
  s[threadIdx.x] = in[i];
  __syncthreads();
  out[i] = s[199 - threadIdx.x];
}

extern "C" __global__ void double_literal(const float* in, float* out, int n) {
  int i = gid();
  out[i] = in[i] * 0.1 + 0.7;
}

extern "C" __global__ void wmma_tile(const float* in, float* out, int n) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> a;
  fragment<matrix_b, 16, 16, 8, precision::tf32, col_major> b;
  fragment<accumulator, 16, 16, 8, float> c;
  const float* src = in + blockIdx.x * 256;
  fill_fragment(c, 0.0f);
  load_matrix_sync(a, src, 8);
  load_matrix_sync(b, src + 128, 8);
  for (int k = 0; k < a.num_elements; ++k) a.x[k] = __float_to_tf32(a.x[k]);
  for (int k = 0; k < b.num_elements; ++k) b.x[k] = __float_to_tf32(b.x[k]);
  mma_sync(c, a, b, c);
  store_matrix_sync(out + blockIdx.x * 256, c, 16, mem_row_major);
}
