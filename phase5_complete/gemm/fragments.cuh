// WMMA's 16 x 16 fragments, and the way from an accumulator to values at known places.
#pragma once

#include <mma.h>

#include <ladder/launch.cuh>
#include <ladder/numeric.cuh>

namespace ladder {

namespace wmma = nvcuda::wmma;

constexpr int kFragment = 16;

template <typename T>
using FragmentA =
    wmma::fragment<wmma::matrix_a, kFragment, kFragment, kFragment, T, wmma::row_major>;
// col_major for weights stored [N, K], row_major for [K, N].
template <typename T, typename Layout>
using FragmentB = wmma::fragment<wmma::matrix_b, kFragment, kFragment, kFragment, T, Layout>;
using Accumulator = wmma::fragment<wmma::accumulator, kFragment, kFragment, kFragment, float>;

// WMMA does not say which lane holds which element, so an epilogue that depends on the column
// takes a detour through shared memory. Each warp needs one of these.
struct alignas(32) Unpacker {
  static constexpr int kValues = kFragment * kFragment / kWarpSize;
  float scratch[kFragment * kFragment];

  // After unpack(), a lane holds the kValues elements from (row(), column()) of the fragment.
  static __device__ int row() { return threadIdx.x % kWarpSize / 2; }
  static __device__ int column() { return threadIdx.x % 2 * kValues; }

  __device__ __forceinline__ void unpack(float (&values)[kValues], const Accumulator& sums) {
    wmma::store_matrix_sync(scratch, sums, kFragment, wmma::mem_row_major);
    __syncwarp();  // Lanes read what other lanes stored.
#pragma unroll
    for (int i = 0; i < kValues; i += 4) {
      const auto four = load_pack(scratch + row() * kFragment + column() + i);
#pragma unroll
      for (int j = 0; j < 4; ++j) values[i + j] = four[j];
    }
    __syncwarp();  // The next fragment overwrites it.
  }
};

}  // namespace ladder
