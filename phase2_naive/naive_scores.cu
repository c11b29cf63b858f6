// Step 1 of 3: scores = scale * Q K^T, masked. One thread computes one score.
//
// A head takes 2 N^2 D FLOPs. At the least, it reads 8 N D bytes and writes 4 N^2.
#include <ladder/attention.cuh>

using namespace ladder;

__global__ void naive_scores_kernel(Input q,  // [heads, queries, D]
                                    Input k,  // [heads, keys, D]
                                    Mask mask, float scale,
                                    Output scores) {  // [heads, queries, keys]
  // BEGIN SOLUTION naive_scores: Find this thread's head, query and key. If they exist, take the
  //   dot product of the two rows, scale it, and store what mask.apply() makes of it.
  const int key = blockIdx.x * blockDim.x + threadIdx.x;
  const int query = blockIdx.y * blockDim.y + threadIdx.y;
  const int head = blockIdx.z;
  if (query >= q.rows || key >= k.rows) return;

  float dot = 0.0f;
  for (int d = 0; d < q.columns; ++d) dot += q(head, query, d) * k(head, key, d);
  scores(head, query, key) = mask.apply(dot * scale, head, query, key);
  // END SOLUTION
}

void naive_scores(Input q, Input k, Mask mask, float scale, Output scores, cudaStream_t stream) {
  // BEGIN SOLUTION naive_scores: Launch a thread for each score. It must serve up to 65,535 heads,
  //   65,535 queries, 10,000 keys and D = 256: up to 2^30 rows in all, in tensors of over 2^32
  //   elements.
  const dim3 block(16, 16);
  const dim3 grid(ceil_div(k.rows, block.x), ceil_div(q.rows, block.y), q.heads);
  naive_scores_kernel<<<grid, block, 0, stream>>>(q, k, mask, scale, scores);
  // END SOLUTION
}

LADDER_BIND(naive_scores)
