// cudaMalloc, cudaMemcpy and the rest. A call that is plainly a bug is a fault, since programs
// often ignore the status. One that a program might try on purpose returns its error.
#include "../include/emulator/host_api.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "runtime.h"

struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

namespace cuda_emulator {
namespace {

constexpr size_t kDeviceBytes = size_t(4) << 30;
constexpr size_t kAllocationGap = 4096;  // on both sides, so that an overrun hits no other buffer

cudaError_t last_error;

cudaError_t refuse(cudaError_t error) { return last_error = error; }

cudaError_t allocate(void** pointer, size_t bytes, Space space, const char* name, Address code) {
  *pointer = nullptr;
  if (bytes == 0) return cudaSuccess;
  void* padded;
  if (bytes > kDeviceBytes || posix_memalign(&padded, 256, bytes + 2 * kAllocationGap) != 0) {
    return refuse(cudaErrorMemoryAllocation);
  }
  *pointer = memset(static_cast<char*>(padded) + kAllocationGap, 0xff, bytes);  // NaN
  buffers.push_back({Address(*pointer), bytes, space, name, code});
  return cudaSuccess;
}

void release(const Region& region) {
  if (region.allocated_at) free(reinterpret_cast<void*>(region.start - kAllocationGap));
}

void check_side(const void* pointer, size_t bytes, bool on_device, cudaMemcpyKind kind,
                const char* action, Address code) {
  const Region* region = find_device_region(Address(pointer), 1);
  if (region && region->space != Space::kManaged && !on_device && kind != cudaMemcpyDefault) {
    fail("host-access", {nullptr, code},
         "%s device memory where its direction promises host memory", action);
  }
  if (region || on_device) require_device_range(pointer, bytes, action, code);
}

}  // namespace

void release_buffers() {
  for (const Region& region : buffers) release(region);
  buffers.clear();
  last_error = cudaSuccess;
}

}  // namespace cuda_emulator

using namespace cuda_emulator;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }

static std::pair<const char*, const char*> describe(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return {"cudaSuccess", "no error"};
    case cudaErrorInvalidValue:
      return {"cudaErrorInvalidValue", "invalid argument"};
    case cudaErrorMemoryAllocation:
      return {"cudaErrorMemoryAllocation", "out of memory"};
    case cudaErrorInvalidDevice:
      return {"cudaErrorInvalidDevice", "invalid device ordinal"};
    default:
      return {"cudaErrorUnknown", "unknown error"};
  }
}

const char* cudaGetErrorName(cudaError_t error) { return describe(error).first; }
const char* cudaGetErrorString(cudaError_t error) { return describe(error).second; }

cudaError_t cudaSetDevice(int device) {
  return device == 0 ? cudaSuccess : refuse(cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  cudaDeviceProp& card = *properties = {};
  snprintf(card.name, sizeof(card.name), "%s (emulated)", settings.card);
  card.major = settings.capability / 10;
  card.minor = settings.capability % 10;
  card.multiProcessorCount = settings.multiprocessors;
  card.warpSize = kWarpSize;
  card.regsPerBlock = card.regsPerMultiprocessor = 65536;
  card.maxThreadsPerBlock = settings.max_threads;
  card.maxThreadsPerMultiProcessor = card.major == 7                      ? 1024
                                     : card.minor == 0 && card.major < 12 ? 2048
                                                                          : 1536;
  card.maxThreadsDim[0] = card.maxThreadsDim[1] = 1024, card.maxThreadsDim[2] = 64;
  card.maxGridSize[0] = 0x7fffffff, card.maxGridSize[1] = card.maxGridSize[2] = 65535;
  card.totalGlobalMem = kDeviceBytes;
  card.totalConstMem = 64 << 10;
  card.sharedMemPerBlock = kDefaultSharedBytes;
  card.sharedMemPerBlockOptin = settings.shared_memory;
  card.sharedMemPerMultiprocessor = settings.shared_memory + (card.major >= 8 ? 1024 : 0);
  return cudaSetDevice(device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  cudaDeviceProp card;
  const cudaError_t status = cudaGetDeviceProperties(&card, device);
  const int values[] = {// in the order of cudaDeviceAttr
                        card.maxThreadsPerBlock,
                        int(card.sharedMemPerBlock),
                        int(card.sharedMemPerBlockOptin),
                        int(card.sharedMemPerMultiprocessor),
                        card.maxThreadsPerMultiProcessor,
                        card.multiProcessorCount,
                        card.major,
                        card.minor,
                        card.warpSize};
  *value = values[attribute];
  return status;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (value < 0 || value > settings.shared_memory) {
    fail("launch", {nullptr, CALLER},
         "the kernel asks for %d bytes of shared memory, but the %s has %d", value, settings.card,
         int(settings.shared_memory));
  }
  allowed_shared_bytes[kernel] = value;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, Space::kGlobal, "a buffer from cudaMalloc", CALLER);
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) {
  return allocate(pointer, bytes, Space::kManaged, "a managed or pinned buffer", CALLER);
}

cudaError_t cudaFree(void* pointer) {
  if (!pointer) return cudaSuccess;
  const auto region = std::find_if(buffers.begin(), buffers.end(), [&](const Region& buffer) {
    return buffer.allocated_at && buffer.start == Address(pointer);
  });
  if (region == buffers.end()) {
    fail("invalid-call", {nullptr, CALLER},
         "cudaFree gets a pointer that is already freed, or that cudaMalloc did not return");
  }
  release(*region);
  buffers.erase(region);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (bytes == 0) return cudaSuccess;
  const bool both = kind == cudaMemcpyDeviceToDevice;
  check_side(from, bytes, both || kind == cudaMemcpyDeviceToHost, kind, "cudaMemcpy reads", CALLER);
  check_side(to, bytes, both || kind == cudaMemcpyHostToDevice, kind, "cudaMemcpy writes", CALLER);
  const Region* target = find_device_region(Address(to), bytes);
  const bool leaves_device = !target || target->space == Space::kManaged;
  if (torch_stream && leaves_device && find_device_region(Address(from), bytes)) {
    fail("host-access", {nullptr, CALLER},
         "the launcher copies device memory to the host, which stalls the GPU and breaks CUDA "
         "graphs. Do that work in a kernel");
  }
  memmove(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  if (bytes == 0) return cudaSuccess;
  require_device_range(to, bytes, "cudaMemset writes", CALLER);
  memset(to, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = kDeviceBytes;
  for (const Region& buffer : buffers) *free -= std::min(*free, buffer.bytes);
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  event->time = std::chrono::steady_clock::now();
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream, unsigned) {
  static uintptr_t streams;
  *stream = reinterpret_cast<cudaStream_t>(++streams);
  return cudaSuccess;
}
