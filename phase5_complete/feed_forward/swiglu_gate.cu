// out = swish(gate + b) * (up + c): all of SwiGLU that is left once cuBLAS has made gate and up.
//
// Two values read and one written for about ten FLOPs, so memory sets the pace. A thread owns one
// run of neighbouring values. Each `Tuning` adds one technique to those before it, so that the
// profile can say what each is worth.
#include <ladder/activations.cuh>
#include <ladder/bind.cuh>

using namespace ladder;

enum class Tuning { kScalar, kVectors, kFastExp, kReadOnly, kPrefetch };  // as TUNINGS in Python

// BEGIN SOLUTION swiglu_gate: Write the kernel, one value a thread with expf at first. Then, by
//   `tuning`, add in turn: 16-byte loads and stores (load_pack); the fast exponential (swish);
//   load_read_only; prefetch_to_l2 of what a later block will read.
constexpr int kThreads = 256;
constexpr int kPrefetchBlocksAhead = 1024;  // about as many as an H100 runs at once

template <typename T, Tuning kTuning>
constexpr int kRun = kTuning >= Tuning::kVectors ? kPackSize<T> : 1;

template <Tuning kTuning, typename T>
__device__ __forceinline__ Pack<T, kRun<T, kTuning>> load_run(const T* from) {
  if constexpr (kTuning >= Tuning::kReadOnly) {
    return bit_cast<Pack<T>>(load_read_only(reinterpret_cast<const uint4*>(from)));
  } else {
    return load_pack<T, kRun<T, kTuning>>(from);
  }
}

template <typename T, Tuning kTuning>
__global__ void gate_kernel(const T* gate, const T* up,  // [M, H]
                            const T* b, const T* c,      // [H], or null
                            T* out,                      // [M, H]
                            float beta, int64_t count, int H) {
  constexpr int kValues = kRun<T, kTuning>;
  using Run = Pack<T, kValues>;
  const int64_t index = (int64_t(blockIdx.x) * kThreads + threadIdx.x) * kValues;
  if (index >= count) return;

  const Run gates = load_run<kTuning>(gate + index), ups = load_run<kTuning>(up + index);
  const int column = index % H;
  const Run gate_bias = b ? load_run<kTuning>(b + column) : Run{};
  const Run up_bias = c ? load_run<kTuning>(c + column) : Run{};
  if constexpr (kTuning >= Tuning::kPrefetch) {
    const int64_t ahead = index + kPrefetchBlocksAhead * kThreads * kValues;
    if (ahead < count) prefetch_to_l2(gate + ahead), prefetch_to_l2(up + ahead);
  }

  Run result;
#pragma unroll
  for (int i = 0; i < kValues; ++i) {
    const float g = to_float(gates[i]) + to_float(gate_bias[i]);
    const float opened =
        kTuning >= Tuning::kFastExp ? swish(g, beta) : g / (1.0f + expf(-beta * g));
    result[i] = from_float<T>(opened * (to_float(ups[i]) + to_float(up_bias[i])));
  }
  store_pack(out + index, result);
}
// END SOLUTION

template <typename T, Tuning kTuning>
void launch(const T* gate, const T* up, const T* b, const T* c, T* out, float beta, int M, int H,
            cudaStream_t stream) {
  // BEGIN SOLUTION swiglu_gate: Launch a thread for each run of the M x H values, on `stream`.
  //   Serve M up to 131,000 and H up to 500,000, with up to 4 billion values in all.
  const int64_t count = int64_t(M) * H;
  const unsigned blocks = ceil_div(count, kThreads * kRun<T, kTuning>);
  gate_kernel<T, kTuning><<<blocks, kThreads, 0, stream>>>(gate, up, b, c, out, beta, count, H);
  // END SOLUTION
}

// H is a multiple of 8, so no run crosses the end of a row.
template <typename T>
void swiglu_gate(const T* gate, const T* up, const T* b, const T* c, T* out, float beta, int M,
                 int H, int tuning, cudaStream_t stream) {
  constexpr decltype(&launch<T, Tuning::kScalar>) kLaunches[] = {
      launch<T, Tuning::kScalar>, launch<T, Tuning::kVectors>, launch<T, Tuning::kFastExp>,
      launch<T, Tuning::kReadOnly>, launch<T, Tuning::kPrefetch>};
  require(0 <= tuning && tuning <= int(Tuning::kPrefetch), "there is no such tuning");
  kLaunches[tuning](gate, up, b, c, out, beta, M, H, stream);
}

LADDER_BIND_FLOATS(swiglu_gate)
