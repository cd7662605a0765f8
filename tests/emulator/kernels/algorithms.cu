#include "common.cuh"

KERNEL(saxpy_grid_stride) {
    for (int i = global_id(); i < 2 * n; i += gridDim.x * blockDim.x) out[i] = 2.5f * in[i] + in[i + n];
}

KERNEL(vector_loads) {
    int i = global_id();
    if (i >= n / 4) return;
    float4 a = reinterpret_cast<const float4*>(in)[i];
    reinterpret_cast<float4*>(out)[i] = make_float4(a.w - a.x, a.z * a.y, -a.y, fabsf(a.x - .5f));
}

KERNEL(tree_reduction) {
    __shared__ float part[128];
    int t = threadIdx.x;
    part[t] = global_id() < n ? in[global_id()] : 0;
    __syncthreads();
    for (int step = blockDim.x / 2; step; step >>= 1) {
        if (t < step) part[t] += part[t + step];
        __syncthreads();
    }
    if (!t) out[blockIdx.x] = part[0];
}

KERNEL(argmax) {
    float best = -1;
    int at = -1;
    for (int i = global_id(); i < 4 * n; i += 384)
        if (in[i] > best) best = in[i], at = i;
    for (int step = 16; step; step /= 2) {
        float other = __shfl_down_sync(ALL, best, step);
        int where = __shfl_down_sync(ALL, at, step);
        if (other > best) best = other, at = where;
    }
    if (threadIdx.x % 32 == 0) out[global_id() / 16] = best, words(out)[global_id() / 16 + 1] = at;
}

KERNEL(last_block_sums) {
    __shared__ bool last;
    if (!threadIdx.x) {
        out[8 + blockIdx.x] = in[blockIdx.x] + 1;
        __threadfence();
        last = atomicInc(words(out), 1000) == gridDim.x - 1;
    }
    __syncthreads();
    if (last && threadIdx.x == 40)
        for (int b = 0; b < gridDim.x; b++) out[1] += ((volatile float*)out)[8 + b];
}

KERNEL(double_buffered_scan) {
    __shared__ float sums[2][128];
    int t = threadIdx.x, from = 0;
    sums[0][t] = in[global_id()];
    __syncthreads();
    for (int step = 1; step < blockDim.x; step *= 2, from ^= 1) {
        sums[from ^ 1][t] = t >= step ? sums[from][t] + sums[from][t - step] : sums[from][t];
        __syncthreads();
    }
    out[global_id()] = sums[from][t];
}

KERNEL(work_efficient_scan) {
    extern __shared__ unsigned tree[];
    int t = threadIdx.x, size = 2 * blockDim.x, stride = 1;
    tree[2 * t] = key(in, 2 * global_id()) >> 24;
    tree[2 * t + 1] = key(in, 2 * global_id() + 1) >> 24;
    for (int busy = size / 2; busy; busy /= 2, stride *= 2) {
        __syncthreads();
        if (t < busy) tree[stride * (2 * t + 2) - 1] += tree[stride * (2 * t + 1) - 1];
    }
    if (!t) tree[size - 1] = 0;
    for (int busy = 1; busy < size; busy *= 2) {
        stride /= 2;
        __syncthreads();
        if (t < busy) {
            int left = stride * (2 * t + 1) - 1, right = left + stride;
            unsigned held = tree[left];
            tree[left] = tree[right];
            tree[right] += held;
        }
    }
    __syncthreads();
    words(out)[global_id()] = tree[t] + 65536 * tree[t + blockDim.x];
}

KERNEL(static_and_dynamic_shared) {
    __shared__ unsigned char small[13];
    extern __shared__ __align__(16) unsigned char rest[];
    int t = threadIdx.x;
    if (t < 13) small[t] = key(in, t) >> 24;
    reinterpret_cast<double*>(rest)[t] = in[global_id()];
    __syncthreads();
    unsigned size;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
    out[global_id()] = small[t % 13] + reinterpret_cast<double*>(rest)[127 - t] + size;
}

KERNEL(segmented_warp_scan) {
    int lane = threadIdx.x % 32;
    unsigned heads = __ballot_sync(ALL, in[global_id() + 999] < .2f) | 1;
    int distance = lane - (31 - __clz(heads & (ALL >> 31 - lane)));
    float sum = in[global_id()];
    for (int step = 1; step < 32; step *= 2) {
        float before = __shfl_up_sync(ALL, sum, step);
        if (step <= distance) sum += before;
    }
    out[global_id()] = sum;
}

KERNEL(compaction) {
    __shared__ int totals[4];
    bool keep = global_id() < n && in[global_id()] > .6f;
    unsigned kept = __ballot_sync(ALL, keep);
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, at = __popc(kept & (1u << lane) - 1);
    if (!lane) totals[warp] = __popc(kept);
    __syncthreads();
    for (int w = 0; w < warp; w++) at += totals[w];
    if (keep) out[blockIdx.x * 128 + at] = in[global_id()];
}

KERNEL(shared_histogram) {
    __shared__ unsigned bins[64];
    if (threadIdx.x < 64) bins[threadIdx.x] = 0;
    __syncthreads();
    for (int i = global_id(); i < 8 * n; i += 384) atomicAdd(&bins[int(in[i] * in[i] * 64)], 1);
    __syncthreads();
    if (threadIdx.x < 64) atomicAdd(words(out) + threadIdx.x, bins[threadIdx.x]);
}

KERNEL(atomic_statistics) {
    unsigned k = key(in, global_id());
    atomicMax((int*)out + k % 7, int(k));
    atomicMin((int*)out + 8 + k % 5, int(k));
    atomicOr(words(out) + 16 + k % 31, 1u << (k >> 27));
    atomicXor(words(out) + 48, k);
    atomicAdd(pairs(out) + 30, wide_key(in, global_id()));
    atomicAdd(out + 64 + k % 3, float(k >> 26));
    atomicAdd((double*)out + 40, double(k));
}

KERNEL(unordered_sum) { atomicAdd(out + threadIdx.x % 4, in[global_id()]); }

KERNEL(compare_and_swap_maximum) {
    unsigned* slot = words(out) + threadIdx.x % 8;
    unsigned old = *slot, assumed;
    do {
        assumed = old;
        old = atomicCAS(slot, assumed, __float_as_uint(fmaxf(in[global_id()], __uint_as_float(assumed))));
    } while (old != assumed);
}

KERNEL(bitonic_sort) {
    __shared__ float items[128];
    int t = threadIdx.x;
    items[t] = in[global_id()];
    __syncthreads();
    for (int run = 2; run <= 128; run *= 2)
        for (int gap = run / 2; gap; gap /= 2) {
            int partner = t ^ gap;
            if (partner > t && (items[t] > items[partner]) == !(t & run)) {
                float held = items[t];
                items[t] = items[partner];
                items[partner] = held;
            }
            __syncthreads();
        }
    out[global_id()] = items[t];
}

KERNEL(insertion_sort) {
    float own[8];
    int count = 3 + threadIdx.x % 6;
    for (int i = 0; i < count; i++) {
        float item = in[global_id() * 8 + i];
        int j = i;
        for (; j > 0 && own[j - 1] > item; j--) own[j] = own[j - 1];
        own[j] = item;
    }
    out[global_id()] = own[count / 2] - own[0];
}

KERNEL(binary_search) {
    int low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (middle + in[middle] < in[global_id() + 500] * n) low = middle + 1;
        else high = middle;
    }
    words(out)[global_id()] = low;
}

KERNEL(halo_stencil) {
    __shared__ float line[134];
    int t = threadIdx.x, i = global_id();
    line[t + 3] = in[i];
    if (t < 3) line[t] = i >= 3 ? in[i - 3] : 0, line[t + 131] = in[i + 128];
    __syncthreads();
    float sum = 0;
    for (int d = 0; d < 7; d++) sum += line[t + d] * (d + 1);
    out[i] = sum;
}

KERNEL(laplacian_3d) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z, width = gridDim.x * blockDim.x, height = gridDim.y * blockDim.y;
    int plane = width * height, i = z * plane + y * width + x;
    if (!x || !y || !z || x == width - 1 || y == height - 1 || z == gridDim.z * blockDim.z - 1) return;
    out[i] = in[i - 1] + in[i + 1] + in[i - width] + in[i + width] + in[i - plane] + in[i + plane] - 6 * in[i];
}

KERNEL(padded_transpose) {
    __shared__ float tile[16][17];
    int x = threadIdx.x, y = threadIdx.y;
    tile[y][x] = in[(blockIdx.y * 16 + y) * 32 + blockIdx.x * 16 + x];
    __syncthreads();
    out[(blockIdx.x * 16 + y) * 32 + blockIdx.y * 16 + x] = tile[x][y];
}

KERNEL(tiled_matmul) {
    __shared__ float a[16][16], b[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int k = 0; k < 48; k += 16) {
        a[y][x] = in[row * 48 + k + x];
        b[y][x] = in[4096 + (k + y) * 32 + column];
        __syncthreads();
        for (int j = 0; j < 16; j++) sum += a[y][j] * b[j][x];
        __syncthreads();
    }
    out[row * 32 + column] = sum;
}

KERNEL(sparse_rows) {
    float sum = 0;
    for (int j = 0, length = key(in, global_id()) >> 28; j < length; j++)
        sum += in[global_id() * 16 + j] * __ldg(in + key(in, j + global_id()) % n);
    out[global_id()] = sum;
}

KERNEL(byte_image) {
    uchar4 pixel = reinterpret_cast<const uchar4*>(in)[global_id()];
    short offset = reinterpret_cast<const short*>(in)[global_id() * 2];
    signed char tint = reinterpret_cast<const signed char*>(in)[global_id() * 4 + 1];
    int grey = (77 * pixel.x + 150 * pixel.y + 29 * pixel.z >> 8) + tint / 4;
    reinterpret_cast<unsigned char*>(out)[global_id()] = min(max(grey, 0), 255);
    reinterpret_cast<short*>(out)[256 + global_id()] = offset / 3 + abs(tint);
}

KERNEL(packed_bytes) {
    unsigned a = key(in, global_id()), b = key(in, global_id() + 500);
    words(out)[global_id()] = __dp4a(int(a), int(b), 7) + __vabsdiffu4(a, b) + __vmaxs2(a, b) + __byte_perm(a, b, b) +
                              __vsadu4(a, b) + __sad(a, b, 3) + __vaddus4(a, b);
}

KERNEL(integer_division) {
    int a = key(in, global_id()), b = (int(key(in, global_id() + 500)) >> threadIdx.x % 29) | 1;
    words(out)[global_id()] = a / b + 31 * (a % b) + unsigned(a) / unsigned(b) + a / 7 + unsigned(a) % n;
}

KERNEL(wide_division) {
    long long a = (long long)wide_key(in, global_id()) >> threadIdx.x % 3 * 20;
    long long b = (long long)wide_key(in, global_id() + 500) >> threadIdx.x % 61 | 1;
    pairs(out)[global_id()] = a / b + 31 * (a % b) + (unsigned long long)a / (unsigned long long)b;
}

KERNEL(modular_power) {
    unsigned long long base = key(in, global_id()), result = 1, modulus = 1000000007ull + n;
    for (int exponent = threadIdx.x % 50; exponent; exponent >>= 1, base = base * base % modulus)
        if (exponent & 1) result = result * base % modulus;
    words(out)[global_id()] = result;
}

KERNEL(wide_products) {
    unsigned __int128 a = (unsigned __int128)wide_key(in, global_id()) * wide_key(in, global_id() + 7);
    a += a >> threadIdx.x;
    pairs(out)[global_id()] = (unsigned long long)(a >> 64) ^ (unsigned long long)a ^ __mul64hi(a, -n);
}

KERNEL(murmur_hash) {
    unsigned hash = n;
    for (int i = 0; i < 4; i++) {
        unsigned k = __float_as_uint(in[global_id() * 4 + i]) * 0xcc9e2d51;
        hash ^= __funnelshift_l(k, k, 15) * 0x1b873593;
        hash = (hash << 13 | hash >> 19) * 5 + 0xe6546b64;
    }
    words(out)[global_id()] = hash ^ hash >> 16;
}

KERNEL(table_crc) {
    __shared__ unsigned table[256];
    for (int i = threadIdx.x; i < 256; i += blockDim.x) {
        unsigned entry = i;
        for (int bit = 0; bit < 8; bit++) entry = entry & 1 ? entry >> 1 ^ 0xedb88320 : entry >> 1;
        table[i] = entry;
    }
    __syncthreads();
    unsigned crc = ALL;
    for (int i = 0; i < 11; i++) crc = crc >> 8 ^ table[(crc ^ ((const unsigned char*)in)[global_id() * 11 + i]) & 255];
    words(out)[global_id()] = ~crc;
}

KERNEL(counter_based_random) {
    uint2 counter = make_uint2(global_id(), n);
    for (unsigned round = 0, seed = 12345; round < 10; round++, seed += 0x9e3779b9)
        counter = make_uint2(__umulhi(0xd256d193, counter.x) ^ seed ^ counter.y, 0xd256d193 * counter.x);
    out[global_id()] = counter.x * 2.3283064e-10f;
}

KERNEL(monte_carlo_pi) {
    unsigned long long state = wide_key(in, global_id()) | 1;
    int hits = 0;
    for (int i = 0; i < 12; i++) {
        state ^= state << 13, state ^= state >> 7, state ^= state << 17;
        float x = (state >> 40) / 16777216.f, y = (state & 0xffffff) / 16777216.f;
        hits += fmaf(x, x, y * y) < 1;
    }
    words(out)[global_id()] = hits;
}

KERNEL(bit_counts) {
    unsigned long long k = wide_key(in, global_id()) >> threadIdx.x % 64;
    words(out)[global_id()] = __popcll(k) + 64 * __clzll(k) + 4096 * __ffs(k) ^ __brev(k) ^ __brevll(k) >> 9;
}

KERNEL(edit_distance) {
    unsigned char row[7];
    const unsigned char* text = (const unsigned char*)in + global_id() * 16;
    int length = 3 + n % 4;
    for (int j = 0; j <= length; j++) row[j] = j;
    for (int i = 1; i <= length; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int best = min(min(row[j], row[j - 1]) + 1, diagonal + (text[i] % 3 != text[8 + j] % 3));
            diagonal = row[j];
            row[j] = best;
        }
    }
    words(out)[global_id()] = row[length];
}
