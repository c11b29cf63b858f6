// The same stencil. A block computes a tile of pixels, from a copy of that tile and its halo in
// shared memory. A thread computes several pixels of one column, each in 98 FLOPs.
#include <ladder/bind.cuh>

using namespace ladder;

constexpr int kRadius = 3, kWidth = 2 * kRadius + 1;

// BEGIN SOLUTION stencil_halo: Choose the tile, and write the kernel. Copy the weights to shared
//   memory too. Pixels outside the image are zero.
constexpr int kTileColumns = 32, kThreadRows = 8, kEach = 8, kTileRows = kThreadRows * kEach;
constexpr int kThreads = kTileColumns * kThreadRows;
constexpr int kHaloRows = kTileRows + 2 * kRadius, kHaloColumns = kTileColumns + 2 * kRadius;
constexpr int kCells = kHaloRows * kHaloColumns;

__global__ void halo_tile_kernel(const float* x,        // [rows, columns]
                                 const float* weights,  // [kWidth, kWidth]
                                 float* y, int rows, int columns) {
  __shared__ float tile[kHaloRows][kHaloColumns], filter[kWidth * kWidth];
  const int top = blockIdx.y * kTileRows, left = blockIdx.x * kTileColumns;
  const int me = threadIdx.y * kTileColumns + threadIdx.x;

  // All the loads come before the first store, so that they are on their way together.
  float fetched[ceil_div(kCells, kThreads)];
#pragma unroll
  for (int round = 0; round < ceil_div(kCells, kThreads); ++round) {
    const int cell = round * kThreads + me, i = cell / kHaloColumns, j = cell % kHaloColumns;
    const int r = top + i - kRadius, c = left + j - kRadius;
    const bool in_image = r >= 0 && r < rows && c >= 0 && c < columns;
    fetched[round] = in_image ? x[int64_t(r) * columns + c] : 0.0f;
  }
  if (me < kWidth * kWidth) filter[me] = weights[me];
#pragma unroll
  for (int round = 0; round < ceil_div(kCells, kThreads); ++round) {
    const int cell = round * kThreads + me;
    if (cell < kCells) tile[cell / kHaloColumns][cell % kHaloColumns] = fetched[round];
  }
  __syncthreads();  // the tile and its halo are whole

  // A thread's pixels lie above one another, so most of a window is the next one's too.
  const int first = threadIdx.y * kEach;
  float sums[kEach] = {};
#pragma unroll
  for (int j = 0; j < kWidth; ++j) {
    float strip[kEach + 2 * kRadius];
#pragma unroll
    for (int i = 0; i < kEach + 2 * kRadius; ++i) strip[i] = tile[first + i][threadIdx.x + j];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const float weight = filter[i * kWidth + j];
#pragma unroll
      for (int p = 0; p < kEach; ++p) sums[p] += weight * strip[p + i];
    }
  }

#pragma unroll
  for (int p = 0; p < kEach; ++p) {
    const int r = top + first + p, c = left + threadIdx.x;
    if (r < rows && c < columns) y[int64_t(r) * columns + c] = sums[p];
  }
}
// END SOLUTION

void halo_tile(const float* x, const float* weights, float* y, int rows, int columns,
               cudaStream_t stream) {
  // BEGIN SOLUTION stencil_halo: Launch a block for each tile. It must serve images of up to
  //   500,000 pixels a side, and over 2^32 in all.
  const dim3 tiles(ceil_div(columns, kTileColumns), ceil_div(rows, kTileRows));
  const dim3 threads(kTileColumns, kThreadRows);
  halo_tile_kernel<<<tiles, threads, 0, stream>>>(x, weights, y, rows, columns);
  // END SOLUTION
}

LADDER_BIND(halo_tile)
