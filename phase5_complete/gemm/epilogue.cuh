// What every rung of `linear` does to a sum before it stores it:
//
//   out[m, n] = activation(sum + bias[n]) + residual[m, n]
//
// The parts are chosen at run time. All threads take the same branch, so that costs next to
// nothing, and one kernel serves every combination.
#pragma once

#include <ladder/bind.cuh>

#include "../activations/activate.cuh"

namespace ladder {

// Adds kCount neighbouring values, read with one instruction.
template <typename T, int kCount>
__device__ __forceinline__ void add_from(float (&sums)[kCount], const T* from) {
  const auto terms = load_pack<T, kCount>(from);
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] += to_float(terms[i]);
}

template <typename T, int kCount>
__device__ __forceinline__ void store_rounded(T* to, const float (&values)[kCount]) {
  Pack<T, kCount> rounded;
#pragma unroll
  for (int i = 0; i < kCount; ++i) rounded[i] = from_float<T>(values[i]);
  store_pack(to, rounded);
}

template <typename T>
struct Epilogue {
  const T* bias;      // [N], or null
  const T* residual;  // [M, N], or null
  Activation activation;
  using Fields = Types<const T*, const T*, Activation>;

  // The branch stands outside the loops, so that the values' instructions interleave.
  template <int kCount>
  __device__ __forceinline__ void activate(float (&values)[kCount]) const {
    if (activation == Activation::kGeluTanh) {
#pragma unroll
      for (float& value : values) value = gelu_tanh<T>(value);
    } else if (activation == Activation::kGeluErf) {
#pragma unroll
      for (float& value : values) value = sizeof(T) == 2 ? gelu_erf_16_bit(value) : gelu_erf(value);
    } else if (activation == Activation::kSwish) {
#pragma unroll
      for (float& value : values) value = swish(value);
    }
  }

  // Finishes kCount neighbouring sums from (row, column) and stores them in `out` [M, N] at once.
  // N and `column` must be multiples of kCount.
  template <int kCount>
  __device__ __forceinline__ void store(T* out, float (&sums)[kCount], int64_t row, int column,
                                        int N) const {
    if (bias) add_from(sums, bias + column);
    activate(sums);
    if (residual) add_from(sums, residual + row * N + column);
    store_rounded(out + row * N + column, sums);
  }
};

}  // namespace ladder
