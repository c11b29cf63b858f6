// One operand of a Hopper product: kRows rows of x or of the weights, kStepK values of K at a time.
//
// kReaders blocks of a cluster need the same rows, and each copies its part of them for all. The
// backward pass sums over a matrix's first dimension: such an operand is stored [K, rows], and
// wgmma transposes it as it reads.
//
// TMA takes longer over a row of zeros past the matrix's end than over a real one. So those rows
// are not copied. They keep what they held, which reaches only outputs that do not exist.
#pragma once

#include "../hopper/ring.cuh"

namespace ladder {

template <typename T, int kRows, int kReaders, Major kMajor>
struct Operand {
  static constexpr bool kIsTransposed = kMajor != Major::kK;
  using Tile = SwizzledTile<T, kIsTransposed ? kStepK : kRows, kIsTransposed ? kRows : kStepK>;
  static constexpr int kPartRows = (kIsTransposed ? kStepK : kRows) / kReaders;
  static_assert(kPartRows % 8 == 0, "a part is made of whole swizzle patterns");

  CUtensorMap map, last_map;  // whose boxes are a part, and what the last part has of the matrix
  int rows;

  static Operand of(const T* data, int rows, int K) {
    const CUtensorMap map =
        kIsTransposed ? map_matrix(data, K, rows, kPartRows) : map_matrix(data, rows, K, kPartRows);
    const int rest = kIsTransposed ? 0 : rows % kPartRows;
    return {map, rest ? map_matrix(data, rows, K, rest) : map, rows};
  }

  // What one block copies of a tile in each step.
  struct Part {
    const CUtensorMap* map;  // null if it is past the end
    int row, index;
    uint16_t readers;  // a bit for the rank of each block that gets the copy
    int tile_bytes;    // of all the parts

    __device__ __forceinline__ void load(Tile& tile, MBarrier& full, int k) const {
      if (kReaders > 1 && !map) return;
#pragma unroll
      for (int panel = 0; panel < Tile::kPanels; ++panel) {
        T* to = tile.panels[panel][index * kPartRows];
        const int inner = kIsTransposed ? row + panel * kPanelColumns : k;
        const int outer = (kIsTransposed ? k : row) + index * kPartRows;
        if constexpr (kReaders > 1) {
          tma_load_multicast(to, *map, full, readers, inner, outer);
        } else {
          tma_load(to, *map, full, inner, outer);
        }
      }
    }
  };

  __device__ __forceinline__ Part part(int row, int index, uint16_t readers) const {
    if constexpr (kIsTransposed) return {&map, row, index, readers, sizeof(Tile)};
    row = min(row, (rows - 1) / kRows * kRows);  // a cluster's spare blocks repeat the last tile
    const int left = rows - row - index * kPartRows;
    const CUtensorMap* own = left >= kPartRows           ? &map
                             : kReaders == 1 || left > 0 ? &last_map
                                                         : nullptr;
    return {own, row, index, readers, min(rows - row, kRows) * kPanelRowBytes};
  }

  __device__ void prefetch_maps() const {
    prefetch_tensor_map(map);
    if (!kIsTransposed && rows % kPartRows) prefetch_tensor_map(last_map);
  }

  // For wgmma: the rows from `row` on, a multiple of 64, in the step's i-th 16 values of K.
  __device__ __forceinline__ static uint64_t describe(Tile& tile, int row, int i) {
    const uint64_t first = describe_panel(&tile.panels[0][0][0] + row * kStepK, Tile::kPanelBytes);
    return advance_panel(first, i * kWgmmaK * (kIsTransposed ? kPanelRowBytes : sizeof(T)));
  }
};

}  // namespace ladder
