// What the BatchNorm kernels share. They see an NHWC tensor as a matrix of [pixels, channels].
//
// A thread owns eight neighbouring channels, which are one 16-byte pack, and keeps those channels
// whichever pixel it is at. The channels must be 8, 16, 32, ... or 256.
#pragma once

#include <ladder/bind.cuh>
#include <ladder/ptx.cuh>
#include <ladder/reduce.cuh>

namespace cifar {

using namespace ladder;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kOwned = kPackSize<half>;  // channels of one thread
constexpr int kMaxChannels = kOwned * kWarpSize;
constexpr int kMaxParts = 256;  // blocks that may leave partial sums

// BatchNorm is y = (z - mean) / sqrt(variance + epsilon) * weight + bias. Each array is [channels].
struct Norm {
  const float *mean, *variance, *weight, *bias;
  float epsilon;
  using Fields = Types<const float*, const float*, const float*, const float*, float>;
};

using Eight = Pack<float, kOwned>;

__device__ __forceinline__ Eight load_eight(const float* from) {
  const auto low = load_pack(from), high = load_pack(from + 4);
  return {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
}

// The same for one thread's channels, in registers.
struct OwnedNorm {
  Eight mean, inverse_deviation, weight, bias;

  __device__ OwnedNorm(const Norm& norm, int first_channel)
      : mean(load_eight(norm.mean + first_channel)),
        inverse_deviation(load_eight(norm.variance + first_channel)),
        weight(load_eight(norm.weight + first_channel)),
        bias(load_eight(norm.bias + first_channel)) {
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      inverse_deviation[i] = rsqrtf(inverse_deviation[i] + norm.epsilon);
    }
  }

  __device__ float standardized(int i, half z) const {
    return (to_float(z) - mean[i]) * inverse_deviation[i];
  }
  __device__ float output(int i, half z) const { return standardized(i, z) * weight[i] + bias[i]; }
};

// Where the 2 x 2 window of one pack of the pooled tensor lies in the tensor before pooling.
struct Window {
  int corner, channels, row;

  __device__ Window(int pooled_pack, int width, int channels)
      : channels(channels), row(width * channels) {
    const int element = pooled_pack * kOwned, pooled_row = row / 2;
    const int channel = element % channels, in_row = element % pooled_row - channel;
    corner = element / pooled_row * 2 * row + 2 * in_row + channel;
  }

  // The offset of pixel 0 to 3, in reading order.
  __device__ int operator[](int pixel) const {
    return corner + pixel / 2 * row + pixel % 2 * channels;
  }
};

// Adds up two sums for each channel over the block, and leaves them in this block's place in
// `parts`, [2, channels, kMaxParts]. Thread t must own the channels from 8 t % channels on.
__device__ __forceinline__ void store_block_sums(float (&sums)[2][kOwned], float* parts,
                                                 int channels) {
  __shared__ float of_warp[kWarps][2 * kMaxChannels];
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const int owners = channels / kOwned;  // lanes that are this far apart own the same channels
  for (int distance = owners; distance < kWarpSize; distance *= 2) {
#pragma unroll
    for (int i = 0; i < 2 * kOwned; ++i) {
      float& sum = sums[i / kOwned][i % kOwned];
      sum += __shfl_xor_sync(kFullWarp, sum, distance);
    }
  }
  if (lane < owners) {
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      of_warp[warp][lane * kOwned + i] = sums[0][i];
      of_warp[warp][channels + lane * kOwned + i] = sums[1][i];
    }
  }
  __syncthreads();  // every warp's sums are in
  for (int which = threadIdx.x; which < 2 * channels; which += kThreads) {
    float total = 0.0f;
#pragma unroll
    for (int from = 0; from < kWarps; ++from) total += of_warp[from][which];
    parts[which * kMaxParts + blockIdx.x] = total;
  }
}

// One channel's two sums over the `count` blocks that stored some. A whole warp calls it.
__device__ __forceinline__ float2 total_of_parts(const float* parts, int count, int channel,
                                                 int channels) {
  float2 total{0.0f, 0.0f};
#pragma unroll
  for (int first = 0; first < kMaxParts; first += kWarpSize) {
    const int part = first + threadIdx.x % kWarpSize;
    if (part < count) {
      total.x += parts[channel * kMaxParts + part];
      total.y += parts[(channels + channel) * kMaxParts + part];
    }
  }
  return {warp_sum(total.x), warp_sum(total.y)};
}

// The sizes of a tensor that PyTorch calls [N, C, H, W] and stores as NHWC.
struct Shape {
  int channels, width, pixels, packs;

  explicit Shape(const View<const half>& z) {
    const int64_t elements = z.size[0] * z.size[1] * z.size[2] * z.size[3];
    require(elements > 0 && elements < (1 << 30), "z must have between 1 and 2^30 elements");
    channels = z.size[1], width = z.size[3];
    pixels = elements / channels, packs = elements / kOwned;
    require(channels % kOwned == 0 && kMaxChannels % channels == 0,
            "z must have 8, 16, 32, 64, 128 or 256 channels");
    require(z.size[2] % 2 == 0 && width % 2 == 0, "z's height and width must be even");
    require(z.stride[1] == 1 && z.stride[3] == channels && z.stride[2] == width * channels,
            "z must be dense and channels-last");
  }
};

}  // namespace cifar
