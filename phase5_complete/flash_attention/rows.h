// How attention's bindings, forward and backward, hand rows to a kernel.
#pragma once

#include <ladder/extension.h>

namespace ladder {

// `x` itself if a kernel can read its rows in 16-byte pieces, else a copy.
inline Tensor with_aligned_rows(const Tensor& x) {
  constexpr int64_t kStep = 8, kMaxRowStride = 1 << 26;  // a kernel steps over rows with an int
  const Sizes sizes = x.sizes(), strides = x.strides();
  bool aligned = is_aligned(x) && strides[3] == 1 && strides[2] < kMaxRowStride;
  for (int d = 0; d < 3; ++d) aligned &= sizes[d] == 1 || (strides[d] && strides[d] % kStep == 0);
  return aligned ? x : dense_copy(x);
}

// A row of D values for each of q's. With `heads_are_inner`, its memory is [B, N, H, D].
inline Tensor new_result(Launcher launch, const Tensor& q, int64_t D, bool heads_are_inner) {
  const int64_t B = q.size(0), H = q.size(1), N = q.size(2);
  return heads_are_inner ? launch.new_strided_output(q, {B, H, N, D}, {N * H * D, D, H * D, 1})
                         : launch.new_output(q, {B, H, N, D});
}

// The first row of each [queries, keys] matrix, broadcast to [B, H, keys].
inline Strided first_rows(const OptionalTensor& mask, int64_t B, int64_t H) {
  if (!mask) return {};
  const auto step = [&](int d) { return mask->size(d) > 1 ? mask->stride(d) : 0; };
  return {&*mask, 3, {B, H, mask->size(3)}, {step(0), step(1), 1}};
}

}  // namespace ladder
