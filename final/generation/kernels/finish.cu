// A product's epilogue as a kernel of its own, for sums that one of phase 5's GEMMs has made.
#include "epilogue.cuh"

using namespace ladder;

constexpr int kThreads = 256;

// The grid is (pairs / kThreads, batch).
template <typename T, Role kRole>
__global__ void finish_kernel(const T* sums, Epilogue<T> epilogue, int N) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const int sequence = blockIdx.y, pair = blockIdx.x * kThreads + threadIdx.x;
  if (pair >= N / 2) return;
  const T* low = sums + int64_t(sequence) * N + epilogue.template low_row<kRole>(pair);
  const float2 both = {to_float(low[0]), to_float(low[epilogue.distance])};
  epilogue.template finish<kRole>(sequence, pair, N, both,
                                  epilogue.template fetch<kRole>(sequence, pair, N));
}

// `sums` is [batch, N].
template <typename T>
void finish(const T* sums, Role role, Epilogue<T> epilogue, int batch, int N, StepLaunch launch) {
  require(role == Role::kHeads || role == Role::kGated, "a GEMM does that epilogue itself");
  launch(role == Role::kHeads ? finish_kernel<T, Role::kHeads> : finish_kernel<T, Role::kGated>,
         dim3(ceil_div(N / 2, kThreads), batch), kThreads, 0, sums, epilogue, N);
}

LADDER_BIND_FLOATS(finish)
