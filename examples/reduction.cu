// Adds the sum of x to *total: a grid-stride loop, then shuffles within each warp, then one atomic a block.
constexpr int kWarp = 32;

static __device__ float warp_sum(float value) {
  for (int distance = kWarp / 2; distance; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
  return value;
}

extern "C" __global__ void reduction(const float* x, float* total, int n) {
  __shared__ float partial[kWarp];
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i];
  sum = warp_sum(sum);
  if (threadIdx.x % kWarp == 0) partial[threadIdx.x / kWarp] = sum;
  __syncthreads();
  if (threadIdx.x < kWarp) {
    sum = warp_sum(threadIdx.x < blockDim.x / kWarp ? partial[threadIdx.x] : 0);
    if (threadIdx.x == 0) atomicAdd(total, sum);
  }
}
