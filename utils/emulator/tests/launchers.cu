// Launchers that test the emulator's edge towards Python.
#include <algorithm>

#include <ladder/bind.cuh>

using namespace ladder;

__global__ void peek_kernel(const float* from, int i, float* to) { *to = from[i]; }

void peek(const float* from, int i, float* to, cudaStream_t stream) {
  peek_kernel<<<1, 1, 0, stream>>>(from, i, to);
}

void on_default_stream(const float* from, float* to) { peek_kernel<<<1, 1>>>(from, 0, to); }

void on_host(int how, const float* from, int count, cudaStream_t stream) {
  static float copy[64];
  if (how == 0) copy[0] = from[0];
  if (how == 1) memcpy(copy, from, count * sizeof(float));
  if (how == 2) std::copy(from, from + count, copy);
  if (how == 3) cudaMemcpyAsync(copy, from, sizeof(float), cudaMemcpyDeviceToHost, stream);
}

__global__ void busy_kernel(float* out, int steps) {
  for (int step = 0; step < steps; ++step) atomicAdd(&out[threadIdx.x], 1);
}

void busy(float* out, int blocks, int steps, cudaStream_t stream) {
  busy_kernel<<<blocks, kWarpSize, 0, stream>>>(out, steps);
}

template <int kWhich>
__global__ void roomy_kernel(float* out) {
  __shared__ float fixed[256];
  *out = fixed[0] = 1;
}

// Asks for shared memory for one kernel, and then launches it or its sibling.
void roomy(float* out, int asked, int used, bool same_kernel, cudaStream_t stream) {
  check(cudaFuncSetAttribute(roomy_kernel<0>, cudaFuncAttributeMaxDynamicSharedMemorySize, asked));
  (same_kernel ? roomy_kernel<0> : roomy_kernel<1>)<<<1, 1, used, stream>>>(out);
}

void clear_then_peek(float* from, float* to, bool on_its_stream, cudaStream_t stream) {
  cudaMemsetAsync(from, 0, sizeof(float), on_its_stream ? stream : nullptr);
  peek(from, 0, to, stream);
}

__global__ void shift_kernel(const float* from, float* to) { to[blockIdx.x] = from[blockIdx.x]; }

void shift(const float* from, float* to, int count, cudaStream_t stream) {
  shift_kernel<<<count, 1, 0, stream>>>(from, to);
}

__global__ void roll_call_kernel(int* order, int* count) {
  order[atomicAdd(count, 1)] = blockIdx.x;
}

void roll_call(int* order, int* count, int blocks, cudaStream_t stream) {
  roll_call_kernel<<<blocks, 1, 0, stream>>>(order, count);
}

void refuse(float*) { require(false, "not today"); }

LADDER_BIND(peek)
LADDER_BIND(on_default_stream)
LADDER_BIND(on_host)
LADDER_BIND(busy)
LADDER_BIND(roomy)
LADDER_BIND(clear_then_peek)
LADDER_BIND(shift)
LADDER_BIND(roll_call)
LADDER_BIND(refuse)
