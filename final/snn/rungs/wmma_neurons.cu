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

constexpr int kTile = 16, kMaxInputs = 256, kMaxOutputs = 128;

// BEGIN SOLUTION snn_wmma: Your tile sizes.
constexpr int kImageTiles = 2, kImagesPerBlock = kImageTiles * kTile;
// Sixteen bytes of padding move each row to other banks.
constexpr int kInputStride = kMaxInputs + 8, kCurrentStride = kMaxOutputs + 4;
// END SOLUTION

__global__ void wmma_neurons_kernel(const half* input,  // [images, inputs]
                                    Layer<half> layer,  // [2 parts, outputs, inputs] and [outputs]
                                    float* potentials,  // [images, outputs], updated
                                    half* spikes,       // [images, outputs]
                                    int images, int inputs, int outputs) {
  // BEGIN SOLUTION snn_wmma: Stage a tile of images in shared memory, with zeros past the last
  //   image. Multiply it by both parts of the weights with WMMA. Store the accumulators to shared
  //   memory, where a thread can tell which neuron it holds; add the bias and step the neurons.
  __shared__ __align__(32) half staged[kImagesPerBlock][kInputStride];
  __shared__ __align__(32) float currents[kImagesPerBlock][kCurrentStride];
  const int64_t first_image = int64_t(blockIdx.x) * kImagesPerBlock;
  const int rows = min(kImagesPerBlock, int(images - first_image));

  constexpr int kPack = kPackSize<half>;
  for (int i = threadIdx.x * kPack; i < kImagesPerBlock * inputs; i += blockDim.x * kPack) {
    const int row = i / inputs;
    store_pack(&staged[row][i % inputs],
               row < rows ? load_pack(input + first_image * inputs + i) : Pack<half>{});
  }
  __syncthreads();  // every warp multiplies the whole tile

  const int first_neuron = threadIdx.x / kWarpSize * kTile;
  wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> sums[kImageTiles];
  for (auto& sum : sums) wmma::fill_fragment(sum, 0.0f);
  for (int k = 0; k < inputs; k += kTile) {
    wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, half, wmma::col_major> high, low;
    const half* weights = layer.weight + first_neuron * inputs + k;
    wmma::load_matrix_sync(high, weights, inputs);
    wmma::load_matrix_sync(low, weights + outputs * inputs, inputs);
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

  for (int i = threadIdx.x; i < rows * outputs; i += blockDim.x) {
    const int neuron = i % outputs;
    const int64_t index = first_image * outputs + i;
    const float charged = potentials[index] + (currents[i / outputs][neuron] + layer.bias[neuron]);
    const bool fired = charged >= kThreshold;
    potentials[index] = fired ? 0.0f : charged;
    spikes[index] = from_float<half>(fired ? 1.0f : 0.0f);
  }
  // END SOLUTION
}

void wmma_neurons(const half* input, Layer<half> layer, float* potentials, half* spikes, int images,
                  int inputs, int outputs, cudaStream_t stream) {
  require(inputs % kTile == 0 && inputs <= kMaxInputs, "inputs must be 16, 32, ... or 256");
  require(outputs % kTile == 0 && outputs <= kMaxOutputs, "outputs must be 16, 32, ... or 128");
  // BEGIN SOLUTION snn_wmma: Launch the kernel once for the whole batch.
  wmma_neurons_kernel<<<ceil_div(images, kImagesPerBlock), outputs / kTile * kWarpSize, 0,
                        stream>>>(input, layer, potentials, spikes, images, inputs, outputs);
  // END SOLUTION
}

}  // namespace

LADDER_BIND(wmma_neurons)
