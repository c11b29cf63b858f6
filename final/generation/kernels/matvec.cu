// y = activation(weight x + bias) + residual, for one token of each sequence.
//
// A warp owns one row of the weights. Its lanes take turns along the row, 16 bytes each, and keep
// several such loads in flight. Every weight is read once for each sequence, and used once.
#include "step.cuh"

using namespace ladder;

constexpr int kWarps = 4;

template <typename T>
struct Matvec {
  const T* x;         // [batch, K]
  const T* weight;    // [N, K]; K is a multiple of 8
  const T* bias;      // [N], or null
  const T* residual;  // [batch, N], or null
  T* y;               // [batch, N]
  int batch, N, K;
  Activation activation;

  using Fields = Types<const T*, const T*, const T*, const T*, T*, int, int, int, Activation>;

  // One thread calls this with each finished sum.
  __device__ void store(int sequence, int row, float sum) const {
    const int64_t at = int64_t(sequence) * N + row;
    const Pack<float, 1> biased{{bias ? sum + to_float(bias[row]) : sum}};
    const float value = activate<T>(biased, activation)[0];
    y[at] = from_float<T>(residual ? value + to_float(residual[at]) : value);
  }
};

template <typename T>
__global__ void __launch_bounds__(kWarps* kWarpSize) matvec_kernel(Matvec<T> problem) {
  // BEGIN SOLUTION decode_matvec: Give each warp a row. Start several stream_octet() loads of the
  //   weights before you use the first, add up their dot()s, and hand the row's total to
  //   problem.store().
  constexpr int kInFlight = 4, kStep = kWarpSize * kOctet;
  const int lane = threadIdx.x % kWarpSize, K = problem.K;
  const int sequence = blockIdx.y, row = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  if (row >= problem.N) return;
  const T* weights = problem.weight + int64_t(row) * K;
  const T* x = problem.x + int64_t(sequence) * K;

  float sum = 0.0f;
  for (int first = lane * kOctet; first < K; first += kInFlight * kStep) {
    Octet<T> held[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kStep < K) held[i] = stream_octet(weights + first + i * kStep);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kStep >= K) break;
      sum += dot(held[i], load_octet(x + first + i * kStep));
    }
  }
  sum = warp_sum(sum);
  if (lane == 0) problem.store(sequence, row, sum);
  // END SOLUTION
}

template <typename T>
void matvec(Matvec<T> problem, cudaStream_t stream) {
  // BEGIN SOLUTION decode_matvec: Launch it, for up to 65,535 sequences and over 2^32 weights.
  const dim3 grid(ceil_div(problem.N, kWarps), problem.batch);
  matvec_kernel<<<grid, kWarps * kWarpSize, 0, stream>>>(problem);
  // END SOLUTION
}

LADDER_BIND_FLOATS(matvec)
