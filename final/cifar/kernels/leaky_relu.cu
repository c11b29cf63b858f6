// LeakyReLU alone, for the rungs that leave BatchNorm and pooling to cuDNN, whose descriptor API
// has no such activation.
//
// out = x * (sign > 0 ? 1 : slope) is the forward pass if `sign` is x, and the backward pass if x
// is the gradient and `sign` the forward pass's input. A thread owns one pack, in any layout.
#include <ladder/bind.cuh>

using namespace ladder;

namespace {

constexpr int kThreads = 256;

__global__ void leaky_relu_kernel(const half* x, const half* sign, float slope, half* out,
                                  int count) {
  const int64_t first = (int64_t(blockIdx.x) * blockDim.x + threadIdx.x) * kPackSize<half>;
  if (first >= count) return;
  auto values = load_pack(x + first);
  const auto signs = load_pack(sign + first);
#pragma unroll
  for (int i = 0; i < kPackSize<half>; ++i) {
    if (!(to_float(signs[i]) > 0.0f)) values[i] = from_float<half>(slope * to_float(values[i]));
  }
  store_pack(out + first, values);
}

void leaky_relu(const half* x, const half* sign, float slope, half* out, int count,
                cudaStream_t stream) {
  require(count > 0 && count % kPackSize<half> == 0, "count must be a positive multiple of 8");
  const int blocks = ceil_div(count / kPackSize<half>, kThreads);
  leaky_relu_kernel<<<blocks, kThreads, 0, stream>>>(x, sign, slope, out, count);
}

}  // namespace

LADDER_BIND(leaky_relu)
