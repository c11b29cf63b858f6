// The native operator behind Hopper's backward pass. A training step waits for its host time.
#include "../flash_attention/rows.h"

using namespace ladder;

// The heads of `packed`, [B, N, all heads, D], from `first` on, in the shape of `x`.
Tensor heads_of(const Tensor& packed, int64_t first, const Tensor& x) {
  const int64_t strides[] = {packed.stride(0), packed.stride(2), packed.stride(1), 1};
  AtenTensorHandle view;
  TORCH_ERROR_CODE_CHECK(aoti_torch__reinterpret_tensor(packed.get(), 4, x.sizes().data(), strides,
                                                        first * packed.stride(2), &view));
  return Tensor(view);
}

// Returns what `new_gradients` in heads.py would, filled. The launcher takes `Gradients` in
// wgmma_passes.cuh, which has room for so many `statistics` and `sums`.
std::vector<Tensor> attention_backward(Launcher launch, Tensor d_out, Tensor q, Tensor k, Tensor v,
                                       OptionalTensor key_mask, Tensor out, Tensor levels,
                                       double scale, int64_t diagonal, int64_t statistics,
                                       int64_t sums, bool is_packed, bool q_inner, bool k_inner,
                                       bool v_inner) {
  const auto fill = [&](const Tensor& dq, const Tensor& dk, const Tensor& dv) {
    launch(with_aligned_rows(q), with_aligned_rows(k), with_aligned_rows(v), with_aligned_rows(out),
           with_aligned_rows(d_out), dq, dk, dv, first_rows(key_mask, k.size(0), k.size(1)), levels,
           launch.new_output(levels, {statistics}), launch.new_output(levels, {sums}), scale,
           diagonal);
  };
  if (is_packed) {
    const int64_t H = q.size(1), Hkv = k.size(1);
    const Tensor packed = launch.new_output(q, {q.size(0), q.size(2), H + 2 * Hkv, q.size(3)});
    fill(heads_of(packed, 0, q), heads_of(packed, H, k), heads_of(packed, H + Hkv, v));
    return {packed};
  }
  const Tensor dq = new_result(launch, q, q.size(3), q_inner);
  const Tensor dk = new_result(launch, k, k.size(3), k_inner);
  const Tensor dv = new_result(launch, v, v.size(3), v_inner);
  fill(dq, dk, dv);
  return {dq, dk, dv};
}

LADDER_LIBRARY(m) {
  m.def(
      "attention_backward(int launcher, Tensor d_out, Tensor q, Tensor k, Tensor v, "
      "Tensor? key_mask, Tensor out, Tensor levels, float scale, int diagonal, int statistics, "
      "int sums, bool is_packed, bool q_inner, bool k_inner, bool v_inner) -> Tensor[]");
}

LADDER_LIBRARY_IMPL(m) { m.impl("attention_backward", TORCH_BOX(&attention_backward)); }
