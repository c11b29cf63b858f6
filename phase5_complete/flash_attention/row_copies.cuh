// Copies between rows of q, k, v or out and padded tiles in shared memory, 16 bytes at a time.
#pragma once

#include "problem.cuh"

namespace ladder {

// The rows of one head, from some row and column on.
template <typename T>
struct Rows {
  T* first;
  int64_t stride;
  int rows, columns;  // how many exist

  __device__ Rows(const View<T>& view, int batch, int head, int row, int column = 0)
      : first(view.at(batch, head, row, column)),
        stride(view.stride[2]),
        rows(view.size[2] - row),
        columns(view.size[3] - column) {}

  __device__ bool has(int row, int column) const { return row < rows && column < columns; }
  __device__ T* at(int row, int column) const { return first + row * stride + column; }

  // Stores a pack, or the bits of one, if its place exists.
  template <typename Value>
  __device__ void store(int row, int column, Value value) const {
    using Values = Pack<T, sizeof(Value) / sizeof(T)>;
    if (has(row, column)) store_pack_to_global(at(row, column), bit_cast<Values>(value));
  }
};

// The whole block fills the first kColumns of `tile`, with zeros where `from` has ended.
template <int kThreads, int kColumns, typename To, typename From, int kRows, int kStride>
__device__ __forceinline__ void load_rows(To (&tile)[kRows][kStride],
                                          const Rows<const From>& from) {
  constexpr int kWidth = kPackSize<To>, kPacksPerRow = kColumns / kWidth;
  static_assert(kRows * kPacksPerRow % kThreads == 0);
#pragma unroll
  for (int pass = 0; pass < kRows * kPacksPerRow / kThreads; ++pass) {
    const unsigned index = pass * kThreads + threadIdx.x;
    const int row = index / kPacksPerRow, column = index % kPacksPerRow * kWidth;
    using Word = Bits<sizeof(From) * kWidth>;
    Word word{};
    if (from.has(row, column)) word = __ldg(reinterpret_cast<const Word*>(from.at(row, column)));
    if constexpr (std::is_same_v<To, From>) {
      *reinterpret_cast<Word*>(&tile[row][column]) = word;
    } else {
      const auto pack = bit_cast<Pack<From, kWidth>>(word);
      Pack<To, kWidth> wide;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) wide[i] = to_float(pack[i]);
      store_pack(&tile[row][column], wide);
    }
  }
}

}  // namespace ladder
