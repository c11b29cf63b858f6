// sum = a + b, by a grid whose size suits the card and not the data.
//
// Each thread takes many elements, a whole grid apart, so that at every step neighbouring threads
// still touch neighbouring addresses.
#include <ladder/bind.cuh>

using namespace ladder;

__global__ void grid_stride_kernel(const float* a, const float* b, float* sum, int64_t n) {
  // BEGIN SOLUTION grid_stride: Add all n elements, however few threads the grid has.
  const int64_t threads = int64_t(gridDim.x) * blockDim.x;
  for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += threads) {
    sum[i] = a[i] + b[i];
  }
  // END SOLUTION
}

void grid_stride(const float* a, const float* b, float* sum, int64_t n, int blocks,
                 cudaStream_t stream) {
  // BEGIN SOLUTION grid_stride: Launch grid_stride_kernel once on `stream`, with `blocks` blocks.
  //   It must serve any n up to 3 billion, which is over 2^31.
  constexpr int kThreads = 256;
  grid_stride_kernel<<<blocks, kThreads, 0, stream>>>(a, b, sum, n);
  // END SOLUTION
}

LADDER_BIND(grid_stride)
