// sum = a + b, with one thread for each element.
//
// n additions for 12 n bytes, so memory sets the speed and the arithmetic is free.
#include <ladder/bind.cuh>

using namespace ladder;

__global__ void vector_add_kernel(const float* a, const float* b, float* sum, int64_t n) {
  // BEGIN SOLUTION vector_add: Work out which element is this thread's, and add it if it exists.
  const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];  // the last block may reach past the end
  // END SOLUTION
}

void vector_add(const float* a, const float* b, float* sum, int64_t n, cudaStream_t stream) {
  // BEGIN SOLUTION vector_add: Launch vector_add_kernel on `stream`, with enough blocks to give
  //   each of the n elements a thread. It must serve any n up to 3 billion, which is over 2^31.
  constexpr int kThreads = 256;
  vector_add_kernel<<<ceil_div(n, kThreads), kThreads, 0, stream>>>(a, b, sum, n);
  // END SOLUTION
}

LADDER_BIND(vector_add)
