// RMSNorm, a block to a row of any width.
//
// Thread t owns the packs t, t + blockDim.x and so on. It keeps the first few in registers, which
// is all of them unless the row is very wide, and reads any others a second time. A pack is N
// values: 16 bytes where the width allows it, else a single value.
#include "../norms/rows.cuh"

using namespace ladder;

constexpr int kMaxThreads = 512;
constexpr int kKeptPacks = 4;

// y = (x + residual) / sqrt(mean((x + residual)^2) + eps) * weight, for each row.
template <typename T>
struct RmsRows {
  const T* x;         // [count, width]
  const T* residual;  // [count, width], or null
  const T* weight;    // [width], or null
  T* y;               // [count, width]
  int64_t count;
  int width;
  float eps;

  using Fields = Types<const T*, const T*, const T*, T*, int64_t, int, float>;
};

template <typename T, int N>
__global__ void __launch_bounds__(kMaxThreads) rms_norm_kernel(RmsRows<T> rows) {
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION rms_norm: Sum the squares of x + residual over the block in FP32, then scale
  //   and store. Read a row of up to 512 packs only once. rows.cuh has load_or_zeros(). A null
  //   weight stands for ones.
  __shared__ float warp_sums[kMaxThreads / kWarpSize];
  const int64_t start = int64_t(blockIdx.x) * rows.width;
  const int first = threadIdx.x * N, step = blockDim.x * N, rest = first + kKeptPacks * step;
  const auto load = [&](int column) {
    const bool inside = column < rows.width;
    auto sum = widen(load_or_zeros<N>(rows.x, start + column, inside));
    const auto added =
        widen(load_or_zeros<N>(rows.residual, start + column, inside && rows.residual));
    for (int i = 0; i < N; ++i) sum[i] += added[i];
    return sum;
  };

  Pack<float, N> kept[kKeptPacks];
#pragma unroll
  for (int p = 0; p < kKeptPacks; ++p) kept[p] = load(first + p * step);
  float squares = 0.0f;
  const auto add_squares = [&](Pack<float, N> values) {
    for (int i = 0; i < N; ++i) squares += values[i] * values[i];
  };
#pragma unroll
  for (int p = 0; p < kKeptPacks; ++p) add_squares(kept[p]);
  for (int column = rest; column < rows.width; column += step) add_squares(load(column));

  const int lane = threadIdx.x % kWarpSize;
  squares = warp_sum(squares);
  if (lane == 0) warp_sums[threadIdx.x / kWarpSize] = squares;
  __syncthreads();  // every warp's sum is in place
  squares = warp_sum(lane < blockDim.x / kWarpSize ? warp_sums[lane] : 0.0f);
  const float scale = rsqrtf(squares / rows.width + rows.eps);

  const auto store = [&](int column, Pack<float, N> values) {
    const auto weight = widen(load_or_zeros<N>(rows.weight, column, rows.weight));
    for (int i = 0; i < N; ++i) values[i] = values[i] * scale * (rows.weight ? weight[i] : 1.0f);
    store_pack(rows.y + start + column, narrow<T>(values));
  };
#pragma unroll
  for (int p = 0; p < kKeptPacks; ++p) {
    if (first + p * step < rows.width) store(first + p * step, kept[p]);
  }
  for (int column = rest; column < rows.width; column += step) store(column, load(column));
  // END SOLUTION
}

template <typename T, int N>
void launch_with_packs_of(RmsRows<T> rows, cudaStream_t stream) {
  // BEGIN SOLUTION rms_norm: Launch a block of whole warps for each row, with launch_overlapped().
  //   Serve up to 2^25 rows, with over 2^32 values in all.
  const int warps = ceil_div(rows.width, kKeptPacks * N * kWarpSize);
  launch_overlapped(rms_norm_kernel<T, N>, unsigned(rows.count),
                    min(warps * kWarpSize, kMaxThreads), 0, stream, rows);
  // END SOLUTION
}

template <typename T>
void rms_norm(RmsRows<T> rows, cudaStream_t stream) {
  require(rows.count <= INT32_MAX && rows.width <= 1 << 30, "too many rows, or too wide a row");
  if (rows.width % kPackSize<T> == 0) {
    launch_with_packs_of<T, kPackSize<T>>(rows, stream);
  } else {
    launch_with_packs_of<T, 1>(rows, stream);
  }
}

LADDER_BIND_FLOATS(rms_norm)
