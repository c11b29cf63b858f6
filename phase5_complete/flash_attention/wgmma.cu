// The Hopper rung: picks the tile for the problem. The kernel is in wgmma.cuh.
#include "wgmma.cuh"

using namespace ladder;
using namespace ladder::hopper_attention;

template <typename T>
void attention_wgmma(Attention<T> problem, cudaStream_t stream) {
  if (problem.head_dim() > 64 || problem.value_dim() > 64) {
    launch<Plan<T, 128, 2>>(problem, stream);
  } else if (problem.queries() >= 2048) {
    launch<Plan<T, 64, 3>>(problem, stream);
  } else {
    launch<Plan<T, 64, 2>>(problem, stream);
  }
}

LADDER_BIND_HALVES(attention_wgmma)
