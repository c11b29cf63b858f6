// The three fully connected layers and the choice of class, for all time steps in one launch.
//
// A block owns 16 images, and a warp 16 neurons of a layer. A layer takes all its steps before the
// next begins, four at a time, so a weight that is fetched serves 64 products. fc3 has no neurons,
// and its sum over time is one product with the spike counts. An image takes 0.08 T MFLOP and
// moves 1 KB.
#include "spike_trains.cuh"

using namespace ladder;
using namespace snn;

namespace {

constexpr int kImageTiles = 2, kImagesPerBlock = 8 * kImageTiles;
constexpr int kStepsAtOnce = 4;
constexpr int kWarps = ceil_div(kFc1Neurons, 16), kThreads = kWarps * kWarpSize;

// A row holds one image's trains. Eight words of padding move each row to other banks.
constexpr int kWideRow = kFeatures + 8, kNarrowRow = 16 * kWarps + 8;

// Runs neurons 16 * warp to 16 * warp + 15 of a layer through all steps, for the block's images.
// The weights are fragments, padded with silent neurons to a multiple of 16.
template <int kInputs, int kInputRow, int kOutputRow>
__device__ __forceinline__ void run_neurons(Layer<half> layer,
                                            const Train (&inputs)[kImagesPerBlock][kInputRow],
                                            Train (&outputs)[kImagesPerBlock][kOutputRow],
                                            int timesteps, int warp, int lane) {
  // BEGIN SOLUTION snn_bitwise_fc: For kStepsAtOnce steps at a time, sum each step's currents over
  //   the kInputs / 8 weight tiles, with images as the columns. Then step the neurons in order of
  //   time. Write each neuron's train, with no bit set past the last step. There are 1 to 32 steps,
  //   and the block has 16 images of up to 65,536, with zeros for those past the last.
  constexpr int kTiles = kInputs / 8;
  const int group = lane / 4, pair = lane % 4, neuron = 16 * warp + group;
  const float bias[2] = {layer.bias[neuron], layer.bias[neuron + 8]};
  float potentials[kImageTiles][4] = {};
  Train trains[kImageTiles][4] = {};

  for (int first_step = 0; first_step < timesteps; first_step += kStepsAtOnce) {
    float currents[kStepsAtOnce][kImageTiles][4] = {};
#pragma unroll 16  // many weight loads in flight at once
    for (int tile = 0; tile < kTiles; ++tile) {
      const WeightFragment weights = load_fragment(layer.weight, warp * kTiles + tile, lane);
#pragma unroll
      for (int images = 0; images < kImageTiles; ++images) {
        uint2 two =
            *reinterpret_cast<const uint2*>(&inputs[8 * images + group][8 * tile + 2 * pair]);
        two.x >>= first_step, two.y >>= first_step;
#pragma unroll
        for (int step = 0; step < kStepsAtOnce; ++step) {
          add_product(currents[step][images], weights, spike_pair(two, step));
        }
      }
    }
#pragma unroll
    for (int step = 0; step < kStepsAtOnce; ++step) {
#pragma unroll
      for (int i = 0; i < kImageTiles * 4; ++i) {
        const int images = i / 4, held = i % 4;
        const float charged =
            potentials[images][held] + (currents[step][images][held] + bias[held / 2]);
        const bool fired = charged >= kThreshold;
        potentials[images][held] = fired ? 0.0f : charged;
        if (fired) trains[images][held] |= Train(1) << (first_step + step);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kImageTiles * 4; ++i) {
    const int images = i / 4, held = i % 4;
    outputs[8 * images + 2 * pair + held % 2][neuron + held / 2 * 8] =
        trains[images][held] & first_steps(timesteps);
  }
  // END SOLUTION
}

// One logit of one image, from fc2's trains. fc3's weights are [84, 10], outputs last.
__device__ __forceinline__ float logit(Layer<float> fc3, const Train* trains, int output,
                                       int timesteps) {
  // BEGIN SOLUTION snn_bitwise_fc: fc3's output summed over the steps, with no loop over them.
  float sum = timesteps * fc3.bias[output];
#pragma unroll 12
  for (int i = 0; i < kFc2Neurons; ++i)
    sum += __popc(trains[i]) * fc3.weight[i * kClasses + output];
  return sum;
  // END SOLUTION
}

__global__ void __launch_bounds__(kThreads, 2)
    bitwise_classifier_kernel(Layer<half> fc1, Layer<half> fc2, Layer<float> fc3, int timesteps,
                              const Train* features,  // [images, 256]
                              int64_t* classes,       // [images]
                              int images) {
  __shared__ __align__(16) Train wide[kImagesPerBlock][kWideRow];
  __shared__ __align__(16) Train narrow[kImagesPerBlock][kNarrowRow];
  __shared__ __align__(16) float fc3_weight[kFc2Neurons * kClasses];
  __shared__ float logits[kImagesPerBlock][kClasses];
  const int thread = threadIdx.x, warp = thread / kWarpSize, lane = thread % kWarpSize;
  const int64_t first_image = int64_t(blockIdx.x) * kImagesPerBlock;
  const int count = min(kImagesPerBlock, int(images - first_image));

  constexpr int kPack = kPackSize<Train>;
#pragma unroll
  for (int first = 0; first < kImagesPerBlock * kFeatures; first += kThreads * kPack) {
    const int i = first + thread * kPack, row = i / kFeatures;
    store_pack(&wide[row][i % kFeatures],
               row < count ? load_pack(features + first_image * kFeatures + i) : Pack<Train>{});
  }
  static_assert(kFc2Neurons * kClasses <= kThreads * kPack);
  if (thread * kPack < kFc2Neurons * kClasses) {
    store_pack(fc3_weight + thread * kPack, load_pack(fc3.weight + thread * kPack));
  }
  // Each of these barriers stands between a layer that writes trains and the one that reads them.
  __syncthreads();
  run_neurons<kFeatures>(fc1, wide, narrow, timesteps, warp, lane);
  __syncthreads();
  if (16 * warp < kFc2Neurons) run_neurons<kFc1Neurons>(fc2, narrow, wide, timesteps, warp, lane);
  __syncthreads();
  for (int i = thread; i < count * kClasses; i += kThreads) {
    logits[i / kClasses][i % kClasses] =
        logit({fc3_weight, fc3.bias}, wide[i / kClasses], i % kClasses, timesteps);
  }
  __syncthreads();  // ten threads wrote each image's logits
  if (thread < count) classes[first_image + thread] = first_maximum(logits[thread]);
}

void bitwise_classifier(Layer<half> fc1, Layer<half> fc2, Layer<float> fc3, int timesteps,
                        const Train* features, int64_t* classes, int images, cudaStream_t stream) {
  require(1 <= timesteps && timesteps <= kMaxSteps, "timesteps must be from 1 to 32");
  bitwise_classifier_kernel<<<ceil_div(images, kImagesPerBlock), kThreads, 0, stream>>>(
      fc1, fc2, fc3, timesteps, features, classes, images);
}

}  // namespace

LADDER_BIND(bitwise_classifier)
