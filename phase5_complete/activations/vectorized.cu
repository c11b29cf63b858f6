// An activation with 16 bytes a load: one read and one write, at the speed of a copy.
//
// A thread owns whole packs (4 floats or 8 halves), and neighbouring threads own neighbouring
// packs. The few elements after the last whole pack go one to a thread.
#include <ladder/bind.cuh>

#include "activate.cuh"

using namespace ladder;

// BEGIN SOLUTION activation_vectorized: Name your block size, and the packs that a thread owns.
constexpr int kThreads = 256;
constexpr int kPacksPerThread = 2;
// END SOLUTION

template <typename T>
__global__ void vectorized_kernel(const T* x, T* y, int64_t count, Activation activation,
                                  float beta) {
  // BEGIN SOLUTION activation_vectorized: Move whole packs with load_pack() and store_pack(), and
  //   pass each through widen(), activate<T>() and narrow<T>(). Then deal with the elements that
  //   are left when `count` is no multiple of kPackSize<T>.
  constexpr int N = kPackSize<T>;
  const int64_t packs = count / N;
  const int64_t first = int64_t(blockIdx.x) * kThreads * kPacksPerThread + threadIdx.x;

  // Every load is on its way before the first value is needed.
  Pack<T> held[kPacksPerThread];
#pragma unroll
  for (int p = 0; p < kPacksPerThread; ++p) {
    const int64_t pack = first + p * kThreads;
    if (pack < packs) held[p] = load_pack(x + pack * N);
  }
#pragma unroll
  for (int p = 0; p < kPacksPerThread; ++p) {
    const int64_t pack = first + p * kThreads;
    if (pack >= packs) break;
    store_pack(y + pack * N, narrow<T>(activate<T>(widen(held[p]), activation, beta)));
  }

  if (const int64_t i = packs * N + first; i < count) {
    store_pack(y + i, narrow<T>(activate<T>(widen(load_pack<T, 1>(x + i)), activation, beta)));
  }
  // END SOLUTION
}

template <typename T>
void vectorized(const T* x,  // [count], 16-byte aligned
                T* y,        // [count], 16-byte aligned
                int64_t count, Activation activation, float beta, cudaStream_t stream) {
  // BEGIN SOLUTION activation_vectorized: Launch enough blocks, even for less than one pack.
  const unsigned blocks = ceil_div(count, kThreads * kPacksPerThread * kPackSize<T>);
  vectorized_kernel<T><<<blocks, kThreads, 0, stream>>>(x, y, count, activation, beta);
  // END SOLUTION
}

LADDER_BIND_FLOATS(vectorized)
