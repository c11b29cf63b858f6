// Phase 2's native operators: what torch calls, and what calls your launchers.
//
// Each has a schema, which tells torch its arguments and the one that it writes, Tensor(a!); and a
// function, which turns tensors into the pointers and sizes that a launcher takes.
#include <ladder/extension/attention.h>

using namespace ladder;

void add(Launcher launch, Tensor a, Tensor b, Tensor sum) { launch(a, b, sum, a.numel()); }

void add_in_blocks(Launcher launch, Tensor a, Tensor b, Tensor sum, int64_t blocks) {
  launch(a, b, sum, a.numel(), blocks);
}

LADDER_LIBRARY(m) {
  m.def("add(int launcher, Tensor a, Tensor b, Tensor(a!) sum) -> ()");
  m.def("add_in_blocks(int launcher, Tensor a, Tensor b, Tensor(a!) sum, int blocks) -> ()");
  m.def(
      "scores(int launcher, Tensor q, Tensor k, Tensor? bias, bool is_causal, int first_query, "
      "float scale, Tensor(a!) out) -> ()");
  m.def("softmax(int launcher, Tensor scores, Tensor(a!) out) -> ()");
  m.def("values(int launcher, Tensor weights, Tensor v, Tensor(a!) out) -> ()");
}

LADDER_LIBRARY_IMPL(m) {
  m.impl("add", TORCH_BOX(&add));
  m.impl("add_in_blocks", TORCH_BOX(&add_in_blocks));
  m.impl("scores", TORCH_BOX(&scores));
  m.impl("softmax", TORCH_BOX(&softmax));
  m.impl("values", TORCH_BOX(&values));
}
