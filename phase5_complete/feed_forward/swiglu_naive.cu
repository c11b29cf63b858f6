// out = swish(x w + b) * (x v + c), one thread an output.
//
// Neighbouring threads own neighbouring hidden units, so a warp's loads of w and v are coalesced
// and its load of x is one broadcast. Nothing is reused: three loads for every four FLOPs.
#include <ladder/activations.cuh>
#include <ladder/bind.cuh>

using namespace ladder;

template <typename T>
__global__ void swiglu_naive_kernel(const T* x,              // [M, K]
                                    const T* w, const T* v,  // [K, H]
                                    const T* b, const T* c,  // [H], or null
                                    T* out,                  // [M, H]
                                    float beta, int M, int H, int K) {
  // BEGIN SOLUTION swiglu_naive: Find this thread's output, sum its two dot products in FP32
  //   (to_float), add the biases that are not null, and store swish(gate, beta) * up.
  const int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  const int64_t row = index / H, column = index % H;
  if (row >= M) return;
  float gate = 0.0f, up = 0.0f;
  for (int64_t k = 0; k < K; ++k) {
    const float input = to_float(x[row * K + k]);
    gate += input * to_float(w[k * H + column]);
    up += input * to_float(v[k * H + column]);
  }
  if (b) gate += to_float(b[column]);
  if (c) up += to_float(c[column]);
  out[index] = from_float<T>(swish(gate, beta) * up);
  // END SOLUTION
}

template <typename T>
void swiglu_naive(const T* x, const T* w, const T* v, const T* b, const T* c, T* out, float beta,
                  int M, int H, int K, cudaStream_t stream) {
  // BEGIN SOLUTION swiglu_naive: Launch a thread for each of the M x H outputs, on `stream`.
  //   Serve M to 131,000, H to 500,000 and K to 20,000, with up to 4 billion elements a matrix.
  constexpr int kThreads = 256;
  const unsigned blocks = ceil_div(int64_t(M) * H, kThreads);
  swiglu_naive_kernel<T><<<blocks, kThreads, 0, stream>>>(x, w, v, b, c, out, beta, M, H, K);
  // END SOLUTION
}

LADDER_BIND_FLOATS(swiglu_naive)
