#include <cassert>
#include <cstdio>

#include "../common.cuh"

// An H200 hangs in these two.
KERNEL(lanes_at_two_barriers) {
    float x = in[global_id()];
    if (threadIdx.x % 32 < 10) {
        for (int i = 0; i < n % 4; i++) x += in[i];
        __syncthreads();
        x *= in[9];
    }
    out[global_id()] = x + __popc(__activemask());
    __syncthreads();
    out[global_id() + 400] = 1;
}

KERNEL(count_includes_exited_warps) {
    if (threadIdx.x >= 64) return;
    asm volatile("bar.sync 1, 128;" ::: "memory");
    out[global_id()] = 1;
}

// It finishes this one: the lanes that leave the loop early go on to exit.
KERNEL(barrier_in_an_uneven_loop) {
    float x = 0;
    for (int i = threadIdx.x; i < 200; i += 128) {
        x += in[i];
        __syncthreads();
    }
    out[global_id()] = x;
}

KERNEL(endless) {
    while (global_id() == 200 && ((volatile float*)out)[0] == 0) {}
}

KERNEL(failed_assertion) { assert(global_id() != 133); }

KERNEL(heap) { *(void**)out = malloc(n); }

KERNEL(timing) { out[0] = clock(); }

KERNEL(chatter) {
    for (int i = 0; i < 3; i++) printf("%1000d\n", i);
}

__device__ __noinline__ int dive(const float* in, int depth) { return depth ? dive(in, depth - 1) * in[depth] : 1; }

KERNEL(stack_overflow) { out[0] = dive(in, n); }

KERNEL(past_dynamic_shared) {
    __shared__ float fixed[4];
    extern __shared__ float rest[];
    if (threadIdx.x < 4) fixed[threadIdx.x] = 1;
    rest[threadIdx.x] = 2;
    __syncthreads();
    out[global_id()] = fixed[threadIdx.x % 4] + rest[n % 4];
}
