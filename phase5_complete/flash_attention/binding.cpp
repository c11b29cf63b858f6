// The native operator behind `attention`. operators.py has checked its arguments, given them four
// dimensions and padded the heads. Every rung's launcher takes `Attention` in problem.cuh.
#include <ladder/extension.h>

using namespace ladder;

// `x` itself if a kernel can read its rows in 16-byte pieces, else a copy.
Tensor with_aligned_rows(const Tensor& x) {
  constexpr int64_t kStep = 8, kMaxRowStride = 1 << 26;  // a kernel steps over rows with an int
  const Sizes sizes = x.sizes(), strides = x.strides();
  bool aligned = is_aligned(x) && strides[3] == 1 && strides[2] < kMaxRowStride;
  for (int d = 0; d < 3; ++d) aligned &= sizes[d] == 1 || (strides[d] && strides[d] % kStep == 0);
  return aligned ? x : dense_copy(x);
}

// The first row of each [queries, keys] matrix, broadcast to [B, H, keys].
Strided first_rows(const OptionalTensor& mask, int64_t B, int64_t H) {
  if (!mask) return {};
  const auto step = [&](int d) { return mask->size(d) > 1 ? mask->stride(d) : 0; };
  return {&*mask, 3, {B, H, mask->size(3)}, {step(0), step(1), 1}};
}

Tensor attention(Launcher launch, Tensor q, Tensor k, Tensor v, OptionalTensor key_mask,
                 OptionalTensor bias, bool is_causal, double scale, bool heads_are_inner) {
  const int64_t B = q.size(0), H = q.size(1), N = q.size(2), D = v.size(3);
  const Tensor out = heads_are_inner
                         ? launch.new_strided_output(q, {B, H, N, D}, {N * H * D, D, H * D, 1})
                         : launch.new_output(q, {B, H, N, D});
  launch(with_aligned_rows(q), with_aligned_rows(k), with_aligned_rows(v), out,
         first_rows(key_mask, B, H), bias, is_causal, scale);
  return out;
}

LADDER_LIBRARY(m) {
  m.def(
      "attention(int launcher, Tensor q, Tensor k, Tensor v, Tensor? key_mask, Tensor? bias, "
      "bool is_causal, float scale, bool heads_are_inner) -> Tensor");
}

LADDER_LIBRARY_IMPL(m) { m.impl("attention", TORCH_BOX(&attention)); }
