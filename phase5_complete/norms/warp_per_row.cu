// LayerNorm with the row in a warp's registers: one read and one write, 16 bytes at a time.
//
// Lane l owns the packs l, l + 32, l + 64 and so on. The width is a template argument, so the
// loops unroll, the arrays become registers, and no bound needs checking.
#include "rows.cuh"

using namespace ladder;

template <typename T, int kWidth>
__global__ void warp_per_row_kernel(Rows<T> rows) {
  allow_next_kernel();
  prefetch_affine(rows);
  wait_for_previous_kernel();
  // BEGIN SOLUTION layer_norm_warp: Load this lane's share of the row once, as packs of
  //   kPackSize<T> values, into a local array. Take the mean and the variance from that array,
  //   and store the normalised packs.
  constexpr int N = kPackSize<T>;
  constexpr int kPacks = kWidth / (kWarpSize * N);
  static_assert(kPacks * kWarpSize * N == kWidth);
  const int64_t row = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
  if (row >= rows.count) return;
  const auto column_of = [](int p) { return (p * kWarpSize + int(threadIdx.x)) * N; };

  // The weights are not needed until the end. Asking now hides their latency behind the row's, but
  // for a wide row it takes so many registers that fewer warps fit on a multiprocessor.
  constexpr bool kWeightsFirst = kPacks <= 3;
  const float origin = origin_of(rows, row);
  Pack<float, N> values[kPacks];
  Affine<T, N> affine[kPacks];
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    values[p] = load_input<N>(rows, row, column_of(p));
    if (kWeightsFirst) affine[p] = load_affine<N>(rows, column_of(p));
  }

  float sum = 0.0f;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    values[p] = apply(values[p], [&](float value) { return value - origin; });
    for (int i = 0; i < N; ++i) sum += values[p][i];
  }
  const float mean = warp_sum(sum) / kWidth;

  float squares = 0.0f;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    values[p] = apply(values[p], [&](float value) { return value - mean; });
    for (int i = 0; i < N; ++i) squares += values[p][i] * values[p][i];
  }
  const float scale = rsqrtf(warp_sum(squares) * (1.0f / kWidth) + rows.eps);

#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    values[p] = apply(values[p], [&](float centred) { return centred * scale; });
    if (!kWeightsFirst) affine[p] = load_affine<N>(rows, column_of(p));
    store_output(rows, row, column_of(p), values[p], affine[p]);
  }
  // END SOLUTION
}

template <typename T, int kWidth>
void launch_for_width(Rows<T> rows, cudaStream_t stream) {
  // BEGIN SOLUTION layer_norm_warp: Launch a warp for each row, with launch_overlapped(). Serve up
  //   to 2^25 rows, with over 2^32 values in all.
  constexpr int kRowsPerBlock = 4;
  const unsigned blocks = ceil_div(rows.count, kRowsPerBlock);
  launch_overlapped(warp_per_row_kernel<T, kWidth>, blocks, dim3(kWarpSize, kRowsPerBlock), 0,
                    stream, rows);
  // END SOLUTION
}

template <typename T>
void warp_per_row(Rows<T> rows, cudaStream_t stream) {
  switch (rows.width) {
    case 512:
      return launch_for_width<T, 512>(rows, stream);
    case 768:
      return launch_for_width<T, 768>(rows, stream);
    case 1024:
      return launch_for_width<T, 1024>(rows, stream);
    default:
      require(false, "the width must be 512, 768 or 1024");
  }
}

LADDER_BIND_FLOATS(warp_per_row)
