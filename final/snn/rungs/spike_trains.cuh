// Spikes as bits, and how they enter the tensor cores.
#pragma once

#include <ladder/ptx.cuh>

#include "network.cuh"

namespace snn {

// A neuron's whole history: bit t is set if it fired at step t. Pooling trains is OR.
using Train = uint32_t;
constexpr int kMaxSteps = 32;

// The bits of the steps that exist.
__device__ __forceinline__ Train first_steps(int timesteps) {
  return ~Train(0) >> (kMaxSteps - timesteps);
}

// Step `step` of two trains as two FP16 values, each 0 or 1, in one register.
__device__ __forceinline__ uint32_t spike_pair(uint2 trains, int step) {
  constexpr uint32_t kOneInFp16 = 0x3c00, kBothHalves = 0x00010001;
  // The byte that holds the step goes to the low half from .x, and to the high half from .y.
  const uint32_t bytes = __byte_perm(trains.x, trains.y, 0x0400 + 0x0101 * (step / 8));
  return (bytes & kBothHalves << step % 8) * (kOneInFp16 >> step % 8);
}

// One lane's share of a 16 x 8 tile of weights: its registers of mma_16x8x8's `a`, for the high and
// for the low part. A matrix is [rows / 16][columns / 8][32 lanes] of these (see as_fragments).
struct alignas(16) WeightFragment {
  uint32_t high[2], low[2];
};

__device__ __forceinline__ WeightFragment load_fragment(const half* matrix, int tile, int lane) {
  const auto* fragments = reinterpret_cast<const uint4*>(matrix);
  return ladder::bit_cast<WeightFragment>(fragments[tile * ladder::kWarpSize + lane]);
}

// sums[16 x 8] += weights[16 x 8] inputs[8 x 8], by one warp, to FP32's accuracy.
// With r = lane / 4 and p = 2 * (lane % 4), a lane gives the inputs (p, r) and (p + 1, r), and
// holds the sums (r, p), (r, p + 1), (r + 8, p) and (r + 8, p + 1).
__device__ __forceinline__ void add_product(float (&sums)[4], const WeightFragment& weights,
                                            uint32_t inputs) {
  if constexpr (LADDER_ARCH >= 80) {  // both parts at once: [high low] times the inputs twice over
    const uint32_t both[4] = {weights.high[0], weights.high[1], weights.low[0], weights.low[1]};
    ladder::mma_16x8x16<half>(sums, both, inputs, inputs);
  } else {
    ladder::mma_16x8x8(sums, weights.high[0], weights.high[1], inputs);
    ladder::mma_16x8x8(sums, weights.low[0], weights.low[1], inputs);
  }
}

}  // namespace snn
