// Moves a tile from global to shared memory in two halves, with work in between: fetch() starts
// 16-byte loads into registers, and put() is the first to need them. A T4 has no cp.async, and
// this is its way to hide the latency.
#pragma once

#include <ladder/numeric.cuh>

namespace ladder {

// 16 spare bytes a row keep the tensor cores' loads of eight rows in different banks.
template <typename T, int kRows, int kColumns>
struct alignas(32) PaddedTile {
  static constexpr int kStride = kColumns + kPackSize<T>;
  T values[kRows][kStride];
};

template <typename T, int kRows, int kColumns, int kThreads>
class TileCopy {
 public:
  // The tile at (row, column) of a [rows, columns] matrix, with zeros beyond its edges.
  __device__ __forceinline__ void fetch(const T* matrix, int rows, int columns, int row,
                                        int column) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const int r = row + row_of(i), c = column + column_of(i);
      packs_[i] = r < rows && c < columns
                      ? *reinterpret_cast<const uint4*>(matrix + int64_t(r) * columns + c)
                      : make_uint4(0, 0, 0, 0);
    }
  }

  __device__ __forceinline__ void put(PaddedTile<T, kRows, kColumns>& tile) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      *reinterpret_cast<uint4*>(&tile.values[row_of(i)][column_of(i)]) = packs_[i];
    }
  }

 private:
  static constexpr int kPacksPerRow = kColumns / kPackSize<T>;
  static constexpr int kPacks = kRows * kPacksPerRow / kThreads;
  static_assert(kRows * kPacksPerRow % kThreads == 0);

  static __device__ int row_of(int i) { return (i * kThreads + threadIdx.x) / kPacksPerRow; }
  static __device__ int column_of(int i) {
    return (i * kThreads + threadIdx.x) % kPacksPerRow * kPackSize<T>;
  }

  uint4 packs_[kPacks];
};

}  // namespace ladder
