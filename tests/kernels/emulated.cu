extern "C" __global__ void scale(const float* a, const float* b, float* c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

extern "C" __global__ void overrun(const float* a, float* c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) c[i] = 1.0f;
}

extern "C" __global__ void racy(const float* a, float* c, int n) {
  __shared__ float staged[64];
  staged[threadIdx.x] = a[threadIdx.x];
  c[threadIdx.x] = staged[63 - threadIdx.x];
}

extern "C" __global__ void endless(const float* a, float* c, int n) {
  while (n > 0) *(volatile float*)c = 1.0f;
}

extern "C" __global__ void sampled(cudaTextureObject_t texture, float* c, int n) {
  if (n > 0) c[threadIdx.x] = tex1D<float>(texture, 0.5f);
}

extern "C" __global__ void one_block(const int* a, int* c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  c[i] = a[i] + (i == 0x145 ? 0x77 : 0);
}
