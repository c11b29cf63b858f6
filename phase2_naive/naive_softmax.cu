// Step 2 of 3: weights = softmax of each row of scores. One thread computes one row.
//
// About 5 FLOPs an element, for three loads and a store.
#include <ladder/attention.cuh>

using namespace ladder;

__global__ void naive_softmax_kernel(Input scores,      // [heads, queries, keys]
                                     Output weights) {  // the same
  // BEGIN SOLUTION naive_softmax: Turn this thread's row into weights that sum to 1. Scores may be
  //   far outside expf()'s range. A row that is all -inf (kMinusInfinity) must become zeros.
  const int query = blockIdx.x * blockDim.x + threadIdx.x;
  const int head = blockIdx.y;
  if (query >= scores.rows) return;

  float row_max = kMinusInfinity;
  for (int key = 0; key < scores.columns; ++key) row_max = fmaxf(row_max, scores(head, query, key));
  // Shifted by its maximum, no score exceeds 0 and exp cannot overflow. But -inf - -inf is NaN.
  const float shift = row_max == kMinusInfinity ? 0.0f : row_max;

  float sum = 0.0f;
  for (int key = 0; key < scores.columns; ++key) sum += expf(scores(head, query, key) - shift);
  const float normaliser = sum == 0.0f ? 0.0f : 1.0f / sum;

  for (int key = 0; key < scores.columns; ++key) {
    weights(head, query, key) = expf(scores(head, query, key) - shift) * normaliser;
  }
  // END SOLUTION
}

void naive_softmax(Input scores, Output weights, cudaStream_t stream) {
  // BEGIN SOLUTION naive_softmax: Launch a thread for each row of each head. It must serve up to
  //   65,535 heads, 65,535 queries and 10,000 keys: up to 2^30 rows in all, in tensors of over 2^32
  //   elements.
  constexpr int kThreads = 128;
  const dim3 grid(ceil_div(scores.rows, kThreads), scores.heads);
  naive_softmax_kernel<<<grid, kThreads, 0, stream>>>(scores, weights);
  // END SOLUTION
}

LADDER_BIND(naive_softmax)
