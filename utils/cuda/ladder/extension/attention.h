// The operators of FP32 attention, which the bindings of phases 2 to 4 declare.
//
// They take dense [B, H, rows, columns] tensors, and pass them on as ladder/attention.cuh's types.
#pragma once

#include <ladder/extension.h>

namespace ladder {

// The fields of `Matrices`.
inline auto matrices(const Tensor& tensor) {
  return std::tuple(tensor, tensor.size(0) * tensor.size(1), tensor.size(2), tensor.size(3));
}

inline void scores(Launcher launch, Tensor q, Tensor k, OptionalTensor bias, bool is_causal,
                   int64_t first_query, double scale, Tensor out) {
  launch(matrices(q), matrices(k), bias, is_causal, first_query, scale, matrices(out));
}

inline void softmax(Launcher launch, Tensor scores, Tensor out) {
  launch(matrices(scores), matrices(out));
}

inline void values(Launcher launch, Tensor weights, Tensor v, Tensor out) {
  launch(matrices(weights), matrices(v), matrices(out));
}

}  // namespace ladder
