// FlashAttention with mma.sync (sm_80): scores, weights and output never leave the registers.
//
// Unlike WMMA's, this instruction's layout is documented, and a product's result is laid out like
// the next product's left operand. So softmax runs where the scores land. Each of a block's four
// warps owns 32 queries, and uses every K and V fragment that it fetches with ldmatrix twice.
// cp.async brings V[j] while the warps work on K[j], and K[j + 1] while they work on V[j].
//
// 4 Nq Nk D FLOPs a head. Q and the output cross global memory once; K and V once a block, from L2.
#include <ladder/tiles.cuh>

#include "fragment_masks.cuh"
#include "fragment_softmax.cuh"
#include "row_copies.cuh"

using namespace ladder;

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kBands = 2;  // of 16 queries, in each warp
constexpr int kQueries = kWarps * kBands * 16;
constexpr int kKeys = 64;

template <typename T, int kHeadDim>
struct Shared {
  SwizzledTile<T, kQueries, kHeadDim> q;
  SwizzledTile<T, kKeys, kHeadDim> k, v;
};

// BEGIN SOLUTION attention_mma: Your helpers go here: the asynchronous copy, and the two products.

// Copies a head's rows into shared memory one tile after another, with zeros past their end.
// Each thread keeps to one 16-byte column of the tile.
template <typename T, int kHeadDim>
struct TileStream {
  static constexpr int kThreadsPerRow = kHeadDim / 8, kRowsPerPass = kThreads / kThreadsPerRow;
  const T* source;
  int step;
  int rows_left;

  __device__ explicit TileStream(const Rows<const T>& from)
      : source(from.at(row(), column())),
        step(kRowsPerPass * from.stride),
        rows_left(column() < from.columns ? from.rows - row() : 0) {}

  template <int kRows>
  __device__ __forceinline__ void start_copy(SwizzledTile<T, kRows, kHeadDim>& tile) {
#pragma unroll
    for (int down = 0; down < kRows; down += kRowsPerPass, source += step) {
      cp_async_16(tile.chunk(row(), column()) + down * 64, source, down < rows_left);
    }
    cp_async_commit();
    rows_left -= kRows;
  }

  __device__ static int row() { return threadIdx.x / kThreadsPerRow; }
  __device__ static int column() { return threadIdx.x % kThreadsPerRow * 8; }
};

// scores = Q K^T for the warp's queries, from `first_row` of the tile.
template <typename T, int kHeadDim>
__device__ __forceinline__ void multiply_keys(float (&scores)[kBands][kKeys / 8][4],
                                              Shared<T, kHeadDim>& shared, unsigned first_row) {
  const unsigned lane = threadIdx.x % kWarpSize;
#if LADDER_ARCH >= 100  // unrolled whole for a wide head, this loop spills registers on Blackwell
#pragma unroll(kHeadDim > 64 ? 2 : 4)
#else
#pragma unroll
#endif
  for (int d = 0; d < kHeadDim; d += 16) {
    uint32_t q[kBands][4];
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      ldmatrix_x4(q[band],
                  shared.q.chunk(lane % 16, d + lane / 16 * 8) + (first_row + 16 * band) * 64);
    }
#pragma unroll
    for (int j = 0; j < kKeys / 8; j += 2) {
      uint32_t k[4];  // 16 keys: the right operands of two products
      ldmatrix_x4(k, shared.k.chunk(lane / 16 * 8 + lane % 8, d + lane / 8 % 2 * 8) + 8 * j * 64);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        mma_16x8x16<T>(scores[band][j], q[band], k[0], k[1]);
        mma_16x8x16<T>(scores[band][j + 1], q[band], k[2], k[3]);
      }
    }
  }
}

// output += weights V. V's rows run along the sum, so ldmatrix transposes them.
template <typename T, int kHeadDim>
__device__ __forceinline__ void multiply_values(float (&output)[kBands][kHeadDim / 8][4],
                                                const float (&weights)[kBands][kKeys / 8][4],
                                                Shared<T, kHeadDim>& shared) {
  const unsigned lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int i = 0; i < kKeys / 16; ++i) {
    uint32_t p[kBands][4];
#pragma unroll
    for (int band = 0; band < kBands; ++band) round_fragment<T>(p[band], weights[band], i);
#pragma unroll
    for (int j = 0; j < kHeadDim / 8; j += 2) {
      uint32_t v[4];
      ldmatrix_x4_transposed(v, shared.v.chunk(lane % 16, 8 * j + lane / 16 * 8) + 16 * i * 64);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        mma_16x8x16<T>(output[band][j], p[band], v[0], v[1]);
        mma_16x8x16<T>(output[band][j + 1], p[band], v[2], v[3]);
      }
    }
  }
}

// A lane holds 4 bytes of a row. The warp's rows of Q are spent, and turn those into 16-byte
// stores.
template <typename T, int kHeadDim>
__device__ __forceinline__ void store_band(const Rows<T>& to,
                                           const float (&output)[kHeadDim / 8][4],
                                           Shared<T, kHeadDim>& shared, int first_row) {
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int i = 0; i < kHeadDim / 4; ++i) {
    const int j = i / 2, half_band = i % 2;
    T* chunk = shared.q.chunk(first_row + 8 * half_band + lane / 4, 8 * j);
    reinterpret_cast<uint32_t*>(chunk)[lane % 4] =
        pack_pair<T>(output[j][2 * half_band], output[j][2 * half_band + 1]);
  }
  __syncwarp();  // lanes read what their neighbours wrote
#pragma unroll
  for (int pass = 0; pass < kHeadDim / 16; ++pass) {
    const int index = pass * kWarpSize + lane;
    const int row = first_row + index / (kHeadDim / 8), column = index % (kHeadDim / 8) * 8;
    to.store(row, column, *reinterpret_cast<const uint4*>(shared.q.chunk(row, column)));
  }
}
// END SOLUTION

template <typename T, int kHeadDim>
__global__ void __launch_bounds__(kThreads)
    mma_attention_kernel(const __grid_constant__ Attention<T> problem,
                         const __grid_constant__ TileOrder order) {
  extern __shared__ __align__(1024) unsigned char memory[];
  auto& shared = *reinterpret_cast<Shared<T, kHeadDim>*>(memory);
  const Tile tile = order[blockIdx.x];
  // BEGIN SOLUTION attention_mma: Walk the blocks of keys: scores, mask_scores, FragmentSoftmax,
  //   weights times values. Keep one cp.async group in flight during each product. Serve any
  //   lengths, head sizes up to 128 that may differ between K and V, and tensors of over 2^32
  //   elements.
  // The shuffle shows the compiler that the warp agrees, which frees registers.
  const int first_row = __shfl_sync(kFullWarp, threadIdx.x / kWarpSize, 0) * kBands * 16;
  const int key_end = problem.key_limit(min(tile.first_query + kQueries, problem.queries()) - 1);
  FragmentSoftmax<> softmax[kBands];
  float output[kBands][kHeadDim / 8][4] = {};

  TileStream<T, kHeadDim> queries(Rows(problem.q, tile.batch, tile.head, tile.first_query));
  TileStream<T, kHeadDim> keys(Rows(problem.k, tile.batch, tile.kv_head, 0));
  TileStream<T, kHeadDim> values(Rows(problem.v, tile.batch, tile.kv_head, 0));
  queries.start_copy(shared.q);
  keys.start_copy(shared.k);
  for (int key = 0; key < key_end; key += kKeys) {
    cp_async_wait<0>();
    __syncthreads();  // K has arrived, and every warp is done with the last V
    values.start_copy(shared.v);

    float scores[kBands][kKeys / 8][4] = {};
    multiply_keys(scores, shared, first_row);

    cp_async_wait<0>();
    __syncthreads();  // V has arrived, and every warp is done with K
    if (key + kKeys < key_end) keys.start_copy(shared.k);

#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      mask_scores(scores[band], problem, tile, tile.first_query + first_row + 16 * band, key);
      softmax[band].exponentiate(scores[band], problem.scale * kLog2E);
      softmax[band].correct(output[band]);
    }
    multiply_values(output, scores, shared);
  }

  const Rows out(problem.out, tile.batch, tile.head, tile.first_query);
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    softmax[band].normalize(output[band]);
    store_band(out, output[band], shared, first_row + 16 * band);
  }
  // END SOLUTION
}

template <typename T, int kHeadDim>
void launch(const Attention<T>& problem, cudaStream_t stream) {
  const TileOrder order(problem, kQueries);
  constexpr size_t kBytes = sizeof(Shared<T, kHeadDim>);
  allow_shared_memory(mma_attention_kernel<T, kHeadDim>, kBytes);
  mma_attention_kernel<T, kHeadDim><<<order.count(), kThreads, kBytes, stream>>>(problem, order);
}

template <typename T>
void attention_mma(Attention<T> problem, cudaStream_t stream) {
  const bool narrow = problem.head_dim() <= 64 && problem.value_dim() <= 64;
  narrow ? launch<T, 64>(problem, stream) : launch<T, 128>(problem, stream);
}

LADDER_BIND_HALVES(attention_mma)
