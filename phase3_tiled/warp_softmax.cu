// weights = softmax of each row of scores. One warp computes one row: lane l takes the keys l,
// l + 32, l + 64 and so on, and shuffles combine the lanes' maxima and sums.
//
// The same three loads and a store as in the naive kernel, but every byte of a sector is used.
#include <ladder/attention.cuh>

using namespace ladder;

// The largest x among the warp's lanes, returned to all of them.
__device__ float max_over_lanes(float x) {
  // BEGIN SOLUTION warp_softmax: Fold the 32 values into lane 0 with __shfl_down_sync, then hand
  //   lane 0's result to the others with __shfl_sync.
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    x = fmaxf(x, __shfl_down_sync(kFullWarp, x, distance));
  }
  return __shfl_sync(kFullWarp, x, 0);
  // END SOLUTION
}

// The sum of x over the warp's lanes, returned to all of them.
__device__ float sum_over_lanes(float x) {
  // BEGIN SOLUTION warp_softmax: The same for the sum.
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    x += __shfl_down_sync(kFullWarp, x, distance);
  }
  return __shfl_sync(kFullWarp, x, 0);
  // END SOLUTION
}

__global__ void warp_softmax_kernel(Input scores,      // [heads, queries, keys]
                                    Output weights) {  // the same
  // BEGIN SOLUTION warp_softmax: Phase 2's softmax, with the lanes of a warp sharing one row.
  const int lane = threadIdx.x;
  const int query = blockIdx.x * blockDim.y + threadIdx.y;
  const int head = blockIdx.y;
  if (query >= scores.rows) return;  // whole warps leave, so no shuffle misses a lane

  float lane_max = kMinusInfinity;
  for (int key = lane; key < scores.columns; key += kWarpSize) {
    lane_max = fmaxf(lane_max, scores(head, query, key));
  }
  const float row_max = max_over_lanes(lane_max);
  const float shift = row_max == kMinusInfinity ? 0.0f : row_max;  // -inf - -inf is NaN

  float lane_sum = 0.0f;
  for (int key = lane; key < scores.columns; key += kWarpSize) {
    lane_sum += expf(scores(head, query, key) - shift);
  }
  const float sum = sum_over_lanes(lane_sum);
  const float normaliser = sum == 0.0f ? 0.0f : 1.0f / sum;

  for (int key = lane; key < scores.columns; key += kWarpSize) {
    weights(head, query, key) = expf(scores(head, query, key) - shift) * normaliser;
  }
  // END SOLUTION
}

void warp_softmax(Input scores, Output weights, cudaStream_t stream) {
  // BEGIN SOLUTION warp_softmax: Launch a warp for each row of each head. It must serve up to
  //   65,535 heads, 65,535 queries and 10,000 keys: up to 2^30 rows in all, in tensors of over 2^32
  //   elements.
  constexpr int kRowsPerBlock = 8;
  const dim3 grid(ceil_div(scores.rows, kRowsPerBlock), scores.heads);
  warp_softmax_kernel<<<grid, dim3(kWarpSize, kRowsPerBlock), 0, stream>>>(scores, weights);
  // END SOLUTION
}

LADDER_BIND(warp_softmax)
