// The last layer's bias, softmax, the loss and its gradient in one kernel.
//
// The gradient of -log softmax(logits)[label] is softmax(logits) - one_hot(label), so the forward
// pass has all but computed it. One block does the whole batch, and a thread owns an image.
#include <ladder/bind.cuh>
#include <ladder/ptx.cuh>
#include <ladder/reduce.cuh>

using namespace ladder;

namespace {

constexpr int kClasses = 10;
constexpr int kColumns = 16;  // the classes, padded for the tensor cores
constexpr int kThreads = 128;

__global__ void cross_entropy_kernel(const half* product,    // [images, 16]: logits less the bias
                                     const float* bias,      // [10]
                                     const uint8_t* labels,  // [images]
                                     float loss_scale,
                                     half* d_product,  // [images, 16]
                                     float* d_bias,    // [10]
                                     float* loss_sum,  // one number, added to
                                     int images) {
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION cifar_loss: Add the batch's mean loss to *loss_sum. Write the gradients of
  //   loss_scale times that mean, with zeros in the padding. Logits may be in the thousands.
  constexpr int kWarps = kThreads / kWarpSize, kLoss = kClasses;
  float sums[kClasses + 1] = {};  // d_bias, then the loss
  for (int image = threadIdx.x; image < images; image += kThreads) {
    const auto row = load_pack(product + image * kColumns);
    const auto rest = load_pack(product + image * kColumns + 8);
    const int label = labels[image];
    float logits[kClasses], largest = -INFINITY, total = 0.0f;
#pragma unroll
    for (int c = 0; c < kClasses; ++c) {
      logits[c] = to_float(c < 8 ? row[c % 8] : rest[c % 8]) + bias[c];
      largest = fmaxf(largest, logits[c]);
    }
#pragma unroll
    for (int c = 0; c < kClasses; ++c) total += expf(logits[c] - largest);

    Pack<half> gradients[2] = {};
    const float log_total = logf(total), weight = loss_scale / images;
#pragma unroll
    for (int c = 0; c < kClasses; ++c) {
      const float log_probability = logits[c] - largest - log_total;
      const float gradient = (expf(log_probability) - (c == label)) * weight;
      gradients[c / 8][c % 8] = from_float<half>(gradient);
      sums[c] += gradient;
      if (c == label) sums[kLoss] -= log_probability;
    }
    store_pack(d_product + image * kColumns, gradients[0]);
    store_pack(d_product + image * kColumns + 8, gradients[1]);
  }

  __shared__ float of_warp[kWarps][kClasses + 1];
#pragma unroll
  for (int i = 0; i <= kLoss; ++i) {
    const float sum = warp_sum(sums[i]);
    if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize][i] = sum;
  }
  __syncthreads();  // thread i finishes sum i
  if (threadIdx.x > kLoss) return;
  float sum = 0.0f;
  for (int warp = 0; warp < kWarps; ++warp) sum += of_warp[warp][threadIdx.x];
  if (threadIdx.x == kLoss) {
    *loss_sum += sum / images;
  } else {
    d_bias[threadIdx.x] = sum;
  }
  // END SOLUTION
}

void cross_entropy(const half* product, const float* bias, const uint8_t* labels, float loss_scale,
                   half* d_product, float* d_bias, float* loss_sum, int images,
                   cudaStream_t stream) {
  // BEGIN SOLUTION cifar_loss: Launch it. The batch may hold 50,000 images, far more than a block.
  launch_overlapped(cross_entropy_kernel, 1, kThreads, 0, stream, product, bias, labels, loss_scale,
                    d_product, d_bias, loss_sum, images);
  // END SOLUTION
}

}  // namespace

LADDER_BIND(cross_entropy)
