// The native operators behind `attention`. Python has checked the arguments, given them four
// dimensions and padded the heads. A rung's launcher takes `Attention` in problem.cuh.
#include "rows.h"

using namespace ladder;

Tensor attention(Launcher launch, Tensor q, Tensor k, Tensor v, OptionalTensor key_mask,
                 OptionalTensor bias, bool is_causal, double scale, bool heads_are_inner) {
  const Tensor out = new_result(launch, q, v.size(3), heads_are_inner);
  launch(with_aligned_rows(q), with_aligned_rows(k), with_aligned_rows(v), out,
         first_rows(key_mask, q.size(0), q.size(1)), bias, is_causal, scale);
  return out;
}

// For the launchers that take `Problem` in general/work.cuh. `scratch` is the number of its sights,
// bits and partials, and `tiling` its last four fields.
Tensor general_attention(Launcher launch, Tensor q, Tensor k, Tensor v, OptionalTensor mask,
                         OptionalTensor levels, double scale, bool heads_are_inner,
                         std::vector<int64_t> scratch, std::vector<int64_t> tiling) {
  const auto room = [&](int64_t count, int32_t dtype) {
    return count > 0 ? launch.new_output(q, {count}, dtype) : OptionalTensor();
  };
  const Tensor out = new_result(launch, q, v.size(3), heads_are_inner);
  if (mask && mask->element_size() > 1 && !is_aligned(*mask)) mask = dense_copy(*mask);
  launch(with_aligned_rows(q), with_aligned_rows(k), with_aligned_rows(v), out, mask,
         room(scratch[0], aoti_torch_dtype_uint8()), room(scratch[1], aoti_torch_dtype_int32()),
         room(scratch[2], aoti_torch_dtype_float32()), levels, scale, tiling);
  return out;
}

LADDER_LIBRARY(m) {
  m.def(
      "attention(int launcher, Tensor q, Tensor k, Tensor v, Tensor? key_mask, Tensor? bias, "
      "bool is_causal, float scale, bool heads_are_inner) -> Tensor");
  m.def(
      "general_attention(int launcher, Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor(a!)? "
      "levels, float scale, "
      "bool heads_are_inner, int[] scratch, int[] tiling) -> Tensor");
}

LADDER_LIBRARY_IMPL(m) {
  m.impl("attention", TORCH_BOX(&attention));
  m.impl("general_attention", TORCH_BOX(&general_attention));
}
