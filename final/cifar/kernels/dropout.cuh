// Dropout with no stored mask and no generator state: whether an element is kept is a hash of the
// seed, the step and its index, so the backward pass works out the same answer again.
#pragma once

#include <ladder/bind.cuh>

namespace cifar {

// Two rounds of multiplying and folding, after which each input bit flips half the output bits.
__device__ __forceinline__ uint32_t scramble(uint32_t x) {
  x = (x ^ x >> 16) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

struct Dropout {
  float probability;
  uint32_t seed;    // differs between layers, and between ranks
  const int* step;  // in memory, so that a replayed graph draws a new mask
  using Fields = ladder::Types<float, uint32_t, const int*>;

  // What this step multiplies element `index` by: 0, or 1 / (1 - probability).
  __device__ float factor(uint32_t index) const {
    const uint32_t key = scramble(scramble(seed) + *step);
    const float uniform = (scramble(scramble(index) ^ key) >> 8) * 0x1p-24f;
    return uniform < probability ? 0.0f : 1.0f / (1.0f - probability);
  }
};

}  // namespace cifar
