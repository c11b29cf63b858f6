// Emulates the wrappers in utils/cuda/ladder/ptx.cuh, which says what each one does.
#pragma once

#include <ladder/numeric.cuh>

namespace ladder {

// `.ftz` flushes subnormal numbers to zero.
__forceinline__ float flush_subnormal(float x) { return fabsf(x) < 0x1p-126f ? x * 0.0f : x; }

__forceinline__ float fast_exp2(float x) { return flush_subnormal(exp2f(x)); }
__forceinline__ float fast_reciprocal(float x) { return flush_subnormal(1 / flush_subnormal(x)); }
__forceinline__ float fast_tanh(float x) { return tanhf(x); }
__forceinline__ float fused_multiply_add(float a, float b, float c) { return fmaf(a, b, c); }

__forceinline__ float load_read_only(const float* from) { return *from; }
__forceinline__ uint4 load_read_only(const uint4* from) { return *from; }
__forceinline__ void prefetch_to_l2(const void*) {}

__forceinline__ void cp_async_16(void* shared, const void* global, bool valid = true) {
  cuda_emulator::start_async_copy(shared, global, 16, valid ? 16 : 0);
}

__forceinline__ void cp_async_commit() { cuda_emulator::commit_async_copies(); }

template <int kPending>
__forceinline__ void cp_async_wait() {
  cuda_emulator::wait_async_copies(kPending);
}

__forceinline__ void ldmatrix_x4(uint32_t (&to)[4], const void* row) {
  cuda_emulator::load_matrices(to, row, 4, false);
}

__forceinline__ void ldmatrix_x4_transposed(uint32_t (&to)[4], const void* row) {
  cuda_emulator::load_matrices(to, row, 4, true);
}

template <typename T>
__forceinline__ void mma_16x8x16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  using cuda_emulator::Format;
  constexpr Format format = std::is_same_v<T, half> ? Format::kHalf : Format::kBFloat16;
  cuda_emulator::mma_16x8(c, a, b0, b1, 16, format);
}

__forceinline__ void mma_16x8x8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  const uint32_t a[2] = {a0, a1};
  cuda_emulator::mma_16x8(c, a, b, 0, 8, cuda_emulator::Format::kHalf);
}

// Here a kernel starts only when the one before it has finished.
__forceinline__ void wait_for_previous_kernel() {}
__forceinline__ void allow_next_kernel() {}

}  // namespace ladder
