// The network as its definition reads: one image at a time, twelve kernels a time step.
//
// A thread owns one output of one layer. A step is 0.56 MFLOP.
#include "network.cuh"

using namespace ladder;
using namespace snn;

namespace {

constexpr int kThreads = 128;

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void convolve_kernel(const float* input,  // [inputs, side, side]
                                Layer<float> layer,  // [outputs, inputs, 5, 5] and [outputs]
                                float* current,      // [outputs, side - 4, side - 4]
                                int inputs, int outputs, int side) {
  // BEGIN SOLUTION snn_naive: One thread for each element of `current`: its channel's bias, plus
  //   the 5 x 5 window that starts at its position in each input channel, times the weights.
  const int index = thread_index(), out_side = side - kFilterSide + 1;
  if (index >= outputs * out_side * out_side) return;
  const int x = index % out_side, y = index / out_side % out_side;
  const int output = index / (out_side * out_side);

  float sum = layer.bias[output];
  for (int channel = 0; channel < inputs; ++channel) {
    const float* filter = layer.weight + (output * inputs + channel) * kTaps;
    const float* window = input + (channel * side + y) * side + x;
    for (int tap = 0; tap < kTaps; ++tap) {
      sum += filter[tap] * window[tap / kFilterSide * side + tap % kFilterSide];
    }
  }
  current[index] = sum;
  // END SOLUTION
}

__global__ void fire_kernel(const float* current, float* potential, float* spikes, int neurons) {
  // BEGIN SOLUTION snn_naive: One thread for each neuron: one step of integrate-and-fire. Write
  //   the spike as 1 or 0, and leave the potential ready for the next step.
  const int neuron = thread_index();
  if (neuron >= neurons) return;
  const float charged = potential[neuron] + current[neuron];
  const bool fired = charged >= kThreshold;
  spikes[neuron] = fired ? 1.0f : 0.0f;
  potential[neuron] = fired ? 0.0f : charged;
  // END SOLUTION
}

__global__ void pool_kernel(const float* spikes,  // [channels, 2 * side, 2 * side]
                            float* pooled,        // [channels, side, side]
                            int channels, int side) {
  // BEGIN SOLUTION snn_naive: One thread for each element of `pooled`: its window's maximum.
  const int index = thread_index();
  if (index >= channels * side * side) return;
  const int x = index % side, row = index / side;  // rows run on through the channels
  const float* top = spikes + 2 * row * 2 * side + 2 * x;
  const float* bottom = top + 2 * side;
  pooled[index] = fmaxf(fmaxf(top[0], top[1]), fmaxf(bottom[0], bottom[1]));
  // END SOLUTION
}

__global__ void linear_kernel(const float* input,  // [inputs]
                              Layer<float> layer,  // [outputs, inputs] and [outputs]
                              float* current,      // [outputs]
                              int inputs, int outputs) {
  // BEGIN SOLUTION snn_naive: One thread for each output, as in nn.Linear.
  const int output = thread_index();
  if (output >= outputs) return;
  float sum = layer.bias[output];
  for (int i = 0; i < inputs; ++i) sum += layer.weight[output * inputs + i] * input[i];
  current[output] = sum;
  // END SOLUTION
}

__global__ void normalize_kernel(const uint8_t* pixels, float* image) {
  if (thread_index() < kPixels) image[thread_index()] = normalize(pixels[thread_index()]);
}

__global__ void accumulate_kernel(const float* current, float* logits) {
  logits[threadIdx.x] += current[threadIdx.x];
}

__global__ void first_maximum_kernel(const float* logits, int64_t* result) {
  *result = first_maximum(logits);
}

void convolve(const float* input, Layer<float> layer, float* current, int inputs, int outputs,
              int side, cudaStream_t stream) {
  // BEGIN SOLUTION snn_naive: Launch convolve_kernel on `stream`. There may be thousands of
  //   channels, and of outputs in each.
  const int out_side = side - kFilterSide + 1;
  convolve_kernel<<<ceil_div(outputs * out_side * out_side, kThreads), kThreads, 0, stream>>>(
      input, layer, current, inputs, outputs, side);
  // END SOLUTION
}

void fire(const float* current, float* potential, float* spikes, int neurons, cudaStream_t stream) {
  // BEGIN SOLUTION snn_naive: Launch fire_kernel on `stream`, for up to thousands of neurons.
  fire_kernel<<<ceil_div(neurons, kThreads), kThreads, 0, stream>>>(current, potential, spikes,
                                                                    neurons);
  // END SOLUTION
}

void pool(const float* spikes, float* pooled, int channels, int side, cudaStream_t stream) {
  // BEGIN SOLUTION snn_naive: Launch pool_kernel on `stream`. There may be thousands of channels,
  //   and of outputs in each.
  pool_kernel<<<ceil_div(channels * side * side, kThreads), kThreads, 0, stream>>>(spikes, pooled,
                                                                                   channels, side);
  // END SOLUTION
}

void linear(const float* input, Layer<float> layer, float* current, int inputs, int outputs,
            cudaStream_t stream) {
  // BEGIN SOLUTION snn_naive: Launch linear_kernel on `stream`. There may be thousands of inputs
  //   or outputs.
  linear_kernel<<<ceil_div(outputs, kThreads), kThreads, 0, stream>>>(input, layer, current, inputs,
                                                                      outputs);
  // END SOLUTION
}

constexpr int kConv1Neurons = kConv1Channels * kConv1Side * kConv1Side;
constexpr int kConv2Neurons = kConv2Channels * kConv2Side * kConv2Side;

// What one image needs on the device.
struct Workspace {
  struct State {
    float conv1[kConv1Neurons], conv2[kConv2Neurons], fc1[kFc1Neurons], fc2[kFc2Neurons];
    float logits[kClasses];
  } state;
  float image[kPixels], current[kConv1Neurons], spikes[kConv1Neurons];
  float pooled[kConv1Channels * kPool1Area];
};

void classify(const uint8_t* pixels,  // [images, 28, 28]
              Layer<float> conv1, Layer<float> conv2, Layer<float> fc1, Layer<float> fc2,
              Layer<float> fc3, View<float> scratch,
              int64_t* classes,  // [images]
              int64_t images, int timesteps, cudaStream_t stream) {
  require(scratch.size[0] * sizeof(float) >= sizeof(Workspace), "scratch is too small");
  // The host only takes addresses in the workspace. It never reads it.
  Workspace* work = reinterpret_cast<Workspace*>(scratch.data);
  Workspace::State* state = &work->state;
  float *current = work->current, *spikes = work->spikes, *pooled = work->pooled;

  for (int64_t image = 0; image < images; ++image) {
    check(cudaMemsetAsync(state, 0, sizeof(*state), stream));
    normalize_kernel<<<ceil_div(kPixels, kThreads), kThreads, 0, stream>>>(pixels + image * kPixels,
                                                                           work->image);
    for (int step = 0; step < timesteps; ++step) {
      convolve(work->image, conv1, current, 1, kConv1Channels, kImageSide, stream);
      fire(current, state->conv1, spikes, kConv1Neurons, stream);
      pool(spikes, pooled, kConv1Channels, kPool1Side, stream);
      convolve(pooled, conv2, current, kConv1Channels, kConv2Channels, kPool1Side, stream);
      fire(current, state->conv2, spikes, kConv2Neurons, stream);
      pool(spikes, pooled, kConv2Channels, kPool2Side, stream);
      linear(pooled, fc1, current, kFeatures, kFc1Neurons, stream);
      fire(current, state->fc1, spikes, kFc1Neurons, stream);
      linear(spikes, fc2, current, kFc1Neurons, kFc2Neurons, stream);
      fire(current, state->fc2, spikes, kFc2Neurons, stream);
      linear(spikes, fc3, current, kFc2Neurons, kClasses, stream);
      accumulate_kernel<<<1, kClasses, 0, stream>>>(current, state->logits);
    }
    first_maximum_kernel<<<1, 1, 0, stream>>>(state->logits, classes + image);
  }
}

}  // namespace

LADDER_BIND(convolve)
LADDER_BIND(fire)
LADDER_BIND(pool)
LADDER_BIND(linear)
LADDER_BIND(classify)
