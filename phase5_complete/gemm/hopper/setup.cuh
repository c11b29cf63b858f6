// What the Hopper GEMMs need before their first product: tensor maps, the choice of a tile, shared
// memory, and weights in L2.
#pragma once

#include <algorithm>
#include <ladder/bind.cuh>
#include <ladder/hopper.cuh>

namespace ladder {

// The map of a contiguous [rows, columns] matrix.
inline CUtensorMap map_matrix(const void* data, int64_t rows, int64_t columns, int box_rows) {
  return make_tensor_map<2>(data, {columns, rows}, {1, columns}, box_rows);
}

// Turns numbers from Python into a type: calls launch(Shape{}) for the Shape whose kKey is `key`.
template <typename... Shape, int kLength, typename Launch>
void with_shape(Types<Shape...>, const int (&key)[kLength], Launch launch) {
  const bool found =
      ((std::equal(key, key + kLength, Shape::kKey) && (launch(Shape{}), true)) || ...);
  require(found, "no kernel was built for this tile");
}

// The block's dynamic shared memory. The shuffle keeps its address in a register: otherwise the
// compiler derives it anew in every step, from a special register that is slow to read.
template <typename Memory>
__device__ __forceinline__ Memory& dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char bytes[];
  const uint32_t address = __shfl_sync(kFullWarp, shared_address(bytes), 0);
  return *static_cast<Memory*>(__cvta_shared_to_generic(address));
}

// Weights that the grid pulls into L2 while it waits for the previous kernel. That is safe even if
// that kernel writes them, since every write goes through L2 too.
struct WarmUp {
  static constexpr int kLineBytes = 128, kMostBytes = 16 << 20;
  const char* data = nullptr;
  int lines = 0;

  static WarmUp of(const void* data, int64_t bytes) {
    return {static_cast<const char*>(data), bytes <= kMostBytes ? int(bytes / kLineBytes) : 0};
  }

  // The first `threads` threads of each block call this.
  __device__ __forceinline__ void run(int threads) const {
    const int block = blockIdx.y * gridDim.x + blockIdx.x, blocks = gridDim.y * gridDim.x;
#pragma unroll 1
    for (int i = block * threads + threadIdx.x; i < lines; i += blocks * threads) {
      prefetch_to_l2(data + i * kLineBytes);
    }
  }
};

}  // namespace ladder
