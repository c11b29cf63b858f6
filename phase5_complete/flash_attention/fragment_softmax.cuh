// Online softmax on scores that never leave the tensor cores' accumulators.
//
// A lane holds part of two rows (see fragment_masks.cuh), and four neighbouring lanes share a row.
// Softmax needs *a* reference near each row's maximum, not the maximum itself. So the reference
// moves only when a score passes it by more than kHeadroom, which after the first block of keys is
// rare. Until then there is no shuffle, and the output needs no rescaling.
#pragma once

#include <ladder/ptx.cuh>
#include <ladder/reduce.cuh>

namespace ladder {

// Weights reach 2^kHeadroom at most, far below FP16's 65504.
constexpr float kHeadroom = 8.0f;

template <bool kLazy = true>
struct FragmentSoftmax {
  float reference[2] = {-INFINITY, -INFINITY};  // an unscaled score
  float sum[2] = {0.0f, 0.0f};                  // of this lane's weights alone
  float correction[2] = {1.0f, 1.0f};           // owed to the output if `moved`
  bool moved = false;                           // the same in the whole warp

  // Turns unscaled scores into weights. `scale` is the softmax scale times log2(e), and positive.
  template <int kChunks>
  __device__ __forceinline__ void exponentiate(float (&scores)[kChunks][4], float scale) {
    // BEGIN SOLUTION attention_mma: Move `reference` where a score has outgrown it, and set `moved`
    //   and `correction`. Replace each score by 2^((score - reference) * scale) and add it to
    //   `sum`. A row that is all -inf so far must give zeros.
    // score * scale - offset is one instruction, but a large offset's rounding error would show.
    constexpr float kLargestOffset = 512.0f;
    float peak[2], offset[2];
    bool unsettled = !kLazy;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      peak[row] = fmaxf(scores[0][2 * row], scores[0][2 * row + 1]);
#pragma unroll
      for (int j = 1; j < kChunks; ++j) {
        peak[row] = fmaxf(peak[row], fmaxf(scores[j][2 * row], scores[j][2 * row + 1]));
      }
      offset[row] = reference[row] * scale;
      unsettled |=
          peak[row] * scale > offset[row] + kHeadroom || fabsf(offset[row]) > kLargestOffset;
    }

    moved = __any_sync(kFullWarp, unsettled);
    if (moved) {
      float base[2];
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const float highest = fmaxf(reference[row], warp_max<4>(peak[row]));
        base[row] = highest == -INFINITY ? 0.0f : highest;
        correction[row] = fast_exp2((reference[row] - base[row]) * scale);
        sum[row] *= correction[row];
        reference[row] = highest;
        offset[row] = base[row] * scale;
      }
      if (__any_sync(kFullWarp, fmaxf(fabsf(offset[0]), fabsf(offset[1])) > kLargestOffset)) {
#pragma unroll
        for (int i = 0; i < 4 * kChunks; ++i) scores[i / 4][i % 4] -= base[i % 4 / 2];
        offset[0] = offset[1] = 0.0f;
      }
    }

#pragma unroll
    for (int i = 0; i < 4 * kChunks; ++i) {
      float& x = scores[i / 4][i % 4];
      x = fast_exp2(fmaf(x, scale, -offset[i % 4 / 2]));
      sum[i % 4 / 2] += x;
    }
    // END SOLUTION
  }

  // Brings the output so far in line with the last exponentiate().
  template <int kChunks>
  __device__ __forceinline__ void correct(float (&output)[kChunks][4]) const {
    if (moved) scale_rows(output, correction);
  }

  // Divides by the row sums, which are reduced here and only here. A fully masked row stays 0.
  template <int kChunks>
  __device__ __forceinline__ void normalize(float (&output)[kChunks][4]) const {
    float inverse[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float total = warp_sum<4>(sum[row]);
      inverse[row] = total == 0.0f ? 0.0f : fast_reciprocal(total);
    }
    scale_rows(output, inverse);
  }

  template <int kChunks>
  __device__ __forceinline__ static void scale_rows(float (&output)[kChunks][4],
                                                    const float (&factor)[2]) {
#pragma unroll
    for (int i = 0; i < 4 * kChunks; ++i) output[i / 4][i % 4] *= factor[i % 4 / 2];
  }
};

}  // namespace ladder
