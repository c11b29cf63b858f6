// One time step of a fully connected layer on the tensor cores, with its neurons as the epilogue.
//
// Spikes are exact in FP16. A weight is not, so it comes as two FP16 parts whose sum holds 22 of
// its 24 bits, and both products go into one FP32 accumulator. A block owns 32 images and a warp 16
// neurons of them. An image takes 2 * inputs * outputs FLOPs and moves 2 inputs + 10 outputs bytes.
#include <mma.h>

#include "network.cuh"

using namespace ladder;
using namespace snn;
namespace wmma = nvcuda::wmma;

namespace {

constexpr int kTile = 16;

// BEGIN SOLUTION snn_wmma: Your tile sizes.
constexpr int kImageTiles = 2, kImagesPerBlock = kImageTiles * kTile;
// END SOLUTION

template <int kInputs, int kOutputs>
__global__ void wmma_neurons_kernel(const half* input,  // [images, inputs]
                                    Layer<half> layer,  // [2 parts, outputs, inputs] and [outputs]
                                    float* potentials,  // [images, outputs], updated
                                    half* spikes,       // [images, outputs]
                                    int images) {
  // BEGIN SOLUTION snn_wmma: Stage a tile of images in shared memory, with zeros past the last
  //   image. Multiply it by both parts of the weights with WMMA. Store the accumulators to shared
  //   memory, where a thread can tell which neuron it holds; add the bias and step the neurons.
  constexpr int kThreads = kOutputs / kTile * kWarpSize;
  // Sixteen bytes of padding move each row to other banks.
  constexpr int kInputStride = kInputs + 8, kCurrentStride = kOutputs + 4;
  __shared__ __align__(32) half staged[kImagesPerBlock][kInputStride];
  __shared__ __align__(32) float currents[kImagesPerBlock][kCurrentStride];
  const int64_t first_image = int64_t(blockIdx.x) * kImagesPerBlock;
  const int rows = min(kImagesPerBlock, int(images - first_image));

#pragma unroll
  for (int first = 0; first < kImagesPerBlock * kInputs; first += kThreads * kPackSize<half>) {
    const int i = first + threadIdx.x * kPackSize<half>, row = i / kInputs;
    const auto* from = reinterpret_cast<const uint4*>(input + first_image * kInputs + i);
    const uint4 eight = row < rows ? *from : uint4{};
    if (row < kImagesPerBlock) *reinterpret_cast<uint4*>(&staged[row][i % kInputs]) = eight;
  }
  // In the epilogue a thread steps four neurons of every eighth image. Their loads can start now.
  constexpr int kRowStep = 4 * kThreads / kOutputs, kRowsEach = kImagesPerBlock / kRowStep;
  const int first_row = 4 * threadIdx.x / kOutputs, neuron = 4 * threadIdx.x % kOutputs;
  const Pack<float> bias = load_pack(layer.bias + neuron);
  Pack<float> potential[kRowsEach] = {};
#pragma unroll
  for (int i = 0; i < kRowsEach; ++i) {
    const int row = first_row + i * kRowStep;
    if (row < rows) potential[i] = load_pack(potentials + (first_image + row) * kOutputs + neuron);
  }
  __syncthreads();  // every warp multiplies the whole tile

  const int first_neuron = threadIdx.x / kWarpSize * kTile;
  wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> sums[kImageTiles];
  for (auto& sum : sums) wmma::fill_fragment(sum, 0.0f);
#pragma unroll
  for (int k = 0; k < kInputs; k += kTile) {
    wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, half, wmma::col_major> high, low;
    const half* weights = layer.weight + first_neuron * kInputs + k;
    wmma::load_matrix_sync(high, weights, kInputs);
    wmma::load_matrix_sync(low, weights + kOutputs * kInputs, kInputs);
#pragma unroll
    for (int tile = 0; tile < kImageTiles; ++tile) {
      wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, half, wmma::row_major> fired;
      wmma::load_matrix_sync(fired, &staged[tile * kTile][k], kInputStride);
      wmma::mma_sync(sums[tile], fired, high, sums[tile]);
      wmma::mma_sync(sums[tile], fired, low, sums[tile]);
    }
  }
#pragma unroll
  for (int tile = 0; tile < kImageTiles; ++tile) {
    wmma::store_matrix_sync(&currents[tile * kTile][first_neuron], sums[tile], kCurrentStride,
                            wmma::mem_row_major);
  }
  __syncthreads();  // the epilogue walks along rows, across all the warps' columns

#pragma unroll
  for (int i = 0; i < kRowsEach; ++i) {
    const int row = first_row + i * kRowStep;
    if (row >= rows) break;
    const Pack<float> current = load_pack(&currents[row][neuron]);
    Pack<half, 4> four_spikes;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const float charged = potential[i][j] + (current[j] + bias[j]);
      const bool fired = charged >= kThreshold;
      potential[i][j] = fired ? 0.0f : charged;
      four_spikes[j] = from_float<half>(fired ? 1.0f : 0.0f);
    }
    store_pack(potentials + (first_image + row) * kOutputs + neuron, potential[i]);
    store_pack(spikes + (first_image + row) * kOutputs + neuron, four_spikes);
  }
  // END SOLUTION
}

template <int kInputs, int kOutputs>
void launch(const half* input, Layer<half> layer, float* potentials, half* spikes, int images,
            cudaStream_t stream) {
  // BEGIN SOLUTION snn_wmma: Launch the kernel once for all 1 to 16,384 images.
  const int blocks = ceil_div(images, kImagesPerBlock), threads = kOutputs / kTile * kWarpSize;
  wmma_neurons_kernel<kInputs, kOutputs>
      <<<blocks, threads, 0, stream>>>(input, layer, potentials, spikes, images);
  // END SOLUTION
}

// fc1 and fc2, padded with silent neurons to whole tiles.
void wmma_neurons(const half* input, Layer<half> layer, float* potentials, half* spikes, int images,
                  int inputs, int outputs, cudaStream_t stream) {
  const bool is_fc1 = inputs == 256 && outputs == 128, is_fc2 = inputs == 128 && outputs == 96;
  require(is_fc1 || is_fc2, "the layer must take 256 inputs to 128 outputs, or 128 to 96");
  (is_fc1 ? launch<256, 128> : launch<128, 96>)(input, layer, potentials, spikes, images, stream);
}

}  // namespace

LADDER_BIND(wmma_neurons)
