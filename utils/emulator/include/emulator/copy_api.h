// cudaMemcpy and cudaMemset in all their forms.
#pragma once

#include "host_api.h"

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};

#pragma GCC visibility push(default)
namespace cuda_emulator {

struct Rows {
  const void* start;
  size_t pitch = 0;
};

struct Extent {
  size_t row_bytes;
  size_t rows = 1;
};

struct Issue {
  cudaStream_t stream = nullptr;
  bool is_async = false;
};

cudaError_t copy_rows(Rows to, Rows from, Extent extent, cudaMemcpyKind kind, Issue issue);
cudaError_t fill_rows(Rows to, int value, Extent extent, Issue issue);
cudaError_t copy_to_symbol(const void* symbol, size_t offset, const void* from, size_t bytes,
                           cudaMemcpyKind kind, Issue issue);
cudaError_t copy_from_symbol(void* to, const void* symbol, size_t offset, size_t bytes,
                             cudaMemcpyKind kind, Issue issue);
void* address_of_symbol(const void* symbol);

}  // namespace cuda_emulator
#pragma GCC visibility pop

EMULATOR_INLINE cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes,
                                       cudaMemcpyKind kind) {
  return cuda_emulator::copy_rows({to}, {from}, {bytes}, kind, {});
}
EMULATOR_INLINE cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                                            cudaMemcpyKind kind, cudaStream_t stream = nullptr) {
  return cuda_emulator::copy_rows({to}, {from}, {bytes}, kind, {stream, true});
}
EMULATOR_INLINE cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from,
                                         size_t from_pitch, size_t row_bytes, size_t rows,
                                         cudaMemcpyKind kind) {
  return cuda_emulator::copy_rows({to, to_pitch}, {from, from_pitch}, {row_bytes, rows}, kind, {});
}
EMULATOR_INLINE cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from,
                                              size_t from_pitch, size_t row_bytes, size_t rows,
                                              cudaMemcpyKind kind, cudaStream_t stream = nullptr) {
  return cuda_emulator::copy_rows({to, to_pitch}, {from, from_pitch}, {row_bytes, rows}, kind,
                                  {stream, true});
}

EMULATOR_INLINE cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return cuda_emulator::fill_rows({to}, value, {bytes}, {});
}
EMULATOR_INLINE cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes,
                                            cudaStream_t stream = nullptr) {
  return cuda_emulator::fill_rows({to}, value, {bytes}, {stream, true});
}
EMULATOR_INLINE cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t row_bytes,
                                         size_t rows) {
  return cuda_emulator::fill_rows({to, pitch}, value, {row_bytes, rows}, {});
}
EMULATOR_INLINE cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t row_bytes,
                                              size_t rows, cudaStream_t stream = nullptr) {
  return cuda_emulator::fill_rows({to, pitch}, value, {row_bytes, rows}, {stream, true});
}

template <typename T>
EMULATOR_INLINE cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t bytes,
                                               size_t offset = 0,
                                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cuda_emulator::copy_to_symbol((const void*)&symbol, offset, from, bytes, kind, {});
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaMemcpyToSymbolAsync(const T& symbol, const void* from, size_t bytes,
                                                    size_t offset = 0,
                                                    cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                                    cudaStream_t stream = nullptr) {
  return cuda_emulator::copy_to_symbol((const void*)&symbol, offset, from, bytes, kind,
                                       {stream, true});
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes,
                                                 size_t offset = 0,
                                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return cuda_emulator::copy_from_symbol(to, (const void*)&symbol, offset, bytes, kind, {});
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaMemcpyFromSymbolAsync(void* to, const T& symbol, size_t bytes,
                                                      size_t offset = 0,
                                                      cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                                      cudaStream_t stream = nullptr) {
  return cuda_emulator::copy_from_symbol(to, (const void*)&symbol, offset, bytes, kind,
                                         {stream, true});
}
template <typename T>
EMULATOR_INLINE cudaError_t cudaGetSymbolAddress(void** address, const T& symbol) {
  return *address = cuda_emulator::address_of_symbol((const void*)&symbol), cudaSuccess;
}
