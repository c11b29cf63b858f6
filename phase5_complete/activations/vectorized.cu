// An activation with 16 bytes a load: one read and one write, at the speed of a copy.
//
// A thread owns one pack (4 floats or 8 halves), and neighbouring threads own neighbouring
// packs. The few elements after the last whole pack go one to a thread.
#include <ladder/bind.cuh>

#include "activate.cuh"

using namespace ladder;

template <typename T>
__global__ void vectorized_kernel(const T* x, T* y, int64_t count, Activation activation,
                                  float beta) {
  // BEGIN SOLUTION activation_vectorized: Move whole packs with load_pack() and store_pack(), and
  //   pass each through widen(), activate<T>() and narrow<T>(). Then deal with the elements that
  //   are left when `count` is no multiple of kPackSize<T>.
  constexpr int N = kPackSize<T>;
  const int64_t packs = count / N;
  const int64_t thread = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (thread < packs) {
    const Pack<float, N> values = widen(load_pack(x + thread * N));
    store_pack(y + thread * N, narrow<T>(activate<T>(values, activation, beta)));
  }
  if (const int64_t leftover = packs * N + thread; leftover < count) {
    const Pack<float, 1> value = widen(load_pack<T, 1>(x + leftover));
    store_pack(y + leftover, narrow<T>(activate<T>(value, activation, beta)));
  }
  // END SOLUTION
}

template <typename T>
void vectorized(const T* x,  // [count], 16-byte aligned
                T* y,        // [count], 16-byte aligned
                int64_t count, Activation activation, float beta, cudaStream_t stream) {
  // BEGIN SOLUTION activation_vectorized: Launch enough blocks, even for less than one pack. Serve
  //   up to 4 billion elements, which is more than an int can count.
  constexpr int kThreads = 256;
  const unsigned blocks = ceil_div(count, kThreads * kPackSize<T>);
  vectorized_kernel<T><<<blocks, kThreads, 0, stream>>>(x, y, count, activation, beta);
  // END SOLUTION
}

LADDER_BIND_FLOATS(vectorized)
