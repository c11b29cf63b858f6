// FlashAttention on tensor cores through WMMA: phase 4's algorithm, with both products done on
// 16 x 16 fragments. It runs on a T4, and takes any mask and any head size.
//
// Each of a block's four warps owns 16 queries, and keeps them and their output in fragments. WMMA
// does not say which lane holds which element, so scores make a round trip through shared memory,
// where two lanes share each row's softmax.
//
// 4 Nq Nk D FLOPs a head. Q and the output cross global memory once; K and V once a block, from L2.
#include <mma.h>

#include <ladder/ptx.cuh>

#include "row_copies.cuh"

using namespace ladder;
using namespace nvcuda;

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kQueries = kWarps * 16;
constexpr int kKeys = 64;
constexpr int kPadding = 8;  // 16 bytes more a row put a fragment's rows into different banks

// A block computes this many columns of the output; the widest heads take several blocks.
template <int kHeadDim>
constexpr int kValueColumns = kHeadDim == 128 ? 128 : 64;

template <typename T>
union alignas(32) WarpScratch {
  float scores[16][kKeys + kPadding / 2];
  T weights[16][kKeys + kPadding];
};

template <typename T, int kHeadDim>
struct Shared {
  T k[kKeys][kHeadDim + kPadding];  // Q passes through here first
  T v[kKeys][kValueColumns<kHeadDim> + kPadding];
  WarpScratch<T> scratch[kWarps];
};

template <typename T>
using Left = wmma::fragment<wmma::matrix_a, 16, 16, 16, T, wmma::row_major>;
template <typename T, typename Layout>
using Right = wmma::fragment<wmma::matrix_b, 16, 16, 16, T, Layout>;
using Sums = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

// A fragment whose every element is the number of its own row. All accumulators share one layout,
// so element i of any of them lies in row int(rows.x[i]).
template <typename T>
__device__ Sums row_numbers(WarpScratch<T>& scratch) {
  for (int i = threadIdx.x % kWarpSize; i < 16 * 16; i += kWarpSize) {
    scratch.scores[i / 16][i % 16] = i / 16;
  }
  __syncwarp();
  Sums rows;
  wmma::load_matrix_sync(rows, scratch.scores[0], kKeys + kPadding / 2, wmma::mem_row_major);
  __syncwarp();
  return rows;
}

// Multiplies row r of the fragments by lane r's `factor`.
template <int kCount>
__device__ __forceinline__ void scale_rows(Sums (&sums)[kCount], const Sums& rows, float factor) {
#pragma unroll
  for (int i = 0; i < rows.num_elements; ++i) {
    const float of_row = __shfl_sync(kFullWarp, factor, int(rows.x[i]));
#pragma unroll
    for (int j = 0; j < kCount; ++j) sums[j].x[i] *= of_row;
  }
}

// Rounds the warp's 16 rows to T and writes those that exist, from `first_row` of `to`.
template <typename T, int kCount>
__device__ __forceinline__ void store_rows(const Rows<T>& to, int first_row,
                                           const Sums (&sums)[kCount], WarpScratch<T>& scratch) {
  const int lane = threadIdx.x % kWarpSize, row = lane / 2, column = lane % 2 * 8;
#pragma unroll
  for (int j = 0; j < kCount; ++j) {
    __syncwarp();  // the scratch has been read
    wmma::store_matrix_sync(scratch.scores[0], sums[j], kKeys + kPadding / 2, wmma::mem_row_major);
    __syncwarp();  // and is now written
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < 8; ++i) pack[i] = from_float<T>(scratch.scores[row][column + i]);
    to.store(first_row + row, 16 * j + column, pack);
  }
}

// BEGIN SOLUTION attention_wmma: Your softmax step goes here, if you want it as a function.

// Lanes r and r + 16 share row r, half of the keys each.
struct RowSoftmax {
  static constexpr int kShare = kKeys / 2;
  float maximum = -INFINITY;
  float sum = 0.0f;  // of this lane's half

  // Replaces the scratch's products by weights. Returns the factor that earlier output needs.
  template <typename T>
  __device__ __forceinline__ float step(WarpScratch<T>& scratch, const Attention<T>& problem,
                                        const Tile& tile, int first_query, int first_key) {
    const int row = threadIdx.x % 16, column = threadIdx.x / 16 % 2 * kShare;
    Pack<float> x[kShare / 4];
#pragma unroll
    for (int i = 0; i < kShare / 4; ++i) x[i] = load_pack(&scratch.scores[row][column + 4 * i]);

    if (problem.bias.data || first_key + kKeys > problem.key_limit(first_query)) {
#pragma unroll
      for (int i = 0; i < kShare; ++i) {
        x[i / 4][i % 4] = problem.score(x[i / 4][i % 4], tile.batch, tile.head, first_query + row,
                                        first_key + column + i);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kShare; ++i) x[i / 4][i % 4] = __fmul_rn(x[i / 4][i % 4], problem.scale);
    }

    float highest = maximum;
#pragma unroll
    for (int i = 0; i < kShare; ++i) highest = fmaxf(highest, x[i / 4][i % 4]);
    highest = fmaxf(highest, __shfl_xor_sync(kFullWarp, highest, 16));
    const float base = highest == -INFINITY ? 0.0f : highest;  // never (-inf) - (-inf)
    const float correction = fast_exp2((maximum - base) * kLog2E);
    maximum = highest;
    sum *= correction;

    __syncwarp();  // weights overwrite the scores
#pragma unroll
    for (int i = 0; i < kShare; i += 8) {
      Pack<uint32_t> weights;
#pragma unroll
      for (int e = i; e < i + 8; e += 2) {
        const float low = fast_exp2((x[e / 4][e % 4] - base) * kLog2E);
        const float high = fast_exp2((x[e / 4][e % 4 + 1] - base) * kLog2E);
        sum += low + high;
        weights[e % 8 / 2] = pack_pair<T>(low, high);
      }
      store_pack(reinterpret_cast<uint32_t*>(&scratch.weights[row][column + i]), weights);
    }
    return correction;
  }

  __device__ float inverse_sum() const {
    const float total = sum + __shfl_xor_sync(kFullWarp, sum, 16);
    return total == 0.0f ? 0.0f : 1.0f / total;  // a fully masked row gives zeros
  }
};
// END SOLUTION

template <typename T, int kHeadDim>
__global__ void __launch_bounds__(kThreads, kHeadDim == 64 ? 3 : 1)
    wmma_attention_kernel(const __grid_constant__ Attention<T> problem,
                          const __grid_constant__ TileOrder order) {
  constexpr int kColumns = kValueColumns<kHeadDim>;
  [[maybe_unused]] constexpr int kUnroll = kHeadDim == 64 ? 4 : 1;  // wide heads would spill
  extern __shared__ __align__(1024) unsigned char memory[];
  auto& shared = *reinterpret_cast<Shared<T, kHeadDim>*>(memory);
  const Tile tile = order[blockIdx.x];
  const int first_row = threadIdx.x / kWarpSize * 16, first_column = blockIdx.y * kColumns;
  WarpScratch<T>& scratch = shared.scratch[threadIdx.x / kWarpSize];
  const Sums rows = row_numbers(scratch);

  // BEGIN SOLUTION attention_wmma: Load the warp's queries into fragments. For each block of keys:
  //   load_rows, Q K^T into the scratch, online softmax on problem.score(), scale_rows, weights
  //   times V. Last, divide by the row sums and store_rows. Serve any lengths, head sizes up to
  //   256 that may differ between K and V, and tensors of over 2^32 elements.
  static_assert(kQueries == kKeys);
  load_rows<kThreads, kHeadDim>(shared.k, Rows(problem.q, tile.batch, tile.head, tile.first_query));
  __syncthreads();  // Q is in place
  Left<T> queries[kHeadDim / 16];
#pragma unroll
  for (int d = 0; d < kHeadDim / 16; ++d) {
    wmma::load_matrix_sync(queries[d], &shared.k[first_row][16 * d], kHeadDim + kPadding);
  }

  RowSoftmax softmax;
  Sums output[kColumns / 16];
#pragma unroll
  for (Sums& sums : output) wmma::fill_fragment(sums, 0.0f);

  const int key_end = problem.key_limit(min(tile.first_query + kQueries, problem.queries()) - 1);
  for (int key = 0; key < key_end; key += kKeys) {
    __syncthreads();  // every warp is done with the last tiles
    load_rows<kThreads, kHeadDim>(shared.k, Rows(problem.k, tile.batch, tile.kv_head, key));
    load_rows<kThreads, kColumns>(shared.v,
                                  Rows(problem.v, tile.batch, tile.kv_head, key, first_column));
    __syncthreads();  // the new ones are in place

#pragma unroll kUnroll
    for (int j = 0; j < kKeys; j += 16) {
      Sums scores;
      wmma::fill_fragment(scores, 0.0f);
#pragma unroll
      for (int d = 0; d < kHeadDim / 16; ++d) {
        Right<T, wmma::col_major> keys;  // K read by columns is K^T
        wmma::load_matrix_sync(keys, &shared.k[j][16 * d], kHeadDim + kPadding);
        wmma::mma_sync(scores, queries[d], keys, scores);
      }
      wmma::store_matrix_sync(&scratch.scores[0][j], scores, kKeys + kPadding / 2,
                              wmma::mem_row_major);
    }
    __syncwarp();  // the scores are in the scratch
    scale_rows(output, rows,
               softmax.step(scratch, problem, tile, tile.first_query + first_row, key));
    __syncwarp();  // and now the weights

#pragma unroll kUnroll
    for (int j = 0; j < kKeys; j += 16) {
      Left<T> weights;
      wmma::load_matrix_sync(weights, &scratch.weights[0][j], kKeys + kPadding);
#pragma unroll
      for (int d = 0; d < kColumns / 16; ++d) {
        Right<T, wmma::row_major> values;
        wmma::load_matrix_sync(values, &shared.v[j][16 * d], kColumns + kPadding);
        wmma::mma_sync(output[d], weights, values, output[d]);
      }
    }
  }

  scale_rows(output, rows, softmax.inverse_sum());
  store_rows(Rows(problem.out, tile.batch, tile.head, tile.first_query, first_column), first_row,
             output, scratch);
  // END SOLUTION
}

template <typename T, int kHeadDim>
void launch(const Attention<T>& problem, cudaStream_t stream) {
  const TileOrder order(problem, kQueries);
  const dim3 grid(order.count(), ceil_div(problem.value_dim(), kValueColumns<kHeadDim>));
  constexpr size_t kBytes = sizeof(Shared<T, kHeadDim>);
  static_assert(kBytes <= 64 * 1024, "a T4 has no more");
  allow_shared_memory(wmma_attention_kernel<T, kHeadDim>, kBytes);
  wmma_attention_kernel<T, kHeadDim><<<grid, kThreads, kBytes, stream>>>(problem, order);
}

template <typename T>
void attention_wmma(Attention<T> problem, cudaStream_t stream) {
  if (problem.head_dim() <= 64) return launch<T, 64>(problem, stream);
  if (problem.head_dim() <= 128) return launch<T, 128>(problem, stream);
  launch<T, 256>(problem, stream);
}

LADDER_BIND_HALVES(attention_wmma)
