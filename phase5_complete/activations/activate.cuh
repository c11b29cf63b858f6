// Applies an activation, chosen at run time, to a pack of FP32 values.
#pragma once

#include <ladder/activations.cuh>

namespace ladder {

// The numbers are `Activation` in operators.py.
enum class Activation { kNone, kGeluErf, kGeluTanh, kSwish };

// The exact GELU, x Phi(x), to the precision of a 16-bit type. erff() spends some 25 instructions
// on digits that the store would round away. The logarithm of the tail Phi(-|x|) is nearly a
// parabola, so a short polynomial and one exp2 give the tail itself, to 2e-4 of its value for
// |x| < 4.2. Beyond that the polynomial keeps falling, and the tail vanishes as it should.
__device__ __forceinline__ float gelu_erf_16_bit(float x) {
  const float a = fabsf(x);
  float log2_tail = -0.00027122223f;
  log2_tail = log2_tail * a + 0.0053425115f;
  log2_tail = log2_tail * a - 0.046646487f;
  log2_tail = log2_tail * a - 0.46603146f;
  log2_tail = log2_tail * a - 1.1486664f;
  const float tail = fast_exp2(log2_tail * a - 1.0f);
  return x * (x > 0.0f ? 1.0f - tail : tail);
}

template <int N, typename Function>
__device__ __forceinline__ Pack<float, N> apply(Pack<float, N> x, Function function) {
#pragma unroll
  for (int i = 0; i < N; ++i) x[i] = function(x[i]);
  return x;
}

// `T` is the type that the result will be stored in. All threads take the same case, so the
// switch costs one jump a pack and no divergence.
template <typename T, int N>
__device__ __forceinline__ Pack<float, N> activate(Pack<float, N> x, Activation activation,
                                                   float beta = 1.0f) {
  switch (activation) {
    case Activation::kGeluErf:
      return apply(x, [](float v) { return sizeof(T) == 2 ? gelu_erf_16_bit(v) : gelu_erf(v); });
    case Activation::kGeluTanh:
      return apply(x, [](float v) { return gelu_tanh<float>(v); });
    case Activation::kSwish:
      return apply(x, [beta](float v) { return swish(v, beta); });
    default:
      return x;
  }
}

template <typename T, int N>
__device__ __forceinline__ Pack<float, N> widen(Pack<T, N> pack) {
  Pack<float, N> wide;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if constexpr (std::is_same_v<T, bfloat16> && N % 2 == 0) {
      // A float's top half. That is one instruction a value, where to_float() often takes two.
      const uint32_t pair = bit_cast<Pack<uint32_t, N / 2>>(pack)[i / 2];
      wide[i] = bit_cast<float>(i % 2 ? pair & 0xffff0000 : pair << 16);
    } else {
      wide[i] = to_float(pack[i]);
    }
  }
  return wide;
}

template <typename T, int N>
__device__ __forceinline__ Pack<T, N> narrow(Pack<float, N> wide) {
  Pack<T, N> pack;
#pragma unroll
  for (int i = 0; i < N; ++i) pack[i] = from_float<T>(wide[i]);
  return pack;
}

}  // namespace ladder
