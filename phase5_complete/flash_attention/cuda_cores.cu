// FlashAttention in FP32 arithmetic, for what the tensor-core rungs cannot take: FP32 inputs, and
// BF16 on a T4. It is phase 4's algorithm, for any storage type, head size, strides and mask.
//
// A block owns 64 queries and 64 columns of the output. A thread owns 8 of the queries, and of
// those 4 scores in each block of keys and 4 output columns; 16 neighbouring lanes share a query.
// Wider heads pass through shared memory in slabs of 64 columns.
//
// 4 Nq Nk D FLOPs a head. Q and the output cross global memory once; K and V once a block, from L2.
#include <ladder/ptx.cuh>
#include <ladder/reduce.cuh>

#include "row_copies.cuh"

using namespace ladder;

constexpr int kSide = 64;  // queries, keys and columns in a tile
constexpr int kRowsPerThread = 8;
constexpr int kLanesPerRow = kSide / 4;
constexpr int kThreads = kSide / kRowsPerThread * kLanesPerRow;

using Slab =
    float[kSide][kSide + 4];  // padded, so that 16-byte reads down a column do not conflict

struct Shared {
  Slab q, keys_or_values, weights;
};

template <typename T>
__global__ void __launch_bounds__(kThreads)
    cuda_core_attention_kernel(const __grid_constant__ Attention<T> problem,
                               const __grid_constant__ TileOrder order) {
  extern __shared__ __align__(1024) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const Tile tile = order[blockIdx.x];
  const int first_column = blockIdx.y * kSide;
  // BEGIN SOLUTION attention_cuda_cores: Carry your phase 4 kernel over to these arguments:
  //   load_rows converts to FP32 and follows the strides, problem.score() applies the scale and
  //   the masks, and Rows::store writes a pack of the output. Serve any lengths, head sizes up to
  //   256 that may differ between K and V, and tensors of over 2^32 elements.
  const int first_row = threadIdx.x / kLanesPerRow * kRowsPerThread,
            lane = threadIdx.x % kLanesPerRow;
  float maximum[kRowsPerThread], sum[kRowsPerThread] = {}, output[kRowsPerThread][4] = {};
  for (float& x : maximum) x = -INFINITY;

  const int key_end = problem.key_limit(min(tile.first_query + kSide, problem.queries()) - 1);
  for (int key = 0; key < key_end; key += kSide) {
    float scores[kRowsPerThread][4] = {};  // against keys lane, lane + 16, ...
    for (int slab = 0; slab < problem.head_dim(); slab += kSide) {
      __syncthreads();  // the last slabs have been read
      if (key == 0 || problem.head_dim() > kSide) {
        load_rows<kThreads, kSide>(shared.q,
                                   Rows(problem.q, tile.batch, tile.head, tile.first_query, slab));
      }
      load_rows<kThreads, kSide>(shared.keys_or_values,
                                 Rows(problem.k, tile.batch, tile.kv_head, key, slab));
      __syncthreads();  // the new ones are in place
#pragma unroll 2
      for (int d = 0; d < min(kSide, problem.head_dim() - slab); d += 4) {
        Pack<float> k[4];
#pragma unroll
        for (int j = 0; j < 4; ++j)
          k[j] = load_pack(&shared.keys_or_values[lane + j * kLanesPerRow][d]);
#pragma unroll
        for (int i = 0; i < kRowsPerThread; ++i) {
          const Pack<float> q = load_pack(&shared.q[first_row + i][d]);
#pragma unroll
          for (int e = 0; e < 16; ++e) scores[i][e % 4] += q[e / 4] * k[e % 4][e / 4];
        }
      }
    }
    __syncthreads();  // the keys have been read
    load_rows<kThreads, kSide>(shared.keys_or_values,
                               Rows(problem.v, tile.batch, tile.kv_head, key, first_column));

#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      float highest = maximum[i];
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        scores[i][j] =
            problem.score(scores[i][j], tile.batch, tile.head, tile.first_query + first_row + i,
                          key + lane + j * kLanesPerRow);
        highest = fmaxf(highest, scores[i][j]);
      }
      highest = warp_max<kLanesPerRow>(highest);
      const float base = highest == -INFINITY ? 0.0f : highest;  // never (-inf) - (-inf)
      const float correction = fast_exp2((maximum[i] - base) * kLog2E);
      maximum[i] = highest;
      sum[i] *= correction;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const float weight = fast_exp2((scores[i][j] - base) * kLog2E);
        shared.weights[first_row + i][lane + j * kLanesPerRow] = weight;
        sum[i] += weight;
        output[i][j] *= correction;
      }
    }
    __syncthreads();  // values and weights are in place

#pragma unroll 2
    for (int j = 0; j < kSide; j += 4) {
      Pack<float> v[4];
#pragma unroll
      for (int e = 0; e < 4; ++e) v[e] = load_pack(&shared.keys_or_values[j + e][4 * lane]);
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        const Pack<float> weights = load_pack(&shared.weights[first_row + i][j]);
#pragma unroll
        for (int e = 0; e < 16; ++e) output[i][e % 4] += weights[e / 4] * v[e / 4][e % 4];
      }
    }
  }

  const Rows out(problem.out, tile.batch, tile.head, tile.first_query, first_column);
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) {
    const float total = warp_sum<kLanesPerRow>(sum[i]);
    const float inverse = total == 0.0f ? 0.0f : 1.0f / total;  // a fully masked row gives zeros
    Pack<T, 4> pack;
#pragma unroll
    for (int j = 0; j < 4; ++j) pack[j] = from_float<T>(output[i][j] * inverse);
    out.store(first_row + i, 4 * lane, pack);
  }
  // END SOLUTION
}

template <typename T>
void attention_cuda_cores(Attention<T> problem, cudaStream_t stream) {
  const TileOrder order(problem, kSide);
  const dim3 grid(order.count(), ceil_div(problem.value_dim(), kSide));
  allow_shared_memory(cuda_core_attention_kernel<T>, sizeof(Shared));
  cuda_core_attention_kernel<T><<<grid, kThreads, sizeof(Shared), stream>>>(problem, order);
}

LADDER_BIND_FLOATS(attention_cuda_cores)
