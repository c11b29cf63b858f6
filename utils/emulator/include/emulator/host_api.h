// The CUDA runtime's calls. All work is done at once, so streams and events have nothing to order.
// They have C++ linkage, so that the real libcudart in the same process cannot be mistaken for
// them.
#pragma once

#include "interface.h"

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorNoDevice = 100,
  cudaErrorInvalidDevice = 101,
  cudaErrorNotReady = 600,
  cudaErrorIllegalAddress = 700,
  cudaErrorLaunchFailure = 719,
  cudaErrorUnknown = 999,
};
using cudaError = cudaError_t;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};

enum cudaDeviceAttr {
  cudaDevAttrMaxThreadsPerBlock,
  cudaDevAttrMaxSharedMemoryPerBlock,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMaxSharedMemoryPerMultiprocessor,
  cudaDevAttrMaxThreadsPerMultiProcessor,
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrWarpSize,
};

enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaFuncAttributePreferredSharedMemoryCarveout,
};

// Hints, which change no result.
enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual
};
enum cudaLimit { cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize };
enum cudaMemoryAdvise {
  cudaMemAdviseSetReadMostly,
  cudaMemAdviseSetPreferredLocation,
  cudaMemAdviseSetAccessedBy
};

constexpr int cudaSharedmemCarveoutMaxShared = 100, cudaCpuDeviceId = -1;
constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1, cudaEventDefault = 0,
                   cudaEventBlockingSync = 1, cudaEventDisableTiming = 2, cudaHostAllocDefault = 0,
                   cudaHostAllocPortable = 1, cudaHostAllocMapped = 2,
                   cudaHostAllocWriteCombined = 4, cudaHostRegisterDefault = 0,
                   cudaHostRegisterPortable = 1, cudaHostRegisterMapped = 2, cudaDeviceMapHost = 8,
                   cudaMemAttachGlobal = 1;

struct cudaDeviceProp {
  char name[256];
  int major, minor, multiProcessorCount, warpSize, regsPerBlock, regsPerMultiprocessor;
  int maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxThreadsDim[3], maxGridSize[3];
  int concurrentKernels, deviceOverlap, canMapHostMemory, unifiedAddressing, integrated;
  int managedMemory, concurrentManagedAccess;
  size_t totalGlobalMem, totalConstMem, memPitch;
  size_t sharedMemPerBlock, sharedMemPerBlockOptin, sharedMemPerMultiprocessor;
};

enum cudaLaunchAttributeID { cudaLaunchAttributeProgrammaticStreamSerialization };

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

typedef struct CUevent_st* cudaEvent_t;
typedef void (*cudaHostFn_t)(void* data);
typedef void (*cudaStreamCallback_t)(cudaStream_t stream, cudaError_t status, void* data);

#define CUDART_CB
#define CUDART_VERSION 13000

#pragma GCC visibility push(default)
namespace cuda_emulator {
cudaError_t copy_to_symbol(const void* symbol, size_t offset, const void* from, size_t bytes,
                           cudaMemcpyKind kind);
cudaError_t copy_from_symbol(void* to, const void* symbol, size_t offset, size_t bytes,
                             cudaMemcpyKind kind);
void* address_of_symbol(const void* symbol);
}  // namespace cuda_emulator

long long clock64();  // the host's nanoseconds

cudaError_t cudaGetLastError();
cudaError_t cudaPeekAtLastError();
const char* cudaGetErrorName(cudaError_t error);
const char* cudaGetErrorString(cudaError_t error);

cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value);

cudaError_t cudaMalloc(void** pointer, size_t bytes);
cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags = 0);
cudaError_t cudaFree(void* pointer);
cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void* pointer);
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);
cudaError_t cudaMemset(void* to, int value, size_t bytes);
cudaError_t cudaMemGetInfo(size_t* free, size_t* total);

cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned flags = 0);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream = nullptr);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);
cudaError_t cudaStreamCreate(cudaStream_t* stream, unsigned flags = 0);
#pragma GCC visibility pop

#define cudaStreamLegacy cudaStream_t(nullptr)
#define cudaStreamPerThread cudaStream_t(nullptr)
#define cudaEventCreateWithFlags cudaEventCreate
#define cudaStreamCreateWithFlags cudaStreamCreate
#define cudaThreadSynchronize cudaDeviceSynchronize
#define cudaMallocHost cudaMallocManaged  // pinned memory, too, is open to both sides
#define cudaHostAlloc cudaMallocManaged
#define cudaFreeHost cudaFree
#define cudaMemcpyToSymbolAsync cudaMemcpyToSymbol
#define cudaMemcpyFromSymbolAsync cudaMemcpyFromSymbol

inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaDriverGetVersion(int* version) {
  return *version = CUDART_VERSION, cudaSuccess;
}
inline cudaError_t cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }
inline cudaError_t cudaSetDeviceFlags(unsigned) { return cudaSuccess; }
inline cudaError_t cudaDeviceSetLimit(cudaLimit, size_t) { return cudaSuccess; }
inline cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaDeviceReset() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamQuery(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventQuery(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned = 0) {
  return cudaSuccess;
}

inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = 0;
  return cudaSuccess;
}
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreate(stream, flags);
}
inline cudaError_t cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t function, void* data) {
  return function(data), cudaSuccess;
}
inline cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function,
                                         void* data, unsigned) {
  return function(stream, cudaSuccess, data), cudaSuccess;
}

template <typename T>
cudaError_t cudaHostGetDevicePointer(T** on_device, void* on_host, unsigned) {
  return *on_device = static_cast<T*>(on_host), cudaSuccess;
}
template <typename Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel*, cudaFuncCache) {
  return cudaSuccess;
}
template <typename Where>
cudaError_t cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, Where) {
  return cudaSuccess;
}

template <typename T>
EMULATOR_INLINE cudaError_t cudaMalloc(T** pointer, size_t bytes) {
  return cudaMalloc((void**)pointer, bytes);
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaMallocManaged(T** pointer, size_t bytes, unsigned = 0) {
  return cudaMallocManaged((void**)pointer, bytes);
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaMallocAsync(T** pointer, size_t bytes, cudaStream_t) {
  return cudaMalloc(pointer, bytes);
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaMallocPitch(T** pointer, size_t* pitch, size_t row_bytes,
                                            size_t rows) {
  *pitch = (row_bytes + 511) / 512 * 512;
  return cudaMalloc(pointer, *pitch * rows);
}
template <typename... Hint>
cudaError_t cudaMemPrefetchAsync(const void*, size_t, Hint...) {
  return cudaSuccess;
}
EMULATOR_INLINE cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }

EMULATOR_INLINE cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                                            cudaMemcpyKind kind, cudaStream_t = nullptr) {
  return cudaMemcpy(to, from, bytes, kind);
}
EMULATOR_INLINE cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from,
                                         size_t from_pitch, size_t row_bytes, size_t rows,
                                         cudaMemcpyKind kind) {
  for (size_t row = 0; row < rows; ++row) {
    cudaMemcpy((char*)to + row * to_pitch, (const char*)from + row * from_pitch, row_bytes, kind);
  }
  return cudaSuccess;
}
EMULATOR_INLINE cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t row_bytes,
                                         size_t rows) {
  for (size_t row = 0; row < rows; ++row) cudaMemset((char*)to + row * pitch, value, row_bytes);
  return cudaSuccess;
}
EMULATOR_INLINE cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes,
                                            cudaStream_t = nullptr) {
  return cudaMemset(to, value, bytes);
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t bytes,
                                               size_t offset = 0,
                                               cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                               cudaStream_t = nullptr) {
  return cuda_emulator::copy_to_symbol((const void*)&symbol, offset, from, bytes, kind);
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes,
                                                 size_t offset = 0,
                                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                                 cudaStream_t = nullptr) {
  return cuda_emulator::copy_from_symbol(to, (const void*)&symbol, offset, bytes, kind);
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaGetSymbolAddress(void** address, const T& symbol) {
  return *address = cuda_emulator::address_of_symbol((const void*)&symbol), cudaSuccess;
}

template <typename... Parameter>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameter...), cudaFuncAttribute attribute,
                                 int value) {
  return cudaFuncSetAttribute((const void*)kernel, attribute, value);
}

template <typename... Parameter, typename... Value>
EMULATOR_INLINE cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config,
                                               void (*kernel)(Parameter...), Value&&... arguments) {
  kernel(arguments...);
  cuda_emulator::launch(config->gridDim, config->blockDim, config->dynamicSmemBytes,
                        config->stream);
  return cudaSuccess;
}
