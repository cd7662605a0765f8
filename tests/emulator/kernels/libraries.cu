#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "common.cuh"
namespace cg = cooperative_groups;

KERNEL(tiles) {
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    int x = key(in, global_id()) >> 20;
    words(out)[global_id()] = cg::reduce(tile, x, cg::greater<int>()) * 65536 + cg::inclusive_scan(tile, x);
}

KERNEL(partitions) {
    int x = key(in, global_id()) >> 20;
    auto group = cg::binary_partition(cg::tiled_partition<32>(cg::this_thread_block()), x & 1);
    words(out)[global_id()] = cg::reduce(group, x, cg::plus<int>()) * 32 + group.thread_rank();
}

KERNEL(aggregated_increment) {
    if (in[global_id()] < .3f) {
        auto group = cg::coalesced_threads();
        if (!group.thread_rank()) atomicAdd(words(out) + blockIdx.x, group.size());
    }
}

KERNEL(grid_barrier) {
    out[global_id()] = in[global_id()] * 2;
    cg::this_grid().sync();
    out[384 + global_id()] = out[383 - global_id()] + 1;
}

#if __CUDA_ARCH__ >= 900
KERNEL(cluster_exchange) {
    __shared__ float slots[64];
    auto cluster = cg::this_cluster();
    int block = blockIdx.y * gridDim.x + blockIdx.x, i = block * 64 + threadIdx.x;
    slots[threadIdx.x] = in[i];
    cluster.sync();
    out[i] = cluster.map_shared_rank(slots, (cluster.block_rank() + 1) % cluster.num_blocks())[63 - threadIdx.x];
    cluster.sync();
    dim3 own = cluster.block_index(), index = cg::this_grid().cluster_index();
    words(out)[1024 + block] = own.x + 4 * own.y + 16 * index.x + 64 * index.y + 256 * cg::this_grid().num_clusters();
}
#endif

KERNEL(cub_reduce) {
    using Reduce = cub::BlockReduce<float, 128>;
    __shared__ Reduce::TempStorage storage;
    float sum = Reduce(storage).Sum(in[global_id()], 100);
    if (!threadIdx.x) out[blockIdx.x] = sum;
}

KERNEL(cub_scan) {
    using Scan = cub::BlockScan<unsigned, 128>;
    __shared__ Scan::TempStorage storage;
    unsigned items[2] = {key(in, 2 * global_id()) >> 24, key(in, 2 * global_id() + 1) >> 24};
    Scan(storage).ExclusiveSum(items, items);
    words(out)[global_id()] = items[0] * 65536 + items[1];
}

KERNEL(cub_radix_sort) {
    using Sort = cub::BlockRadixSort<unsigned, 128, 2>;
    __shared__ Sort::TempStorage storage;
    unsigned items[2] = {key(in, 2 * global_id()) >> 20, key(in, 2 * global_id() + 1) >> 20};
    Sort(storage).Sort(items, 0, 12);
    words(out)[global_id()] = items[0] * 65536 + items[1];
}
