// out = weights V, through shared memory. A block computes a 16 x 16 tile of out, a thread one
// element of it.
//
// The block walks along the keys a tile at a time. The 2 N^2 D FLOPs of a head are the naive
// kernel's, but what one thread loads from global memory now serves others too.
#include <ladder/attention.cuh>

using namespace ladder;

constexpr int kTile = 16;

__global__ void tiled_values_kernel(Input weights,  // [heads, queries, keys]
                                    Input v,        // [heads, keys, Dv]
                                    Output out) {   // [heads, queries, Dv]
  // BEGIN SOLUTION tiled_values: For each tile of keys, let the block copy a tile of weights and a
  //   tile of v into shared memory (zeros where the matrices end), and multiply from there.
  __shared__ float weight_tile[kTile][kTile];  // [query][key]
  __shared__ float v_tile[kTile][kTile];       // [key][column]

  const int x = threadIdx.x, y = threadIdx.y;
  const int column = blockIdx.x * kTile + x;
  const int query = blockIdx.y * kTile + y;
  const int head = blockIdx.z;

  // A thread outside `out` stays in the loop: the others need what it loads.
  float sum = 0.0f;
  for (int first_key = 0; first_key < v.rows; first_key += kTile) {
    // x runs along a row of each matrix, so that a warp's loads coalesce.
    const bool has_weight = query < out.rows && first_key + x < v.rows;
    const bool has_value = first_key + y < v.rows && column < out.columns;
    weight_tile[y][x] = has_weight ? weights(head, query, first_key + x) : 0.0f;
    v_tile[y][x] = has_value ? v(head, first_key + y, column) : 0.0f;
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int key = 0; key < kTile; ++key) sum += weight_tile[y][key] * v_tile[key][x];
    __syncthreads();  // everyone has read the tiles before they are overwritten
  }
  if (query < out.rows && column < out.columns) out(head, query, column) = sum;
  // END SOLUTION
}

void tiled_values(Input weights, Input v, Output out, cudaStream_t stream) {
  // BEGIN SOLUTION tiled_values: Launch a block for each tile of out. It must serve up to 65,535
  //   heads, 65,535 queries, 10,000 keys and Dv = 256: up to 2^30 rows in all, in tensors of over
  //   2^32 elements.
  const dim3 grid(ceil_div(out.columns, kTile), ceil_div(out.rows, kTile), out.heads);
  tiled_values_kernel<<<grid, dim3(kTile, kTile), 0, stream>>>(weights, v, out);
  // END SOLUTION
}

LADDER_BIND(tiled_values)
