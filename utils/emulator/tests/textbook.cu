// Correct programs in the idioms of CUDA's textbooks. Each prints one line.
#include <cuda_fp16.h>
#include <cuda_profiler_api.h>
#include <vector_types.h>

struct Scratch {
  int* values;
  Scratch() { cudaMallocManaged(&values, 64 * sizeof(int)); }
  ~Scratch() { cudaFree(values); }
} scratch;  // made before main(), and freed after it

__device__ int total;

__global__ void unrolled_warp_sum(volatile int* values) {
  for (int step = 32; step > 0; step /= 2) {
    if (threadIdx.x < step) values[threadIdx.x] += values[threadIdx.x + step];
    __syncwarp();
  }
}

__global__ void by_reference(int& __restrict__ sum, const int& term, int copy) {
  atomicAdd(&sum, term + copy++);
}

__global__ void own_heap() {
  int* first = static_cast<int*>(malloc(sizeof(int)));
  int* second = new int[2]{1, 2};
  *first = second[1];
  atomicAdd(&total, *first);
  free(first);
  delete[] second;
}

__global__ void wait_then_round(int* out) {
  const long long start = clock64();
  while (clock64() - start < 1000) continue;
  *out = __half2int_rn(hfloor(__float2half(2.5f)) + hceil(__float2half(2.5f)));
  *out += llmax(0, lrintf(norm3df(2, 4, 4) * rcbrtf(8))) + llmin(0, 1);
}

void CUDART_CB print(void* value) { printf("%d\n", *static_cast<int*>(value)); }

int main() {
  int* values = scratch.values;
  for (int i = 0; i < 64; ++i) values[i] = i;
  unrolled_warp_sum<<<1, 32>>>(values);
  cudaDeviceSynchronize();
  print(values);

  values[0] = 0, values[1] = 2;
  by_reference<<<1, 10>>>(values[0], values[1], 1);
  cudaDeviceSynchronize();
  print(values);

  void* address;
  cudaGetSymbolAddress(&address, total);
  cudaMemset(address, 0, sizeof(int));
  own_heap<<<2, 32>>>();
  cudaMemcpyFromSymbol(values, total, sizeof(int));
  print(values);

  static int on_host;
  int *on_device, least, greatest;
  cudaStream_t stream;
  cudaProfilerStart();
  cudaDeviceGetStreamPriorityRange(&least, &greatest);
  cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest);
  cudaHostRegister(&on_host, sizeof(int), cudaHostRegisterMapped);
  cudaHostGetDevicePointer(&on_device, &on_host, 0);
  wait_then_round<<<1, 1, 0, stream>>>(on_device);
  cudaLaunchHostFunc(stream, print, &on_host);
  cudaStreamSynchronize(stream);
  return cudaHostUnregister(&on_host);
}
