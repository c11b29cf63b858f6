// The native operator behind `gelu` and `swish`. operators.py has checked its arguments.
#include <ladder/extension.h>

using namespace ladder;

Tensor activation(Launcher launch, Tensor x, int64_t kind, double beta) {
  const Tensor y = launch.new_output(x, x.sizes());
  if (x.numel() > 0) launch(flat(dense(x)), flat(y), x.numel(), kind, beta);
  return y;
}

LADDER_LIBRARY(m) { m.def("activation(int launcher, Tensor x, int kind, float beta) -> Tensor"); }

LADDER_LIBRARY_IMPL(m) { m.impl("activation", TORCH_BOX(&activation)); }
