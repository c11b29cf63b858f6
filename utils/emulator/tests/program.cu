// A textbook program in a textbook's style, with the syntax that is hardest to rewrite.
// clang-format off
#include "cuda_runtime.h"
#include "device_launch_parameters.h"
#include <cuda.h>
#include <algorithm>
#include <cassert>
#include <chrono>
#include <iostream>
#include <memory>
#include <random>
#include <string>
#include <vector>
using namespace std;

#define CHECK(call) do { cudaError_t status = (call); if (status != cudaSuccess) { \
    fprintf(stderr, "%s\n", cudaGetErrorString(status)); exit(EXIT_FAILURE); } } while (0)
#define LAUNCH(kernel, ...) kernel<<<(N + 127) / 128, 128>>>(__VA_ARGS__)

const int N = 1'000;
__device__ __managed__ int calls = 0;
__device__ float scale{2}, table[2][2] = {{1, 2}, {3, 4}};

struct Point {
  float x, y;
  __host__ __device__ Point(float x = 0, float y = 0) : x(x), y(y) {}
  __device__ Point& operator=(const Point& p) { x = p.x; y = p.y; return *this; }
  __host__ __device__ float operator()() const { return x + y; }
};

template <int K> struct Box {
  static __device__ conditional_t<K == 1, int, float> one() { return 1; }
};

__device__ int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
__device__ __noinline__ float twice(float x) { return scale * x; }

extern "C" __global__ void hello(const char*, Point p);
namespace kernels {
template <class T, int = 0>
__launch_bounds__((2 * 64)) __global__ static void scaled(T* __restrict__ x, int n)
{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 0) calls++;
  if (i < n) x[min(i, n - 1)] = twice(x[i]) * Box<1>::one();
}
}

__global__ void overloaded(int* x) { *x = factorial(5); }
__global__ void overloaded(float* x) { *x = table[1][1]; }

void __global__ hello(const char* nothing, Point p) {
  assert(nothing == NULL);
  printf("%s %u: %g <<<1, 1>>> __shared__ '}'\n", threadIdx.x ? "odd" : "even", threadIdx.x, p());
}

int main(int argc, char* argv[]) {
  if (argc > 1) std::exit(stoi(argv[1]));
  cudaDeviceProp card;
  CHECK(cudaGetDeviceProperties(&card, 0));
  cout << card.name << " sm_" << card.major << card.minor << endl;
  void* huge;
  cout << cudaGetErrorName(cudaMalloc(&huge, size_t(1) << 50)) << endl;
  assert(cudaGetLastError() != cudaSuccess && cudaGetLastError() == cudaSuccess);

  if (argc) hello << < 1, 2 >> > (NULL, {1, 2}); else return 1;

  auto x = make_shared<vector<float>>(N, 1.0f);
  float* device;
  cudaStream_t stream;
  cudaEvent_t start, stop;
  CHECK(cudaMalloc((void**)&device, N * sizeof(float)));
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  CHECK(cudaEventRecord(start, stream));
  CHECK(cudaMemcpyAsync(device, x->data(), N * sizeof(float), cudaMemcpyHostToDevice, stream));
  kernels::scaled<float, 1><<<dim3(N >> 6),
                              128, 0,
                              stream>>>(device,
                                        N);
  CHECK(cudaStreamSynchronize(stream));
  LAUNCH(kernels::scaled, device, N);
  CHECK(cudaEventRecord(stop, 0));
  CHECK(cudaEventSynchronize(stop));
  float milliseconds = -1;
  CHECK(cudaEventElapsedTime(&milliseconds, start, stop));
  CHECK(cudaMemcpy(x->data(), device, N * sizeof(float), cudaMemcpyDeviceToHost));
  cout << count(x->begin(), x->end(), 4.0f) << " fours after " << calls << " calls" << endl;

  int* managed;
  CHECK(cudaMallocManaged(&managed, 8));
  overloaded<<<1, 1>>>(managed);
  overloaded<<<1, 1>>>((float*)managed + 1);
  CHECK(cudaDeviceSynchronize());
  cout << managed[0] << " " << ((float*)managed)[1] << endl;
  CHECK(cudaFree(device));
  return milliseconds < 0;
}
