// Adds up the rows of a matrix, in the same order in every run.
//
// A block takes 8 packs of columns and a band of rows. With several bands the result has a row of
// FP32 for each, and a second launch adds those. Atomics would spare it, and change the last bits.
#pragma once

#include <ladder/bind.cuh>

#include "../activations/activate.cuh"

namespace ladder {

constexpr int kSumLanes = 8, kSumRows = 32;

// sums[blockIdx.y] = the sum of band blockIdx.y. The width is a multiple of N.
template <int N, typename From, typename To>
__global__ void __launch_bounds__(kSumLanes* kSumRows)
    column_sums_kernel(const From* matrix, To* sums, int64_t rows, int64_t width) {
  __shared__ float partial[kSumRows][kSumLanes * N];
  const int64_t band = ceil_div(rows, gridDim.y), end = min(rows, (blockIdx.y + 1) * band);
  const int64_t first_column = int64_t(blockIdx.x) * kSumLanes * N;
  const int64_t column = first_column + threadIdx.x * N;
  allow_next_kernel();
  wait_for_previous_kernel();

  constexpr int kAtOnce = 8;
  float own[N] = {};
  for (int64_t row = blockIdx.y * band + threadIdx.y; row < end && column < width;
       row += kAtOnce * kSumRows) {
    Pack<From, N> packs[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int64_t next = row + i * kSumRows;
      if (next < end) packs[i] = load_pack<From, N>(matrix + next * width + column);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce * N; ++i) own[i % N] += to_float(packs[i / N][i % N]);
  }
  for (int i = 0; i < N; ++i) partial[threadIdx.y][threadIdx.x * N + i] = own[i];
  __syncthreads();  // a thread now finishes one column

  const int finished = threadIdx.y * kSumLanes + threadIdx.x;
  if (finished >= kSumLanes * N || first_column + finished >= width) return;
  float total = 0.0f;
  for (int row = 0; row < kSumRows; ++row) total += partial[row][finished];
  sums[blockIdx.y * width + first_column + finished] = from_float<To>(total);
}

template <typename From, typename To>
void sum_bands(const From* matrix, To* sums, int64_t rows, int64_t width, int bands,
               cudaStream_t stream) {
  constexpr int N = kPackSize<From>;
  const bool has_packs = width % N == 0;
  const auto kernel = has_packs ? column_sums_kernel<N, From, To> : column_sums_kernel<1, From, To>;
  const dim3 grid(ceil_div(width, kSumLanes * (has_packs ? N : 1)), bands);
  launch_overlapped(kernel, grid, dim3(kSumLanes, kSumRows), 0, stream, matrix, sums, rows, width);
}

}  // namespace ladder
