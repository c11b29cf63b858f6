// WMMA, for FP16, BF16 and TF32. runtime/tensor_cores.cpp knows which lane holds which element.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace cuda_emulator {

template <typename T>
constexpr Format kFormatOf = std::is_same_v<T, __half>          ? Format::kHalf
                             : std::is_same_v<T, __nv_bfloat16> ? Format::kBFloat16
                                                                : Format::kFloat;

}  // namespace cuda_emulator

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision {
struct tf32;
}
enum layout_t { mem_row_major, mem_col_major };

template <typename Use, int M, int N, int K, typename T, typename Layout = void>
struct fragment {
  static constexpr bool kIsA = std::is_same_v<Use, matrix_a>, kIsB = std::is_same_v<Use, matrix_b>;
  using element_type = std::conditional_t<std::is_same_v<T, precision::tf32>, float, T>;
  using storage_element_type = element_type;

  static_assert(std::is_same_v<element_type, float> || std::is_same_v<T, __half> ||
                    std::is_same_v<T, __nv_bfloat16>,
                "GPU only: the emulator's WMMA has FP16, BF16 and TF32, but no integers or FP64");
  static_assert((K == 16 && M * N == 256 && (M == 8 || M == 16 || M == 32)) ||
                    (K == 8 && M == 16 && N == 16),
                "WMMA's shapes are 16x16x16, 32x8x16 and 8x32x16, and 16x16x8 for TF32");
  static_assert((kIsA || kIsB) != std::is_void_v<Layout>,
                "matrix_a and matrix_b need a layout, and an accumulator has none");

  // FP16 operands have 16 elements whatever their shape: a lane holds some of them twice.
  static constexpr int num_elements = !kIsA && !kIsB              ? M * N / 32
                                      : std::is_same_v<T, __half> ? 16
                                                                  : (kIsA ? M : N) * K / 32;
  static constexpr int num_storage_elements = num_elements;

  EMULATOR_INLINE static constexpr cuda_emulator::FragmentType type() {
    using cuda_emulator::Operand;
    constexpr Operand operand = kIsA ? Operand::kA : kIsB ? Operand::kB : Operand::kAccumulator;
    return {operand, cuda_emulator::kFormatOf<T>, M, N, K, num_elements};
  }

  element_type x[num_elements];
};

template <typename Fragment>
EMULATOR_INLINE void fill_fragment(Fragment& to, typename Fragment::element_type value) {
  for (int i = 0; i < Fragment::num_elements; ++i) to.x[i] = value;
}

template <typename Use, int M, int N, int K, typename T, typename Layout>
EMULATOR_INLINE void load_matrix_sync(
    fragment<Use, M, N, K, T, Layout>& to,
    const typename fragment<Use, M, N, K, T, Layout>::element_type* tile, unsigned stride) {
  static_assert(!std::is_void_v<Layout>, "loading an accumulator needs a layout argument");
  cuda_emulator::wmma_load(to.type(), to.x, tile, stride, std::is_same_v<Layout, row_major>);
}

template <int M, int N, int K, typename T>
EMULATOR_INLINE void load_matrix_sync(fragment<accumulator, M, N, K, T>& to, const T* tile,
                                      unsigned stride, layout_t layout) {
  cuda_emulator::wmma_load(to.type(), to.x, tile, stride, layout == mem_row_major);
}

template <int M, int N, int K, typename T>
EMULATOR_INLINE void store_matrix_sync(T* tile, const fragment<accumulator, M, N, K, T>& from,
                                       unsigned stride, layout_t layout) {
  cuda_emulator::wmma_store(from.type(), from.x, tile, stride, layout == mem_row_major);
}

template <int M, int N, int K, typename T, typename C, typename D, typename LayoutA,
          typename LayoutB>
EMULATOR_INLINE void mma_sync(fragment<accumulator, M, N, K, D>& d,
                              const fragment<matrix_a, M, N, K, T, LayoutA>& a,
                              const fragment<matrix_b, M, N, K, T, LayoutB>& b,
                              const fragment<accumulator, M, N, K, C>& c) {
  cuda_emulator::wmma_multiply(a.type(), a.x, b.type(), b.x, c.type(), c.x, d.type(), d.x);
}

// Rounds to 10 bits of mantissa, ties away from zero.
EMULATOR_INLINE float __float_to_tf32(float x) {
  return isfinite(x) ? __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1fffu) : x;
}

}  // namespace nvcuda::wmma
