// c = alpha * a * b + beta * c, row-major, for any m, n and k.
// A block of 16 x 16 threads makes a 64 x 64 tile of c, and each thread keeps 4 x 4 of it in registers.
constexpr int kThreads = 16, kEach = 4, kTile = kThreads * kEach, kDepth = 16;

extern "C" __global__ void __launch_bounds__(kThreads * kThreads)
sgemm(int m, int n, int k, float alpha, const float* a, const float* b, float beta, float* c) {
  __shared__ float a_tile[kTile][kDepth + 1], b_tile[kDepth][kTile];
  int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  float sum[kEach][kEach] = {};

  for (int start = 0; start < k; start += kDepth) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      int row = y + i * kThreads, column = x + i * kThreads;
      a_tile[row][x] = top + row < m && start + x < k ? a[(top + row) * k + start + x] : 0;
      b_tile[y][column] = start + y < k && left + column < n ? b[(start + y) * n + left + column] : 0;
    }
    __syncthreads();
#pragma unroll
    for (int depth = 0; depth < kDepth; ++depth)
#pragma unroll
      for (int i = 0; i < kEach; ++i)
#pragma unroll
        for (int j = 0; j < kEach; ++j)
          sum[i][j] += a_tile[y + i * kThreads][depth] * b_tile[depth][x + j * kThreads];
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < kEach; ++i)
#pragma unroll
    for (int j = 0; j < kEach; ++j) {
      int row = top + y + i * kThreads, column = left + x + j * kThreads;
      if (row < m && column < n) c[row * n + column] = alpha * sum[i][j] + beta * c[row * n + column];
    }
}
