// One time step of conv1, its neurons and the pooling in one kernel, for a whole batch.
//
// A block owns an image and a thread one pooling window in all six channels, so currents and
// unpooled spikes stay in registers. An image takes 0.17 MFLOP and moves 30 KB, nearly all of it
// potentials, which must survive until the next step's launch.
#include <ladder/ptx.cuh>

#include "network.cuh"

using namespace ladder;
using namespace snn;

namespace {

__global__ void fused_conv1_kernel(const uint8_t* pixels,  // [images, 28, 28]
                                   Layer<float> layer,     // [6, 5, 5] and [6]
                                   float* potentials,      // [images, 6, 24, 24], updated
                                   half* pooled) {         // [images, 6, 12, 12], each 0 or 1
  // BEGIN SOLUTION snn_fused_conv: Stage the weights and the normalised image in shared memory.
  //   Then, for one pooling window and each channel: compute the four currents, step the four
  //   neurons, and write whether any of them fired.
  __shared__ float filters[kConv1Channels * kTaps];
  __shared__ float input[kPixels];
  const int64_t image = blockIdx.x;
  const int top = threadIdx.x / kPool1Side * 2, left = threadIdx.x % kPool1Side * 2;
  const auto pair_of = [&](int channel, int dy) {
    return potentials + ((image * kConv1Channels + channel) * kConv1Side + top + dy) * kConv1Side +
           left;
  };

  // All the loads start before any is needed, so that their waits overlap.
  Pack<float, 2> pairs[kConv1Channels][2];
#pragma unroll
  for (int i = 0; i < kConv1Channels * 2; ++i) {
    pairs[i / 2][i % 2] = load_pack<float, 2>(pair_of(i / 2, i % 2));
  }
  for (int i = threadIdx.x; i < kConv1Channels * kTaps; i += blockDim.x) {
    filters[i] = load_read_only(layer.weight + i);
  }
  for (int i = 8 * threadIdx.x; i < kPixels; i += 8 * blockDim.x) {
    const auto eight = load_pack<uint8_t, 8>(pixels + image * kPixels + i);
#pragma unroll
    for (int j = 0; j < 8; ++j) input[i + j] = normalize(eight[j]);
  }
  __syncthreads();  // each thread reads what others staged

  float patch[kPatchSide][kPatchSide];
#pragma unroll
  for (int i = 0; i < kPatchSide * kPatchSide; ++i) {
    const int y = i / kPatchSide, x = i % kPatchSide;
    patch[y][x] = input[(top + y) * kImageSide + left + x];
  }

#pragma unroll
  for (int channel = 0; channel < kConv1Channels; ++channel) {
    const int64_t plane = image * kConv1Channels + channel;
    bool any_fired = false;
#pragma unroll
    for (int dy = 0; dy < 2; ++dy) {
      Pack<float, 2>& potential = pairs[channel][dy];
#pragma unroll
      for (int dx = 0; dx < 2; ++dx) {
        float current = load_read_only(layer.bias + channel);
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) {
          const float value = patch[dy + tap / kFilterSide][dx + tap % kFilterSide];
          current = fused_multiply_add(filters[channel * kTaps + tap], value, current);
        }
        const float charged = potential[dx] + current;
        const bool fired = charged >= kThreshold;
        potential[dx] = fired ? 0.0f : charged;
        any_fired |= fired;
      }
      store_pack(pair_of(channel, dy), potential);
    }
    pooled[plane * kPool1Area + threadIdx.x] = from_float<half>(any_fired ? 1.0f : 0.0f);
  }
  // END SOLUTION
}

void fused_conv1(const uint8_t* pixels, Layer<float> layer, float* potentials, half* pooled,
                 int images, cudaStream_t stream) {
  // BEGIN SOLUTION snn_fused_conv: Launch the kernel once for all 1 to 16,384 images.
  fused_conv1_kernel<<<images, kPool1Area, 0, stream>>>(pixels, layer, potentials, pooled);
  // END SOLUTION
}

}  // namespace

LADDER_BIND(fused_conv1)
