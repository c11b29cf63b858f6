// Attention with mma.sync (sm_80) for any shape and mask: ../mma.cu's loop, run on work.cuh's jobs.
//
// A block takes one job. A warp owns 16 rows, half of what it does there, which leaves the
// registers for an output 256 wide. The next block of K, which may lie anywhere, and the next part
// of the mask arrive during softmax and the product with V. A tile of 16 rows has a team of warps,
// and each of them runs the loop as if it were a block of its own.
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

// Each warp of a team has its own.
struct Shared {
  SwizzledTile<T, P::kRows, P::kHeadColumns> q;
  SwizzledTile<T, P::kKeys, P::kHeadColumns> k;
  SwizzledTile<T, P::kKeys, P::kValueColumns> v;
  Masks<P>::Buffer bias[P::kWarps];
};
static_assert(sizeof(TeamShares<P>) <= sizeof(Shared));

// A barrier for the threads that use one Shared.
__device__ __forceinline__ void sync_tile() { P::kInTeam ? __syncwarp() : __syncthreads(); }

// BEGIN SOLUTION attention_mma_general: Your helpers go here: the copies, and the two products.

// Starts filling a tile, with zeros past `height` and `width`. A row lies at start_of(row).
template <int kWidth, int kRows, int kColumns, typename StartOf>
__device__ __forceinline__ void start_copy(SwizzledTile<T, kRows, kColumns>& tile, int height,
                                           int width, StartOf start_of) {
  constexpr int kLanes = 8, kRowsAtOnce = kThreads / kLanes;  // eight lanes copy 128 bytes
  static_assert(kRows % kRowsAtOnce == 0);
  const int first_row = threadIdx.x / kLanes, first_column = threadIdx.x % kLanes * 8;
#pragma unroll
  for (int down = 0; down < kRows; down += kRowsAtOnce) {
    const T* from = start_of(first_row + down) + first_column;
    T* to = tile.chunk(first_row + down % 8, first_column) + down / 8 * 8 * 64;
#pragma unroll
    for (int across = 0; across < kWidth; across += 64) {
      cp_async_16(to + across * kRows, from + across,
                  down < height - first_row && across < width - first_column);
    }
  }
  cp_async_commit();
}

template <int kWidth, typename Buffer>
__device__ __forceinline__ void start_block(Buffer& tile, const View<const T>& view, const Job& job,
                                            int block) {
  const T* first = view.at(job.batch, job.kv_head, block * P::kKeys);
  const int stride = view.stride[2];  // 32 bits make a row's address one instruction
  start_copy<kWidth>(tile, view.size[2] - block * P::kKeys, view.size[3],
                     [&](int row) { return first + int64_t(row) * stride; });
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

__global__ void __launch_bounds__(kThreads* P::kLargestTeam)
    mma_general_kernel(const __grid_constant__ Work<P> work) {
  extern __shared__ __align__(1024) unsigned char memory[];
  Shared& shared = reinterpret_cast<Shared*>(memory)[P::kInTeam ? threadIdx.y : 0];
  const Job job = work[blockIdx.x];
  const int warp = P::kInTeam ? 0 : __shfl_sync(kFullWarp, threadIdx.x / kWarpSize, 0);
  FragmentSoftmax<> softmax;
  float output[P::kValueDim / 8][4] = {};
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION attention_mma_general: Your loop of attention_mma, with work.row() for the
  //   tile's rows and sync_tile() for its barriers. Walk the job's blocks with Steps, and mask them
  //   with Masks. Serve any lengths, and tensors of over 2^32 elements.
  Masks<P> masks(work, shared.bias[warp], warp);
  start_copy<P::kHeadDim>(shared.q, P::kRows, work.q.size[3], [&](int index) {
    const Row row = work.row(job, index);
    return work.q.at(job.batch, row.head, row.query);
  });
  Steps steps(work, job);
  Step step = steps.first();
  start_block<P::kHeadDim>(shared.k, work.k, job, step.block);
  masks.start(job);
  masks.fetch(job, step);

  for (Step next; step.block >= 0; step = next) {
    // K must arrive, and every warp be done with the last V. One barrier serves for both, but a
    // warp by itself takes two, which cost it nothing, and asks for V while K is on its way.
    next = steps.next();
    if (!P::kInTeam) cp_async_wait<0>();
    sync_tile();
    start_block<P::kValueDim>(shared.v, work.v, job, step.block);
    if (P::kInTeam) cp_async_wait<1>(), sync_tile();

    float scores[P::kKeys / 8][4] = {};
    multiply_keys(scores, shared, warp);

    cp_async_wait<0>();
    sync_tile();  // V has arrived, and every warp is done with K
    masks.apply(scores, job, step);
    if (next.block >= 0) start_block<P::kHeadDim>(shared.k, work.k, job, next.block);
    masks.fetch(job, next);

    softmax.exponentiate(scores, Masks<P>::exponent_scale(work));
    softmax.correct(output);
    multiply_values(output, scores, shared);
  }
  // END SOLUTION
  if constexpr (P::kInTeam) {
    store_team_rows(work, job, reinterpret_cast<TeamShares<P>*>(memory), softmax, output);
  } else {
    store_rows(work, job, warp, softmax, output);
  }
}

void attention_mma_general(Work<P>::Given problem, cudaStream_t stream) {
  require(problem.team <= P::kLargestTeam, "too large a team");
  const Work<P> work(problem);
  survey(work, stream);
  launch_overlapped<LADDER_SHARED_LIMIT>(mma_general_kernel, work.count(),
                                         dim3(kThreads, work.team), work.team * sizeof(Shared),
                                         stream, work);
  merge_splits(work, stream);
}

LADDER_BIND(attention_mma_general)
