// LayerNorm with the row in a whole block's registers: one read and one write, for any width up to
// 16,384.
//
// The block has as many warps as the row needs. Thread t owns the packs t, t + blockDim.x and so
// on, and the warps join their sums through shared memory. A pack is N values: 16 bytes where the
// width allows it, else a single value.
#include "rows.cuh"

using namespace ladder;

constexpr int kMaxThreads = 512;
constexpr int kValuesPerThread = 32;

// BEGIN SOLUTION layer_norm_block: Write a function that sums a value over the whole block.
// The sum over the block, in all its threads. Each call needs a `warp_sums` of its own: a fast warp
// could otherwise overwrite it while a slow one still reads.
__device__ __forceinline__ float block_sum(float x, float* warp_sums) {
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  x = warp_sum(x);
  if (lane == 0) warp_sums[warp] = x;
  __syncthreads();  // every warp's sum is in place
  return warp_sum(lane < blockDim.x / kWarpSize ? warp_sums[lane] : 0.0f);
}
// END SOLUTION

template <typename T, int N>
__global__ void __launch_bounds__(kMaxThreads) block_per_row_kernel(Rows<T> rows) {
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION layer_norm_block: As in warp_per_row.cu, with kValuesPerThread values a thread
  //   and sums over the block. Packs beyond the end of the row must add nothing to the variance.
  constexpr int kPacks = kValuesPerThread / N;
  __shared__ float sums[kMaxThreads / kWarpSize];
  __shared__ float sums_of_squares[kMaxThreads / kWarpSize];
  const int64_t row = blockIdx.x;
  const auto column_of = [](int p) { return int(p * blockDim.x + threadIdx.x) * N; };

  const float origin = origin_of(rows, row);
  Pack<float, N> values[kPacks];
#pragma unroll
  for (int p = 0; p < kPacks; ++p) values[p] = load_input<N>(rows, row, column_of(p));

  float sum = 0.0f;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    if (column_of(p) >= rows.width) break;
    values[p] = apply(values[p], [&](float value) { return value - origin; });
    for (int i = 0; i < N; ++i) sum += values[p][i];
  }
  const float mean = block_sum(sum, sums) / rows.width;

  float squares = 0.0f;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    if (column_of(p) >= rows.width) break;
    values[p] = apply(values[p], [&](float value) { return value - mean; });
    for (int i = 0; i < N; ++i) squares += values[p][i] * values[p][i];
  }
  const float scale = rsqrtf(block_sum(squares, sums_of_squares) / rows.width + rows.eps);

#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    if (column_of(p) >= rows.width) break;
    values[p] = apply(values[p], [&](float centred) { return centred * scale; });
    store_output(rows, row, column_of(p), values[p], load_affine<N>(rows, column_of(p)));
  }
  // END SOLUTION
}

template <typename T, int N>
void launch_with_packs_of(Rows<T> rows, cudaStream_t stream) {
  // BEGIN SOLUTION layer_norm_block: Launch a block of whole warps for each row, with
  //   launch_overlapped(). Serve up to 2^25 rows of up to 16,384 values, over 2^32 in all.
  const int warps = ceil_div(rows.width, kValuesPerThread * kWarpSize);
  launch_overlapped(block_per_row_kernel<T, N>, unsigned(rows.count), warps * kWarpSize, 0, stream,
                    rows);
  // END SOLUTION
}

template <typename T>
void block_per_row(Rows<T> rows, cudaStream_t stream) {
  require(rows.width <= kMaxThreads * kValuesPerThread, "the row does not fit in a block");
  // Unless the width is a multiple of the pack, the second row starts off a 16-byte boundary.
  if (rows.width % kPackSize<T> == 0) {
    launch_with_packs_of<T, kPackSize<T>>(rows, stream);
  } else {
    launch_with_packs_of<T, 1>(rows, stream);
  }
}

LADDER_BIND_FLOATS(block_per_row)
