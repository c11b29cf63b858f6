// Attention with mma.sync (sm_80) for any shape and mask: ../mma.cu's loop, run on work.cuh's jobs.
//
// A block takes one job. A warp owns 16 rows, half of what it does there, which leaves the
// registers for an output 256 wide. The next block of K, which may lie anywhere, and the next part
// of the mask arrive during softmax and the product with V.
#include <ladder/tiles.cuh>

#include "results.cuh"
#include "survey.cuh"

using namespace ladder;
using namespace ladder::general_attention;

#ifndef LADDER_VARIANT
#define LADDER_VARIANT half, bool, 256, 256, 64, 32, 1
#endif
using P = Tiling<LADDER_VARIANT>;
using T = P::T;

constexpr int kThreads = P::kWarps * kWarpSize;

struct Shared {
  SwizzledTile<T, P::kRows, P::kHeadColumns> q;
  SwizzledTile<T, P::kKeys, P::kHeadColumns> k;
  SwizzledTile<T, P::kKeys, P::kValueColumns> v;
  Masks<P>::Buffer bias[P::kWarps];
};

// BEGIN SOLUTION attention_mma_general: Your helpers go here: the copies, and the two products.

// Starts filling a tile, with zeros past `width`. start_of(row) is null for a row of zeros.
template <int kWidth, int kRows, int kColumns, typename StartOf>
__device__ __forceinline__ void start_copy(SwizzledTile<T, kRows, kColumns>& tile, int width,
                                           StartOf start_of) {
  constexpr int kLanes = 8, kRowsAtOnce = kThreads / kLanes;  // eight lanes copy 128 bytes
  static_assert(kRows % kRowsAtOnce == 0);
#pragma unroll
  for (int down = 0; down < kRows; down += kRowsAtOnce) {
    const int row = down + threadIdx.x / kLanes;
    const T* from = start_of(row);
#pragma unroll
    for (int across = 0; across < kWidth; across += 8 * kLanes) {
      const int column = across + threadIdx.x % kLanes * 8;
      cp_async_16(tile.chunk(row, column), from + column, from && column < width);
    }
  }
  cp_async_commit();
}

template <int kWidth, typename Buffer>
__device__ __forceinline__ void start_block(Buffer& tile, const View<const T>& view, const Job& job,
                                            int block) {
  const T* first = view.at(job.batch, job.kv_head, block * P::kKeys);
  const int rows = int(view.size[2]) - block * P::kKeys;
  start_copy<kWidth>(tile, view.size[3],
                     [&](int row) { return row < rows ? first + row * view.stride[2] : nullptr; });
}

// V's copy starts only once K has arrived. With few rows no arithmetic hides that second wait.
__device__ __forceinline__ void prefetch_values(const Work<P>& work, const Job& job, int block) {
  if (work.queries() << work.packing > 16) return;
  const int end = min(work.keys(), (block + 1) * P::kKeys);
  for (int key = block * P::kKeys + threadIdx.x; key < end; key += kThreads) {
    const T* row = work.v.at(job.batch, job.kv_head, key);
    for (int column = 0; column < work.value_dim(); column += 64) prefetch_to_l2(row + column);
  }
}

__device__ __forceinline__ void multiply_keys(float (&scores)[P::kKeys / 8][4], Shared& shared,
                                              int warp) {
  const unsigned lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int d = 0; d < P::kHeadDim; d += 16) {
    uint32_t q[4], k[4];
    ldmatrix_x4(q, shared.q.chunk(lane % 16, d + lane / 16 * 8) + 16 * warp * 64);
#pragma unroll
    for (int j = 0; j < P::kKeys / 8; j += 2) {
      ldmatrix_x4(k, shared.k.chunk(lane / 16 * 8 + lane % 8, d + lane / 8 % 2 * 8) + 8 * j * 64);
      mma_16x8x16<T>(scores[j], q, k[0], k[1]);
      mma_16x8x16<T>(scores[j + 1], q, k[2], k[3]);
    }
  }
}

__device__ __forceinline__ void multiply_values(float (&output)[P::kValueDim / 8][4],
                                                const float (&weights)[P::kKeys / 8][4],
                                                Shared& shared) {
  const unsigned lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int i = 0; i < P::kKeys / 16; ++i) {
    uint32_t p[4], v[4];
    round_fragment<T>(p, weights, i);
#pragma unroll
    for (int j = 0; j < P::kValueDim / 8; j += 2) {
      ldmatrix_x4_transposed(v, shared.v.chunk(lane % 16, 8 * j + lane / 16 * 8) + 16 * i * 64);
      mma_16x8x16<T>(output[j], p, v[0], v[1]);
      mma_16x8x16<T>(output[j + 1], p, v[2], v[3]);
    }
  }
}
// END SOLUTION

__global__ void __launch_bounds__(kThreads)
    mma_general_kernel(const __grid_constant__ Work<P> work) {
  extern __shared__ __align__(1024) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const Job job = work[blockIdx.x];
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION attention_mma_general: Your kernel of attention_mma, with work.row() for the
  //   tile's rows. Walk the job's blocks with Steps, mask them with Masks, and end with
  //   store_rows(). Serve any lengths, and tensors of over 2^32 elements.
  const int warp = __shfl_sync(kFullWarp, threadIdx.x / kWarpSize, 0);
  // With few queries, most warps have no row, and only help to copy.
  const bool has_rows = job.first_query + (16 * warp >> work.packing) < work.queries();
  FragmentSoftmax<> softmax;
  float output[P::kValueDim / 8][4] = {};
  Masks<P> masks(work, shared.bias[warp], warp);

  start_copy<P::kHeadDim>(shared.q, work.q.size[3], [&](int index) {
    const Row row = work.row(job, index);
    return work.q.at(job.batch, row.head, row.query);
  });
  Steps steps(work, job);
  Step step = steps.first();
  start_block<P::kHeadDim>(shared.k, work.k, job, step.block);
  prefetch_values(work, job, step.block);
  masks.start(job);
  if (has_rows) masks.fetch(job, step);

  for (Step next; step.block >= 0; step = next) {
    next = steps.next();
    cp_async_wait<0>();
    __syncthreads();  // K has arrived, and every warp is done with the last V
    start_block<P::kValueDim>(shared.v, work.v, job, step.block);

    float scores[P::kKeys / 8][4] = {};
    if (has_rows) multiply_keys(scores, shared, warp);

    cp_async_wait<0>();
    __syncthreads();  // V has arrived, and every warp is done with K
    if (has_rows) masks.apply(scores, job, step);
    if (next.block >= 0) {
      start_block<P::kHeadDim>(shared.k, work.k, job, next.block);
      prefetch_values(work, job, next.block);
    }
    if (!has_rows) continue;

    masks.fetch(job, next);
    softmax.exponentiate(scores, Masks<P>::exponent_scale(work));
    softmax.correct(output);
    multiply_values(output, scores, shared);
  }
  store_rows(work, job, warp, softmax, output);
  // END SOLUTION
}

void attention_mma_general(Work<P>::Given problem, cudaStream_t stream) {
  const Work<P> work(problem);
  survey(work, stream);
  launch_overlapped(mma_general_kernel, work.count(), kThreads, sizeof(Shared), stream, work);
  merge_splits(work, stream);
}

LADDER_BIND(attention_mma_general)
