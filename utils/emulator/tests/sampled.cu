// Launchers that are right on small inputs, and some of them on large ones too.
#include <cassert>

#include <ladder/bind.cuh>

using namespace ladder;

template <typename Index>
__global__ void copy_kernel(const float* from, float* to, int64_t count) {
  const Index i = Index(blockIdx.x) * Index(blockDim.x) + threadIdx.x;
  if (i < count) to[i] = from[i];
}

void copy(const float* from, float* to, int64_t count, bool narrow, cudaStream_t stream) {
  cudaMemsetAsync(to, 0xff, count * sizeof(float), stream);
  const auto kernel = narrow ? copy_kernel<int> : copy_kernel<int64_t>;
  kernel<<<ceil_div(count, 256), 256, 0, stream>>>(from, to, count);
}

template <typename Index>
__global__ void stride_kernel(float* to, int64_t count) {
  const Index step = gridDim.x * blockDim.x;
  for (Index i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) to[i] = 1;
}

void stride(float* to, int64_t count, bool narrow, cudaStream_t stream) {
  (narrow ? stride_kernel<int> : stride_kernel<int64_t>)<<<160, 256, 0, stream>>>(to, count);
}

__global__ void visit_kernel(int* visits) {
  visits[(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] += 1;
}

void visit(int* visits, int x, int y, int z, cudaStream_t stream) {
  visit_kernel<<<dim3(x, y, z), 1, 0, stream>>>(visits);
}

// Each of these would be a fault if every block had run and these values were real.
__global__ void needs_the_rest_kernel(int* words, int how) {
  __shared__ int never_written;
  if (how == 0) words[0] += never_written;
  if (how == 1) assert(words[0] > 0);
  if (how == 2) words[1] = 7 / words[0];
  while (how == 3 && atomicAdd(words, 0) == 0) continue;
}

void needs_the_rest(int* words, int how, cudaStream_t stream) {
  needs_the_rest_kernel<<<100, 64, 0, stream>>>(words, how);
}

// The last block to finish resets the counter, which in a sample none does.
__device__ unsigned finished;

__global__ void count_blocks_kernel(int* total) {
  if (atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1) *total = 1;
}

void count_blocks(int* total, int blocks, cudaStream_t stream) {
  count_blocks_kernel<<<blocks, 1, 0, stream>>>(total);
}

LADDER_BIND(count_blocks)
LADDER_BIND(copy)
LADDER_BIND(stride)
LADDER_BIND(visit)
LADDER_BIND(needs_the_rest)
