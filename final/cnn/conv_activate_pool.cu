// A 3 x 3 convolution, its activation and a 2 x 2 max-pool in one kernel.
//
// A thread owns one pooled pixel in four output channels. Its four convolution windows overlap in
// a 4 x 4 patch, so 16 inputs and 36 weights feed 144 multiply-adds. A block holds one image, with
// a border of zeros, and its channels' weights in shared memory.
//
// 18 kIn FLOPs for each pixel of each output channel. Only the pooled pixels are stored.
#include <ladder/activations.cuh>
#include <ladder/bind.cuh>

using namespace ladder;

constexpr int kThreads = 196;  // the pooled pixels of the first layer, and four times the second's
constexpr int kChannelsPerThread = 4;

template <int kIn, int kOut, int kSide>
struct Layer {
  static constexpr int kPooledSide = kSide / 2, kPooledPixels = kPooledSide * kPooledSide;
  static constexpr int kChannelsPerBlock = kThreads / kPooledPixels * kChannelsPerThread;
  static constexpr int kBlocksPerImage = kOut / kChannelsPerBlock;
};

struct Swish {
  __device__ float operator()(float x) const { return swish(x); }
};
struct Gelu {
  __device__ float operator()(float x) const { return gelu_erf(x); }
};

template <int kIn, int kOut, int kSide, typename Activation>
__global__ void __launch_bounds__(kThreads)
    conv_activate_pool_kernel(const float* x,                    // [B, kIn, kSide, kSide]
                              const float* __restrict__ weight,  // [kOut, kIn, 3, 3]
                              const float* __restrict__ bias,    // [kOut]
                              float* __restrict__ y) {           // [B, kOut, kSide / 2, kSide / 2]
  using L = Layer<kIn, kOut, kSide>;
  const int64_t image = blockIdx.x / L::kBlocksPerImage;
  const int first_channel = blockIdx.x % L::kBlocksPerImage * L::kChannelsPerBlock;
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION cnn_fused_conv: Compute L::kChannelsPerBlock channels of one image, from
  //   `first_channel`: convolve with zero padding, add the bias, apply Activation{}(...), and store
  //   the largest of each 2 x 2 window. Stage the image and the weights in shared memory. A batch
  //   may hold 5 million images, so x and y pass 2^32 elements.
  constexpr int kPadded = kSide + 2, kTaps = kIn * 9, kInputs = kIn * kPadded * kPadded;
  __shared__ __align__(16) float pixels[kIn][kPadded][kPadded];
  __shared__ __align__(16) float taps[kTaps][L::kChannelsPerBlock];  // a thread's four side by side

#pragma unroll
  for (int pass = 0; pass < ceil_div(kInputs, kThreads); ++pass) {
    const int i = pass * kThreads + threadIdx.x;
    const int in = i / (kPadded * kPadded), row = i / kPadded % kPadded - 1,
              column = i % kPadded - 1;
    const bool inside = i < kInputs && row >= 0 && row < kSide && column >= 0 && column < kSide;
    const float value = inside ? x[((image * kIn + in) * kSide + row) * kSide + column] : 0.0f;
    if (i < kInputs) pixels[in][row + 1][column + 1] = value;
  }
#pragma unroll
  for (int pass = 0; pass < ceil_div(kTaps * L::kChannelsPerBlock, kThreads); ++pass) {
    const int i = pass * kThreads + threadIdx.x;
    const int tap = i / L::kChannelsPerBlock, channel = i % L::kChannelsPerBlock;
    if (tap < kTaps) taps[tap][channel] = weight[(first_channel + channel) * kTaps + tap];
  }
  __syncthreads();  // the image and the weights are in place

  const int pooled = threadIdx.x % L::kPooledPixels;
  const int own = threadIdx.x / L::kPooledPixels * kChannelsPerThread;
  const int top = pooled / L::kPooledSide * 2, left = pooled % L::kPooledSide * 2;
  float sums[kChannelsPerThread][4] = {};  // for each channel, the pool's window
#pragma unroll 2
  for (int in = 0; in < kIn; ++in) {
    Pack<float, 2> patch[4][2];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      patch[i / 2][i % 2] = load_pack<float, 2>(&pixels[in][top + i / 2][left + i % 2 * 2]);
    }
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
      const Pack<float> weights = load_pack(&taps[in * 9 + tap][own]);
#pragma unroll
      for (int corner = 0; corner < 4; ++corner) {
        const int row = corner / 2 + tap / 3, column = corner % 2 + tap % 3;
#pragma unroll
        for (int c = 0; c < kChannelsPerThread; ++c) {
          sums[c][corner] += weights[c] * patch[row][column / 2][column % 2];
        }
      }
    }
  }

#pragma unroll
  for (int c = 0; c < kChannelsPerThread; ++c) {
    // Swish and GELU fall and then rise, so the window's winner is its lowest or its highest input.
    const int channel = first_channel + own + c;
    const float (&s)[4] = sums[c];
    const float lowest = fminf(fminf(s[0], s[1]), fminf(s[2], s[3])) + bias[channel];
    const float highest = fmaxf(fmaxf(s[0], s[1]), fmaxf(s[2], s[3])) + bias[channel];
    y[(image * kOut + channel) * L::kPooledPixels + pooled] =
        fmaxf(Activation{}(lowest), Activation{}(highest));
  }
  // END SOLUTION
}

template <int kIn, int kOut, int kSide, typename Activation>
void conv_activate_pool(const float* weight, const float* bias, const float* x, float* y, int batch,
                        cudaStream_t stream) {
  const unsigned blocks = unsigned(batch) * Layer<kIn, kOut, kSide>::kBlocksPerImage;
  launch_overlapped(conv_activate_pool_kernel<kIn, kOut, kSide, Activation>, blocks, kThreads, 0,
                    stream, x, weight, bias, y);
}

LADDER_BIND_AS(conv1, &conv_activate_pool<1, 16, 28, Swish>)
LADDER_BIND_AS(conv2, &conv_activate_pool<16, 32, 14, Gelu>)
