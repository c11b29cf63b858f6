// Attention in one kernel: the scores of a tile of keys are used at once, and then forgotten.
//
// A warp owns one query, and the warps of a block share each tile of 32 keys. Lane l scores key l
// of the tile, and keeps the columns l, l + 32, ... of the query's output. The 4 N^2 D FLOPs of a
// head are as before, but nothing of size N x N is ever stored.
#include <ladder/attention.cuh>
#include <ladder/reduce.cuh>

using namespace ladder;

constexpr int kTileQueries = 8;  // the warps of a block
constexpr int kTileKeys = kWarpSize;
constexpr int kLaneColumns = kMaxHeadDim / kWarpSize;

// What a query remembers of the keys so far. Every lane of its warp holds the same copy.
struct OnlineSoftmax {
  float max = kMinusInfinity;
  float sum = 0.0f;  // of exp(score - max)

  struct Update {
    float weight;   // exp(score - max) for this lane's score, with the new max
    float rescale;  // the factor that brings what was summed under the old max up to date
  };

  // Takes in a tile of scores, one from each lane. Any or all of them may be -inf.
  __device__ Update take(float score) {
    // BEGIN SOLUTION fused_plain: Update max and sum, with warp_max() and warp_sum().
    const float new_max = fmaxf(max, warp_max(score));
    const float shift = new_max == kMinusInfinity ? 0.0f : new_max;  // -inf - -inf is NaN
    const Update update{expf(score - shift), expf(max - shift)};
    sum = sum * update.rescale + warp_sum(update.weight);
    max = new_max;
    return update;
    // END SOLUTION
  }
};

// BEGIN SOLUTION fused_plain: Helpers of your own may go here.
// A lane reads along its own row. The spare float puts each row's start in another bank.
using Row = float[kMaxHeadDim + 1];

// The block copies `count` rows from `first` on, and zeros for those past the matrix's end.
__device__ void load_rows(Row* tile, int count, Input matrix, int head, int first) {
  for (int row = threadIdx.y; row < count; row += kTileQueries) {
    for (int d = threadIdx.x; d < matrix.columns; d += kWarpSize) {
      tile[row][d] = first + row < matrix.rows ? matrix(head, first + row, d) : 0.0f;
    }
  }
}
// END SOLUTION

__global__ void fused_plain_kernel(Input q,  // [heads, queries, D]
                                   Input k,  // [heads, keys, D]
                                   Input v,  // [heads, keys, Dv]
                                   Mask mask, float scale,
                                   Output out) {  // [heads, queries, Dv]
  // BEGIN SOLUTION fused_plain: For each tile of keys: score them, give the scores to an
  //   OnlineSoftmax, rescale the output so far, and add the weighted values. Divide at the end.
  __shared__ Row q_tile[kTileQueries];
  __shared__ Row tile[kTileKeys];  // K and V take turns: at D = 256 both would not fit
  __shared__ float weights[kTileQueries][kTileKeys];

  const int lane = threadIdx.x, warp = threadIdx.y, head = blockIdx.y;
  const int first_query = blockIdx.x * kTileQueries, query = first_query + warp;
  load_rows(q_tile, kTileQueries, q, head, first_query);

  OnlineSoftmax softmax;
  float sums[kLaneColumns] = {};
  // The same bound for the whole block, because the loop holds barriers.
  const int end_of_keys = mask.end_of_keys(first_query + kTileQueries - 1, k.rows);
  for (int first_key = 0; first_key < end_of_keys; first_key += kTileKeys) {
    load_rows(tile, kTileKeys, k, head, first_key);
    __syncthreads();  // Q and K are whole

    float dot = 0.0f;
    for (int d = 0; d < q.columns; ++d) dot += q_tile[warp][d] * tile[lane][d];
    const int key = first_key + lane;
    const bool exists = query < q.rows && key < k.rows;
    const auto [weight, rescale] =
        softmax.take(exists ? mask.apply(dot * scale, head, query, key) : kMinusInfinity);
    weights[warp][lane] = weight;
    __syncthreads();  // everyone has finished with K

    load_rows(tile, kTileKeys, v, head, first_key);
    __syncthreads();  // V and the weights are whole
#pragma unroll
    for (int i = 0; i < kLaneColumns; ++i) {
      const int column = lane + i * kWarpSize;
      if (column >= v.columns) break;
      sums[i] *= rescale;
      for (int j = 0; j < kTileKeys; ++j) sums[i] += weights[warp][j] * tile[j][column];
    }
    __syncthreads();  // everyone has finished with V
  }

  const float normaliser = softmax.sum == 0.0f ? 0.0f : 1.0f / softmax.sum;
#pragma unroll
  for (int i = 0; i < kLaneColumns; ++i) {
    const int column = lane + i * kWarpSize;
    if (query < out.rows && column < out.columns) out(head, query, column) = sums[i] * normaliser;
  }
  // END SOLUTION
}

void fused_plain(Input q, Input k, Input v, Mask mask, float scale, Output out,
                 cudaStream_t stream) {
  // BEGIN SOLUTION fused_plain: Launch a warp for each query of each head. It must serve up to
  //   65,535 heads, 65,535 queries and 10,000 keys: up to 2^30 rows in all, in tensors of over 2^32
  //   elements, with a D and a Dv of up to 256 that may differ.
  const dim3 grid(ceil_div(q.rows, kTileQueries), q.heads), block(kWarpSize, kTileQueries);
  fused_plain_kernel<<<grid, block, 0, stream>>>(q, k, v, mask, scale, out);
  // END SOLUTION
}

LADDER_BIND(fused_plain)
