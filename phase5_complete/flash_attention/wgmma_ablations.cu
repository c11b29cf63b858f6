// The Hopper kernel with its techniques added one at a time, for the profile script's table.
#include "wgmma.cuh"

using namespace ladder;
using namespace ladder::hopper_attention;

template <int kTechniques>
void launch_with(Attention<half> problem, cudaStream_t stream) {
  const bool narrow = problem.head_dim() <= 64 && problem.value_dim() <= 64;
  narrow ? launch<Plan<half, 64, 4, kTechniques>>(problem, stream)
         : launch<Plan<half, 128, 2, kTechniques>>(problem, stream);
}

#ifndef LADDER_VARIANT
#define LADDER_VARIANT 0
#endif
LADDER_BIND_AS(wgmma_ablations, &launch_with<LADDER_VARIANT>)
