// AdamW with clipping, over up to kTensors parameters in one launch.
//
// A model has many small tensors, and a launch for each would leave the card idle between them. So
// the tensors are cut into chunks, a block takes one chunk, and it first looks up whose it is.
// The step also writes the 16-bit copy that the next forward pass reads.
//
// 28 bytes a weight: it and its two moments in and out, the gradient in, and the copy out.
#include <ladder/bind.cuh>
#include <ladder/ptx.cuh>
#include <ladder/reduce.cuh>
#include <utility>

using namespace ladder;

constexpr int kTensors = 18, kThreads = 256, kEach = 4, kChunk = 8192;

// All are contiguous and 16-byte aligned. An unused slot has a count of 0.
template <typename State, typename Gradient>
struct Slot {
  const Gradient* gradient;
  State *value, *mean, *square;  // [count] each, as the gradient is
  Gradient* rounded;             // a copy of the new value; or null
  int64_t count;
  using Fields = Types<const Gradient*, State*, State*, State*, Gradient*, int64_t>;
};

// Types<Element, Element, ...>, once for each index.
template <typename Element, size_t... kIndex>
auto repeated(std::index_sequence<kIndex...>)
    -> Types<std::conditional_t<true, Element, char[kIndex + 1]>...>;

template <typename State, typename Gradient>
struct Slots {
  Slot<State, Gradient> slots[kTensors];
  using Fields = decltype(repeated<Slot<State, Gradient>>(std::make_index_sequence<kTensors>{}));

  int blocks() const {
    int64_t total = 0;
    for (const auto& slot : slots) total += ceil_div(slot.count, kChunk);
    return total;
  }

  // Calls visit(slot, index, size) for this thread's packs of the block's chunk. The few
  // values after a tensor's last whole pack go as packs of one.
  template <typename Visit>
  __device__ __forceinline__ void for_each_pack(Visit visit) const {
    int which = 0;
    int64_t first = int64_t(blockIdx.x) * kChunk;
    while (first >= slots[which].count) first -= ceil_div(slots[which++].count, kChunk) * kChunk;
    const Slot<State, Gradient> slot = slots[which];
    const int length = min(slot.count - first, int64_t(kChunk)), whole = length / kEach * kEach;
#pragma unroll 2
    for (int i = threadIdx.x * kEach; i < whole; i += kThreads * kEach) {
      visit(slot, first + i, std::integral_constant<int, kEach>{});
    }
    if (whole + threadIdx.x < length)
      visit(slot, first + whole + threadIdx.x, std::integral_constant<int, 1>{});
  }
};

struct Settings {
  float rate, beta1, beta2, epsilon, weight_decay;
  float rest1, rest2;  // 1 - beta, which would lose digits if it were taken in FP32
  // 1 - beta^step: how far the moments fall short, having started at 0
  float correction1, correction2;
  float unscale;      // times a stored gradient is the true one
  const float* norm;  // of all true gradients together; null without clipping
  float max_norm;
  using Fields = Types<float, float, float, float, float, float, float, float, float, float,
                       const float*, float>;
};

// sums[blockIdx.x] = the sum of the squares of this chunk's true gradients.
template <typename State, typename Gradient>
__global__ void __launch_bounds__(kThreads)
    squares_kernel(const __grid_constant__ Slots<State, Gradient> slots, float unscale,
                   float* sums) {
  __shared__ float of_warps[kThreads / kWarpSize];
  allow_next_kernel();
  wait_for_previous_kernel();
  float sum = 0.0f;
  slots.for_each_pack([&](const auto& slot, int64_t index, auto size) {
    const auto gradients = load_pack<Gradient, size.value>(slot.gradient + index);
    for (int i = 0; i < size.value; ++i) {
      const float gradient = to_float(gradients[i]) * unscale;
      sum += gradient * gradient;
    }
  });
  sum = warp_sum(sum);
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = sum;
  __syncthreads();  // thread 0 adds what the warps found
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < kThreads / kWarpSize; ++warp) sum += of_warps[warp];
  sums[blockIdx.x] = sum;
}

template <typename State, typename Gradient>
__global__ void __launch_bounds__(kThreads)
    adamw_kernel(const __grid_constant__ Slots<State, Gradient> slots, Settings s) {
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION adamw: One step of torch.optim.AdamW, on gradients that are unscaled and then
  //   multiplied by min(1, max_norm / (norm + 1e-6)), as clip_grad_norm_ does. The visitor of
  //   slots.for_each_pack() gets a pack's length as size.value. A tensor may pass 2^32 values.
  const float clip = s.norm ? s.max_norm / (*s.norm + 1e-6f) : 1.0f;
  const float factor = s.unscale * (clip > 1.0f ? 1.0f : clip);
  const float step_size = s.rate / s.correction1, root_correction = rsqrtf(s.correction2);
  slots.for_each_pack([&](const auto& slot, int64_t index, auto size) {
    constexpr int N = size.value;
    const auto gradients = load_pack<Gradient, N>(slot.gradient + index);
    auto values = load_pack<State, N>(slot.value + index);
    auto means = load_pack<State, N>(slot.mean + index);
    auto squares = load_pack<State, N>(slot.square + index);
    Pack<Gradient, N> rounded;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float gradient = to_float(gradients[i]) * factor;
      const float mean = s.beta1 * to_float(means[i]) + s.rest1 * gradient;
      const float square = s.beta2 * to_float(squares[i]) + s.rest2 * gradient * gradient;
      const float decayed = to_float(values[i]) * (1.0f - s.rate * s.weight_decay);
      const float value =
          decayed - step_size * mean / (sqrtf(square) * root_correction + s.epsilon);
      means[i] = from_float<State>(mean);
      squares[i] = from_float<State>(square);
      values[i] = from_float<State>(value);
      rounded[i] = from_float<Gradient>(value);
    }
    store_pack(slot.value + index, values);
    store_pack(slot.mean + index, means);
    store_pack(slot.square + index, squares);
    if (slot.rounded) store_pack(slot.rounded + index, rounded);
  });
  // END SOLUTION
}

#ifndef LADDER_VARIANT
#define LADDER_VARIANT float, half
#endif

void adamw(Slots<LADDER_VARIANT> slots, Settings settings, cudaStream_t stream) {
  launch_overlapped(adamw_kernel<LADDER_VARIANT>, slots.blocks(), kThreads, 0, stream, slots,
                    settings);
}

void sum_squares(Slots<LADDER_VARIANT> slots, float unscale, float* sums, int64_t first_sum,
                 cudaStream_t stream) {
  launch_overlapped(squares_kernel<LADDER_VARIANT>, slots.blocks(), kThreads, 0, stream, slots,
                    unscale, sums + first_sum);
}

LADDER_BIND_AS(adamw, &adamw, &sum_squares)
