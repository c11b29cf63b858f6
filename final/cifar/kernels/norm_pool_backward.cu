// The backward pass of norm_pool.cu: from the pooled tensor's gradient to z's, weight's and bias's.
//
// Let s be the standardized z, and dy the gradient at BatchNorm's output. A channel has M pixels.
//
//   d_bias = sum(dy)    d_weight = sum(dy s)
//   dz = weight / deviation * (dy - d_bias / M - s d_weight / M)
//
// dy is zero except at each window's winner, so the two sums read only pooled-sized tensors. In the
// last kernel a thread owns eight channels of one window. An element of z costs 6 bytes in all.
#include "channels.cuh"

using namespace cifar;

namespace {

// What the pooled side knows, [N, H / 2, W / 2, C] each.
struct Pooled {
  const half *gradient, *winners;
  float slope;
  using Fields = Types<const half*, const half*, float>;
};

// BEGIN SOLUTION cifar_norm_pool_backward: Three kernels: partial sums of dy and dy s, their
//   totals, and dz. If a window holds its winner's value twice, only the first pixel gets dy.
constexpr int kPacksEach = 2;

__device__ __forceinline__ float through_leaky_relu(half gradient, float y, float slope) {
  return to_float(gradient) * (y > 0.0f ? 1.0f : slope);
}

__global__ void partial_sums_kernel(Pooled pooled, Norm norm, float* parts, Shape shape) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const OwnedNorm owned(norm, threadIdx.x * kOwned % shape.channels);
  float sums[2][kOwned] = {};
  const int stride = gridDim.x * kThreads;
#pragma unroll kPacksEach
  for (int pack = blockIdx.x * kThreads + threadIdx.x; pack < shape.packs / 4; pack += stride) {
    const auto gradient = load_pack(pooled.gradient + pack * kOwned);
    const auto winner = load_pack(pooled.winners + pack * kOwned);
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      const float dy = through_leaky_relu(gradient[i], owned.output(i, winner[i]), pooled.slope);
      sums[0][i] += dy;
      sums[1][i] += dy * owned.standardized(i, winner[i]);
    }
  }
  store_block_sums(sums, parts, shape.channels);
}

__global__ void finish_kernel(const float* parts, int count, float* d_weight, float* d_bias) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const float2 total = total_of_parts(parts, count, blockIdx.x, gridDim.x);
  if (threadIdx.x == 0) d_bias[blockIdx.x] = total.x, d_weight[blockIdx.x] = total.y;
}

__global__ void dz_kernel(const half* z, Pooled pooled, Norm norm, const float* d_weight,
                          const float* d_bias, half* dz, Shape shape) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const int pack = blockIdx.x * blockDim.x + threadIdx.x;
  if (pack >= shape.packs / 4) return;
  const Window window(pack, shape.width, shape.channels);
  Pack<half> pixels[4];
#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) pixels[pixel] = load_pack(z + window[pixel]);
  const auto gradient = load_pack(pooled.gradient + pack * kOwned);
  const auto winner = load_pack(pooled.winners + pack * kOwned);
  const int channel = pack * kOwned % shape.channels;
  const OwnedNorm owned(norm, channel);
  const Eight sum_dy = load_eight(d_bias + channel), sum_dy_s = load_eight(d_weight + channel);

  const float share = 1.0f / shape.pixels;
#pragma unroll
  for (int i = 0; i < kOwned; ++i) {
    float unclaimed = through_leaky_relu(gradient[i], owned.output(i, winner[i]), pooled.slope);
    const float gain = owned.weight[i] * owned.inverse_deviation[i];
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      half& value = pixels[pixel][i];
      const float dy = to_float(value) == to_float(winner[i]) ? unclaimed : 0.0f;
      unclaimed -= dy;
      const float s = owned.standardized(i, value);
      value = from_float<half>(gain * (dy - share * (sum_dy[i] + s * sum_dy_s[i])));
    }
  }
#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) store_pack(dz + window[pixel], pixels[pixel]);
}
// END SOLUTION

void norm_pool_backward(View<const half> z,  // [N, C, H, W], stored as NHWC
                        Pooled pooled, Norm norm,
                        float* parts,     // [2, C, kMaxParts], scratch
                        float* d_weight,  // [C]
                        float* d_bias,    // [C]
                        half* dz,         // as z
                        cudaStream_t stream) {
  const Shape shape(z);
  // BEGIN SOLUTION cifar_norm_pool_backward: Launch the three. z may have nearly 2^30 elements, in
  //   millions of images.
  const int windows = shape.packs / 4;
  const int blocks = min(ceil_div(windows, kThreads * kPacksEach), kMaxParts);
  launch_overlapped(partial_sums_kernel, blocks, kThreads, 0, stream, pooled, norm, parts, shape);
  launch_overlapped(finish_kernel, shape.channels, kWarpSize, 0, stream, parts, blocks, d_weight,
                    d_bias);
  launch_overlapped(dz_kernel, ceil_div(windows, kThreads), kThreads, 0, stream, z.data, pooled,
                    norm, d_weight, d_bias, dz, shape);
  // END SOLUTION
}

}  // namespace

LADDER_BIND(norm_pool_backward)
