// b = a transposed, through a shared tile, so that both the reads and the writes are coalesced.
constexpr int kTile = 32;

extern "C" __global__ void transpose(const float* a, float* b, int rows, int cols) {
  __shared__ float tile[kTile][kTile + 1];  // The extra column puts each element of a column in its own bank.
  int top = blockIdx.y * kTile, left = blockIdx.x * kTile, x = threadIdx.x;
  for (int y = threadIdx.y; y < kTile; y += blockDim.y)
    if (top + y < rows && left + x < cols) tile[y][x] = a[(top + y) * cols + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < kTile; y += blockDim.y)
    if (left + y < cols && top + x < rows) b[(left + y) * rows + top + x] = tile[x][y];
}
