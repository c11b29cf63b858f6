// A table's gradient: each row gets the sum of the gradients of the tokens that looked it up.
//
// Scattering with atomics would need FP32 zeros first, and its bits would change from run to run.
// Here the ids arrive sorted, so a row's tokens are neighbours. A warp owns 32 packs of one row,
// finds those tokens by bisection, and gathers. Each gradient is read once, each row written once.
#include <ladder/bind.cuh>

#include "../activations/activate.cuh"

using namespace ladder;

constexpr int kWarps = 4;

template <typename T>
struct Gradients {
  const T* d_out;             // [count, width]
  const int64_t* sorted_ids;  // [count], rising; some may be no row of the table
  const int64_t* tokens;      // [count]: where each of those stood
  T* d_table;                 // [rows, width]
  int64_t count, rows;
  int width;
  using Fields = Types<const T*, const int64_t*, const int64_t*, T*, int64_t, int64_t, int>;
};

// N values move as one pack, and the width is a multiple of N.
template <typename T, int N>
__global__ void __launch_bounds__(kWarps* kWarpSize) embedding_backward_kernel(Gradients<T> g) {
  const int64_t row = int64_t(blockIdx.x) * kWarps + threadIdx.y;
  const int column = (blockIdx.y * kWarpSize + threadIdx.x) * N;
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION embedding_backward: Sum in FP32, in the order of the sorted ids. A row that no
  //   token used gets zeros. Both matrices may pass 2^32 elements.
  if (row >= g.rows || column >= g.width) return;
  const auto first_from = [&](int64_t id) {
    int64_t low = 0, high = g.count;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      g.sorted_ids[middle] < id ? low = middle + 1 : high = middle;
    }
    return low;
  };
  const int64_t first = first_from(row);
  const int64_t end = first < g.count && g.sorted_ids[first] == row ? first_from(row + 1) : first;

  Pack<float, N> sums{};
#pragma unroll 8
  for (int64_t i = first; i < end; ++i) {
    const Pack<T, N> added = load_pack<T, N>(g.d_out + g.tokens[i] * g.width + column);
    for (int j = 0; j < N; ++j) sums[j] += to_float(added[j]);
  }
  store_pack(g.d_table + row * g.width + column, narrow<T>(sums));
  // END SOLUTION
}

template <typename T>
void embedding_backward(Gradients<T> g, cudaStream_t stream) {
  const int each = g.width % kPackSize<T> == 0 ? kPackSize<T> : 1;
  const auto kernel =
      each > 1 ? embedding_backward_kernel<T, kPackSize<T>> : embedding_backward_kernel<T, 1>;
  const dim3 grid(ceil_div(g.rows, kWarps), ceil_div(g.width, kWarpSize * each));
  launch_overlapped(kernel, grid, dim3(kWarpSize, kWarps), 0, stream, g);
}

LADDER_BIND_FLOATS(embedding_backward)
