// The activation functions, for epilogues that apply one on the way out of a larger kernel.
// `T` is the type that the result will be stored in: 16 bits allow the hardware's quick tanh.
#pragma once

#include <ladder/ptx.cuh>

namespace ladder {

// Far below zero the exponential overflows to inf and the result is 0, as it should be.
__device__ __forceinline__ float sigmoid(float x) {
  return fast_reciprocal(1.0f + fast_exp2(-kLog2E * x));
}

__device__ __forceinline__ float swish(float x, float beta = 1.0f) { return x * sigmoid(beta * x); }

__device__ __forceinline__ float gelu_erf(float x) {
  return 0.5f * x * (1.0f + erff(x * 0.70710678f));
}

template <typename T = float>
__device__ __forceinline__ float gelu_tanh(float x) {
  constexpr float kSqrt2OverPi = 0.79788456f;
  const float u = x * (kSqrt2OverPi + kSqrt2OverPi * 0.044715f * x * x);
  if constexpr (sizeof(T) == 2) {
    const float half_x = 0.5f * x;
    return half_x + half_x * fast_tanh(u);
  } else {
    return x * sigmoid(2.0f * u);  // (1 + tanh u) / 2 = sigmoid 2u
  }
}

}  // namespace ladder
