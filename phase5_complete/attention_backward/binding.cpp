// The native operator behind Hopper's backward pass. A training step waits for its host time.
#include "../flash_attention/rows.h"

using namespace ladder;

// Fills dq, dk and dv. The launcher takes `Gradients` in wgmma_passes.cuh, and `scratch` is the
// number of its statistics and of its sums.
void attention_backward(Launcher launch, Tensor dq, Tensor dk, Tensor dv, Tensor d_out, Tensor q,
                        Tensor k, Tensor v, OptionalTensor key_mask, Tensor out, Tensor levels,
                        double scale, int64_t diagonal, std::vector<int64_t> scratch) {
  launch(with_aligned_rows(q), with_aligned_rows(k), with_aligned_rows(v), with_aligned_rows(out),
         with_aligned_rows(d_out), dq, dk, dv, first_rows(key_mask, k.size(0), k.size(1)), levels,
         launch.new_output(levels, {scratch[0]}), launch.new_output(levels, {scratch[1]}), scale,
         diagonal);
}

LADDER_LIBRARY(m) {
  m.def(
      "attention_backward(int launcher, Tensor(a!) dq, Tensor(b!) dk, Tensor(c!) dv, Tensor d_out, "
      "Tensor q, Tensor k, Tensor v, Tensor? key_mask, Tensor out, Tensor levels, float scale, "
      "int diagonal, int[] scratch) -> ()");
}

LADDER_LIBRARY_IMPL(m) { m.impl("attention_backward", TORCH_BOX(&attention_backward)); }
