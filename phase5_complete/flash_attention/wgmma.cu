// The Hopper rung: picks the tile for the problem. The kernel is in wgmma.cuh.
#include "wgmma.cuh"

using namespace ladder;
using namespace ladder::hopper_attention;

// How many tiles the busiest multiprocessor gets.
template <typename P>
int rounds(const Attention<typename P::T>& problem) {
  return ceil_div(TileOrder(problem, P::kQueries).count(), multiprocessor_count());
}

template <typename T>
void attention_wgmma(Attention<T> problem, cudaStream_t stream) {
  if (problem.head_dim() > 64 || problem.value_dim() > 64) {
    return launch<Plan<T, 128, 2>>(problem, stream);
  }
  using One = Plan<T, 64, 1>;
  using Two = Plan<T, 64, 2>;
  using Four = Plan<T, 64, 4>;
  // A problem that leaves multiprocessors idle anyway ends soonest in the smallest tiles.
  if (rounds<One>(problem) == 1) return launch<One>(problem, stream);
  // At D = 64 softmax takes as long as the products, and four consumers hide it better than two:
  // their tile has twice the queries, and takes 1.6 times as long.
  if (1.6f * rounds<Four>(problem) < rounds<Two>(problem)) return launch<Four>(problem, stream);
  launch<Two>(problem, stream);
}

#ifndef LADDER_VARIANT  // five kernels are enough for one build, so BF16's come when first needed
#define LADDER_VARIANT half
#endif
LADDER_BIND_AS(attention_wgmma, &attention_wgmma<LADDER_VARIANT>)
