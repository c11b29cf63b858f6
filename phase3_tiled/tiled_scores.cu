// scores = scale * Q K^T, masked, through shared memory. A block computes a 16 x 16 tile of scores,
// a thread one score.
//
// K is read along its rows, which coalesces, and is transposed only in shared memory. The 2 N^2 D
// FLOPs of a head are the naive kernel's, and the loads are shared as in tiled_values.cu.
#include <ladder/attention.cuh>

using namespace ladder;

constexpr int kTile = 16;

__global__ void tiled_scores_kernel(Input q,  // [heads, queries, D]
                                    Input k,  // [heads, keys, D]
                                    Mask mask, float scale,
                                    Output scores) {  // [heads, queries, keys]
  // BEGIN SOLUTION tiled_scores: Walk along D a tile at a time, as tiled_values walks along the
  //   keys. Load q and k so that the loads coalesce, and keep the reads free of bank conflicts.
  __shared__ float q_tile[kTile][kTile];  // [query][d]
  // A warp reads a column of this one. The spare float puts each row's start in another bank.
  __shared__ float k_tile[kTile][kTile + 1];  // [key][d]

  const int x = threadIdx.x, y = threadIdx.y;
  const int first_key = blockIdx.x * kTile;
  const int key = first_key + x;
  const int query = blockIdx.y * kTile + y;
  const int head = blockIdx.z;

  float dot = 0.0f;
  for (int first_d = 0; first_d < q.columns; first_d += kTile) {
    // A thread loads from key y's row, although it computes with key x's.
    const bool has_d = first_d + x < q.columns;
    q_tile[y][x] = has_d && query < q.rows ? q(head, query, first_d + x) : 0.0f;
    k_tile[y][x] = has_d && first_key + y < k.rows ? k(head, first_key + y, first_d + x) : 0.0f;
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int d = 0; d < kTile; ++d) dot += q_tile[y][d] * k_tile[x][d];
    __syncthreads();  // everyone has read the tiles before they are overwritten
  }
  if (query < q.rows && key < k.rows) {
    scores(head, query, key) = mask.apply(dot * scale, head, query, key);
  }
  // END SOLUTION
}

void tiled_scores(Input q, Input k, Mask mask, float scale, Output scores, cudaStream_t stream) {
  // BEGIN SOLUTION tiled_scores: Launch a block for each tile of scores. It must serve up to 65,535
  //   heads, 65,535 queries, 10,000 keys and D = 256: up to 2^30 rows in all, in tensors of over
  //   2^32 elements.
  const dim3 grid(ceil_div(k.rows, kTile), ceil_div(q.rows, kTile), q.heads);
  tiled_scores_kernel<<<grid, dim3(kTile, kTile), 0, stream>>>(q, k, mask, scale, scores);
  // END SOLUTION
}

LADDER_BIND(tiled_scores)
