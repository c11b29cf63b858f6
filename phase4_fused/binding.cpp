// Phase 4's native operator: the whole of attention in one launch.
#include <ladder/extension/attention.h>

using namespace ladder;

void attention(Launcher launch, Tensor q, Tensor k, Tensor v, OptionalTensor bias, bool is_causal,
               int64_t first_query, double scale, Tensor out) {
  launch(matrices(q), matrices(k), matrices(v), bias, is_causal, first_query, scale, matrices(out));
}

LADDER_LIBRARY(m) {
  m.def(
      "attention(int launcher, Tensor q, Tensor k, Tensor v, Tensor? bias, bool is_causal, "
      "int first_query, float scale, Tensor(a!) out) -> ()");
}

LADDER_LIBRARY_IMPL(m) { m.impl("attention", TORCH_BOX(&attention)); }
