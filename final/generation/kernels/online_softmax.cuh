// One query's attention over some of the keys, by 8 warps.
//
// A group of kLanes lanes holds a key, an octet in each lane. Each group keeps an online softmax of
// its own, over a few keys at a time, and the groups are joined once, at the end.
#pragma once

#include <cfloat>

#include "step.cuh"

namespace ladder {

constexpr int kAttentionWarps = 8, kAttentionThreads = kAttentionWarps * kWarpSize;

__host__ __device__ constexpr int lanes_for_head(int D) { return D <= 64 ? 8 : D <= 128 ? 16 : 32; }

template <typename T, int kLanes>
struct OnlineSoftmax {
  static constexpr int kGroups = kAttentionThreads / kLanes, kInFlight = sizeof(T) == 2 ? 4 : 2;

  // What the warps leave for one another in shared memory: the three members below, each over all
  // of a warp's keys. Keep to that, since grouped_attention.cu fills it too.
  struct alignas(16) Shared {
    float sums[kAttentionWarps][kLanes * kOctet];
    float largest[kAttentionWarps], total[kAttentionWarps];
  };

  float largest = -FLT_MAX;  // not -inf, whose difference from itself is NaN
  float total = 0.0f;        // of 2^(score - largest)
  Pack<float, kOctet> sum = {};

  // Takes in the group's keys first, first + stride and so on, as far as they lie below `length`.
  // The others may hold anything, NaN included. A score is scale * q k, and counts in powers of 2.
  __device__ void add(Pack<float, kOctet> q, float scale, const Octet<T> (&k)[kInFlight],
                      const Octet<T> (&v)[kInFlight], int first, int stride, int length) {
    // BEGIN SOLUTION decode_attention: Bring largest, total and sum up to date. warp_sum<kLanes>()
    //   adds over a group.
    const float before = largest;
    float scores[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const auto key = k[i].floats();
      float dot = 0.0f;
      for (int j = 0; j < kOctet; ++j) dot += q[j] * key[j];
      dot = warp_sum<kLanes>(dot);
      scores[i] = first + i * stride < length ? dot * scale : -INFINITY;
      largest = fmaxf(largest, scores[i]);
    }
    const float fade = fast_exp2(before - largest);
    total *= fade;
    for (int j = 0; j < kOctet; ++j) sum[j] *= fade;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const float weight = fast_exp2(scores[i] - largest);
      const auto value = (first + i * stride < length ? v[i] : Octet<T>{}).floats();  // 0 NaN = NaN
      total += weight;
      for (int j = 0; j < kOctet; ++j) sum[j] += weight * value[j];
    }
    // END SOLUTION
  }

  // Joins a warp's groups. A barrier and joined() follow.
  __device__ void hand_in(Shared& shared) const {
    // BEGIN SOLUTION decode_attention: Bring the warp's groups to one `largest`, add them up with
    //   shuffles, and store the warp's row of `shared`.
    const auto over_groups = [](float x, auto combine) {
#pragma unroll
      for (int distance = kLanes; distance < kWarpSize; distance *= 2) {
        x = combine(x, __shfl_xor_sync(kFullWarp, x, distance));
      }
      return x;
    };
    const auto plus = [](float a, float b) { return a + b; };
    const float common = over_groups(largest, [](float a, float b) { return fmaxf(a, b); });
    const float fade = fast_exp2(largest - common), warp_total = over_groups(total * fade, plus);
    const auto warp_sums = apply(sum, [&](float x) { return over_groups(x * fade, plus); });
    const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
    if (lane < kLanes) store_octet(&shared.sums[warp][lane * kOctet], Octet<float>::of(warp_sums));
    if (lane == 0) shared.largest[warp] = common, shared.total[warp] = warp_total;
    // END SOLUTION
  }

  struct Result {
    float2 output;  // zeros if there was no key
    float log_sum;  // log2 of the sum of 2^score; -inf if there was no key
  };

  // The values d and d + 1 of the output.
  __device__ static Result joined(const Shared& shared, int d) {
    // BEGIN SOLUTION decode_attention: Join the warps in the same way.
    float common = shared.largest[0], all = 0.0f;
    float2 output = {};
#pragma unroll
    for (int w = 1; w < kAttentionWarps; ++w) common = fmaxf(common, shared.largest[w]);
#pragma unroll
    for (int w = 0; w < kAttentionWarps; ++w) {
      const float weight = fast_exp2(shared.largest[w] - common);
      all += weight * shared.total[w];
      output.x += weight * shared.sums[w][d], output.y += weight * shared.sums[w][d + 1];
    }
    const float scale = all == 0.0f ? 0.0f : fast_reciprocal(all);
    return {{output.x * scale, output.y * scale}, common + __log2f(all)};
    // END SOLUTION
  }
};

}  // namespace ladder
