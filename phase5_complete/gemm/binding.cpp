// The native operator behind `linear`. operators.py has checked its arguments, padded N and K to
// multiples of 8, and chosen the tile, if the rung takes one.
#include <ladder/extension.h>

using namespace ladder;

Tensor linear(Launcher launch, Tensor x, Tensor weight, OptionalTensor bias,
              OptionalTensor residual, int64_t activation, std::vector<int64_t> tile) {
  const int64_t N = weight.size(0), K = weight.size(1), M = x.numel() / K;
  const Tensor out = launch.new_output(x, with_width(x, N));
  if (M == 0) return out;
  launch(matrix(dense(x)), dense(weight), matrix(out), dense(bias), matrix(dense(residual)),
         activation, M, N, K, tile);
  return out;
}

LADDER_LIBRARY(m) {
  m.def(
      "linear(int launcher, Tensor x, Tensor weight, Tensor? bias, Tensor? residual, "
      "int activation, int[] tile) -> Tensor");
}

LADDER_LIBRARY_IMPL(m) { m.impl("linear", TORCH_BOX(&linear)); }
