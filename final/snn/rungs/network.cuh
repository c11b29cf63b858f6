// What every rung shares: the network's sizes, its input and its answer.
#pragma once

#include <ladder/bind.cuh>

namespace snn {

constexpr int kImageSide = 28, kPixels = kImageSide * kImageSide;
constexpr int kFilterSide = 5, kTaps = kFilterSide * kFilterSide;
constexpr int kConv1Channels = 6, kConv1Side = 24, kPool1Side = 12;
constexpr int kConv2Channels = 16, kConv2Side = 8, kPool2Side = 4;
constexpr int kPool1Area = kPool1Side * kPool1Side, kPool2Area = kPool2Side * kPool2Side;
constexpr int kFeatures = kConv2Channels * kPool2Area;
constexpr int kFc1Neurons = 120, kFc2Neurons = 84, kClasses = 10;

// The four neurons of one 2 x 2 pooling window together see a patch of this side.
constexpr int kPatchSide = kFilterSide + 1;

constexpr float kThreshold = 1.0f;

// From Python, a tuple (weight, bias).
template <typename Weight>
struct Layer {
  const Weight* weight;
  const float* bias;
  using Fields = ladder::Types<const Weight*, const float*>;
};

// (pixel / 255 - 0.5) / 0.5
__device__ __forceinline__ float normalize(uint8_t pixel) { return pixel * (2.0f / 255) - 1.0f; }

__device__ __forceinline__ int first_maximum(const float* logits) {
  int best = 0;
  for (int i = 1; i < kClasses; ++i) {
    if (logits[i] > logits[best]) best = i;
  }
  return best;
}

}  // namespace snn
