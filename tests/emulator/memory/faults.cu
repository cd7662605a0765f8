// Each kernel runs as 4 blocks of 128 threads, and n is 1. Only thread 70 of block 2 goes wrong.
#define KERNEL(name) extern "C" __global__ void name(const unsigned* in, unsigned* out, int n)
#define X threadIdx.x
#define T (blockIdx.x * 128 + X)
#define BAD (T == 326 * n)
#define SHARED __shared__ __align__(16) volatile unsigned s[128]
#define FILLED SHARED; s[X] = in[T]; __syncthreads()
#define LOCAL unsigned own[16]; _Pragma("unroll 1") for (int k = 0; k < 16 * n; ++k) own[k] = in[k]
#define SHIFTED(p) (*(unsigned*)((char*)(p) + 2 * BAD))
__constant__ unsigned table[16];

KERNEL(global_load_outside) { out[T] = in[BAD ? 512 : T]; }
KERNEL(global_store_outside) { out[BAD ? -1 : (int)T] = 1; }
KERNEL(global_atomic_outside) { atomicAdd(out + (BAD ? 512 : X), X); }
KERNEL(shared_load_outside) { FILLED; out[T] = s[BAD ? 128 : X]; }
KERNEL(shared_store_outside) { SHARED; s[BAD ? -1 : (int)X] = 1; }
KERNEL(local_outside) { LOCAL; out[T] = own[BAD ? 4000 : X % 16]; }
KERNEL(constant_outside) { out[T] = table[BAD ? 4000 : X % 16]; }
KERNEL(generic_outside) {
  FILLED;
  const volatile unsigned* p = X % 2 ? in : s;
  asm volatile("" : "+l"(p));
  out[T] = p[BAD ? 200 : X];
}
KERNEL(global_misaligned) { out[T] = SHIFTED(in + X); }
KERNEL(shared_misaligned) { FILLED; out[T] = SHIFTED(s + X); }
KERNEL(local_misaligned) { LOCAL; out[T] = SHIFTED(own + X % 8); }
KERNEL(constant_misaligned) { out[T] = SHIFTED(table + X % 8); }
KERNEL(unset) { SHARED; if (!BAD) s[X] = 1; __syncthreads(); out[T] = s[X]; }
KERNEL(read_after_write) { SHARED; s[X] = in[T]; out[T] = s[BAD ? 0 : X]; }
KERNEL(write_after_read) { FILLED; out[T] = s[X == 0 && blockIdx.x == 2 ? 70 : X]; s[X] = 1; }
KERNEL(write_after_write) { SHARED; s[X] = 1; if (BAD) s[0] = 2; }
KERNEL(race_after_fence_and_barrier) { SHARED; __threadfence_block(); __syncthreads(); s[X] = 1; out[T] = s[BAD ? 0 : X]; }

// These are right, and each leaves in[T ^ 32] in out[T].
KERNEL(right_bytes) {
  __shared__ volatile unsigned char s[4][128];
  int own = X % 32 * 4 + X / 32;  // Four warps share each word.
  for (int k = 0; k < 4; ++k) s[k][own] = in[T] >> 8 * k;
  __syncthreads();
  for (int k = 0; k < 4; ++k) out[T] |= s[k][own ^ 1] << 8 * k;
}
KERNEL(right_within_a_warp) { SHARED; s[X ^ 1] = in[T ^ 33]; __syncwarp(); out[T] = s[X]; }
KERNEL(right_named_barriers) {
  SHARED;
  s[X] = in[T];
  asm volatile("bar.sync %0, 64;" ::"r"(1 + X / 64) : "memory");
  out[T] = s[X ^ 32];
}
KERNEL(right_atomics) {
  SHARED;
  s[X] = 0;
  __syncthreads();
  atomicAdd((unsigned*)s + (X ^ 32), in[T] - 5), atomicAdd((unsigned*)s + (X ^ 64), 5);
  __syncthreads();
  out[T] = s[X];
}
KERNEL(right_flags) {
  SHARED;
  __shared__ volatile unsigned ready[128];
  ready[X] = 0;
  __syncthreads();
  s[X] = in[T];
  __threadfence_block();
  ready[X] = 1;
  while (!ready[X ^ 32]) {}
  __threadfence_block();
  out[T] = s[X ^ 32];
}
