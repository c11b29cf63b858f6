// Closes a step: picks each sequence's next token, appends it, and moves the position on.
//
// A block to a sequence, and no sorting. Top-k and top-p each keep the logits from some threshold
// up, which is found bit by bit, with a sum over the row for each bit.
#include "step.cuh"

using namespace ladder;

constexpr int kThreads = 1024, kWarps = kThreads / kWarpSize;

template <typename T>
struct Sampling {
  const T* logits;        // [batch, stride]; past the vocabulary, a row may hold anything
  const float* settings;  // the temperature, top-k and top-p. 0, the vocabulary and 1 turn them off
  const float* draws;     // [batch, capacity], in [0, 1): the one at the position decides
  int64_t* tokens;        // [batch, capacity]
  int64_t* positions;     // [batch]
  int vocabulary, stride, capacity;  // the stride is a multiple of 8

  using Fields = Types<const T*, const float*, const float*, int64_t*, int64_t*, int, int, int>;
};

// An integer that sorts as the float does.
__device__ __forceinline__ uint32_t order_of(float x) {
  const uint32_t bits = bit_cast<uint32_t>(x + 0.0f);  // -0 becomes 0
  return bits >> 31 ? ~bits : bits | 0x80000000;
}

// How many of those bits, from the top, it takes to tell all values of T apart.
template <typename T>
constexpr int kOrderBits = sizeof(T) == 4            ? 32
                           : std::is_same_v<T, half> ? 19
                                                     : 16;

// Calls visit(token, logit) for this thread's share of the row, in rising order. The last octet is
// filled up with -inf.
template <typename T, typename Visit>
__device__ __forceinline__ void for_each_logit(const T* row, int vocabulary, Visit visit) {
  constexpr int kInFlight = 4, kStep = kThreads * kOctet;
#pragma unroll 1
  for (int first = threadIdx.x * kOctet; first < vocabulary; first += kInFlight * kStep) {
    Octet<T> held[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kStep < vocabulary) held[i] = load_octet(row + first + i * kStep);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int token = first + i * kStep;
      if (token >= vocabulary) break;
      auto logits = held[i].floats();
      if (token + kOctet > vocabulary) {
        for (int j = 0; j < kOctet; ++j) logits[j] = token + j < vocabulary ? logits[j] : -INFINITY;
      }
#pragma unroll
      for (int j = 0; j < kOctet; ++j) visit(token + j, logits[j]);
    }
  }
}

// Each warp gives one value, and lane w of every warp gets warp w's. The whole block calls it.
__device__ __forceinline__ float exchange(float x) {
  __shared__ float of_warps[kWarps];
  __syncthreads();  // the last call's values have been read
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = x;
  __syncthreads();
  return of_warps[threadIdx.x % kWarpSize];
}

// The same token in all threads, or -1 if a logit is NaN or the largest is infinite.
template <typename T>
__device__ int pick(const T* row, int vocabulary, float temperature, float top_k, float top_p,
                    float draw) {
  // BEGIN SOLUTION decode_sample: At temperature 0, the first largest logit. Otherwise keep the
  //   top_k largest, then the fewest of those that hold top_p of their weight, and ties with
  //   either. In the order of the tokens, return the one in which draw * their weight falls.
  //   The vocabulary may have up to 2^24 tokens.
  float own_largest = -INFINITY;
  int own_token = 0;
  for_each_logit(row, vocabulary, [&](int token, float logit) {
    if (!(logit <= own_largest))
      own_largest = fminf(logit, INFINITY), own_token = token;  // NaN too
  });
  const float largest = warp_max(exchange(warp_max(own_largest)));
  if (!isfinite(largest)) return -1;
  if (temperature == 0.0f) {  // a float holds any token exactly
    return -warp_max(exchange(warp_max(own_largest == largest ? -own_token : -vocabulary)));
  }

  const float scale = fminf(kLog2E / temperature, 3e38f);
  const auto weight_of = [&](float logit) { return fast_exp2((logit - largest) * scale); };
  const auto sum_from = [&](uint32_t threshold, auto term) {
    float sum = 0.0f;
    for_each_logit(row, vocabulary, [&](int, float logit) {
      if (order_of(logit) >= threshold) sum += term(logit);
    });
    return warp_sum(exchange(warp_sum(sum)));
  };
  // The highest threshold from which the terms still sum to `needed`.
  const auto highest_threshold = [&](float needed, auto term) {
    uint32_t threshold = 0;
#pragma unroll 1
    for (int bit = 31; bit >= 32 - kOrderBits<T>; --bit) {
      const uint32_t higher = threshold | 1u << bit;
      if (higher <= order_of(largest) && sum_from(higher, term) >= needed) threshold = higher;
    }
    return threshold;
  };
  uint32_t threshold = 0;
  if (top_k < vocabulary) threshold = highest_threshold(top_k, [](float) { return 1.0f; });
  if (top_p < 1.0f) {
    threshold =
        max(threshold, highest_threshold(top_p * sum_from(threshold, weight_of), weight_of));
  }

  // Each warp weighs a 32nd of the range, and the part in which the draw falls is the next range.
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  int first = 0, end = vocabulary;
  float remaining = draw;
  while (end - first > 1) {
    const int part = ceil_div(end - first, kWarps), stop = min(end, first + (warp + 1) * part);
    float weight = 0.0f;
#pragma unroll 8
    for (int token = first + warp * part + lane; token < stop; token += kWarpSize) {
      const float logit = to_float(row[token]);
      weight += order_of(logit) >= threshold ? weight_of(logit) : 0.0f;
    }
    weight = exchange(warp_sum(weight));
    if (end - first == vocabulary) remaining *= warp_sum(weight);
    float before = __shfl_up_sync(kFullWarp, weight, 1);
    if (lane == 0) before = 0.0f;
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const float earlier = __shfl_up_sync(kFullWarp, before, distance);
      if (lane >= distance) before += earlier;
    }
    // The last part with any weight that starts below the draw: rounding cannot lead past the end.
    const int chosen = 31 - __clz(__ballot_sync(kFullWarp, weight > 0.0f && before <= remaining));
    remaining -= __shfl_sync(kFullWarp, before, chosen);
    first += chosen * part, end = min(end, first + part);
  }
  return first;
  // END SOLUTION
}

template <typename T>
__global__ void __launch_bounds__(kThreads) sample_kernel(Sampling<T> problem) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const int64_t sequence = blockIdx.x, position = problem.positions[sequence];
  const int64_t at = sequence * problem.capacity + position;
  const float* settings = problem.settings;
  const int token = pick(problem.logits + sequence * problem.stride, problem.vocabulary,
                         settings[0], settings[1], settings[2], problem.draws[at]);
  __syncthreads();  // every thread has read the position
  if (threadIdx.x == 0) problem.tokens[at + 1] = token, problem.positions[sequence] = position + 1;
}

template <typename T>
void sample(Sampling<T> problem, int batch, StepLaunch launch) {
  require(problem.vocabulary <= 1 << 24, "the vocabulary is too large");
  launch(sample_kernel<T>, batch, kThreads, 0, problem);
}

LADDER_BIND_FLOATS(sample)
