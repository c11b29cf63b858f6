// The host's side of a launch: errors that reach Python, grid arithmetic, shared memory.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>

namespace ladder {

constexpr int kWarpSize = 32;
constexpr unsigned kFullWarp = 0xffffffffu;

// Thrown by a launcher, caught by its binding, and raised in Python as a LaunchError.
struct Error {
  char message[256];
};

inline void require(bool condition, const char* message) {
  if (condition) return;
  Error error;
  snprintf(error.message, sizeof(error.message), "%s", message);
  throw error;
}

inline void check(cudaError_t status) {
  if (status != cudaSuccess) require(false, cudaGetErrorString(status));
}

template <typename A, typename B>
__host__ __device__ constexpr A ceil_div(A count, B step) {
  return (count + A(step) - 1) / A(step);
}

inline int multiprocessor_count() {
  int device, count;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
  return count;
}

// A block gets more than 48 KiB of dynamic shared memory only if its kernel asks first.
template <typename Kernel>
void allow_shared_memory(Kernel kernel, size_t bytes) {
  require(bytes <= LADDER_SHARED_LIMIT, "the kernel needs more shared memory than the card has");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(bytes)));
}

// Like kernel<<<grid, block, shared_bytes, stream>>>(arguments...), but from sm_90 on the kernel
// may start while the one before it drains (programmatic dependent launch). It must therefore call
// wait_for_previous_kernel() before it touches global memory. A kernel has one allowance of shared
// memory for all threads and graphs, so one whose `shared_bytes` vary names their bound.
template <size_t kMostSharedBytes = 0, typename... Parameter, typename... Value>
void launch_overlapped(void (*kernel)(Parameter...), dim3 grid, dim3 block, size_t shared_bytes,
                       cudaStream_t stream, Value... arguments) {
  if (shared_bytes > 0)
    allow_shared_memory(kernel, kMostSharedBytes ? kMostSharedBytes : shared_bytes);
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = block;
  config.dynamicSmemBytes = shared_bytes;
  config.stream = stream;
  config.attrs = &overlap;
  config.numAttrs = LADDER_ARCH >= 90 ? 1 : 0;
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace ladder
