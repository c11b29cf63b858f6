// Adam with decoupled weight decay, over many layers' parameters at once: they lie in one array.
//
// A thread owns four parameters. It also undoes the loss scale, and writes the FP16 copy that the
// next step's products read, so neither needs a pass of its own. 28 bytes a parameter.
#include <ladder/bind.cuh>
#include <ladder/ptx.cuh>

using namespace ladder;

namespace {

constexpr int kThreads = 256;
constexpr int kEach = kPackSize<float>;

struct State {
  float *master, *first_moment, *second_moment;  // [count] each
  using Fields = Types<float*, float*, float*>;
};

struct Settings {
  const float* learning_rate;  // these two change between replays of a graph,
  const int* steps_before;     // so they are read from memory
  float beta1, beta2, epsilon, weight_decay;
  float unscale;  // times a stored gradient is the true one
  using Fields = Types<const float*, const int*, float, float, float, float, float>;
};

template <typename Gradient>
__global__ void adam_kernel(State state, const Gradient* gradients, half* rounded,
                            Settings settings, int count) {
  // BEGIN SOLUTION cifar_adam: One step of torch.optim.AdamW. Write the new parameters to `rounded`
  //   too, unless it is null. A parameter whose gradient is not finite keeps its value and moments.
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) * kEach;
  if (first >= count) return;
  const auto scaled = load_pack<Gradient, kEach>(gradients + first);
  auto value = load_pack(state.master + first);
  auto mean = load_pack(state.first_moment + first);
  auto square = load_pack(state.second_moment + first);

  // The moments start at zero, and so fall short by a factor of 1 - beta^step.
  const float rate = *settings.learning_rate, step = *settings.steps_before + 1;
  const float step_size = rate / -expm1f(step * logf(settings.beta1));
  const float square_correction = 1.0f / -expm1f(step * logf(settings.beta2));
  Pack<half, kEach> copy;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const float gradient = to_float(scaled[i]) * settings.unscale;
    if (fabsf(gradient) < INFINITY) {
      mean[i] += (1.0f - settings.beta1) * (gradient - mean[i]);
      square[i] += (1.0f - settings.beta2) * (gradient * gradient - square[i]);
      const float deviation = sqrtf(square[i] * square_correction) + settings.epsilon;
      value[i] -= rate * settings.weight_decay * value[i] + step_size * mean[i] / deviation;
    }
    copy[i] = from_float<half>(value[i]);
  }
  store_pack(state.master + first, value);
  store_pack(state.first_moment + first, mean);
  store_pack(state.second_moment + first, square);
  if (rounded != nullptr) store_pack(rounded + first, copy);
  // END SOLUTION
}

template <typename Gradient>
void adam(State state, const Gradient* gradients, half* rounded, Settings settings, int count,
          cudaStream_t stream) {
  require(count > 0 && count % kEach == 0, "count must be a positive multiple of 4");
  // BEGIN SOLUTION cifar_adam: Launch it, for up to 1.2 million parameters.
  adam_kernel<<<ceil_div(count / kEach, kThreads), kThreads, 0, stream>>>(state, gradients, rounded,
                                                                          settings, count);
  // END SOLUTION
}

}  // namespace

LADDER_BIND_AS(adam, &adam<half>, &adam<float>)
