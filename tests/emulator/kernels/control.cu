#include <cassert>
#include <cstdio>

#include "common.cuh"

KERNEL(collatz) {
    int steps = 0;
    for (unsigned x = global_id() % 26 + 1; x != 1; steps++) x = x & 1 ? 3 * x + 1 : x / 2;
    words(out)[global_id()] = steps;
}

KERNEL(nested_exits) {
    unsigned sum = 0;
    for (int i = 0; i < 5; i++) {
        if (in[global_id() + i] < .2f) continue;
        for (int j = 0; j < n; j++) {
            float x = in[global_id() * 3 + i * 7 + j];
            if (x > .98f) return;
            if (x > .93f) goto done;
            if (x < .4f) break;
            sum = sum * 3 + j + 1;
        }
        sum ^= i;
    }
done:
    words(out)[global_id()] = sum + 1;
}

__device__ __forceinline__ unsigned interpret(unsigned code, unsigned x, const float* in) {
    switch (code) {
        case 0: return x + key(in, 1);
        case 1: return x * key(in, 2);
        case 2: return x ^ key(in, x % 64);
        case 3: return x / (key(in, 3) % 9 + 1);
        case 4: return __brev(x) - key(in, 4);
        case 5: return x << 3 | key(in, 5) >> 29;
        case 6: return __popc(x) * key(in, 6);
        case 7: return ~x + key(in, 70);
        case 8: return min(x, key(in, 8));
        case 9: return __umulhi(x, key(in, 9));
        case 10: return key(in, x >> 24);
        case 11: return x - key(in, 11) / 3;
        default: return x + 1;
    }
}

KERNEL(switch_for_each_lane) {
    unsigned x = global_id();
    for (int i = 0; i < n % 8; i++) x = interpret(key(in, global_id() + i * 400) >> 28, x, in);
    words(out)[global_id()] = x;
}

KERNEL(switch_for_each_block) {
    unsigned x = global_id();
    for (int i = 0; i < n % 20; i++) x = interpret((blockIdx.x * 5 + i) % 13, x, in);
    words(out)[global_id()] = x;
}

KERNEL(jump_table) {
    unsigned x = key(in, global_id());
    asm("{ targets: .branchtargets A, B, C; brx.idx %1, targets;\n"
        "A: mul.lo.u32 %0, %0, 3; bra END; B: popc.b32 %0, %0; bra END; C: brev.b32 %0, %0; END: }"
        : "+r"(x) : "r"(x % 3));
    words(out)[global_id()] = x;
}

__device__ __noinline__ int fibonacci(int k) { return k < 2 ? k : fibonacci(k - 1) + fibonacci(k - 2); }

KERNEL(recursion) { words(out)[global_id()] = fibonacci(key(in, global_id()) >> 29); }

__device__ __noinline__ unsigned descend(unsigned x, int depth);
__device__ __noinline__ unsigned ascend(unsigned x, int depth) { return depth ? descend(x * 5, depth - 1) ^ x : x; }
__device__ __noinline__ unsigned descend(unsigned x, int depth) { return x & 4 ? ascend(x / 3, depth) + depth : x; }

KERNEL(mutual_recursion) { words(out)[global_id()] = ascend(key(in, global_id()), threadIdx.x % 5); }

__device__ __noinline__ float twice(float x) { return 2 * x; }
__device__ __noinline__ float square(float x) { return x * x; }
__device__ __noinline__ float invert(float x) { return 1 / x; }
__device__ float (*functions[])(float) = {twice, square, invert};

KERNEL(function_pointers) { out[global_id()] = functions[key(in, global_id()) % 3](in[global_id()]); }

struct Shape {
    float size;
    __device__ virtual float area() const = 0;
};
struct Square : Shape {
    __device__ float area() const override { return size * size; }
};
struct Circle : Shape {
    __device__ float area() const override { return 3.14159f * size * size; }
};
__device__ __noinline__ float measure(const Shape* shape) { return shape->area(); }

KERNEL(virtual_calls) {
    Square square;
    Circle circle;
    square.size = circle.size = in[global_id()];
    out[global_id()] = measure(threadIdx.x % 3 ? (Shape*)&square : &circle);
}

__constant__ float taps[5] = {.1f, .2f, .4f, .2f, .1f};
__constant__ short primes[8] = {2, -3, 5, -7, 11, -13, 17, -19};
__device__ float weights[4] = {1, 10, 100, 1000};
__device__ float* chosen_weights = weights + 1;
__device__ const char* greeting = "hello, warp";
__device__ int scratch[384];

KERNEL(constant_tables) {
    float sum = primes[threadIdx.x % 8] + primes[blockIdx.x];
    for (int i = 0; i < 5; i++) sum += taps[i] * in[global_id() + i];
    out[global_id()] = sum;
}

KERNEL(module_variables) {
    scratch[global_id()] = greeting[threadIdx.x % 12];
    __syncthreads();
    out[global_id()] = chosen_weights[threadIdx.x % 3] + scratch[global_id() ^ 77];
}

__device__ __noinline__ float ends(const float* items) { return items[0] + items[3]; }

KERNEL(generic_pointers) {
    __shared__ float common[132];
    float own[4] = {in[threadIdx.x], 1, 2, in[global_id() + 9]};
    for (int i = threadIdx.x; i < 132; i += 128) common[i] = in[i] * 7;
    __syncthreads();
    const float* places[] = {own, common + threadIdx.x, in + global_id(), taps + 1, weights};
    const float* place = places[(threadIdx.x + n) % 5];
    out[global_id()] = ends(place) + 16 * __isShared(place) + 32 * __isLocal(place);
}

extern "C" __global__ void address_of_a_parameter(const float* in, float* out, const __grid_constant__ int n) {
    const int* volatile place = threadIdx.x % 2 ? &n : (const int*)in;
    words(out)[global_id()] = *place;
}

extern "C" __global__ void __maxnreg__(24) spills(const float* in, float* out, int n) {
    float held[32];
#pragma unroll
    for (int i = 0; i < 32; i++) held[i] = in[global_id() + i * 100];
    for (int round = 0; round < n % 4; round++)
#pragma unroll
        for (int i = 0; i < 32; i++) held[i] = fmaf(held[(i + 7) % 32], .25f, held[i]);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 32; i++) sum += held[i];
    out[global_id()] = sum;
}

KERNEL(reducing_barriers) {
    int count = __syncthreads_count(in[global_id()] > .5f), rounds = 0;
    int all = __syncthreads_and(global_id() < n), any = __syncthreads_or(global_id() == 200);
    while (__syncthreads_or(in[global_id()] * 4 > rounds + blockIdx.x)) rounds++;
    words(out)[global_id()] = count + 256 * all + 512 * any + 1024 * rounds;
}

KERNEL(producer_and_consumer) {
    __shared__ float slots[64];
    float sum = 0;
    for (int i = 0; i < 3; i++)
        if (threadIdx.x < 64) {
            if (i) asm volatile("bar.sync 2, 128;" ::: "memory");
            slots[threadIdx.x] = in[global_id() + i * 400];
            asm volatile("bar.arrive 1, 128;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 128;" ::: "memory");
            sum += slots[127 - threadIdx.x];
            if (i < 2) asm volatile("bar.arrive 2, 128;" ::: "memory");
        }
    out[global_id()] = sum;
}

KERNEL(barriers_for_half_blocks) {
    __shared__ float slots[128];
    slots[threadIdx.x] = in[global_id()];
    asm volatile("bar.sync %0, %1;" ::"r"(1 + threadIdx.x / 64), "r"(blockDim.x / 2) : "memory");
    out[global_id()] = slots[threadIdx.x ^ 45];
}

KERNEL(barrier_after_exits) {
    __shared__ float slots[70];
    if (threadIdx.x >= 70) return;
    slots[threadIdx.x] = in[global_id()];
    __syncthreads();
    out[global_id()] = slots[69 - threadIdx.x];
}

KERNEL(spin_lock) {
    if (threadIdx.x % 16) return;
    while (atomicCAS(words(out), 0, 1)) {}
    __threadfence();
    ((volatile unsigned*)out)[1] += key(in, global_id());
    __threadfence();
    atomicExch(words(out), 0);
}

KERNEL(waiting_for_later_threads) {
    volatile unsigned* chain = words(out);
    int link = global_id() / 24;
    if (global_id() % 24) return;
    while (link < 15 && !chain[link + 1]) __nanosleep(20);
    chain[link] = chain[link + 1] + link + 1;
}

KERNEL(shuffles_in_branches) {
    float x = in[global_id()];
    unsigned large = __ballot_sync(ALL, x > .5f);
    if (x > .5f) x += __shfl_sync(large, x, __ffs(large) - 1);
    else x -= __popc(__ballot_sync(~large, x < .25f));
    __syncwarp();
    if (threadIdx.x & 1) x += 2 * __shfl_xor_sync(ALL, x, 1);
    else x = __shfl_xor_sync(ALL, x * in[n], 3) - 1;
    out[global_id()] = x;
}

KERNEL(matching_lanes) {
    unsigned bucket = key(in, global_id()) >> 30, peers = __match_any_sync(ALL, bucket), below;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
    unsigned leader = __shfl_sync(peers, global_id(), __ffs(peers) - 1);
    words(out)[global_id()] = leader * 64 + __popc(peers & below) * 2 + __all_sync(peers, in[global_id()] > .1f);
}

KERNEL(printing_from_lanes) {
    char name[4] = {char('a' + threadIdx.x % 26), 'b', char(threadIdx.x % 2 * 'c'), 0};
    out[global_id()] = 1;
    if (global_id() < 5) printf("%s %d %p|%*d|%.*f\n", name, threadIdx.x, (void*)(size_t)threadIdx.x, 4, n, 2, in[threadIdx.x]);
}

KERNEL(printing) {
    assert(n > 0);
    words(out)[global_id()] = threadIdx.x;
    if (global_id() == 130) {
        float x = in[5];
        printf("plain, 100%%\n");
        printf("%d %5u|%-6x|%#o %c %s|%8.3s| %lld %#llX %hd %+05i\n", -n, n, n, n, 'w', greeting, "abcdef", -1ll << 40,
               wide_key(in, 0), 70000, n);
        printf("%f %.2e %g %10.4G %a % .0f %f %f %#x %.4d\n", x, x * 1e9, x * 1e-7, x, x, 2.5, x / 0., -0., 0, -7);
        words(out)[400] = printf("%d %d\n", 1, 2);
        words(out)[401] = printf("no arguments\n");
    }
}
