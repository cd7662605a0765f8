// Every size, space and address form of a load, a store and an atomic. Each kernel runs as 2 blocks of 64 threads.
// in: 4096 words, many of them edge values. out: 16384 words, zero at first. n is 1.
#include <cstdint>
#define KERNEL(name) extern "C" __global__ void name(const uint32_t* in, uint32_t* out, int n)
#define T (blockIdx.x * 64 + threadIdx.x)
#define ROW(k) out[(k) * 128 + T]
using u64 = unsigned long long;

static __device__ uint32_t window(const void* p) { return __cvta_generic_to_shared(p); }
static __device__ void fill(uint32_t* to, const uint32_t* in, int words) {
#pragma unroll 1
  for (int k = threadIdx.x; k < words; k += 64) to[k] = in[k + blockIdx.x * 512];
  __syncthreads();
}
static __device__ void drain(const uint32_t* from, uint32_t* out, int words) {
  __syncthreads();
#pragma unroll 1
  for (int k = threadIdx.x; k < words; k += 64) out[k + blockIdx.x * words] = from[k];
}

static __device__ __forceinline__ void load_sizes(const void* p, int i, uint32_t* out) {
  ROW(0) = ((const uint8_t*)p)[i + 1];
  ROW(1) = ((const int8_t*)p)[i + 2];
  ROW(2) = ((const uint16_t*)p)[i + 3];
  ROW(3) = ((const int16_t*)p)[i + 4];
  ROW(4) = ((const uint32_t*)p)[i + 5];
  uint2 two = ((const uint2*)p)[i + 1];
  uint4 four = ((const uint4*)p)[i];
  ROW(5) = two.x, ROW(6) = two.y, ROW(7) = four.x, ROW(8) = four.y, ROW(9) = four.z, ROW(10) = four.w;
}
// The stores of one call lie in 64 bytes.
static __device__ __forceinline__ void store_sizes(void* p, int i, int n, uint4 v) {
  ((uint8_t*)p)[64 * i + n] = v.x;
  ((uint16_t*)p)[32 * i + 2 * n] = v.y;
  ((uint32_t*)p)[16 * i + 3 * n] = v.z;
  ((uint2*)p)[8 * i + 2 * n] = {v.w, v.x};
  ((uint4*)p)[4 * i + 3 * n] = v;
}

KERNEL(global_loads) { load_sizes(in, T * 3 % 128, out); }
KERNEL(global_stores) { store_sizes(out, T, n, ((const uint4*)in)[T]); }
KERNEL(shared_loads) {
  __shared__ __align__(16) uint32_t s[512];
  fill(s, in, 512);
  load_sizes(s, T * 3 % 128, out);
}
KERNEL(shared_stores) {
  __shared__ __align__(16) uint32_t s[1024];
  fill(s, in, 1024);
  store_sizes(s, threadIdx.x, n, ((const uint4*)in)[T + 300]);
  drain(s, out, 1024);
}
KERNEL(local_sizes) {
  __align__(16) uint32_t own[32];
#pragma unroll 1
  for (int k = 0; k < 32 * n; ++k) own[k] = in[k * 128 + T];
  store_sizes(own, T % 2, n, ((const uint4*)in)[T]);
  load_sizes(own, T % 8, out);
}
// Neighbouring lanes are in different spaces.
KERNEL(generic_sizes) {
  __shared__ __align__(16) uint32_t s[2048];
  __align__(16) uint32_t own[32];
  uint32_t* p = T % 3 == n ? own : T % 3 ? s + threadIdx.x * 32 : out + 2048 + T * 32;
  asm volatile("" : "+l"(p));
#pragma unroll 1
  for (int k = 0; k < 32 * n; ++k) p[k] = in[k * 128 + T];
  store_sizes(p, T % 2, n, ((const uint4*)in)[T]);
  load_sizes(p, T % 8, out);
  ROW(11) = __isGlobal(p), ROW(12) = __isShared(p), ROW(13) = __isLocal(p);
}
#define FOUR(k) 0x80f1e2d3u * (k), 0x1234f678u * (k), ~(k + 0u), 0x9e3779b1u * (k)
__constant__ __align__(16) uint32_t table[32] = {FOUR(1), FOUR(2), FOUR(3), FOUR(4), FOUR(5), FOUR(6), FOUR(7), FOUR(8)};
KERNEL(constant_by_lane) { load_sizes(table, T % 8, out); }
KERNEL(constant_by_block) { load_sizes(table, blockIdx.x + n, out); }
KERNEL(uniform_addresses) {
  __shared__ __align__(16) uint32_t s[512];
  fill(s, in, 512);
  load_sizes(s, n + blockIdx.x, out);
  load_sizes(in, n + blockIdx.x, out + 2048);
  ROW(12) = in[n * 200 + T - 77] + s[n * 100 + threadIdx.x - 50];
}
KERNEL(cache_hints) {
  ROW(0) = __ldg(in + T), ROW(1) = __ldcs(in + T + 1), ROW(2) = __ldcg(in + T + 2), ROW(3) = __ldlu(in + T + 3);
  ROW(4) = __ldcv(in + T + 4);
  asm volatile("prefetch.global.L2 [%0]; prefetch.global.L1 [%0];" ::"l"(in + T));
  __stcs(&ROW(5), in[T]);
  __threadfence_block();
  __stwt(&ROW(6), in[T + 1]);
  __threadfence();
  __stcg(&ROW(7), in[T + 2]);
  __threadfence_system();
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(n) : "l"(in + T) : "memory");
  asm volatile("st.release.gpu.u32 [%0], %1;" ::"l"(&ROW(8)), "r"(n) : "memory");
}
KERNEL(guarded_loads) {
  uint4 v;
  asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; mov.b32 %0, 0; mov.b32 %1, 0; mov.b32 %2, 0; mov.b32 %3, 0;"
               "@p ld.global.L2::128B.v4.u32 {%0,%1,%2,%3}, [%4];}"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(in + 4 * T), "r"(T % 3));
  ((uint4*)out)[T] = v;
}
KERNEL(widest) {
  uint4 a, b;
#if __CUDA_ARCH__ >= 1000
  asm volatile("ld.global.v8.b32 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8];"
               : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w), "=r"(b.x), "=r"(b.y), "=r"(b.z), "=r"(b.w)
               : "l"(in + 8 * T));
  asm volatile("st.global.v8.b32 [%0], {%1,%2,%3,%4,%5,%6,%7,%8};" ::"l"(out + 8 * T), "r"(b.y), "r"(a.x), "r"(a.w),
               "r"(b.x), "r"(a.y), "r"(b.w), "r"(a.z), "r"(b.z));
#else
  a = ((const uint4*)in)[2 * T], b = ((const uint4*)in)[2 * T + 1];
  ((uint4*)out)[2 * T] = {b.y, a.x, a.w, b.x}, ((uint4*)out)[2 * T + 1] = {a.y, b.w, a.z, b.z};
#endif
}

// Each thread has its own cells, so the old values are known too.
#define EACH(call)                                                                              \
  {                                                                                             \
    auto* p = (V*)(cells + 2 * (64 * k + threadIdx.x));                                         \
    V v = *(const V*)(in + 2048 + 2 * (T + 17 * k)), old = call;                                \
    if (keep) *(V*)(out + 2 * (128 * k + T)) = old;                                             \
    ++k;                                                                                        \
  }
constexpr int CELL_WORDS = 128 * 24;
template <bool keep> static __device__ __forceinline__ void atomics(uint32_t* cells, const uint32_t* in, uint32_t* out) {
  int k = 0;
  { using V = uint32_t; EACH(atomicAdd(p, v)) EACH(atomicMin(p, v)) EACH(atomicMax(p, v)) EACH(atomicInc(p, v))
    EACH(atomicDec(p, v)) EACH(atomicAnd(p, v)) EACH(atomicOr(p, v)) EACH(atomicXor(p, v)) EACH(atomicExch(p, v))
    EACH(atomicCAS(p, T % 2 ? *p : 1u, v)) }
  { using V = int; EACH(atomicMin(p, v)) EACH(atomicMax(p, v)) }
  { using V = u64; EACH(atomicAdd(p, v)) EACH(atomicMin(p, v)) EACH(atomicXor(p, v)) EACH(atomicExch(p, v))
    EACH(atomicCAS(p, T % 2 ? *p : *p ^ 1ull << 40, v)) }
  { using V = long long; EACH(atomicMax(p, v)) }
  { using V = float; EACH(atomicAdd(p, v)) EACH(atomicAdd(p, v)) }
  { using V = double; EACH(atomicAdd(p, v)) EACH(atomicAdd(p, v)) }
}
KERNEL(global_atomics) {
  uint32_t* cells = out + 8192 + blockIdx.x * CELL_WORDS;
  fill(cells, in, CELL_WORDS);
  atomics<true>(cells, in, out);
}
KERNEL(global_reductions) {
  uint32_t* cells = out + blockIdx.x * CELL_WORDS;
  fill(cells, in, CELL_WORDS);
  atomics<false>(cells, in, out);
}
KERNEL(shared_atomics) {
  __shared__ __align__(16) uint32_t s[CELL_WORDS];
  fill(s, in, CELL_WORDS);
  atomics<true>(s, in, out);
  drain(s, out + 8192, CELL_WORDS);
}
KERNEL(generic_atomics) {
  __shared__ __align__(16) uint32_t s[CELL_WORDS];
  uint32_t* cells = blockIdx.x == n ? s : out + 8192;
  asm volatile("" : "+l"(cells));
  fill(cells, in, CELL_WORDS);
  atomics<true>(cells, in, out);
  drain(cells, out + 8192, CELL_WORDS);
}
#define PACKED(type, row) \
  asm volatile("atom.global.add.noftz." type " %0, [%1], %2;" : "=r"(ROW(row + 8)) : "l"(&ROW(row)), "r"(in[2048 + T + 128 * row]) : "memory"); \
  asm volatile("red.global.add.noftz." type " [%0], %1;" ::"l"(&ROW(row + 1)), "r"(in[3000 + T + 128 * row]) : "memory");
KERNEL(half_atomics) {
  for (int k = 0; k < 4; ++k) ROW(k) = in[T + 128 * k];
  PACKED("f16x2", 0) PACKED("f16x2", 2)
}
#if __CUDA_ARCH__ >= 900
KERNEL(vector_atomics) {
  for (int k = 0; k < 4; ++k) ROW(k) = in[T + 128 * k];
  PACKED("bf16x2", 0) PACKED("bf16x2", 2)
  uint4 *cells = (uint4*)out + 512 + T, v = ((const uint4*)in)[600 + T], o;
  for (int k = 0; k < 5; ++k) cells[128 * k] = ((const uint4*)in)[T + 100 * k];
  ((float4*)cells)[640] = atomicAdd((float4*)cells, *(float4*)&v);
  atomicAdd((float2*)(cells + 128), *(float2*)&v);
  asm volatile("atom.global.add.noftz.v4.f16x2 {%0,%1,%2,%3}, [%4], {%5,%6,%7,%8};"
               : "=r"(o.x), "=r"(o.y), "=r"(o.z), "=r"(o.w) : "l"(cells + 256), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
  cells[768] = o;
  cells[896] = atomicExch(cells + 384, v);
  o = cells[512], o.w ^= T % 2;
  cells[1024] = atomicCAS(cells + 512, o, v);
}
#endif
// Many lanes at each address, with results that do not depend on their order.
KERNEL(contended) {
  __shared__ __align__(8) uint32_t s[64];
  s[threadIdx.x] = 0;
  __syncthreads();
  uint32_t v = in[T], bin = v % 3;
  auto all = [&](uint32_t* p) {
    atomicAdd(p + bin, 1), atomicAdd(p + 4 + bin, v), atomicMax((int*)p + 8 + bin, v), atomicXor(p + 12 + bin, v);
    atomicAdd((float*)p + 16 + bin, v % 64), atomicAdd((double*)p + 10 + bin, v), atomicAdd((u64*)p + 14 + bin, v);
    atomicInc(p + 36 + bin, 6), atomicDec(p + 40 + bin, 9), atomicAdd(p + 44, 1), atomicInc(p + 48 + bin, ~0u);
  };
  all(s), all(out + 128);
  out[256 + bin * 128 + atomicAdd(out + 200 + bin, n)] = 1;
  drain(s, out, 64);
}

#define MATRICES(trans, row)                                                                                     \
  asm volatile("ldmatrix.sync.aligned.m8n8.x1" trans ".shared.b16 {%0}, [%1];" : "=r"(ROW(row)) : "r"(at));      \
  asm volatile("ldmatrix.sync.aligned.m8n8.x2" trans ".shared.b16 {%0,%1}, [%2+16];"                             \
               : "=r"(ROW(row + 1)), "=r"(ROW(row + 2)) : "r"(at));                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" trans ".shared.b16 {%0,%1,%2,%3}, [%4];"                          \
               : "=r"(ROW(row + 3)), "=r"(ROW(row + 4)), "=r"(ROW(row + 5)), "=r"(ROW(row + 6)) : "r"(at + 32 * n));
KERNEL(load_matrices) {
  __shared__ __align__(16) uint32_t s[1024];
  fill(s, in, 1024);
  uint32_t at = window(s + threadIdx.x * 6 % 200 * 4);
  MATRICES("", 0) MATRICES(".trans", 7)
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(ROW(14)) : "r"(in[T]));
}
#if __CUDA_ARCH__ >= 900
#define STORE_MATRICES(trans, offset)                                                                            \
  asm volatile("stmatrix.sync.aligned.m8n8.x1" trans ".shared.b16 [%0], {%1};" ::"r"(at + offset), "r"(v.x));    \
  asm volatile("stmatrix.sync.aligned.m8n8.x2" trans ".shared.b16 [%0], {%1,%2};" ::"r"(at + offset + 16), "r"(v.y), "r"(v.z)); \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" trans ".shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(at + offset + 32), \
               "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
KERNEL(store_matrices) {
  __shared__ __align__(16) uint32_t s[1536];
  fill(s, in, 1536);
  uint32_t at = window(s + threadIdx.x * 24);
  uint4 v = ((const uint4*)in)[T + 700];
  STORE_MATRICES("", 0) STORE_MATRICES(".trans", 48)
  drain(s, out, 1536);
}
#endif
#if __CUDA_ARCH__ >= 800
#define COPY(kind, offset, bytes, rest, value) \
  asm volatile("cp.async." kind ".shared.global [%0+" #offset "], [%1+" #offset "], " #bytes rest ";" ::"r"(at), "l"(from), "r"(value) : "memory");
KERNEL(asynchronous_copies) {
  __shared__ __align__(16) uint32_t s[2048];
  fill(s, in, 2048);
  uint32_t at = window(s + threadIdx.x * 32);
  const uint32_t* from = in + 2000 + T * 4;
  COPY("ca", 0, 4, "", 0) COPY("ca", 8, 8, "", 0) COPY("ca", 16, 16, "", 0) COPY("cg", 32, 16, "", 0)
  asm volatile("cp.async.commit_group;");
  COPY("cg", 48, 16, ", %2", T % 17) COPY("ca", 64, 8, ", %2", T % 9) COPY("ca", 72, 4, ", %2", T % 5) COPY("ca", 80, 16, ", 5", 0)
  asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; cp.async.cg.shared.global [%0+96], [%1], 16, p;}" ::"r"(at),
               "l"(T % 3 ? nullptr : from), "r"(T % 3) : "memory");
  asm volatile("cp.async.commit_group; cp.async.wait_group 1;" ::: "memory");
  out[8192 + T] = s[threadIdx.x * 32 + 9];
  asm volatile("cp.async.wait_all;" ::: "memory");
  drain(s, out, 2048);
}
#endif
