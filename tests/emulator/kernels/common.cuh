// Unless launches.json says otherwise: 3 blocks of 128 threads, 8,192 inputs in [0, 1), 2,048 zeroed outputs, n = 371.
#pragma once
#define KERNEL(name) extern "C" __global__ void name(const float* __restrict__ in, float* out, int n)
#define ALL 0xffffffffu

__device__ inline int global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline unsigned* words(float* p) { return reinterpret_cast<unsigned*>(p); }
__device__ inline unsigned long long* pairs(float* p) { return reinterpret_cast<unsigned long long*>(p); }
__device__ inline unsigned key(const float* in, int i) { return unsigned(in[i] * 16777216.f) * 2654435761u; }
__device__ inline unsigned long long wide_key(const float* in, int i) {
    return (unsigned long long)key(in, i) << 32 | key(in, i + 1024);
}
