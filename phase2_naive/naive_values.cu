// Step 3 of 3: out = weights V. One thread computes one element of out.
//
// A head takes 2 N^2 D FLOPs. At the least, it reads 4 N^2 + 4 N D bytes and writes 4 N D.
#include <ladder/attention.cuh>

using namespace ladder;

__global__ void naive_values_kernel(Input weights,  // [heads, queries, keys]
                                    Input v,        // [heads, keys, Dv]
                                    Output out) {   // [heads, queries, Dv]
  // BEGIN SOLUTION naive_values: Find this thread's head, query and column. If they exist, sum
  //   that column of v over the keys, each key with its weight.
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int query = blockIdx.y * blockDim.y + threadIdx.y;
  const int head = blockIdx.z;
  if (query >= out.rows || column >= out.columns) return;

  float sum = 0.0f;
  for (int key = 0; key < v.rows; ++key) sum += weights(head, query, key) * v(head, key, column);
  out(head, query, column) = sum;
  // END SOLUTION
}

void naive_values(Input weights, Input v, Output out, cudaStream_t stream) {
  // BEGIN SOLUTION naive_values: Launch a thread for each element of out. It must serve up to
  //   65,535 heads, 65,535 queries, 10,000 keys and Dv = 256: up to 2^30 rows in all, in tensors of
  //   over 2^32 elements.
  const dim3 block(16, 16);
  const dim3 grid(ceil_div(out.columns, block.x), ceil_div(out.rows, block.y), out.heads);
  naive_values_kernel<<<grid, block, 0, stream>>>(weights, v, out);
  // END SOLUTION
}

LADDER_BIND(naive_values)
