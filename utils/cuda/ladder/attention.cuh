// What the FP32 attention kernels of phases 2 to 4 are given: matrices, one a head, and a mask.
//
// The wrapper in utils/attention/fp32.py merges batch and head into one index, called `head` here.
// It never passes an empty matrix, nor more than 65,535 heads or queries at a time, so both fit any
// dimension of a grid. Their product need not, and a tensor may have over 2^31 elements. The
// exercises are graded on up to 10,000 keys, and on widths up to kMaxHeadDim, V's apart from K's.
#pragma once

#include <ladder/bind.cuh>

namespace ladder {

constexpr int kMaxHeadDim = 256;
constexpr float kMinusInfinity = -INFINITY;

// `heads` matrices of `rows` x `columns`, back to back and row by row. `data` is 16-byte aligned
// whenever `columns` is a multiple of 4.
template <typename T>
struct Matrices {
  using Fields = Types<T*, int, int, int>;
  T* data;
  int heads, rows, columns;

  // No bounds are checked. The offset has 64 bits, because a tensor can outgrow an int.
  __device__ __forceinline__ T& operator()(int head, int row, int column) const {
    return data[(int64_t(head) * rows + row) * columns + column];
  }
};

using Input = Matrices<const float>;
using Output = Matrices<float>;

// Which keys one query may see.
struct RowMask {
  const float* bias;  // or null
  int64_t stride;
  int last_key;

  // score + bias, but -inf even if the key that it hides holds a NaN.
  static __device__ __forceinline__ float add(float score, float bias) {
    return bias == kMinusInfinity ? bias : score + bias;
  }

  __device__ __forceinline__ float apply(float score, int key) const {
    if (bias != nullptr) score = add(score, bias[key * stride]);
    return key <= last_key ? score : kMinusInfinity;
  }
};

// Which keys each query may see.
struct Mask {
  using Fields = Types<View<const float>, bool, int>;
  View<const float> bias;  // [batch, head, query, key], -inf where blocked; null without attn_mask
  bool is_causal;
  int first_query;  // where this launch's query 0 stands in the whole sequence

  // The scaled score with the mask applied: -inf if `query` may not see `key`. Both must exist.
  __device__ __forceinline__ float apply(float score, int head, int query, int key) const {
    return row(head, query).apply(score, key);
  }

  // For a thread with several scores of one query: finding the row costs a division.
  __device__ __forceinline__ RowMask row(int head, int query) const {
    const int last_key = is_causal ? first_query + query : INT32_MAX;
    if (bias.data == nullptr) return {nullptr, 0, last_key};
    const unsigned per_batch = bias.size[1];
    return {bias.at(head / per_batch, head % per_batch, query), bias.stride[3], last_key};
  }

  // Of `keys` keys, those from this one on are hidden from `query` and from all queries before it.
  __device__ __forceinline__ int end_of_keys(int query, int keys) const {
    return is_causal ? min(keys, first_query + query + 1) : keys;
  }

  // Whether apply() changes no score of `query` or a later one, for `last_key` or an earlier one.
  __device__ __forceinline__ bool leaves_alone(int query, int last_key) const {
    return bias.data == nullptr && (!is_causal || last_key <= first_query + query);
  }
};

}  // namespace ladder
