// Who owns what in fused_tuned.cu, and how its tiles get into shared memory.
//
// A warp is a grid of 4 x 8 lanes. The 8 lanes of one grid row share their queries, and split the
// keys of a tile among them, and later the columns of the output. A lane's rows and columns come
// in runs of four, so that one 16-byte load brings a run.
#pragma once

#include <ladder/attention.cuh>

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * ladder::kWarpSize;
constexpr int kBlocksAtOnce = 2;  // on a multiprocessor, which leaves a thread its 255 registers
constexpr int kLanesDown = 4, kLanesAcross = 8;
constexpr int kRun = 4;

using Run = ladder::Pack<float, kRun>;

// Shared memory serves a warp's 16-byte load in half the time if lanes that want the same address
// are neighbours, or next but one. So bits 0 and 4 of the lane give its place down the grid, and
// bits 1 to 3 its place across.
__device__ __forceinline__ int lane_down() { return threadIdx.x % 2 + threadIdx.x / 16 % 2 * 2; }
__device__ __forceinline__ int lane_across() { return threadIdx.x / 2 % kLanesAcross; }

// Combines x over the 8 lanes that share their queries, and returns the result to each.
template <typename Combine>
__device__ __forceinline__ float across_lanes(float x, Combine combine) {
#pragma unroll
  for (int bit = 2; bit <= 8; bit *= 2) x = combine(x, __shfl_xor_sync(ladder::kFullWarp, x, bit));
  return x;
}

// Where the i-th of this thread's kRows queries lies in the block's tile.
template <int kRows>
__device__ __forceinline__ int row_in_tile(int i) {
  const int warp = threadIdx.x / ladder::kWarpSize;
  return warp * kLanesDown * kRows + (i / kRun * kLanesDown + lane_down()) * kRun + i % kRun;
}

// The same for its j-th key, or its j-th column of the output.
__device__ __forceinline__ int column_in_tile(int j) {
  return (j / kRun * kLanesAcross + lane_across()) * kRun + j % kRun;
}

// An operand in shared memory. Its first index is the one that the product sums over.
template <int kDepth, int kWidth>
struct alignas(16) Tile {
  float at[kDepth][kWidth + kRun];  // the padding spreads transposing stores over the banks

  __device__ __forceinline__ Run run(int step, int i) const {
    return ladder::load_pack(&at[step][i]);
  }
};

// kRows rows of a matrix on their way to shared memory, spread over the registers of the block.
// fetch() only starts the loads: a thread waits for them in store(), and can compute in between.
template <int kRows, int kColumns, bool kTranspose>
struct Transfer {
  static constexpr int kRuns = kRows * kColumns / kRun / kThreads;
  // When transposing, two lanes share a row: one 32-byte sector, and no bank conflict.
  static constexpr int kLanesPerRow = kTranspose ? 2 : kColumns / kRun;
  static_assert(kRuns * kThreads * kRun == kRows * kColumns);

  Run runs[kRuns];

  // Rows past the matrix's end become zeros.
  __device__ __forceinline__ void fetch(ladder::Input matrix, int head, int first_row) {
    const float* origin = &matrix(head, first_row, 0);
#pragma unroll
    for (int n = 0; n < kRuns; ++n) {
      const auto [row, column] = place(n);
      const bool exists = first_row + row < matrix.rows;
      runs[n] = exists ? ladder::load_pack(origin + row * kColumns + column) : Run{};
    }
  }

  template <int kDepth, int kWidth>
  __device__ __forceinline__ void store(Tile<kDepth, kWidth>& tile, float factor = 1.0f) const {
    static_assert(kDepth == (kTranspose ? kColumns : kRows) && kDepth * kWidth == kRows * kColumns);
#pragma unroll
    for (int n = 0; n < kRuns; ++n) {
      const auto [row, column] = place(n);
      Run run = runs[n];
      for (int i = 0; i < kRun; ++i) run[i] *= factor;
      if constexpr (kTranspose) {
        for (int i = 0; i < kRun; ++i) tile.at[column + i][row] = run[i];
      } else {
        ladder::store_pack(&tile.at[row][column], run);
      }
    }
  }

 private:
  struct Place {
    int row, column;
  };

  // Runs are numbered along a row's lanes, then down the rows, then across the rest of the columns.
  __device__ __forceinline__ static Place place_of_run(unsigned index) {
    const unsigned stripe = index / kLanesPerRow / kRows;
    return {int(index / kLanesPerRow % kRows),
            int((stripe * kLanesPerRow + index % kLanesPerRow) * kRun)};
  }

  // This thread's n-th run. Sizes are powers of two, so the places add, and the second is a
  // constant that costs no register.
  __device__ __forceinline__ static Place place(int n) {
    const Place first = place_of_run(threadIdx.x), offset = place_of_run(n * kThreads);
    return {first.row + offset.row, first.column + offset.column};
  }
};

// The sizes for one head size: a thread has kRows x kKeys scores and kRows x kColumns outputs.
template <int kHeadDim_, int kRows_, int kKeys_>
struct Shape {
  static constexpr int kHeadDim = kHeadDim_, kRows = kRows_, kKeys = kKeys_;
  static constexpr int kColumns = kHeadDim / kLanesAcross;
  static constexpr int kTileQueries = kWarps * kLanesDown * kRows;
  static constexpr int kTileKeys = kLanesAcross * kKeys;

  using QueryTransfer = Transfer<kTileQueries, kHeadDim, true>;
  using KeyTransfer = Transfer<kTileKeys, kHeadDim, true>;
  using ValueTransfer = Transfer<kTileKeys, kHeadDim, false>;

  struct Shared {
    Tile<kHeadDim, kTileQueries> q;
    Tile<kTileKeys, kTileQueries> weights;
    union {  // K and V take turns, which leaves room for another block on the multiprocessor
      Tile<kHeadDim, kTileKeys> k;
      Tile<kTileKeys, kHeadDim> v;
    };
  };
};

// As many queries as leave a thread 64 outputs at most, and 8 keys if the card has room for them.
template <int kHeadDim, int kRows = (kHeadDim <= 64 ? 8 : 4)>
using ShapeFor =
    Shape<kHeadDim, kRows,
          sizeof(typename Shape<kHeadDim, kRows, 8>::Shared) <= LADDER_SHARED_LIMIT ? 8 : 4>;
