// cudaMalloc, cudaMemcpy and the rest. A call that is plainly a bug is a fault, since programs
// often ignore the status. One that a program might try on purpose returns its error.
#include "../include/emulator/host_api.h"

#include <chrono>
#include <cstdio>
#include <optional>
#include <utility>

#include "runtime.h"

namespace cuda_emulator {
namespace {

using Clock = std::chrono::steady_clock;

cudaError_t last_error;
std::map<cudaEvent_t, std::optional<Clock::time_point>> events;  // and when each was recorded
uintptr_t handles;                                               // of streams and events, so far

cudaError_t refuse(cudaError_t error) { return last_error = error; }

cudaError_t allocate(void** pointer, size_t bytes, Space space, const char* name, Address code) {
  *pointer = bytes ? allocate_buffer(bytes, space, name, code) : nullptr;
  return *pointer || bytes == 0 ? cudaSuccess : refuse(cudaErrorMemoryAllocation);
}

std::optional<Clock::time_point>& time_of(cudaEvent_t event, Address code) {
  const auto found = events.find(event);
  if (found != events.end()) return found->second;
  fail("invalid-call", {nullptr, code}, "this event was never created, or is already destroyed");
}

Region& require_symbol(const void* symbol, Address code) {
  if (Region* variable = find_variable(symbol)) return *variable;
  fail("invalid-call", {nullptr, code},
       "the symbol must be a __device__ or __constant__ variable itself, with no & and no quotes");
}

// To host code, a __device__ variable's name is no device address.
void refuse_bare_symbol(const void* pointer, const char* action, Address code) {
  const Region* variable = find_variable(pointer);
  if (!variable || variable->space == Space::kManaged || variable->host_has_address) return;
  fail("host-access", {nullptr, code},
       "%s %s by its name. Use cudaMemcpyToSymbol, cudaMemcpyFromSymbol or cudaGetSymbolAddress",
       action, variable->name);
}

void check_side(const void* pointer, size_t bytes, bool on_device, cudaMemcpyKind kind,
                const char* action, Address code) {
  const Region* region = find_device_region(Address(pointer), 1);
  if (region && region->space != Space::kManaged && !on_device && kind != cudaMemcpyDefault) {
    fail("host-access", {nullptr, code},
         "%s device memory where its direction promises host memory", action);
  }
  if (region || on_device || !pointer) require_device_range(pointer, bytes, action, code);
}

cudaError_t copy_checked(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                         Address code) {
  if (bytes == 0) return cudaSuccess;
  const bool both = kind == cudaMemcpyDeviceToDevice;
  check_side(from, bytes, both || kind == cudaMemcpyDeviceToHost, kind, "cudaMemcpy reads", code);
  check_side(to, bytes, both || kind == cudaMemcpyHostToDevice, kind, "cudaMemcpy writes", code);
  const Region* target = find_device_region(Address(to), bytes);
  const bool leaves_device = !target || target->space == Space::kManaged;
  if (torch_stream && leaves_device && find_device_region(Address(from), bytes)) {
    fail("host-access", {nullptr, code},
         "the launcher copies device memory to the host, which stalls the GPU and breaks CUDA "
         "graphs. Do that work in a kernel");
  }
  memmove(to, from, bytes);
  return cudaSuccess;
}

}  // namespace

void forget_host_calls() { last_error = cudaSuccess; }

cudaError_t copy_to_symbol(const void* symbol, size_t offset, const void* from, size_t bytes,
                           cudaMemcpyKind kind) {
  require_symbol(symbol, CALLER);
  return copy_checked((char*)symbol + offset, from, bytes, kind, CALLER);
}

cudaError_t copy_from_symbol(void* to, const void* symbol, size_t offset, size_t bytes,
                             cudaMemcpyKind kind) {
  require_symbol(symbol, CALLER);
  return copy_checked(to, (const char*)symbol + offset, bytes, kind, CALLER);
}

void* address_of_symbol(const void* symbol) {
  require_symbol(symbol, CALLER).host_has_address = true;
  return const_cast<void*>(symbol);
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
  card.concurrentKernels = card.canMapHostMemory = card.unifiedAddressing = true;
  card.managedMemory = card.concurrentManagedAccess = card.deviceOverlap = true;
  card.memPitch = 0x7fffffff;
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
  free_buffer(pointer, "cudaFree gets", CALLER);
  return cudaSuccess;
}

// Registered memory is open to both sides, as pinned memory is.
cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned) {
  buffers.push_back({Address(pointer), bytes, Space::kManaged, "a registered buffer"});
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* pointer) {
  buffers.remove_if([&](const Region& buffer) {
    return buffer.start == Address(pointer) && !buffer.allocated_at;
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  refuse_bare_symbol(from, "cudaMemcpy reads", CALLER);
  refuse_bare_symbol(to, "cudaMemcpy writes", CALLER);
  return copy_checked(to, from, bytes, kind, CALLER);
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  if (bytes == 0) return cudaSuccess;
  refuse_bare_symbol(to, "cudaMemset writes", CALLER);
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
  *event = reinterpret_cast<cudaEvent_t>(++handles);
  events[*event] = std::nullopt;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  time_of(event, CALLER);
  events.erase(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  time_of(event, CALLER) = Clock::now();
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const auto first = time_of(start, CALLER), last = time_of(end, CALLER);
  if (!first || !last) {
    fail("invalid-call", {nullptr, CALLER}, "the %s event was never given to cudaEventRecord",
         first ? "second" : "first");
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*last - *first).count();
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream, unsigned) {
  *stream = reinterpret_cast<cudaStream_t>(++handles);
  return cudaSuccess;
}

long long clock64() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }
