// How a warp reads weights and hands them to the tensor cores.
//
// A row is a run of slices of 64 bytes (128 in plain FP32), and four neighbouring lanes, a quad,
// share one. A format says how a lane's part of a slice unpacks to kSteps octets: the first starts
// at column 8 * (lane % 4) of the slice, and each next one kQuadColumns further on.
#pragma once

#include "step.cuh"

namespace ladder {

constexpr int kQuadColumns = 4 * kOctet;

__device__ inline int quad() { return threadIdx.x % kWarpSize / 4; }
__device__ inline int quarter() { return threadIdx.x % 4; }

// Otherwise the CUDA cores multiply.
template <typename T>
constexpr bool kOnTensorCores =
    std::is_same_v<T, half> || (std::is_same_v<T, bfloat16> && LADDER_ARCH >= 80);

template <typename T>
struct Dense {
  using Slice = Octet<T>;
  static constexpr int kSteps = 1, kColumns = kQuadColumns;
  static constexpr int kMostSlices = sizeof(T) == 2 ? 4 : 2;  // that a lane holds of a row

  __host__ __device__ static constexpr int row_bytes(int K) { return K * sizeof(T); }

  // Zeros beyond the end of the row.
  __device__ static Slice load(const uint8_t* row, int slice, int K) {
    const int column = slice * kColumns + int(threadIdx.x % 4) * kOctet;
    Slice held{};
    for (int i = 0; i < sizeof(T) / 2 && column < K; ++i) {
      held.bits[i] = stream_16_bytes(row + column * int(sizeof(T)) + 16 * i);
    }
    return held;
  }

  __device__ static Octet<T> unpack(const Slice& slice, int) { return slice; }
};

// For every two quads r and n of a warp, adds the product of r's `low` octets with n's `x` octets
// to element (r, n) of the sums, and that of its `high` ones to (r + 8, n). A sum's terms may come
// in any order, so the registers go in as they were loaded. ptx.cuh says which lane holds which
// element. There are two sets of sums, so that one instruction need not wait for the other.
template <typename T>
__device__ __forceinline__ void multiply_quads(float (&sums)[2][4], Octet<T> low, Octet<T> high,
                                               Octet<T> x) {
  const uint4 a = low.bits[0], b = high.bits[0], v = x.bits[0];
#if LADDER_ARCH >= 80
  mma_16x8x16<T>(sums[0], {a.x, b.x, a.y, b.y}, v.x, v.y);
  mma_16x8x16<T>(sums[1], {a.z, b.z, a.w, b.w}, v.z, v.w);
#else
  mma_16x8x8(sums[0], a.x, b.x, v.x), mma_16x8x8(sums[1], a.y, b.y, v.y);
  mma_16x8x8(sums[0], a.z, b.z, v.z), mma_16x8x8(sums[1], a.w, b.w, v.w);
#endif
}

}  // namespace ladder
