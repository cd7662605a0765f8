// One warp makes 32 requests of shared memory. `in` has each lane's offset in bytes, or -1 if it takes no part.
#include <cstdint>
#define REQUEST(name, instruction)                                                                         \
  extern "C" __global__ void name(const int* in, uint32_t* out, int n) {                                   \
    __shared__ uint4 s[1024];                                                                              \
    uint32_t sum = 0, base = __cvta_generic_to_shared(s);                                                  \
    _Pragma("unroll") for (int k = 0; k < 32; ++k) {                                                       \
      int offset = in[32 * k + threadIdx.x];                                                               \
      uint4 v = {1u + n, 2u, 3u, threadIdx.x};                                                             \
      asm volatile("{.reg .pred p; setp.ge.s32 p, %6, 0; " instruction "}"                                 \
                   : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)                                            \
                   : "r"(base + offset), "l"(in + 4 * threadIdx.x), "r"(offset) : "memory");               \
      sum += v.x + v.y + v.z + v.w;                                                                        \
    }                                                                                                      \
    out[threadIdx.x] = sum;                                                                                \
  }
REQUEST(load_4, "@p ld.shared.b32 %0, [%4];")
REQUEST(load_8, "@p ld.shared.v2.b32 {%0,%1}, [%4];")
REQUEST(load_16, "@p ld.shared.v4.b32 {%0,%1,%2,%3}, [%4];")
REQUEST(store_4, "@p st.shared.b32 [%4], %0;")
REQUEST(store_8, "@p st.shared.v2.b32 [%4], {%0,%1};")
REQUEST(store_16, "@p st.shared.v4.b32 [%4], {%0,%1,%2,%3};")
REQUEST(atomic_4, "@p atom.shared.add.u32 %0, [%4], %3;")
REQUEST(count_4, "@p red.shared.add.u32 [%4], 1;")
REQUEST(matrix1_16, "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%4];")
REQUEST(matrix4_16, "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];")
