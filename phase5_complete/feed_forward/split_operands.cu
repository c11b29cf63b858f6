// Splits FP32 matrices into high and low FP16 parts, which together keep 22 bits of each value.
//
// FP16 has five bits of exponent and FP32 eight, so each row and column first gives up a power of
// two, which changes no digit. In x W, a factor moved from row k of W to column k of x cancels,
// and those of W's columns and x's rows are put back in the product's epilogue.
//
// split_rows reads 4 bytes a value twice (the second time from cache) and writes 4.
#include <ladder/bind.cuh>
#include <ladder/reduce.cuh>

#include "split_format.cuh"

using namespace ladder;

constexpr int kThreads = 256, kWarps = kThreads / kWarpSize;
constexpr int kRun = kPackSize<float>;

// floor(log2 |value|) + shift. Zero, inf and NaN have no say in a scale.
__device__ __forceinline__ int exponent_of(float value, int shift = 0) {
  return value != 0.0f && fabsf(value) < INFINITY ? ilogbf(value) + shift : kNoExponent;
}

// A block owns 32 columns, and each of its warps every kWarps-th row.
__global__ void column_exponents_kernel(const float* matrix, int* exponents, int rows,
                                        int columns) {
  __shared__ int partial[kWarps][kWarpSize];
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const int column = blockIdx.x * kWarpSize + lane;
  int largest = kNoExponent;
  if (column < columns) {
#pragma unroll 16
    for (int64_t row = warp; row < rows; row += kWarps) {
      largest = max(largest, exponent_of(matrix[row * columns + column]));
    }
  }
  partial[warp][lane] = largest;
  __syncthreads();  // Warp 0 reads every warp's result.
  if (warp > 0 || column >= columns) return;
  for (int other = 1; other < kWarps; ++other) largest = max(largest, partial[other][lane]);
  exponents[column] = largest;
}

// A block owns a row. Column c counts as multiplied by 2^(sign * column_exponents[c]).
__global__ void split_rows_kernel(const float* matrix,          // [rows, columns]
                                  const int* column_exponents,  // [columns]
                                  int sign,
                                  half* parts,         // [rows, 2, columns]: high, then low
                                  int* row_exponents,  // [rows]
                                  int columns) {
  // BEGIN SOLUTION split_operands: Find the row's largest exponent_of(value, shift of its column),
  //   and store it. Scale each value by 2^(shift - that exponent + kSplitHeadroom) with ldexpf,
  //   round it to FP16 for the high part, and round what is left over for the low part. Serve up
  //   to 2^25 rows and up to 2^20 columns; the matrix may pass 2^32 elements.
  __shared__ float partial[kWarps];
  const float* row = matrix + int64_t(blockIdx.x) * columns;
  half* high = parts + int64_t(blockIdx.x) * 2 * columns;

  int largest = kNoExponent;
  for (int c = threadIdx.x * kRun; c < columns; c += kThreads * kRun) {
    const auto values = load_pack(row + c);
    const auto shifts = load_pack(column_exponents + c);
#pragma unroll
    for (int i = 0; i < kRun; ++i) largest = max(largest, exponent_of(values[i], sign * shifts[i]));
  }
  const float largest_in_warp = warp_max(float(largest));
  if (threadIdx.x % kWarpSize == 0) partial[threadIdx.x / kWarpSize] = largest_in_warp;
  __syncthreads();  // Everybody reads every warp's result.
  for (int warp = 0; warp < kWarps; ++warp) largest = max(largest, int(partial[warp]));
  if (threadIdx.x == 0) row_exponents[blockIdx.x] = largest;

  for (int c = threadIdx.x * kRun; c < columns; c += kThreads * kRun) {
    const auto values = load_pack(row + c);
    const auto shifts = load_pack(column_exponents + c);
    Pack<half, kRun> highs, lows;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const float scaled = ldexpf(values[i], sign * shifts[i] - largest + kSplitHeadroom);
      highs[i] = from_float<half>(scaled);
      lows[i] = from_float<half>(scaled - to_float(highs[i]));
    }
    store_pack(high + c, highs);
    store_pack(high + columns + c, lows);
  }
  // END SOLUTION
}

// x [M, K] and weights [K, N], with K and N multiples of 8. Afterwards
//   (x weights)[m, n] = (x_parts weight_parts)[m, n] 2^(row[m] + column[n] - 2 kSplitHeadroom).
void split_operands(const float* x, const float* weights, half* x_parts, half* weight_parts,
                    int* row, int* column, int* depth, int M, int N, int K, cudaStream_t stream) {
  column_exponents_kernel<<<ceil_div(N, kWarpSize), kThreads, 0, stream>>>(weights, column, K, N);
  split_rows_kernel<<<K, kThreads, 0, stream>>>(weights, column, -1, weight_parts, depth, N);
  split_rows_kernel<<<M, kThreads, 0, stream>>>(x, depth, +1, x_parts, row, K);
}

LADDER_BIND(split_operands)
