// mma.sync in each shape. Each kernel runs as 8 blocks of 64 threads, and `in` has 16 words a thread: A, B, then C.
#include <cstdint>
#define PRODUCT(name, instruction, d, a, b, c)                                                                    \
  extern "C" __global__ void name(const uint32_t* in, uint32_t* out, int n) {                                     \
    int t = blockIdx.x * 64 + threadIdx.x;                                                                        \
    const uint32_t* v = in + 16 * t;                                                                              \
    uint4 r = {};                                                                                                 \
    asm volatile("mma.sync.aligned." instruction " {" d "}, {" a "}, {" b "}, {" c "};"                           \
                 : "+r"(r.x), "+r"(r.y), "+r"(r.z), "+r"(r.w)                                                     \
                 : "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3]), "r"(v[4]), "r"(v[5]), "r"(v[8]), "r"(v[9]),        \
                   "r"(v[10]), "r"(v[11]));                                                                       \
    ((uint4*)out)[t] = r;                                                                                         \
  }
#define D2 "%0,%1"
#define D4 "%0,%1,%2,%3"
#define A1 "%4"
#define A2 "%4,%5"
#define A4 "%4,%5,%6,%7"
#define B1 "%8"
#define B2 "%8,%9"
#define C2 "%10,%11"
#define C4 "%10,%11,%12,%13"

PRODUCT(f16_f32_k8, "m16n8k8.row.col.f32.f16.f16.f32", D4, A2, B1, C4)
PRODUCT(f16_f16_k8, "m16n8k8.row.col.f16.f16.f16.f16", D2, A2, B1, C2)
PRODUCT(int_int_m8, "m8n8k16.row.col.s32.s8.u8.s32", D2, A1, B1, C2)
#if __CUDA_ARCH__ >= 800
PRODUCT(f16_f32_k16, "m16n8k16.row.col.f32.f16.f16.f32", D4, A4, B2, C4)
PRODUCT(f16_f16_k16, "m16n8k16.row.col.f16.f16.f16.f16", D2, A4, B2, C2)
PRODUCT(bf16_f32_k8, "m16n8k8.row.col.f32.bf16.bf16.f32", D4, A2, B1, C4)
PRODUCT(bf16_f32_k16, "m16n8k16.row.col.f32.bf16.bf16.f32", D4, A4, B2, C4)
PRODUCT(f32_f32_k4, "m16n8k4.row.col.f32.tf32.tf32.f32", D4, A2, B1, C4)
PRODUCT(f32_f32_k8, "m16n8k8.row.col.f32.tf32.tf32.f32", D4, A4, B2, C4)
PRODUCT(int_int_k16, "m16n8k16.row.col.s32.u8.s8.s32", D4, A2, B1, C4)
PRODUCT(int_int_k32, "m16n8k32.row.col.s32.s8.s8.s32", D4, A4, B2, C4)
PRODUCT(int_int_saturating, "m16n8k32.row.col.satfinite.s32.s8.u8.s32", D4, A4, B2, C4)

#define DOUBLES(name, instruction, d, a, b, c)                                                                    \
  extern "C" __global__ void name(const double* in, double* out, int n) {                                         \
    int t = blockIdx.x * 64 + threadIdx.x;                                                                        \
    const double* v = in + 8 * t;                                                                                 \
    double* r = out + 4 * t;                                                                                      \
    asm volatile("mma.sync.aligned." instruction " {" d "}, {" a "}, {" b "}, {" c "};"                           \
                 : "+d"(r[0]), "+d"(r[1]), "+d"(r[2]), "+d"(r[3])                                                 \
                 : "d"(v[0]), "d"(v[1]), "d"(v[2]), "d"(v[3]), "d"(v[2]), "d"(v[1]), "d"(v[4]), "d"(v[5]),        \
                   "d"(v[6]), "d"(v[7]));                                                                         \
  }
DOUBLES(f64_f64_m8, "m8n8k4.row.col.f64.f64.f64.f64", D2, A1, B1, C2)
DOUBLES(f64_f64_down, "m8n8k4.row.col.rm.f64.f64.f64.f64", D2, A1, B1, C2)
extern "C" __global__ void f64_f64_negated(const double* in, double* out, int n) {
  int t = blockIdx.x * 64 + threadIdx.x;
  const double* v = in + 8 * t;
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%4,%5};"
               : "=d"(out[2 * t]), "=d"(out[2 * t + 1]) : "d"(-v[0]), "d"(-fabs(v[1])), "d"(v[4]), "d"(v[5]));
}
#endif
#if __CUDA_ARCH__ >= 900
DOUBLES(f64_f64_k4, "m16n8k4.row.col.f64.f64.f64.f64", D4, A2, B1, C4)
DOUBLES(f64_f64_k8, "m16n8k8.row.col.f64.f64.f64.f64", D4, A4, B2, C4)
DOUBLES(f64_f64_k16, "m16n8k16.row.col.f64.f64.f64.f64", D4, A4 ",%13,%12,%11,%10", B2 ",%4,%7", C4)
#endif
