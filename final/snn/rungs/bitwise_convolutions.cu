// Both convolutions, their neurons and the pooling, for all time steps in one launch.
//
// A warp owns an image. conv1's current never changes, so it is computed once and gives a whole
// spike train at a stroke. conv2 runs on the tensor cores, and its accumulators are the potentials,
// which never leave the registers. An image takes 0.17 + 0.31 T MFLOP and moves 1.8 KB.
//
// Each pixel is read once, in whole aligned lines, so `pixels` may be pinned host memory: some
// blocks then compute while the others' images cross the bus.
#include "spike_trains.cuh"

using namespace ladder;
using namespace snn;

namespace {

constexpr int kImagesPerBlock = 8;  // 8 x 784 bytes is a whole number of 128-byte lines
constexpr int kThreads = kImagesPerBlock * kWarpSize;

// conv1's pooled trains lie as [y][x][channel], so one row of a conv2 window is 30 neighbours.
// conv2's weights are a 16 x (5 x 32) matrix to match: each row of taps, then two zeros.
constexpr int kTrainsPerRow = kPool1Side * kConv1Channels;
constexpr int kTilesPerRow = 4, kOverhang = 2;
constexpr int kConv2Halves = kFilterSide * kTilesPerRow * kWarpSize * kPackSize<half>;

struct Shared {
  alignas(16) uint8_t pixels[kImagesPerBlock * kPixels];
  alignas(16) half conv2[kConv2Halves];
  alignas(16) float conv1[kConv1Channels][kTaps + 3];  // padded, for 16-byte loads
  alignas(8) Train trains[kImagesPerBlock][kPool1Side * kTrainsPerRow + kOverhang];
  float conv1_bias[kConv1Channels], conv2_bias[kConv2Channels];
  Train train_of_period[kMaxSteps + 2];
};

__device__ __forceinline__ void copy_packs(void* to, const void* from, int bytes) {
  for (int i = threadIdx.x; i < bytes / 16; i += kThreads) {
    static_cast<uint4*>(to)[i] = load_read_only(static_cast<const uint4*>(from) + i);
  }
}

// The train of a neuron that fires at every `period`-th step.
__device__ __forceinline__ Train periodic_train(int period, int timesteps) {
  // BEGIN SOLUTION snn_bitwise_conv: Steps count from 0, and `period` is at least 1.
  Train train = 0;
  for (int step = period - 1; step < timesteps; step += period) train |= Train(1) << step;
  return train;
  // END SOLUTION
}

// Fills `trains`, [12][12][6], from one image's pixels. Called by a whole warp.
__device__ __forceinline__ void run_conv1(const Shared& shared, const uint8_t* pixels,
                                          Train* trains, int lane) {
  // BEGIN SOLUTION snn_bitwise_conv: Share the 144 pooling windows among the lanes. Compute each
  //   current once, turn it into a period from 1 to 33 (33 never fires), look its train up in
  //   shared.train_of_period, and pool the window's four trains.
  constexpr float kTooWeakToFire = kThreshold / (kMaxSteps + 0.5f);
  for (int window = lane; window < kPool1Area; window += kWarpSize) {
    const uint8_t* corner = pixels + window / kPool1Side * 2 * kImageSide + window % kPool1Side * 2;
    float patch[kPatchSide][kPatchSide];
#pragma unroll
    for (int i = 0; i < kPatchSide * kPatchSide; ++i) {
      const int y = i / kPatchSide, x = i % kPatchSide;
      patch[y][x] = normalize(corner[y * kImageSide + x]);
    }
#pragma unroll 1  // unrolled, all 150 weights would be hoisted into registers
    for (int channel = 0; channel < kConv1Channels; ++channel) {
      Train pooled = 0;
#pragma unroll
      for (int neuron = 0; neuron < 4; ++neuron) {
        float current = shared.conv1_bias[channel];
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) {
          current += shared.conv1[channel][tap] *
                     patch[neuron / 2 + tap / kFilterSide][neuron % 2 + tap % kFilterSide];
        }
        const float steps_to_fire = kThreshold * fast_reciprocal(fmaxf(current, kTooWeakToFire));
        pooled |= shared.train_of_period[int(ceilf(steps_to_fire))];
      }
      trains[window * kConv1Channels + channel] = pooled;
    }
  }
  // END SOLUTION
}

// Fills `features`, [16][4][4], from conv1's `trains`. Called by a whole warp.
__device__ __forceinline__ void run_conv2(const Shared& shared, const Train* trains,
                                          Train* features, int timesteps, int lane) {
  // BEGIN SOLUTION snn_bitwise_conv: Keep one accumulator tile (16 channels x 8 columns) for each
  // of
  //   the 8 output rows, through all the steps. In a step, add the bias and the products of the 20
  //   weight tiles, then fire, reset and set the step's bit in the pooled trains.
  const int group = lane / 4, pair = lane % 4;
  const float bias[2] = {shared.conv2_bias[group], shared.conv2_bias[group + 8]};
  float potentials[kConv2Side][4] = {};
  Train pooled[2][kPool2Side] = {};

  for (int step = 0; step < timesteps; ++step) {
#pragma unroll 1  // unrolled, all 20 weight tiles would be hoisted into registers
    for (int tile = 0; tile < kTilesPerRow; ++tile) {
      // One input row serves five output rows, so it is unpacked once.
      uint32_t spikes[kPool1Side];
#pragma unroll
      for (int y = 0; y < kPool1Side; ++y) {
        const Train* two =
            trains + y * kTrainsPerRow + group * kConv1Channels + 8 * tile + 2 * pair;
        spikes[y] = spike_pair(*reinterpret_cast<const uint2*>(two), step);
      }
#pragma unroll
      for (int dy = 0; dy < kFilterSide; ++dy) {
        const WeightFragment weights = load_fragment(shared.conv2, dy * kTilesPerRow + tile, lane);
#pragma unroll
        for (int y = 0; y < kConv2Side; ++y) add_product(potentials[y], weights, spikes[y + dy]);
      }
    }
    // A lane holds two neighbouring columns of every row: whole pooling windows.
#pragma unroll
    for (int i = 0; i < kConv2Side * 4; ++i) {
      const int y = i / 4, upper = i / 2 % 2;
      const float charged = potentials[y][i % 4] + bias[upper];
      const bool fired = charged >= kThreshold;
      potentials[y][i % 4] = fired ? 0.0f : charged;
      if (fired) pooled[upper][y / 2] |= Train(1) << step;
    }
  }

#pragma unroll
  for (int i = 0; i < 2 * kPool2Side; ++i) {
    const int upper = i / kPool2Side, y = i % kPool2Side;
    features[(group + 8 * upper) * kPool2Area + y * kPool2Side + pair] = pooled[upper][y];
  }
  // END SOLUTION
}

__global__ void __launch_bounds__(kThreads)
    bitwise_convolutions_kernel(const uint8_t* pixels,  // [images, 28, 28]
                                Layer<float> conv1,     // [6, 5, 5] and [6]
                                Layer<half> conv2,      // fragments and [16]
                                Train* features,        // [images, 16, 4, 4]
                                int images, int timesteps) {
  __shared__ Shared shared;
  const int thread = threadIdx.x, warp = thread / kWarpSize, lane = thread % kWarpSize;
  const int64_t first_image = int64_t(blockIdx.x) * kImagesPerBlock;
  const int count = min(kImagesPerBlock, int(images - first_image));

  copy_packs(shared.conv2, conv2.weight, sizeof(shared.conv2));
  if (thread < kConv1Channels * kTaps) {
    shared.conv1[thread / kTaps][thread % kTaps] = conv1.weight[thread];
  }
  if (thread < kConv1Channels) shared.conv1_bias[thread] = conv1.bias[thread];
  if (thread < kConv2Channels) shared.conv2_bias[thread] = conv2.bias[thread];
  if (thread <= kMaxSteps) {
    shared.train_of_period[thread + 1] = periodic_train(thread + 1, timesteps);
  }
  if (lane < kOverhang) shared.trains[warp][kPool1Side * kTrainsPerRow + lane] = 0;
  copy_packs(shared.pixels, pixels + first_image * kPixels, count * kPixels);
  __syncthreads();  // the only one: from here on each warp is on its own
  if (warp >= count) return;

  run_conv1(shared, shared.pixels + warp * kPixels, shared.trains[warp], lane);
  __syncwarp();  // conv2 reads other lanes' trains
  run_conv2(shared, shared.trains[warp], features + (first_image + warp) * kFeatures, timesteps,
            lane);
}

void bitwise_convolutions(const uint8_t* pixels, Layer<float> conv1, Layer<half> conv2,
                          Train* features, int images, int timesteps, cudaStream_t stream) {
  require(1 <= timesteps && timesteps <= kMaxSteps, "timesteps must be from 1 to 32");
  bitwise_convolutions_kernel<<<ceil_div(images, kImagesPerBlock), kThreads, 0, stream>>>(
      pixels, conv1, conv2, features, images, timesteps);
}

}  // namespace

LADDER_BIND(bitwise_convolutions)
