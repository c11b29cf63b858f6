// sums[b] = the sum of block b's 8,192 values: first in each thread, then in each warp, and only
// then across the warps.
//
// A thread brings 32 values, of 4 bytes each.
#include <ladder/bind.cuh>
#include <ladder/reduce.cuh>

using namespace ladder;

constexpr int kThreads = 256, kWarps = kThreads / kWarpSize, kEach = 32, kTile = kThreads * kEach;

__global__ void shuffled_sum_kernel(const float* x, int64_t n, float* sums) {
  // BEGIN SOLUTION reduction_shuffles: Sum the tile that starts at blockIdx.x * kTile, with
  //   coalesced loads and one barrier. The last tile may be short, and n may pass 2^32.
  const int64_t first = int64_t(blockIdx.x) * kTile + threadIdx.x;
  float sum = 0.0f;
#pragma unroll
  for (int round = 0; round < kEach; ++round) {
    const int64_t i = first + round * kThreads;
    sum += i < n ? x[i] : 0.0f;
  }
  sum = warp_sum(sum);

  __shared__ float of_warp[kWarps];
  if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = sum;
  __syncthreads();  // every warp has left its sum

  if (threadIdx.x >= kWarpSize) return;
  sum = warp_sum(threadIdx.x < kWarps ? of_warp[threadIdx.x] : 0.0f);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
  // END SOLUTION
}

void shuffled_sum(const float* x, int64_t n, float* sums, cudaStream_t stream) {
  shuffled_sum_kernel<<<ceil_div(n, kTile), kThreads, 0, stream>>>(x, n, sums);
}

LADDER_BIND(shuffled_sum)
