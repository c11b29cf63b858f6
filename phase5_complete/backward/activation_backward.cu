// The gradient of an activation, and of a gate: out = activation(x) * other.
//
// A thread owns one pack. The slope is computed anew from x, which costs less than storing it.
// Three values cross memory for each of x's, or five with a gate.
#include <ladder/bind.cuh>

#include "../activations/slopes.cuh"

using namespace ladder;

constexpr int kThreads = 256;

template <typename T>
struct Gradients {
  const T *d_out, *x, *other;  // [count] each; without a gate, `other` is null and counts as 1
  T *dx, *d_other;
  int64_t count;
  Activation activation;
  float beta;  // Swish's
  using Fields = Types<const T*, const T*, const T*, T*, T*, int64_t, Activation, float>;
};

// N values move as one pack, and the count is a multiple of N.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) activation_backward_kernel(Gradients<T> g) {
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION activation_backward: The chain rule, with times_slope<T>() and activate<T>().
  //   There may be over 2^32 values.
  const int64_t first = (int64_t(blockIdx.x) * kThreads + threadIdx.x) * N;
  if (first >= g.count) return;
  const auto x = widen(load_pack<T, N>(g.x + first));
  auto gradient = widen(load_pack<T, N>(g.d_out + first));
  if (g.other) {
    const auto other = widen(load_pack<T, N>(g.other + first));
    auto d_other = activate<T>(x, g.activation, g.beta);
    for (int i = 0; i < N; ++i) d_other[i] *= gradient[i], gradient[i] *= other[i];
    store_pack(g.d_other + first, narrow<T>(d_other));
  }
  store_pack(g.dx + first, narrow<T>(times_slope<T>(gradient, x, g.activation, g.beta)));
  // END SOLUTION
}

template <typename T>
void activation_backward(Gradients<T> g, cudaStream_t stream) {
  const bool has_packs = g.count % kPackSize<T> == 0;
  const auto kernel =
      has_packs ? activation_backward_kernel<T, kPackSize<T>> : activation_backward_kernel<T, 1>;
  launch_overlapped(kernel, ceil_div(g.count, kThreads * (has_packs ? kPackSize<T> : 1)), kThreads,
                    0, stream, g);
}

LADDER_BIND_FLOATS(activation_backward)
