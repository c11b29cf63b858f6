// A whole CUDA program, with no PyTorch around it: out = a * x + y, which BLAS calls SAXPY.
//
// One thread computes one element: 2 FLOPs, for 12 bytes. Run it as `saxpy N A`.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

// Every call of CUDA's returns a status. `what` names the call, for the message.
void check(cudaError_t status, const char* what) {
  // BEGIN SOLUTION whole_program: Unless the status is cudaSuccess, print `what` and
  //   cudaGetErrorString(status) to stderr, and exit with 1.
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s failed: %s\n", what, cudaGetErrorString(status));
  exit(1);
  // END SOLUTION
}

// BEGIN SOLUTION whole_program: Write the kernel. It must serve any n up to 500 million.
__global__ void saxpy_kernel(float a, const float* x, const float* y, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a * x[i] + y[i];
}
// END SOLUTION

// x, y and out are in the host's memory. Returns the kernel's time in milliseconds.
float compute_on_gpu(float a, const float* x, const float* y, float* out, int n) {
  float kernel_ms = -1;
  // BEGIN SOLUTION whole_program: Fill `out` on the GPU, in the lesson's six steps, and set
  //   kernel_ms to the time of one launch after a warm-up. Pass every status to check().
  const size_t bytes = n * sizeof(float);
  float *device_x, *device_y, *device_out;
  check(cudaMalloc(&device_x, bytes), "allocating x");
  check(cudaMalloc(&device_y, bytes), "allocating y");
  check(cudaMalloc(&device_out, bytes), "allocating out");
  check(cudaMemcpy(device_x, x, bytes, cudaMemcpyHostToDevice), "copying x");
  check(cudaMemcpy(device_y, y, bytes, cudaMemcpyHostToDevice), "copying y");

  constexpr int kThreads = 256;
  const int blocks = (n + kThreads - 1) / kThreads;
  const auto launch = [&] {
    saxpy_kernel<<<blocks, kThreads>>>(a, device_x, device_y, device_out, n);
    check(cudaGetLastError(), "launching");
  };
  cudaEvent_t start, stop;
  check(cudaEventCreate(&start), "making an event");
  check(cudaEventCreate(&stop), "making an event");

  launch();  // the first one also loads the kernel onto the card
  check(cudaEventRecord(start), "recording the start");
  launch();
  check(cudaEventRecord(stop), "recording the stop");
  check(cudaEventSynchronize(stop), "running the kernel");
  check(cudaEventElapsedTime(&kernel_ms, start, stop), "reading the time");

  check(cudaMemcpy(out, device_out, bytes, cudaMemcpyDeviceToHost), "copying out");
  for (float* buffer : {device_x, device_y, device_out}) check(cudaFree(buffer), "freeing");
  for (cudaEvent_t event : {start, stop}) check(cudaEventDestroy(event), "freeing an event");
  // END SOLUTION
  return kernel_ms;
}

int main(int argc, char** argv) {
  const long n = argc == 3 ? atol(argv[1]) : 0;
  if (n < 1 || n > 500000000) {
    fprintf(stderr, "usage: saxpy N A, with N from 1 to 500 million\n");
    return 2;
  }
  const float a = atof(argv[2]);
  std::vector<float> x(n), y(n), out(n);
  for (int i = 0; i < n; ++i) x[i] = i % 7 + 1, y[i] = i % 11;

  check(cudaSetDevice(0), "starting CUDA");  // which is slow, and so comes before the clock
  const auto began = std::chrono::steady_clock::now();
  const float kernel_ms = compute_on_gpu(a, x.data(), y.data(), out.data(), n);
  const std::chrono::duration<double, std::milli> whole = std::chrono::steady_clock::now() - began;
  double sum = 0;
  for (float element : out) sum += element;
  printf("sum %.2f\nkernel %f ms\nwhole %f ms\n", sum, kernel_ms, whole.count());
  return 0;
}
