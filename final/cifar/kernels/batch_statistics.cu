// Each channel's mean and variance over a whole batch, in one pass over the tensor.
//
// A sum over the grid takes two kernels. In the first, each block strides through the packs and
// leaves partial sums. In the second, a warp finishes one channel. Atomics would save that kernel,
// but add in another order every time. 2 bytes and 3 FLOPs an element.
#include "channels.cuh"

using namespace cifar;

namespace {

// The running statistics, [channels] each, move this share of the way to the batch's.
struct Running {
  float *mean, *variance;
  float momentum;
  using Fields = Types<float*, float*, float>;
};

// BEGIN SOLUTION cifar_statistics: Two kernels. The first sums each channel's values and their
//   squares and ends in store_block_sums. The second calls total_of_parts, writes the mean and the
//   biased variance, and moves the running mean and the running unbiased variance. A channel may
//   lie far from zero, as in 1000, 1001, 1002.
constexpr int kPacksEach = 4;  // at least, so that a thread has several loads in flight

// Sums distances from the first pixel. Squares of the values themselves would cancel.
__global__ void partial_sums_kernel(const half* z, float* parts, Shape shape) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const auto origin = load_pack(z + threadIdx.x * kOwned % shape.channels);
  float sums[2][kOwned] = {};
  const int stride = gridDim.x * kThreads;
#pragma unroll kPacksEach
  for (int pack = blockIdx.x * kThreads + threadIdx.x; pack < shape.packs; pack += stride) {
    const auto values = load_pack(z + pack * kOwned);
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      const float distance = to_float(values[i]) - to_float(origin[i]);
      sums[0][i] += distance;
      sums[1][i] += distance * distance;
    }
  }
  store_block_sums(sums, parts, shape.channels);
}

__global__ void finish_kernel(const half* z, const float* parts, int count, float* mean,
                              float* variance, Running running, Shape shape) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const int channel = blockIdx.x;
  const float2 total = total_of_parts(parts, count, channel, shape.channels);
  if (threadIdx.x != 0) return;
  const float pixels = shape.pixels, offset = total.x / pixels;
  const float center = to_float(z[channel]) + offset;
  const float spread = fmaxf(total.y / pixels - offset * offset, 0.0f);
  const float unbiased = spread * pixels / (pixels - 1.0f);
  mean[channel] = center;
  variance[channel] = spread;
  running.mean[channel] += running.momentum * (center - running.mean[channel]);
  running.variance[channel] += running.momentum * (unbiased - running.variance[channel]);
}
// END SOLUTION

void batch_statistics(View<const half> z,  // [N, C, H, W], stored as NHWC
                      float* parts,        // [2, C, kMaxParts], scratch
                      float* mean,         // [C]
                      float* variance,     // [C]
                      Running running, cudaStream_t stream) {
  const Shape shape(z);
  // BEGIN SOLUTION cifar_statistics: Launch both, the first with at most kMaxParts blocks of
  //   kThreads threads. z may have nearly 2^30 elements, in millions of images.
  const int blocks = min(ceil_div(shape.packs, kThreads * kPacksEach), kMaxParts);
  launch_overlapped(partial_sums_kernel, blocks, kThreads, 0, stream, z.data, parts, shape);
  launch_overlapped(finish_kernel, shape.channels, kWarpSize, 0, stream, z.data, parts, blocks,
                    mean, variance, running, shape);
  // END SOLUTION
}

}  // namespace

LADDER_BIND(batch_statistics)
