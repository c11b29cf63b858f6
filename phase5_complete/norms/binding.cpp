// The native operator behind `layer_norm` and `layer_norm_gelu`. operators.py has checked its
// arguments. Every rung's launcher takes the fields of `Rows` in rows.cuh.
#include <ladder/extension.h>

using namespace ladder;

Tensor layer_norm(Launcher launch, Tensor x, OptionalTensor residual, Tensor weight, Tensor bias,
                  double eps, int64_t activation) {
  const Tensor y = launch.new_output(x, x.sizes());
  if (x.numel() == 0) return y;
  const int64_t width = x.sizes().back();
  launch(matrix(dense(x)), matrix(dense(residual)), dense(weight), dense(bias), matrix(y),
         x.numel() / width, width, eps, activation);
  return y;
}

LADDER_LIBRARY(m) {
  m.def(
      "layer_norm(int launcher, Tensor x, Tensor? residual, Tensor weight, Tensor bias, float eps, "
      "int activation) -> Tensor");
}

LADDER_LIBRARY_IMPL(m) { m.impl("layer_norm", TORCH_BOX(&layer_norm)); }
