#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include "common.cuh"
using namespace nvcuda;

__device__ float warp_sum(float x) {
    for (int step = 16; step; step /= 2) x += __shfl_xor_sync(ALL, x, step);
    return x;
}

KERNEL(softmax) {
    float x = in[global_id()] * 8, top = x;
    for (int step = 16; step; step /= 2) top = fmaxf(top, __shfl_xor_sync(ALL, top, step));
    float e = expf(x - top);
    out[global_id()] = e / warp_sum(e);
}

KERNEL(layer_norm) {
    float x = in[global_id()], centred = x - warp_sum(x) / 32;
    out[global_id()] = centred / sqrtf(warp_sum(__fmul_rn(centred, centred)) / 32 + 1e-5f) * in[threadIdx.x] + 2;
}

KERNEL(gelu) {
    float x = in[global_id()] * 4 - 1;
    out[global_id()] = .5f * x * (1 + tanhf(.79788456f * (x + .044715f * x * x * x))) + erff(x) + 3;
}

KERNEL(gravity) {
    float force = 0, x = in[global_id()];
    for (int j = 0; j < 12; j++) {
        float d = in[j + 2000] - x, inverse = rsqrtf(d * d + .01f);
        force += inverse * inverse * inverse;
    }
    out[global_id()] = force;
}

KERNEL(fast_intrinsics) {
    float x = in[global_id()] + .5f;
    out[global_id()] = __sinf(x) + __cosf(x) + __expf(x) + __logf(x) + __powf(x, 1.5f) + __fdividef(1, x);
}

KERNEL(float_library) {
    float x = in[global_id()] * 3 + .1f;
    out[global_id()] = powf(x, 2.3f) + atan2f(x, .7f) + cbrtf(x) + hypotf(x, 2) + lgammaf(x) + asinhf(x);
}

KERNEL(trigonometry) {
    float x = ldexpf(in[global_id()] - .5f, threadIdx.x % 40);
    out[global_id()] = sinf(x);
    out[global_id() + 384] = cospif(x) + logf(fabsf(x));
}

KERNEL(exact_division) {
    float a = __uint_as_float(key(in, global_id()) & 0xbfffffff), b = __uint_as_float(key(in, global_id() + 500) >> 2);
    out[global_id()] = a / b;
    out[global_id() + 384] = sqrtf(b);
    out[global_id() + 768] = fmodf(in[global_id()] * 1000, in[threadIdx.x] + .01f);
}

KERNEL(rounding_modes) {
    float a = in[global_id()] * 100 - 50, b = in[global_id() + 500];
    words(out)[global_id()] = __float_as_uint(__fadd_rd(a, b)) + 3 * __float_as_uint(__fmul_ru(a, b)) +
                              5 * __float_as_uint(__fmaf_rz(a, b, a)) + 7 * __float_as_uint(__saturatef(a * b));
    out[global_id() + 384] = floorf(a) + 3 * ceilf(a) + 9 * rintf(a) + 27 * roundf(a) + __float2int_rd(a * b);
}

KERNEL(compensated_sum) {
    float sum = 0, lost = 0;
    for (int i = 0; i < 20; i++) {
        float term = in[i * 384 + global_id()] - lost, next = sum + term;
        lost = next - sum - term;
        sum = next;
    }
    out[global_id()] = sum + 1000 * lost;
}

KERNEL(double_arithmetic) {
    double x = in[global_id()] * 1e3 + 1e-7, y = double(in[global_id() + 500]) - .5;
    ((double*)out)[global_id()] = fmin(sqrt(x) / y, 50.) + floor(x) + (long long)(x * 1e9) % 7;
}

KERNEL(double_library) {
    double x = in[global_id()] * 5. + .1;
    out[global_id()] = exp(x) + log(x) + pow(x, 1.7) + atan(x) + erf(x);
}

KERNEL(double_trigonometry) { ((double*)out)[global_id()] = sin(ldexp(double(in[global_id()]), threadIdx.x % 50)); }

KERNEL(mandelbrot) {
    float cx = threadIdx.x / 48.f - 2, cy = blockIdx.x * .3f + .1f, x = 0, y = 0;
    int i = 0;
    for (; i < 40 && fmaf(x, x, y * y) < 4; i++) {
        float next = fmaf(x, x, fmaf(-y, y, cx));
        y = fmaf(2 * x, y, cy);
        x = next;
    }
    words(out)[global_id()] = i;
}

KERNEL(half_arithmetic) {
    __half2 a = __floats2half2_rn(in[global_id()] - .5f, in[global_id() + 500] * 90);
    __half2 b = __hfma2(a, __lowhigh2highlow(a), __float2half2_rn(.1f));
    __half c = __hgt(b.x, b.y) ? __hmul_rn(b.x, a.y) : __habs(__hsub(b.y, a.x));
    ((__half2*)out)[global_id()] = __hmax2(__hadd2(b, __half2half2(c)), a);
    out[global_id() + 384] = __half2float(c) + __half2int_rn(a.y);
}

KERNEL(bfloat_arithmetic) {
    __nv_bfloat162 a = __floats2bfloat162_rn(in[global_id()] - .5f, in[global_id() + 500] * 90);
    __nv_bfloat162 b = __hmul2_rn(a, __lowhigh2highlow(a));
    ((__nv_bfloat162*)out)[global_id()] = __hmin2(__hadd2_rn(b, a), b);
    out[global_id() + 384] = __bfloat162float(b.y);
}

KERNEL(quantise) {
    float x = in[global_id()] * 6 - 3, top = fabsf(x);
    for (int step = 8; step; step /= 2) top = fmaxf(top, __shfl_xor_sync(ALL, top, step, 16));
    ((signed char*)out)[global_id()] = __float2int_rn(x * (127 / top));
}

// The tensor kernels multiply small whole numbers, so no architecture's way of rounding sums shows.
__device__ int digit(const float* in, int i) { return int(in[i] * 16) - 8; }

template <class Item, class Element, class Sum, int K>
__device__ void multiply_tiles(const float* in, Sum* out) {
    __shared__ __align__(32) Item a[16 * 32], b[16 * 32];
    for (int i = threadIdx.x; i < 512; i += blockDim.x) a[i] = Item(digit(in, i)), b[i] = Item(digit(in, i + 512 + blockIdx.x));
    __syncthreads();
    if (threadIdx.x >= 32) return;
    wmma::fragment<wmma::matrix_a, 16, 16, K, Element, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, K, Element, wmma::col_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, K, Sum> sum;
    wmma::fill_fragment(sum, Sum(1));
    for (int k = 0; k < 32; k += K) {
        wmma::load_matrix_sync(left, a + k, 32);
        wmma::load_matrix_sync(right, b + k, 32);
        wmma::mma_sync(sum, left, right, sum);
    }
    wmma::store_matrix_sync(out + blockIdx.x * 256, sum, 16, wmma::mem_row_major);
}

KERNEL(wmma_half) { multiply_tiles<__half, __half, float, 16>(in, out); }
KERNEL(wmma_half_sums) { multiply_tiles<__half, __half, __half, 16>(in, (__half*)out); }
KERNEL(wmma_bytes) { multiply_tiles<signed char, signed char, int, 16>(in, (int*)out); }
#if __CUDA_ARCH__ >= 800
KERNEL(wmma_bfloat) { multiply_tiles<__nv_bfloat16, __nv_bfloat16, float, 16>(in, out); }
KERNEL(wmma_tf32) { multiply_tiles<float, wmma::precision::tf32, float, 8>(in, out); }
#endif

KERNEL(mma_with_ldmatrix) {
    __shared__ __align__(16) __half tile[24][8];
    for (int i = threadIdx.x; i < 192; i += blockDim.x) tile[i / 8][i % 8] = digit(in, i + blockIdx.x);
    __syncthreads();
    unsigned a0, a1, b, lane = threadIdx.x % 32;
    float4 c = make_float4(threadIdx.x, 0, 1, 2);
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(a0), "=r"(a1) : "r"(unsigned(__cvta_generic_to_shared(tile[lane % 16]))) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];"
                 : "=r"(b) : "r"(unsigned(__cvta_generic_to_shared(tile[16 + lane % 8]))) : "memory");
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w) : "r"(a0), "r"(a1), "r"(b));
    ((float4*)out)[global_id()] = c;
}

KERNEL(asynchronous_copies) {
    __shared__ float4 stages[2][128];
    const float4* source = (const float4*)in + global_id();
    float sum = 0;
    __pipeline_memcpy_async(&stages[0][threadIdx.x], source, 16);
    __pipeline_commit();
    for (int i = 0; i < 4; i++) {
        if (i < 3) __pipeline_memcpy_async(&stages[~i & 1][threadIdx.x], source + 384 * (i + 1), 16);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        float4 item = stages[i & 1][127 - threadIdx.x];
        sum += item.x * item.w + item.y;
        __syncthreads();
    }
    out[global_id()] = sum;
}
