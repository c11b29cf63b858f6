// Both products of attention, with each thread keeping a small block of results in registers.
//
// A block of 16 x 16 threads computes a 128 x 64 tile. Thread (x, y) owns 8 adjacent rows, from
// 8 y on, and the 4 columns x, x + 16, x + 32 and x + 48, so that a warp's stores coalesce. One
// step reads 8 + 4 floats from shared memory for 32 multiply-adds, where the tiled kernels read 64.
#include <ladder/attention.cuh>

using namespace ladder;

constexpr int kSide = 16;  // of the block, in threads
constexpr int kThreads = kSide * kSide;
constexpr int kThreadRows = 8, kThreadColumns = 4;
constexpr int kTileRows = kSide * kThreadRows, kTileColumns = kSide * kThreadColumns;
constexpr int kDepth = 32;  // how much of the summed dimension is in shared memory at a time
// __launch_bounds__ has the compiler budget registers so that a multiprocessor holds this many
// blocks: one can then compute while the other waits for its loads.
constexpr int kBlocksAtOnce = 2;

using Sums = float[kThreadRows][kThreadColumns];

// A slice of an operand in shared memory, with the summed dimension first: what a thread needs for
// one step then lies side by side. The padding spreads a transposing store over the banks.
template <int kWidth>
struct alignas(16) Slice {
  float at[kDepth][kWidth + 4];
};

// slice.at[step][i] = matrix(first_step + step, first + i), or zero outside the matrix.
template <int kWidth>
__device__ void load(Slice<kWidth>& slice, Input matrix, int head, int first, int first_step) {
  // BEGIN SOLUTION register_blocked: Share the slice's elements out among the block's threads, so
  //   that neighbouring threads load neighbouring addresses.
  const int thread = threadIdx.y * kSide + threadIdx.x;
#pragma unroll
  for (int done = 0; done < kDepth * kWidth; done += kThreads) {
    const int step = (done + thread) / kWidth, i = (done + thread) % kWidth;
    const bool exists = first_step + step < matrix.rows && first + i < matrix.columns;
    slice.at[step][i] = exists ? matrix(head, first_step + step, first + i) : 0.0f;
  }
  // END SOLUTION
}

// slice.at[step][i] = matrix(first + i, first_step + step), or zero outside the matrix.
template <int kWidth>
__device__ void load_transposed(Slice<kWidth>& slice, Input matrix, int head, int first,
                                int first_step) {
  // BEGIN SOLUTION register_blocked: The same, for a matrix whose rows run along the steps.
  const int thread = threadIdx.y * kSide + threadIdx.x;
#pragma unroll
  for (int done = 0; done < kDepth * kWidth; done += kThreads) {
    const int i = (done + thread) / kDepth, step = (done + thread) % kDepth;
    const bool exists = first + i < matrix.rows && first_step + step < matrix.columns;
    slice.at[step][i] = exists ? matrix(head, first + i, first_step + step) : 0.0f;
  }
  // END SOLUTION
}

// Where this thread's i-th row and j-th column lie in the block's tile.
__device__ int row_in_tile(int i) { return threadIdx.y * kThreadRows + i; }
__device__ int column_in_tile(int j) { return threadIdx.x + j * kSide; }

// Adds this thread's part of left^T right to `sums`.
__device__ void multiply(Sums& sums, const Slice<kTileRows>& left,
                         const Slice<kTileColumns>& right) {
  // BEGIN SOLUTION register_blocked: For each step, read the values of this thread's rows and
  //   columns into registers once, and add every product of the two to `sums`.
#pragma unroll
  for (int step = 0; step < kDepth; ++step) {
    float rows[kThreadRows], columns[kThreadColumns];
    for (int i = 0; i < kThreadRows; ++i) rows[i] = left.at[step][row_in_tile(i)];
    for (int j = 0; j < kThreadColumns; ++j) columns[j] = right.at[step][column_in_tile(j)];
    for (int i = 0; i < kThreadRows; ++i) {
      for (int j = 0; j < kThreadColumns; ++j) sums[i][j] += rows[i] * columns[j];
    }
  }
  // END SOLUTION
}

__global__ void __launch_bounds__(kThreads, kBlocksAtOnce)
    blocked_scores_kernel(Input q, Input k, Mask mask, float scale, Output scores) {
  // BEGIN SOLUTION register_blocked: Walk along D with the helpers above, then scale, mask and
  //   store those of this thread's sums that exist.
  __shared__ Slice<kTileRows> q_slice;
  __shared__ Slice<kTileColumns> k_slice;
  const int first_key = blockIdx.x * kTileColumns, first_query = blockIdx.y * kTileRows;
  const int head = blockIdx.z;

  Sums dots = {};
  for (int first_d = 0; first_d < q.columns; first_d += kDepth) {
    load_transposed(q_slice, q, head, first_query, first_d);
    load_transposed(k_slice, k, head, first_key, first_d);
    __syncthreads();  // the slices are whole before anyone reads them
    multiply(dots, q_slice, k_slice);
    __syncthreads();  // everyone has read the slices before they are overwritten
  }

  // Registers have no addresses: `dots` stays in them only if every index is known when compiling.
#pragma unroll
  for (int i = 0; i < kThreadRows; ++i) {
    const int query = first_query + row_in_tile(i);
    if (query >= q.rows) break;
    const RowMask row = mask.row(head, query);
#pragma unroll
    for (int j = 0; j < kThreadColumns; ++j) {
      const int key = first_key + column_in_tile(j);
      if (key < k.rows) scores(head, query, key) = row.apply(dots[i][j] * scale, key);
    }
  }
  // END SOLUTION
}

__global__ void __launch_bounds__(kThreads, kBlocksAtOnce)
    blocked_values_kernel(Input weights, Input v, Output out) {
  // BEGIN SOLUTION register_blocked: The same along the keys. Only one operand needs transposing.
  __shared__ Slice<kTileRows> weight_slice;
  __shared__ Slice<kTileColumns> v_slice;
  const int first_column = blockIdx.x * kTileColumns, first_query = blockIdx.y * kTileRows;
  const int head = blockIdx.z;

  Sums sums = {};
  for (int first_key = 0; first_key < v.rows; first_key += kDepth) {
    load_transposed(weight_slice, weights, head, first_query, first_key);
    load(v_slice, v, head, first_column, first_key);
    __syncthreads();  // the slices are whole before anyone reads them
    multiply(sums, weight_slice, v_slice);
    __syncthreads();  // everyone has read the slices before they are overwritten
  }

#pragma unroll
  for (int i = 0; i < kThreadRows; ++i) {
#pragma unroll
    for (int j = 0; j < kThreadColumns; ++j) {
      const int query = first_query + row_in_tile(i), column = first_column + column_in_tile(j);
      if (query < out.rows && column < out.columns) out(head, query, column) = sums[i][j];
    }
  }
  // END SOLUTION
}

void blocked_scores(Input q, Input k, Mask mask, float scale, Output scores, cudaStream_t stream) {
  // BEGIN SOLUTION register_blocked: Launch a block for each tile of scores. It must serve up to
  //   65,535 heads, 65,535 queries, 10,000 keys and D = 256: up to 2^30 rows in all, in tensors of
  //   over 2^32 elements.
  const dim3 grid(ceil_div(k.rows, kTileColumns), ceil_div(q.rows, kTileRows), q.heads);
  blocked_scores_kernel<<<grid, dim3(kSide, kSide), 0, stream>>>(q, k, mask, scale, scores);
  // END SOLUTION
}

void blocked_values(Input weights, Input v, Output out, cudaStream_t stream) {
  // BEGIN SOLUTION register_blocked: Launch a block for each tile of out. It must serve up to
  //   65,535 heads, 65,535 queries, 10,000 keys and Dv = 256: up to 2^30 rows in all, in tensors of
  //   over 2^32 elements.
  const dim3 grid(ceil_div(out.columns, kTileColumns), ceil_div(out.rows, kTileRows), out.heads);
  blocked_values_kernel<<<grid, dim3(kSide, kSide), 0, stream>>>(weights, v, out);
  // END SOLUTION
}

LADDER_BIND(blocked_scores)
LADDER_BIND(blocked_values)
