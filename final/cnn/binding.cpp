// The native operator of every fused layer. `shape` is that of what it makes of one image.
#include <ladder/extension.h>

using namespace ladder;

Tensor layer(Launcher launch, Tensor weight, Tensor bias, Tensor x, std::vector<int64_t> shape) {
  const int64_t batch = x.size(0);
  shape.insert(shape.begin(), batch);
  const Tensor y = launch.new_output(x, shape);
  if (batch > 0) launch(weight, bias, dense(x), y, batch);
  return y;
}

LADDER_LIBRARY(m) {
  m.def("layer(int launcher, Tensor weight, Tensor bias, Tensor x, int[] shape) -> Tensor");
}

LADDER_LIBRARY_IMPL(m) { m.impl("layer", TORCH_BOX(&layer)); }
