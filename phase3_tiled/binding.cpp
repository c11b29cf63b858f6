// Phase 3's native operators: the same three steps as phase 2's, on other kernels.
#include <ladder/extension/attention.h>

using namespace ladder;

LADDER_LIBRARY(m) {
  m.def(
      "scores(int launcher, Tensor q, Tensor k, Tensor? bias, bool is_causal, int first_query, "
      "float scale, Tensor(a!) out) -> ()");
  m.def("softmax(int launcher, Tensor scores, Tensor(a!) out) -> ()");
  m.def("values(int launcher, Tensor weights, Tensor v, Tensor(a!) out) -> ()");
}

LADDER_LIBRARY_IMPL(m) {
  m.impl("scores", TORCH_BOX(&scores));
  m.impl("softmax", TORCH_BOX(&softmax));
  m.impl("values", TORCH_BOX(&values));
}
