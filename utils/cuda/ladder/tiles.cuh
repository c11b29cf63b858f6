// Tiles of 16-bit values in shared memory, laid out so that tensor-core loads never conflict.
#pragma once

#include <ladder/numeric.cuh>

namespace ladder {

// ldmatrix reads the same 16-byte chunk of eight consecutive rows, which would all fall into the
// same four banks. XOR with the row's number sends each to another four. TMA's 128-byte swizzle is
// this same permutation.
__device__ __forceinline__ unsigned swizzled_chunk(unsigned row, unsigned chunk) {
  return chunk ^ (row % 8);
}

// A kRows x kColumns tile, stored as swizzled panels of 64 columns.
template <typename T, int kRows, int kColumns>
struct alignas(1024) SwizzledTile {
  static_assert(sizeof(T) == 2 && kRows % 8 == 0 && kColumns % 64 == 0);
  static constexpr int kPanels = kColumns / 64;
  static constexpr int kPanelBytes = kRows * 128;

  T panels[kPanels][kRows][64];

  // The eight values from (row, column), where column is a multiple of 8.
  __device__ __forceinline__ T* chunk(unsigned row, unsigned column) {
    return &panels[column / 64][row][8 * swizzled_chunk(row, column % 64 / 8)];
  }
};

// Rounds columns 16 i to 16 i + 15 of an accumulator to T. The result is laid out as the A operand
// of a next product, and as stmatrix's source.
template <typename T, int kChunks>
__device__ __forceinline__ void round_fragment(uint32_t (&to)[4], const float (&from)[kChunks][4],
                                               int i) {
  to[0] = pack_pair<T>(from[2 * i][0], from[2 * i][1]);
  to[1] = pack_pair<T>(from[2 * i][2], from[2 * i][3]);
  to[2] = pack_pair<T>(from[2 * i + 1][0], from[2 * i + 1][1]);
  to[3] = pack_pair<T>(from[2 * i + 1][2], from[2 * i + 1][3]);
}

}  // namespace ladder
