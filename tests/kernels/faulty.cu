// A vector add, and with -D the ways in which an edit can break it.
extern "C" __global__ void add(const float* a, const float* b, float* c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
#if defined(WRITES_NAN)
  c[i] = __int_as_float(0x7fffffff);
#elif !defined(WRITES_NOTHING)
  c[i] = a[i] + b[i];
#endif
#ifdef WRITES_PAST
  if (i == 0) c[n] = 0;
#endif
}
