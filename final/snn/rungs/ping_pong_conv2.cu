// One time step of conv2, its neurons and the pooling, software-pipelined over the input channels.
//
// While a block multiplies one channel out of one shared buffer, the next is on its way into the
// other. A thread owns one pooling window in four output channels of one image. An image takes
// 0.31 MFLOP and moves 10 KB.
#include <ladder/ptx.cuh>

#include "network.cuh"

using namespace ladder;
using namespace snn;

namespace {

// BEGIN SOLUTION snn_ping_pong: Your tile sizes and helper functions.
constexpr int kImagesPerBlock = 4, kOutputsPerThread = 4;
constexpr int kThreadsPerImage = kPool2Area * kConv2Channels / kOutputsPerThread;
constexpr int kThreads = kImagesPerBlock * kThreadsPerImage;
constexpr int kWeights = kConv1Channels * kTaps * kConv2Channels;
constexpr int kPacksPerPlane = kPool1Area / kPackSize<half>;

using Currents = float[kOutputsPerThread][2][2];

// Adds one input channel. `patch` is the window's corner in it, and `filters` is [25, 16].
__device__ __forceinline__ void add_channel(Currents& currents, const half* patch,
                                            const float* filters) {
  float spikes[kPatchSide][kPatchSide];
#pragma unroll
  for (int i = 0; i < kPatchSide * kPatchSide; ++i) {
    const int y = i / kPatchSide, x = i % kPatchSide;
    spikes[y][x] = to_float(patch[y * kPool1Side + x]);
  }
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    const auto weights = load_pack<float, kOutputsPerThread>(filters + tap * kConv2Channels);
#pragma unroll
    for (int i = 0; i < kOutputsPerThread * 4; ++i) {
      const int output = i / 4, dy = i / 2 % 2, dx = i % 2;
      const float spike = spikes[dy + tap / kFilterSide][dx + tap % kFilterSide];
      currents[output][dy][dx] =
          fused_multiply_add(weights[output], spike, currents[output][dy][dx]);
    }
  }
}

// Steps the four neurons from `corner` on, and says whether any fired.
__device__ __forceinline__ bool fire_window(float* corner, const float (&currents)[2][2],
                                            float bias) {
  bool any_fired = false;
#pragma unroll
  for (int dy = 0; dy < 2; ++dy) {
    Pack<float, 2> potential = load_pack<float, 2>(corner + dy * kConv2Side);
#pragma unroll
    for (int dx = 0; dx < 2; ++dx) {
      const float charged = potential[dx] + (currents[dy][dx] + bias);
      const bool fired = charged >= kThreshold;
      potential[dx] = fired ? 0.0f : charged;
      any_fired |= fired;
    }
    store_pack(corner + dy * kConv2Side, potential);
  }
  return any_fired;
}
// END SOLUTION

__global__ void ping_pong_conv2_kernel(const half* spikes,  // [images, 6, 12, 12]
                                       Layer<float> layer,  // [6, 5, 5, 16], outputs last, and [16]
                                       float* potentials,   // [images, 16, 8, 8], updated
                                       half* pooled,        // [images, 16, 4, 4]
                                       int images) {
  // BEGIN SOLUTION snn_ping_pong: Keep the weights in shared memory, and two buffers for an input
  //   channel. For each channel: start loading the next, multiply this one, store the next into
  //   the other buffer, and meet at one barrier. Then step the neurons and pool.
  __shared__ __align__(16) float filters[kWeights];
  __shared__ __align__(16) half planes[2][kImagesPerBlock][kPool1Area];
  const int slot = threadIdx.x / kThreadsPerImage, rank = threadIdx.x % kThreadsPerImage;
  const int64_t image = int64_t(blockIdx.x) * kImagesPerBlock + slot;
  const int window = rank % kPool2Area, first_output = rank / kPool2Area * kOutputsPerThread;
  const int top = window / kPool2Side * 2, left = window % kPool2Side * 2;
  const bool has_image = image < images, is_loader = has_image && rank < kPacksPerPlane;

  const auto fetch = [&](int channel) {
    const half* plane = spikes + (image * kConv1Channels + channel) * kPool1Area;
    return load_read_only(reinterpret_cast<const uint4*>(plane) + rank);
  };
  const auto stage = [&](int channel, uint4 pack) {
    reinterpret_cast<uint4*>(planes[channel % 2][slot])[rank] = pack;
  };

  for (int i = threadIdx.x; i < kWeights; i += kThreads) {
    filters[i] = load_read_only(layer.weight + i);
  }
  if (is_loader) stage(0, fetch(0));

  Currents currents = {};
  for (int channel = 0; channel < kConv1Channels; ++channel) {
    __syncthreads();  // this channel's buffer is full, and nobody still reads the other
    const bool loads_next = is_loader && channel + 1 < kConv1Channels;
    // A load blocks only when its value is first used, which is after the arithmetic.
    const uint4 next = loads_next ? fetch(channel + 1) : uint4{};
    if (has_image) {
      add_channel(currents, &planes[channel % 2][slot][top * kPool1Side + left],
                  &filters[channel * kTaps * kConv2Channels + first_output]);
    }
    if (loads_next) stage(channel + 1, next);
  }
  if (!has_image) return;

#pragma unroll
  for (int i = 0; i < kOutputsPerThread; ++i) {
    const int64_t plane = image * kConv2Channels + first_output + i;
    const bool fired = fire_window(potentials + (plane * kConv2Side + top) * kConv2Side + left,
                                   currents[i], load_read_only(layer.bias + first_output + i));
    pooled[plane * kPool2Area + window] = from_float<half>(fired ? 1.0f : 0.0f);
  }
  // END SOLUTION
}

void ping_pong_conv2(const half* spikes, Layer<float> layer, float* potentials, half* pooled,
                     int images, cudaStream_t stream) {
  // BEGIN SOLUTION snn_ping_pong: Launch the kernel once for all 1 to 16,384 images.
  ping_pong_conv2_kernel<<<ceil_div(images, kImagesPerBlock), kThreads, 0, stream>>>(
      spikes, layer, potentials, pooled, images);
  // END SOLUTION
}

}  // namespace

LADDER_BIND(ping_pong_conv2)
