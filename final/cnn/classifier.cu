// The two linear layers, with the GELU and the softmax fused in.
//
// At these batch sizes a GEMM's tiles would leave most of the card idle, so the sums are split
// instead: a warp's lanes share one dot product, 16 bytes each at a time, and shuffles join them.
//
// The hidden layer does 2 x 1568 x 128 FLOPs an image. Its 800 KB of weights come from L2, once for
// every kImages images.
#include <ladder/activations.cuh>
#include <ladder/bind.cuh>
#include <ladder/reduce.cuh>

using namespace ladder;

constexpr int kFeatures = 1568, kHidden = 128, kClasses = 10;
constexpr int kWarps = 4;
constexpr int kImages = 4, kNeurons = 2;  // of one warp in the hidden layer
constexpr int kBlocksPerGroup = kHidden / (kWarps * kNeurons);

__device__ __forceinline__ float dot(Pack<float> a, Pack<float> b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}

__global__ void __launch_bounds__(kWarps* kWarpSize)
    hidden_layer_kernel(const float* x,                    // [batch, kFeatures]
                        const float* __restrict__ weight,  // [kHidden, kFeatures]
                        const float* __restrict__ bias,    // [kHidden]
                        float* __restrict__ y,             // [batch, kHidden]
                        int batch) {
  const int lane = threadIdx.x % kWarpSize;
  const int first_image = blockIdx.x / kBlocksPerGroup * kImages;
  const int first_neuron =
      (blockIdx.x % kBlocksPerGroup * kWarps + threadIdx.x / kWarpSize) * kNeurons;
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION cnn_classifier: The warp computes gelu_erf(x w + b) for kImages images and
  //   kNeurons neurons. Load packs, and use each weight for all the images. The last group of
  //   images may be short. A batch may hold 5 million images, so x passes 2^32 elements.
  float sums[kImages][kNeurons] = {};
#pragma unroll 4
  for (int k = 4 * lane; k < kFeatures; k += 4 * kWarpSize) {
    Pack<float> weights[kNeurons];
#pragma unroll
    for (int n = 0; n < kNeurons; ++n)
      weights[n] = load_pack(weight + (first_neuron + n) * kFeatures + k);
#pragma unroll
    for (int i = 0; i < kImages; ++i) {
      const Pack<float> inputs =
          load_pack(x + int64_t(min(first_image + i, batch - 1)) * kFeatures + k);
#pragma unroll
      for (int n = 0; n < kNeurons; ++n) sums[i][n] += dot(inputs, weights[n]);
    }
  }

  float own = 0.0f;  // lane i finishes the warp's i-th result
#pragma unroll
  for (int i = 0; i < kImages * kNeurons; ++i) {
    const float total = warp_sum(sums[i / kNeurons][i % kNeurons]);
    if (lane == i) own = total;
  }
  const int image = first_image + lane / kNeurons, neuron = first_neuron + lane % kNeurons;
  if (lane < kImages * kNeurons && image < batch) {
    y[int64_t(image) * kHidden + neuron] = gelu_erf(own + bias[neuron]);
  }
  // END SOLUTION
}

__global__ void __launch_bounds__(kWarps* kWarpSize)
    output_layer_kernel(const float* x,                    // [batch, kHidden]
                        const float* __restrict__ weight,  // [kClasses, kHidden]
                        const float* __restrict__ bias,    // [kClasses]
                        float* __restrict__ y,             // [batch, kClasses]
                        int batch) {
  const int lane = threadIdx.x % kWarpSize;
  const int64_t image = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  allow_next_kernel();
  wait_for_previous_kernel();
  if (image >= batch) return;
  // BEGIN SOLUTION cnn_classifier: The warp computes softmax(x w + b) for one of those images.
  static_assert(kHidden == 4 * kWarpSize);
  const Pack<float> inputs = load_pack(x + image * kHidden + 4 * lane);
  float logit = -INFINITY;  // lane c keeps class c
#pragma unroll
  for (int c = 0; c < kClasses; ++c) {
    const float total = warp_sum(dot(inputs, load_pack(weight + c * kHidden + 4 * lane))) + bias[c];
    if (lane == c) logit = total;
  }
  const float exponential = expf(logit - warp_max(logit));
  const float sum = warp_sum(exponential);
  if (lane < kClasses) y[image * kClasses + lane] = exponential / sum;
  // END SOLUTION
}

void hidden_layer(const float* weight, const float* bias, const float* x, float* y, int batch,
                  cudaStream_t stream) {
  const unsigned blocks = unsigned(ceil_div(batch, kImages)) * kBlocksPerGroup;
  launch_overlapped(hidden_layer_kernel, blocks, kWarps * kWarpSize, 0, stream, x, weight, bias, y,
                    batch);
}

void output_layer(const float* weight, const float* bias, const float* x, float* y, int batch,
                  cudaStream_t stream) {
  launch_overlapped(output_layer_kernel, ceil_div(batch, kWarps), kWarps * kWarpSize, 0, stream, x,
                    weight, bias, y, batch);
}

LADDER_BIND(hidden_layer)
LADDER_BIND(output_layer)
