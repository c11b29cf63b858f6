// saxpy.cu as the tests run it: `watched FAILING N A`.
//
// Each call of CUDA's is named on stderr. Call number FAILING is not made, and returns an error.
// `watched N` calls compute_on_gpu() alone, on arrays that take no memory until they are written.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace watched {

int calls, failing;

bool fails(const char* name) {
  fprintf(stderr, "[%s]\n", name);
  return calls++ == failing;
}

}  // namespace watched

#define WATCH(name, ...) (watched::fails(#name) ? cudaErrorMemoryAllocation : name(__VA_ARGS__))
#define cudaMalloc(...) WATCH(cudaMalloc, __VA_ARGS__)
#define cudaFree(...) WATCH(cudaFree, __VA_ARGS__)
#define cudaMemcpy(...) WATCH(cudaMemcpy, __VA_ARGS__)
#define cudaMemcpyAsync(...) WATCH(cudaMemcpyAsync, __VA_ARGS__)
#define cudaGetLastError(...) WATCH(cudaGetLastError, __VA_ARGS__)
#define cudaPeekAtLastError(...) WATCH(cudaPeekAtLastError, __VA_ARGS__)
#define cudaEventRecord(...) WATCH(cudaEventRecord, __VA_ARGS__)
#define cudaEventElapsedTime(...) WATCH(cudaEventElapsedTime, __VA_ARGS__)
#define cudaEventSynchronize(...) WATCH(cudaEventSynchronize, __VA_ARGS__)
#define cudaStreamSynchronize(...) WATCH(cudaStreamSynchronize, __VA_ARGS__)
#define cudaDeviceSynchronize(...) WATCH(cudaDeviceSynchronize, __VA_ARGS__)

#define main saxpy_main
#include "saxpy.cu"
#undef main

int main(int argc, char** argv) {
  watched::calls = 0;
  watched::failing = argc == 2 ? -1 : atoi(argv[1]);
  if (argc != 2) return saxpy_main(argc - 1, argv + 1);

  const int n = atoi(argv[1]);
  float* zeros = static_cast<float*>(calloc(n, sizeof(float)));
  compute_on_gpu(1.0f, zeros, zeros, zeros, n);
  free(zeros);
  return 0;
}
