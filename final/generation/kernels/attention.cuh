// A token's attention, one query a head, as both of its kernels take it.
#pragma once

#include <algorithm>

#include "online_softmax.cuh"
#include "splits.cuh"

namespace ladder {

template <typename T>
struct Attention {
  const T* q;                // [batch, heads, D]; D is a multiple of 8
  const T* keys;             // [batch, kv_heads, capacity, D]
  const T* values;           // the same
  const int64_t* positions;  // [batch]: the last slot that counts. Later ones may hold anything
  Splits splits;
  int batch, kv_heads, capacity;
  float scale;

  using Fields = Types<const T*, const T*, const T*, const int64_t*, Splits, int, int, int, float>;

  void require_sizes(int widest_head) const {
    require(splits.D % kOctet == 0 && splits.D <= widest_head,
            "a head must be a multiple of 8, up to 256, or 128 if grouped");
    const int64_t outputs = int64_t(batch) * splits.heads * splits.count;
    require(std::max<int64_t>(capacity, outputs) * splits.D < 1 << 30, "too many keys or queries");
  }

  // Where a head's keys start, and its values.
  __device__ int64_t cached(int sequence, int kv_head) const {
    return (int64_t(sequence) * kv_heads + kv_head) * capacity * splits.D;
  }

  // Joins the block's warps, and stores the values d and d + 1 of a query's split.
  template <typename Softmax>
  __device__ void store(const typename Softmax::Shared& shared, int64_t query, int split,
                        int d) const {
    const auto result = Softmax::joined(shared, d);
    const int64_t at = query * splits.count + split;
    *reinterpret_cast<float2*>(splits.outputs + at * splits.D + d) = result.output;
    if (d == 0) splits.log_sums[at] = result.log_sum;
  }
};

}  // namespace ladder
