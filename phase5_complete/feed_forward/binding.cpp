// The native operators behind `mlp` and `swiglu`. Their Python has checked the arguments, and made
// SwiGLU's dense, with rows that are multiples of 8 long.
#include <ladder/extension.h>

using namespace ladder;

Tensor mlp(Launcher launch, Tensor x, Tensor w1, OptionalTensor b1, Tensor w2, OptionalTensor b2) {
  constexpr int kFragmentBytes = 32;  // WMMA loads the weights straight from global memory
  const Tensor out = launch.new_output(x, x.sizes());
  if (x.numel() == 0) return out;
  launch(matrix(dense(x)), dense(w1, kFragmentBytes), dense(b1), dense(w2, kFragmentBytes),
         dense(b2), matrix(out), x.numel() / w1.size(1), w1.size(0));
  return out;
}

Tensor swiglu(Launcher launch, Tensor x, Tensor w, Tensor v, OptionalTensor b, OptionalTensor c,
              double beta) {
  const int64_t M = x.size(0), H = w.size(1), K = w.size(0);
  const Tensor out = launch.new_output(x, {M, H});
  launch(x, w, v, b, c, out, beta, M, H, K);
  return out;
}

Tensor apply_gate(Launcher launch, Tensor gate, Tensor up, OptionalTensor b, OptionalTensor c,
                  double beta, int64_t tuning) {
  const Tensor out = launch.new_output(gate, gate.sizes());
  launch(gate, up, b, c, out, beta, gate.size(0), gate.size(1), tuning);
  return out;
}

std::tuple<Tensor, Tensor, Tensor, Tensor> split_operands(Launcher launch, Tensor x, Tensor w) {
  const int64_t M = x.size(0), N = w.size(1), K = w.size(0);
  const int32_t half = aoti_torch_dtype_float16(), integer = aoti_torch_dtype_int32();
  const Tensor x_parts = launch.new_output(x, {M, 2, K}, half);
  const Tensor weight_parts = launch.new_output(x, {K, 2, N}, half);
  const Tensor row_exponents = launch.new_output(x, {M}, integer);
  const Tensor column_exponents = launch.new_output(x, {N}, integer);
  const Tensor scratch = launch.new_output(x, {K}, integer);
  launch(x, w, x_parts, weight_parts, row_exponents, column_exponents, scratch, M, N, K);
  return {x_parts, weight_parts, row_exponents, column_exponents};
}

// The weights are those of the gate and of the up projection, side by side.
Tensor swiglu_of_parts(Launcher launch, Tensor x_parts, Tensor weight_parts, Tensor row_exponents,
                       Tensor column_exponents, OptionalTensor b, OptionalTensor c, double beta) {
  const int64_t M = x_parts.size(0), H = weight_parts.size(2) / 2, K = weight_parts.size(0);
  const Tensor out = launch.new_output(x_parts, {M, H}, aoti_torch_dtype_float32());
  launch(x_parts, weight_parts, row_exponents, column_exponents, b, c, out, beta, M, H, K);
  return out;
}

LADDER_LIBRARY(m) {
  m.def("mlp(int launcher, Tensor x, Tensor w1, Tensor? b1, Tensor w2, Tensor? b2) -> Tensor");
  m.def(
      "swiglu(int launcher, Tensor x, Tensor w, Tensor v, Tensor? b, Tensor? c, float beta) "
      "-> Tensor");
  m.def(
      "apply_gate(int launcher, Tensor gate, Tensor up, Tensor? b, Tensor? c, float beta, "
      "int tuning) -> Tensor");
  m.def("split_operands(int launcher, Tensor x, Tensor w) -> (Tensor, Tensor, Tensor, Tensor)");
  m.def(
      "swiglu_of_parts(int launcher, Tensor x_parts, Tensor weight_parts, Tensor row_exponents, "
      "Tensor column_exponents, Tensor? b, Tensor? c, float beta) -> Tensor");
}

LADDER_LIBRARY_IMPL(m) {
  m.impl("mlp", TORCH_BOX(&mlp));
  m.impl("swiglu", TORCH_BOX(&swiglu));
  m.impl("apply_gate", TORCH_BOX(&apply_gate));
  m.impl("split_operands", TORCH_BOX(&split_operands));
  m.impl("swiglu_of_parts", TORCH_BOX(&swiglu_of_parts));
}
