// One warp, and access patterns whose counts can be worked out by hand.
#include <mma.h>

#include <ladder/bind.cuh>

using namespace ladder;

// Lane l copies element first + l * stride.
template <typename T>
__global__ void global_kernel(const T* in, T* out, int first, int stride) {
  out[threadIdx.x] = in[first + threadIdx.x * stride];
}

template <typename T>
__global__ void shared_kernel(const T* in, T* out, int first, int stride) {
  __shared__ T values[1024];
  const int lane = threadIdx.x;
  const T value = in[lane];
  for (int i = lane; i < 1024; i += kWarpSize) values[i] = value;
  __syncthreads();
  out[lane] = values[first + lane * stride];
}

template <typename T>
void launch_strided(bool shared, const void* in, void* out, int first, int stride,
                    cudaStream_t stream) {
  (shared ? shared_kernel<T> : global_kernel<T>)<<<1, kWarpSize, 0, stream>>>((const T*)in, (T*)out,
                                                                              first, stride);
}

void strided(bool shared, int bytes, const void* in, void* out, int first, int stride,
             cudaStream_t stream) {
  if (bytes == 2) launch_strided<half>(shared, in, out, first, stride, stream);
  if (bytes == 4) launch_strided<float>(shared, in, out, first, stride, stream);
  if (bytes == 8) launch_strided<float2>(shared, in, out, first, stride, stream);
  if (bytes == 16) launch_strided<Pack<half>>(shared, in, out, first, stride, stream);
}

// What an optimiser would merge, hoist or drop.
__global__ void repeats_kernel(const float* in, float* out, int steps) {
  const int lane = threadIdx.x;
  out[lane] = 0;
  out[lane] = in[lane] * in[lane];
  for (int step = 0; step < steps; ++step) out[lane] += in[0];
}

void repeats(const float* in, float* out, int steps, cudaStream_t stream) {
  repeats_kernel<<<1, kWarpSize, 0, stream>>>(in, out, steps);
}

__global__ void together_kernel(const half* tile, float* out) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  load_matrix_sync(a, tile, 16);
  load_matrix_sync(b, tile, 16);
  fill_fragment(c, 0);
  for (int i = 0; i < 5; ++i) mma_sync(c, a, b, c);
  __syncthreads();
  atomicAdd(out, __shfl_xor_sync(kFullWarp, c.x[0], 1));
}

void together(const half* tile, float* out, cudaStream_t stream) {
  together_kernel<<<3, 2 * kWarpSize, 0, stream>>>(tile, out);
}

LADDER_BIND(strided)
LADDER_BIND(repeats)
LADDER_BIND(together)
