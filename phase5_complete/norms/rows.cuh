// What every LayerNorm kernel is given, and the two ends that they share: reading a piece of the
// input, and turning a normalised piece into output. The statistics between them are the lesson.
#pragma once

#include <ladder/bind.cuh>
#include <ladder/reduce.cuh>

#include "../activations/activate.cuh"

namespace ladder {

// N columns of the learned scale and shift.
template <typename T, int N>
struct Affine {
  Pack<T, N> weight, bias;
};

// y = activation(normalise(x + residual) * weight + bias), for each row.
template <typename T>
struct Rows {
  const T* x;         // [count, width]
  const T* residual;  // [count, width], or null
  const T* weight;    // [width]
  const T* bias;      // [width]
  T* y;               // [count, width]
  int64_t count;
  int width;
  float eps;
  Activation activation;

  using Fields = Types<const T*, const T*, const T*, const T*, T*, int64_t, int, float, Activation>;
};

template <int N, typename T>
__device__ __forceinline__ Pack<T, N> load_or_zeros(const T* from, int64_t at, bool present) {
  Bits<sizeof(T) * N> bits{};
  if (present) bits = *reinterpret_cast<const decltype(bits)*>(from + at);
  return bit_cast<Pack<T, N>>(bits);
}

// N values of x + residual in FP32, or zeros from beyond the end of the row. Here and below they
// move as one pack, so `column` and the width must both be multiples of N.
template <int N, typename T>
__device__ __forceinline__ Pack<float, N> load_input(const Rows<T>& rows, int64_t row, int column) {
  const int64_t at = row * rows.width + column;
  const bool inside = column < rows.width;
  Pack<float, N> sum = widen(load_or_zeros<N>(rows.x, at, inside));
  const Pack<float, N> added = widen(load_or_zeros<N>(rows.residual, at, inside && rows.residual));
#pragma unroll
  for (int i = 0; i < N; ++i) sum[i] += added[i];
  return sum;
}

template <int N, typename T>
__device__ __forceinline__ Affine<T, N> load_affine(const Rows<T>& rows, int column) {
  return {load_pack<T, N>(rows.weight + column), load_pack<T, N>(rows.bias + column)};
}

// Sends for the weights while the previous kernel still runs. Between two calls of a model they may
// have left L2. A prefetch reads no value, so it may come before wait_for_previous_kernel().
template <typename T>
__device__ __forceinline__ void prefetch_affine(const Rows<T>& rows) {
  constexpr int kLine = 128 / sizeof(T);
  const int column = threadIdx.x * kLine;
  if (blockIdx.x > 0 || column >= rows.width) return;
  prefetch_to_l2(rows.weight + column);
  prefetch_to_l2(rows.bias + column);
}

// Scales, shifts, activates and stores N values that have been normalised.
template <int N, typename T>
__device__ __forceinline__ void store_output(const Rows<T>& rows, int64_t row, int column,
                                             Pack<float, N> values, Affine<T, N> affine) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    values[i] = values[i] * to_float(affine.weight[i]) + to_float(affine.bias[i]);
  }
  store_pack(rows.y + row * rows.width + column, narrow<T>(activate<T>(values, rows.activation)));
}

// A number to subtract from the whole row before summing it, which LayerNorm's result ignores.
// FP32 values far from zero would lose digits in an FP32 sum. 16-bit values have none to lose.
template <typename T>
__device__ __forceinline__ float origin_of(const Rows<T>& rows, int64_t row) {
  return sizeof(T) == sizeof(float) ? load_input<1>(rows, row, 0)[0] : 0.0f;
}

}  // namespace ladder
