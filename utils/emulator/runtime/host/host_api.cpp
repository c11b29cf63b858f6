// Errors, the card's properties, and cudaMalloc. A call that is plainly a bug is a fault, since
// programs often ignore the status. One that a program might try on purpose returns its error.
#include "../../include/emulator/host_api.h"

#include <cstdio>

#include "../memory.h"
#include "streams.h"

namespace cuda_emulator {
namespace {

cudaError_t last_error;

cudaError_t refuse(cudaError_t error) { return last_error = error; }

cudaError_t allocate(void** pointer, size_t bytes, Space space, const char* name, Address code) {
  *pointer = bytes ? allocate_buffer(bytes, space, name, code) : nullptr;
  return *pointer || bytes == 0 ? cudaSuccess : refuse(cudaErrorMemoryAllocation);
}

// The limits of one multiprocessor, by compute capability.
int most_threads() {
  const int64_t capability = settings.capability;
  return capability < 80 ? 1024 : capability % 10 == 0 && capability < 120 ? 2048 : 1536;
}

int most_blocks() {
  const int64_t capability = settings.capability;
  return capability == 89 || capability >= 120 ? 24 : capability % 10 == 0 ? 32 : 16;
}

size_t reserved_shared_bytes() { return settings.capability >= 80 ? 1024 : 0; }  // for each block

}  // namespace

void forget_host_calls() { last_error = cudaSuccess; }

// Registers may allow fewer, but only nvcc knows how many a kernel takes.
size_t resident_blocks(size_t threads, size_t shared_bytes) {
  const size_t warps = (threads + kWarpSize - 1) / kWarpSize, reserved = reserved_shared_bytes();
  const size_t by_memory =
      (settings.shared_memory + reserved) / std::max<size_t>(shared_bytes + reserved, 1);
  return settings.multiprocessors *
         std::min({size_t(most_blocks()), most_threads() / kWarpSize / warps, by_memory});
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
  card.maxThreadsPerMultiProcessor = most_threads();
  card.maxThreadsDim[0] = card.maxThreadsDim[1] = 1024, card.maxThreadsDim[2] = 64;
  card.maxGridSize[0] = 0x7fffffff, card.maxGridSize[1] = card.maxGridSize[2] = 65535;
  card.concurrentKernels = card.canMapHostMemory = card.unifiedAddressing = true;
  card.managedMemory = card.concurrentManagedAccess = card.deviceOverlap = true;
  card.memPitch = 0x7fffffff;
  card.totalGlobalMem = kDeviceBytes;
  card.totalConstMem = 64 << 10;
  card.sharedMemPerBlock = kDefaultSharedBytes;
  card.sharedMemPerBlockOptin = settings.shared_memory;
  card.sharedMemPerMultiprocessor = settings.shared_memory + reserved_shared_bytes();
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
  refuse_in_strict_capture("cudaMalloc", CALLER);
  return allocate(pointer, bytes, Space::kGlobal, "a buffer from cudaMalloc", CALLER);
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  stream_of(stream, CALLER);
  return allocate(pointer, bytes, Space::kGlobal, "a buffer from cudaMallocAsync", CALLER);
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) {
  refuse_in_strict_capture("allocating managed or pinned memory", CALLER);
  return allocate(pointer, bytes, Space::kManaged, "a managed or pinned buffer", CALLER);
}

cudaError_t cudaFree(void* pointer) {
  if (pointer && !running) {
    refuse_in_strict_capture("cudaFree", CALLER);
    if (is_hosts_turn()) order_host_after_everything();
  }
  free_buffer(pointer, "cudaFree gets", CALLER);
  return cudaSuccess;
}

// It does not wait, so it races with a use in another stream as a write would. A graph keeps its
// buffers for the next replay.
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  const Address code = CALLER;
  const auto overwrite = [=] {
    Region* buffer = find_device_region(Address(pointer), 1);
    if (buffer) observe_from_host(*buffer, buffer->start, buffer->bytes, Access::kWrite, code);
  };
  enqueue(stream, {"cudaFreeAsync", false, overwrite}, code);
  if (!stream_of(stream, code).capture.graph) free_buffer(pointer, "cudaFreeAsync gets", code);
  return cudaSuccess;
}

// Registered memory is open to both sides, as pinned memory is.
cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned) {
  buffers.push_back({Address(pointer), bytes, Space::kManaged, "a registered buffer"});
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* pointer) {
  synchronize_device("cudaHostUnregister", CALLER);
  buffers.remove_if([&](const Region& buffer) {
    return buffer.start == Address(pointer) && !buffer.allocated_at;
  });
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = kDeviceBytes;
  for (const Region& buffer : buffers) *free -= std::min(*free, buffer.bytes);
  return cudaSuccess;
}
