// The smallest kernel that shows whether this machine can build, load and launch one.

#include <ladder/bind.cuh>

__global__ void write_thread_indices(int* out) { out[threadIdx.x] = threadIdx.x; }

void probe(int* out, int count, cudaStream_t stream) {
  write_thread_indices<<<1, count, 0, stream>>>(out);
}

LADDER_BIND(probe)
