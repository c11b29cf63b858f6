// A cluster is a few blocks that run at the same time and can write to each other's shared memory.
#pragma once

#include <ladder/hopper/barriers.cuh>

namespace ladder {

// launch_overlapped, with each `cluster` consecutive blocks along x as one cluster.
template <typename... Parameter, typename... Value>
void launch_in_clusters(void (*kernel)(Parameter...), dim3 grid, int cluster, dim3 block,
                        size_t shared_bytes, cudaStream_t stream, const Value&... arguments) {
  allow_shared_memory(kernel, shared_bytes);
  cudaLaunchAttribute attributes[2]{};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {unsigned(cluster), 1, 1};
  const cudaLaunchConfig_t config{grid,   block,      shared_bytes,
                                  stream, attributes, cluster > 1 ? 2u : 1u};
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// Follows the barriers' init() calls: no thread of the cluster passes before all can use them.
template <int kCluster>
__device__ __forceinline__ void publish_barriers() {
  fence_barrier_init();
  if constexpr (kCluster > 1) {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  } else {
    __syncthreads();
  }
}

// Writes 16 bytes to block `rank`'s copy of `to`. They count towards that block's copy of `done`.
__device__ __forceinline__ void send_to_block(int rank, float4* to, MBarrier& done,
                                              const float (&values)[4]) {
  asm volatile(
      "{ .reg .b32 to, done; mapa.shared::cluster.u32 to, %0, %2; "
      "mapa.shared::cluster.u32 done, %1, %2; "
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
      "[to], {%3, %4, %5, %6}, [done]; }" ::"r"(shared_address(to)),
      "r"(done.address()), "r"(rank), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3])
      : "memory");
}

}  // namespace ladder
