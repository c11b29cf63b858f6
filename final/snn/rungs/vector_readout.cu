// One time step of fc3, added to the logits, with 16-byte loads.
//
// Ten outputs are too few for a tensor-core tile. A thread owns one logit of one image. An image
// takes 2 KFLOP and moves 270 bytes, so what counts is how few instructions fetch them.
#include <ladder/ptx.cuh>

#include "network.cuh"

using namespace ladder;
using namespace snn;

namespace {

constexpr int kInputs = 96;  // fc2's 84 neurons, padded with silent ones to whole WMMA tiles
constexpr int kThreads = 256;

__global__ void vector_readout_kernel(const half* spikes,  // [images, 96]
                                      Layer<float> layer,  // [10, 96] and [10]
                                      float* logits,       // [images, 10], added to
                                      int images) {
  // BEGIN SOLUTION snn_readout: One thread for each logit. Read spikes and weights 16 bytes at a
  //   time, and add this step's output, bias included, to the logit.
  const int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x, image = index / kClasses;
  if (image >= images) return;
  const int output = index % kClasses;
  const auto* fired = reinterpret_cast<const uint4*>(spikes + image * kInputs);
  const auto* row = reinterpret_cast<const uint4*>(layer.weight + output * kInputs);

  float sum = load_read_only(layer.bias + output);
#pragma unroll
  for (int pack = 0; pack < kInputs / kPackSize<half>; ++pack) {
    const auto eight = bit_cast<Pack<half>>(load_read_only(fired + pack));
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      const auto four = bit_cast<Pack<float>>(load_read_only(row + 2 * pack + part));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sum = fused_multiply_add(four[i], to_float(eight[4 * part + i]), sum);
      }
    }
  }
  logits[index] += sum;
  // END SOLUTION
}

void vector_readout(const half* spikes, Layer<float> layer, float* logits, int images,
                    cudaStream_t stream) {
  // BEGIN SOLUTION snn_readout: Launch the kernel once for all 1 to 16,384 images.
  const unsigned blocks = ceil_div(int64_t(images) * kClasses, kThreads);
  vector_readout_kernel<<<blocks, kThreads, 0, stream>>>(spikes, layer, logits, images);
  // END SOLUTION
}

__global__ void choose_classes_kernel(const float* logits, int64_t* classes, int images) {
  const int64_t image = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (image < images) classes[image] = first_maximum(logits + image * kClasses);
}

void choose_classes(const float* logits, int64_t* classes, int images, cudaStream_t stream) {
  choose_classes_kernel<<<ceil_div(images, kThreads), kThreads, 0, stream>>>(logits, classes,
                                                                             images);
}

}  // namespace

LADDER_BIND(vector_readout)
LADDER_BIND(choose_classes)
