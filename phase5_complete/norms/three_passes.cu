// LayerNorm as its formula reads: a pass over the row for the mean, one for the variance, and one
// to normalise. It takes any width.
//
// A warp owns a row, and lane l the columns l, l + 32, l + 64 and so on. The input is read three
// times.
#include "rows.cuh"

using namespace ladder;

template <typename T>
__global__ void three_passes_kernel(Rows<T> rows) {
  // BEGIN SOLUTION layer_norm_three_passes: Give each row to a warp. Sum the row for its mean, then
  //   its squared distances from the mean for its variance, joining the lanes with warp_sum().
  //   Read with load_input<1>(), and hand each normalised value to store_output(), with its
  //   column's load_affine<1>().
  const int64_t row = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
  if (row >= rows.count) return;  // a whole warp leaves, so no shuffle misses a lane
  const float origin = origin_of(rows, row);
  const auto value_at = [&](int column) { return load_input<1>(rows, row, column)[0] - origin; };

  float sum = 0.0f;
  for (int column = threadIdx.x; column < rows.width; column += kWarpSize) sum += value_at(column);
  const float mean = warp_sum(sum) / rows.width;

  float squares = 0.0f;
  for (int column = threadIdx.x; column < rows.width; column += kWarpSize) {
    const float centred = value_at(column) - mean;
    squares += centred * centred;
  }
  const float scale = rsqrtf(warp_sum(squares) / rows.width + rows.eps);

  for (int column = threadIdx.x; column < rows.width; column += kWarpSize) {
    const Pack<float, 1> normalised{(value_at(column) - mean) * scale};
    store_output(rows, row, column, normalised, load_affine<1>(rows, column));
  }
  // END SOLUTION
}

template <typename T>
void three_passes(Rows<T> rows, cudaStream_t stream) {
  // BEGIN SOLUTION layer_norm_three_passes: Launch a warp for each row, on `stream`. Serve up to
  //   2^25 rows of any width, with over 2^32 values in all.
  constexpr int kRowsPerBlock = 4;
  const unsigned blocks = ceil_div(rows.count, kRowsPerBlock);
  three_passes_kernel<T><<<blocks, dim3(kWarpSize, kRowsPerBlock), 0, stream>>>(rows);
  // END SOLUTION
}

LADDER_BIND_FLOATS(three_passes)
