// The native operator behind the norms' gradients. norms.py has padded the rows to whole packs.
#include <ladder/extension.h>

using namespace ladder;

// dx, and the gradients of the weight and the bias. The launcher takes `Gradients` in
// norm_backward.cu.
std::tuple<Tensor, Tensor> norm_backward(Launcher launch, Tensor dy, Tensor x,
                                         OptionalTensor residual, Tensor weight,
                                         OptionalTensor bias, OptionalTensor d_skip, double eps,
                                         bool centres, int64_t activation, int64_t width,
                                         int64_t most_blocks) {
  const int64_t pitch = x.sizes().back();
  const Tensor dx = launch.new_output(x, x.sizes()), d_affine = launch.new_output(x, {2, pitch});
  const Tensor partials = launch.new_output(x, {most_blocks, 2, pitch}, aoti_torch_dtype_float32());
  launch(matrix(dense(dy)), matrix(dense(x)), matrix(dense(residual)), dense(weight), dense(bias),
         matrix(dense(d_skip)), matrix(dx), partials, x.numel() / pitch, width, pitch, eps, centres,
         activation, d_affine, most_blocks);
  return {dx, d_affine};
}

LADDER_LIBRARY(m) {
  m.def(
      "norm_backward(int launcher, Tensor dy, Tensor x, Tensor? residual, Tensor weight, "
      "Tensor? bias, Tensor? d_skip, float eps, bool centres, int activation, int width, "
      "int most_blocks) -> (Tensor, Tensor)");
}

LADDER_LIBRARY_IMPL(m) { m.impl("norm_backward", TORCH_BOX(&norm_backward)); }
