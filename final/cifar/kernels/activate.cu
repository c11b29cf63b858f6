// What follows a hidden layer's product: bias, LeakyReLU and dropout in one kernel, and their
// backward pass with the bias's gradient in another.
//
// Forward, a thread owns one element. Backward, a block owns 32 columns, whose sums it can then
// finish alone. The tensors are so small that a launch costs more than their bytes do.
#include <ladder/ptx.cuh>

#include "dropout.cuh"

using namespace ladder;
using namespace cifar;

namespace {

// BEGIN SOLUTION cifar_activate: The two kernels. The element at (row, column) is multiplied by
//   dropout.factor(row * columns + column). Backward, the sign of `hidden` tells which side of
//   LeakyReLU an element was on, and d_bias is the sum of each column of d_product. There may be
//   50,000 rows, and over a thousand columns.
constexpr int kThreads = 256;
constexpr int kTile = 32;

__global__ void activate_kernel(const half* product, const float* bias, float slope,
                                Dropout dropout, half* hidden, int count, int columns) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const float x = to_float(product[index]) + bias[index % columns];
  hidden[index] = from_float<half>((x > 0.0f ? x : slope * x) * dropout.factor(index));
}

__global__ void activate_backward_kernel(const half* __restrict__ d_hidden,
                                         const half* __restrict__ hidden, float slope,
                                         Dropout dropout, half* __restrict__ d_product,
                                         float* d_bias, int rows, int columns) {
  __shared__ float sums[kTile][kTile];
  const int column = blockIdx.x * kTile + threadIdx.x;
  float sum = 0.0f;
  if (column < columns) {
#pragma unroll 4
    for (int row = threadIdx.y; row < rows; row += kTile) {
      const int index = row * columns + column;
      const float side = to_float(hidden[index]) > 0.0f ? 1.0f : slope;
      const float gradient = to_float(d_hidden[index]) * side * dropout.factor(index);
      d_product[index] = from_float<half>(gradient);
      sum += gradient;
    }
  }
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();  // the first warp adds up all the others' sums
  if (threadIdx.y != 0 || column >= columns) return;
#pragma unroll
  for (int warp = 1; warp < kTile; ++warp) sum += sums[warp][threadIdx.x];
  d_bias[column] = sum;
}
// END SOLUTION

void activate(const half* product,  // [rows, columns]
              const float* bias,    // [columns]
              float slope, Dropout dropout,
              half* hidden,  // [rows, columns]
              int rows, int columns, cudaStream_t stream) {
  // BEGIN SOLUTION cifar_activate: Launch the forward kernel.
  launch_overlapped(activate_kernel, ceil_div(rows * columns, kThreads), kThreads, 0, stream,
                    product, bias, slope, dropout, hidden, rows * columns, columns);
  // END SOLUTION
}

void activate_backward(const half* d_hidden,  // [rows, columns]
                       const half* hidden,    // likewise: what `activate` wrote
                       float slope, Dropout dropout,
                       half* d_product,  // likewise
                       float* d_bias,    // [columns]
                       int rows, int columns, cudaStream_t stream) {
  // BEGIN SOLUTION cifar_activate: Launch the backward kernel.
  activate_backward_kernel<<<ceil_div(columns, kTile), dim3(kTile, kTile), 0, stream>>>(
      d_hidden, hidden, slope, dropout, d_product, d_bias, rows, columns);
  // END SOLUTION
}

}  // namespace

LADDER_BIND(activate)
LADDER_BIND(activate_backward)
