// Reductions across the lanes of a warp. Every lane of the warp must call them.
#pragma once

#include <ladder/launch.cuh>
#include <ladder/numeric.cuh>

namespace ladder {

// The sum over each aligned group of `kLanes` lanes, in all of them.
template <int kLanes = kWarpSize>
__device__ __forceinline__ float warp_sum(float x) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    x += __shfl_xor_sync(kFullWarp, x, distance);
  }
  return x;
}

template <int kLanes = kWarpSize>
__device__ __forceinline__ float warp_max(float x) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    x = fmaxf(x, __shfl_xor_sync(kFullWarp, x, distance));
  }
  return x;
}

}  // namespace ladder
