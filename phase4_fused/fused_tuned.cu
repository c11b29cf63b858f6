// The fused kernel again, with both of its products blocked in registers.
//
// At D = 64 a block takes 128 queries through the keys, 64 at a time. A thread owns 8 x 8 scores
// and 8 x 8 outputs, so four 16-byte reads of shared memory feed 64 multiply-adds. Between the
// products the weights pass through shared memory, because each lane needs all of its queries'.
// tiling.cuh has the layout.
#include <ladder/ptx.cuh>

#include "tiling.cuh"

using namespace ladder;

// sums[i][j] += the sum over steps of left[step][this thread's row i] * right[step][its column j].
template <int kRows, int kColumns, int kDepth, int kLeftWidth, int kRightWidth>
__device__ __forceinline__ void multiply(float (&sums)[kRows][kColumns],
                                         const Tile<kDepth, kLeftWidth>& left,
                                         const Tile<kDepth, kRightWidth>& right) {
  // BEGIN SOLUTION fused_tuned: Phase 3's register blocking, reading a Run of four at a time.
#pragma unroll 8
  for (int step = 0; step < kDepth; ++step) {
    Run rows[kRows / kRun], columns[kColumns / kRun];
#pragma unroll
    for (int i = 0; i < kRows; i += kRun) rows[i / kRun] = left.run(step, row_in_tile<kRows>(i));
#pragma unroll
    for (int j = 0; j < kColumns; j += kRun) columns[j / kRun] = right.run(step, column_in_tile(j));
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
#pragma unroll
      for (int n = 0; n < kRows; ++n) {
        // Down one column and up the next, so that each multiply-add shares an operand with the one
        // before. The register file delivers two new operands a cycle, but not three.
        const int i = j % 2 == 0 ? n : kRows - 1 - n;
        sums[i][j] += rows[i / kRun][i % kRun] * columns[j / kRun][j % kRun];
      }
    }
  }
  // END SOLUTION
}

// Applies the mask to this thread's scores, and sets those of keys that do not exist to -inf.
// `scratch` is optional: a loop that is not unrolled cannot index `scores`, but it can leave its
// results in this thread's own places there, and so spare registers.
template <int kRows, int kKeys, int kTileKeys, int kTileQueries>
__device__ __forceinline__ void hide_keys(float (&scores)[kRows][kKeys],
                                          Tile<kTileKeys, kTileQueries>& scratch, const Mask& mask,
                                          int head, int first_query, int queries, int first_key,
                                          int keys) {
  // BEGIN SOLUTION fused_tuned: Most tiles need nothing: ask mask.leaves_alone() first.
  const int last_key = first_key + kTileKeys - 1;
  if (last_key < keys && mask.leaves_alone(first_query, last_key)) return;

  // Unrolled, this loop would take registers that the products need. Rolled, it cannot index
  // `scores`, so it leaves what is to be added to them in shared memory.
#pragma unroll 1
  for (int i = 0; i < kRows; ++i) {
    const int row = row_in_tile<kRows>(i);
    // A query past the end borrows the last one's mask. Its results are never stored.
    const RowMask row_mask = mask.row(head, min(first_query + row, queries - 1));
#pragma unroll
    for (int j = 0; j < kKeys; ++j) {
      const int key = first_key + column_in_tile(j);
      scratch.at[column_in_tile(j)][row] = key < keys ? row_mask.apply(0.0f, key) : kMinusInfinity;
    }
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
#pragma unroll
    for (int j = 0; j < kKeys; ++j) {
      const float bias = scratch.at[column_in_tile(j)][row_in_tile<kRows>(i)];
      scores[i][j] = RowMask::add(scores[i][j], bias);
    }
  }
  // END SOLUTION
}

// One query's state in one of the 8 lanes that share it.
template <int kColumns>
struct OnlineSoftmax {
  float max = kMinusInfinity;
  float lane_sum = 0.0f;  // over this lane's keys alone: the lanes add theirs up once, at the end

  // Turns the query's scores into weights, and rescales what it has summed so far.
  template <int kKeys>
  __device__ __forceinline__ void take(float (&scores)[kKeys], float (&sums)[kColumns]) {
    // BEGIN SOLUTION fused_tuned: The plain kernel's update, with across_lanes() for the maximum
    //   and fast_exp2() for exp. Subtract the maximum before you multiply by kLog2E.
    float new_max = max;
#pragma unroll
    for (int j = 0; j < kKeys; ++j) new_max = fmaxf(new_max, scores[j]);
    new_max = across_lanes(new_max, [](float a, float b) { return fmaxf(a, b); });
    const float shift = new_max == kMinusInfinity ? 0.0f : new_max;  // -inf - -inf is NaN
    const float rescale = fast_exp2((max - shift) * kLog2E);
    max = new_max;

    lane_sum *= rescale;
#pragma unroll
    for (int j = 0; j < kKeys; ++j) {
      scores[j] = fast_exp2((scores[j] - shift) * kLog2E);
      lane_sum += scores[j];
    }
#pragma unroll
    for (int j = 0; j < kColumns; ++j) sums[j] *= rescale;
    // END SOLUTION
  }

  // Divides the query's sums by its total weight. A query that saw no key gets zeros.
  __device__ __forceinline__ void finish(float (&sums)[kColumns]) const {
    // BEGIN SOLUTION fused_tuned: Add up the lanes' sums, and divide.
    const float sum = across_lanes(lane_sum, [](float a, float b) { return a + b; });
    const float normaliser = sum == 0.0f ? 0.0f : 1.0f / sum;
#pragma unroll
    for (int j = 0; j < kColumns; ++j) sums[j] *= normaliser;
    // END SOLUTION
  }
};

template <typename S>
__global__ void __launch_bounds__(kThreads, kBlocksAtOnce)
    fused_tuned_kernel(Input q, Input k, Input v, Mask mask, float scale, Output out) {
  // BEGIN SOLUTION fused_tuned: Keep Q, already scaled, in shared memory. For each tile of keys:
  //   multiply, hide keys, take the softmax, store the weights, multiply again. Start each
  //   Transfer's fetch() well before its store(). S::Shared lives in dynamic shared memory.
  extern __shared__ float4 shared_memory[];
  auto& shared = *reinterpret_cast<typename S::Shared*>(shared_memory);
  // The last queries go first: under a causal mask they have the most keys to get through.
  const int first_query = (gridDim.x - 1 - blockIdx.x) * S::kTileQueries;
  const int head = blockIdx.y;

  typename S::QueryTransfer queries;
  typename S::KeyTransfer keys;
  queries.fetch(q, head, first_query);
  keys.fetch(k, head, 0);
  queries.store(shared.q, scale);

  OnlineSoftmax<S::kColumns> softmax[S::kRows];
  float sums[S::kRows][S::kColumns] = {};
  const int end_of_keys = mask.end_of_keys(first_query + S::kTileQueries - 1, k.rows);
  for (int first_key = 0; first_key < end_of_keys; first_key += S::kTileKeys) {
    keys.store(shared.k);
    __syncthreads();  // K is whole
    float scores[S::kRows][S::kKeys] = {};
    multiply(scores, shared.q, shared.k);
    hide_keys(scores, shared.weights, mask, head, first_query, q.rows, first_key, k.rows);

    typename S::ValueTransfer values;
    values.fetch(v, head, first_key);  // arrives during the softmax
#pragma unroll
    for (int i = 0; i < S::kRows; ++i) softmax[i].take(scores[i], sums[i]);
#pragma unroll
    for (int j = 0; j < S::kKeys; ++j) {
#pragma unroll
      for (int i = 0; i < S::kRows; i += kRun) {
        const Run run{scores[i][j], scores[i + 1][j], scores[i + 2][j], scores[i + 3][j]};
        store_pack(&shared.weights.at[column_in_tile(j)][row_in_tile<S::kRows>(i)], run);
      }
    }
    __syncthreads();  // everyone has finished with K, whose place V takes

    values.store(shared.v);
    __syncthreads();                                // V and the weights are whole
    keys.fetch(k, head, first_key + S::kTileKeys);  // arrives during the product
    multiply(sums, shared.weights, shared.v);
    __syncthreads();  // everyone has finished with V, whose place the next K takes
  }

#pragma unroll
  for (int i = 0; i < S::kRows; ++i) {
    softmax[i].finish(sums[i]);
    const int query = first_query + row_in_tile<S::kRows>(i);
#pragma unroll
    for (int j = 0; j < S::kColumns; j += kRun) {
      const Run run{sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]};
      if (query < out.rows) store_pack(&out(head, query, column_in_tile(j)), run);
    }
  }
  // END SOLUTION
}

template <typename S>
void launch(Input q, Input k, Input v, Mask mask, float scale, Output out, cudaStream_t stream) {
  // BEGIN SOLUTION fused_tuned: Launch a block for each tile of queries of each head. More than 48
  //   KiB of shared memory must be asked for, with allow_shared_memory(). It must serve up to
  //   65,535 heads, 65,535 queries and 10,000 keys: up to 2^30 rows in all, in tensors of over 2^32
  //   elements.
  constexpr size_t kSharedBytes = sizeof(typename S::Shared);
  allow_shared_memory(fused_tuned_kernel<S>, kSharedBytes);
  const dim3 grid(ceil_div(q.rows, S::kTileQueries), q.heads);
  fused_tuned_kernel<S><<<grid, kThreads, kSharedBytes, stream>>>(q, k, v, mask, scale, out);
  // END SOLUTION
}

// The wrapper pads q, k and v with zeros to one of these head sizes.
void fused_tuned(Input q, Input k, Input v, Mask mask, float scale, Output out,
                 cudaStream_t stream) {
  if (q.columns == 32) return launch<ShapeFor<32>>(q, k, v, mask, scale, out, stream);
  if (q.columns == 64) return launch<ShapeFor<64>>(q, k, v, mask, scale, out, stream);
  require(q.columns == 128, "the head size must be 32, 64 or 128");
  launch<ShapeFor<128>>(q, k, v, mask, scale, out, stream);
}

LADDER_BIND(fused_tuned)
