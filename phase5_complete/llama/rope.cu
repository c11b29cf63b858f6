// Rotary positions: turns each pair (i, i + D/2) of every head by position * frequencies[i].
//
// A thread owns N neighbouring pairs of one token, in kHeadsPerThread heads. All heads turn by the
// same angles, so it pays for its sines and cosines once. One read and one write of x.
#include <ladder/bind.cuh>

#include "../activations/activate.cuh"

using namespace ladder;

constexpr int kThreads = 128;
constexpr int kHeadsPerThread = 8;

template <typename T>
struct Rotation {
  View<const T> x;                // [B, H, tokens, D]
  View<const int64_t> positions;  // [B, tokens]
  const float* frequencies;       // [D / 2]
  View<T> y;                      // [B, H, tokens, D]

  using Fields = Types<View<const T>, View<const int64_t>, const float*, View<T>>;
};

template <typename T, int N>
__global__ void __launch_bounds__(kThreads, 6) rope_kernel(Rotation<T> rotation) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const auto& [x, positions, frequencies, y] = rotation;
  // BEGIN SOLUTION rope: Find this thread's token and pairs, take sincosf() of their FP32 angles,
  //   and turn them in each of its heads. N neighbouring values of x or y move as one pack.
  const int heads = x.size[1], half_dim = x.size[3] / 2, packs = half_dim / N;
  const int64_t thread = int64_t(blockIdx.x) * kThreads + threadIdx.x, token = thread / packs;
  const int64_t b = token / x.size[2], n = token % x.size[2];
  const int pair = thread % packs * N;
  if (b >= x.size[0]) return;

  const float position = *positions.at(b, n);
  float sines[N], cosines[N];
#pragma unroll
  for (int i = 0; i < N; ++i) sincosf(position * frequencies[pair + i], &sines[i], &cosines[i]);

  const int first_head = blockIdx.y * kHeadsPerThread;
#pragma unroll 4
  for (int h = first_head; h < min(heads, first_head + kHeadsPerThread); ++h) {
    const auto first = widen(load_pack<T, N>(x.at(b, h, n, pair)));
    const auto second = widen(load_pack<T, N>(x.at(b, h, n, pair + half_dim)));
    Pack<float, N> low, high;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      low[i] = first[i] * cosines[i] - second[i] * sines[i];
      high[i] = second[i] * cosines[i] + first[i] * sines[i];
    }
    store_pack(y.at(b, h, n, pair), narrow<T>(low));
    store_pack(y.at(b, h, n, pair + half_dim), narrow<T>(high));
  }
  // END SOLUTION
}

template <typename T, int N>
void launch_with_packs_of(Rotation<T> rotation, cudaStream_t stream) {
  const int64_t* size = rotation.x.size;
  // BEGIN SOLUTION rope: Launch with launch_overlapped(). Serve up to 2^24 tokens of up to 1,024
  //   heads, with over 2^32 values in all.
  const int64_t threads = size[0] * size[2] * (size[3] / 2 / N);
  const dim3 grid(ceil_div(threads, kThreads), ceil_div(size[1], kHeadsPerThread));
  launch_overlapped(rope_kernel<T, N>, grid, kThreads, 0, stream, rotation);
  // END SOLUTION
}

template <typename T>
void rope(Rotation<T> rotation, cudaStream_t stream) {
  constexpr int N = kPackSize<T>;
  const View<const T>& x = rotation.x;
  const bool has_packs = reinterpret_cast<uintptr_t>(x.data) % 16 == 0 && x.stride[3] == 1 &&
                         (x.size[3] / 2 | x.stride[0] | x.stride[1] | x.stride[2]) % N == 0;
  if (has_packs) {
    launch_with_packs_of<T, N>(rotation, stream);
  } else {
    launch_with_packs_of<T, 1>(rotation, stream);
  }
}

LADDER_BIND_FLOATS(rope)
