// How a job's rows leave, and how the shares of split keys become one result.
//
// A share is an output that is not yet divided, with its softmax's reference and sum. Merging them
// is the online softmax's own step: scale each to the largest reference, add, and divide once.
#pragma once

#include "../fragment_softmax.cuh"
#include "masks.cuh"

namespace ladder::general_attention {

// A row's log-sum-exp, in the units of its scores: the score whose weight would be 1. Kept so, and
// not scaled, it equals an enormous maximum exactly. A row that sees nothing gets infinity.
__device__ __forceinline__ float level_of(float reference, float sum, float exponent_scale) {
  return sum == 0.0f ? INFINITY : reference + __log2f(sum) / exponent_scale;
}

// Writes the lane's part of a share, from its upper (0) or lower (1) row.
template <int kChunks>
__device__ __forceinline__ void store_share(float* share, int width, bool exists, int lower,
                                            const FragmentSoftmax<>& softmax,
                                            const float (&output)[kChunks][4]) {
  const int quarter = threadIdx.x % 4, columns = exists ? width : 0;
#pragma unroll
  for (int j = 0; j < kChunks; ++j) {
    const float2 pair{output[j][2 * lower], output[j][2 * lower + 1]};
    if (8 * j < columns) reinterpret_cast<float2*>(share)[4 * j + quarter] = pair;
  }
  const float2 weight{softmax.reference[lower], warp_sum<4>(softmax.sum[lower])};
  if (exists && quarter == 0) *reinterpret_cast<float2*>(share + width) = weight;
}

// Four columns of a share.
struct Piece {
  Pack<float> output = {};
  float reference = -INFINITY, sum = 0.0f;
};

// Merges `count` shares, `stride` apart. kReaders lanes, spread evenly over the warp, read in turn.
template <int kMost, int kReaders, typename P>
__device__ __forceinline__ Piece merged(const Work<P>& work, const float* first, int stride,
                                        int count, int column) {
  constexpr int kNearest = kWarpSize / kReaders;
  Piece pieces[kMost / kReaders], all;
#pragma unroll
  for (int i = 0; i < kMost / kReaders; ++i) {
    if (const int index = kReaders * i + threadIdx.x % kWarpSize / kNearest; index < count) {
      const float* share = first + index * stride;
      const float2 weight = *reinterpret_cast<const float2*>(share + work.value_dim());
      pieces[i] = {load_pack(share + column), weight.x, weight.y};
    }
  }
#pragma unroll
  for (const Piece& piece : pieces) all.reference = fmaxf(all.reference, piece.reference);
  for (int distance = kNearest; distance < kWarpSize; distance *= 2)
    all.reference = fmaxf(all.reference, __shfl_xor_sync(kFullWarp, all.reference, distance));

  const float base = all.reference == -INFINITY ? 0.0f : all.reference;
#pragma unroll
  for (const Piece& piece : pieces) {
    const float factor = fast_exp2((piece.reference - base) * Masks<P>::exponent_scale(work));
#pragma unroll
    for (int c = 0; c < 4; ++c) all.output[c] += factor * piece.output[c];
    all.sum += factor * piece.sum;
  }
  for (int distance = kNearest; distance < kWarpSize; distance *= 2) {
#pragma unroll
    for (int c = 0; c < 4; ++c)
      all.output[c] += __shfl_xor_sync(kFullWarp, all.output[c], distance);
    all.sum += __shfl_xor_sync(kFullWarp, all.sum, distance);
  }
  return all;
}

// Divides a piece that has seen all keys, and stores it in the result.
template <typename P>
__device__ __forceinline__ void store_piece(const Work<P>& work, int batch, int head, int query,
                                            int column, Piece piece) {
  if (work.levels && column == 0) {
    work.levels[work.row_index(batch, head, query)] =
        level_of(piece.reference, piece.sum, Masks<P>::exponent_scale(work));
  }
  const float inverse = piece.sum == 0.0f ? 0.0f : fast_reciprocal(piece.sum);
  Pack<typename P::T, 4> result;
#pragma unroll
  for (int c = 0; c < 4; ++c) result[c] = from_float<typename P::T>(piece.output[c] * inverse);
  store_pack(work.out.at(batch, head, query) + column, result);
}

// Stores a warp's 16 rows. Packed rows lie far apart, so they leave straight from the registers.
template <typename P, int kChunks>
__device__ __forceinline__ void store_rows(const Work<P>& work, Job job, int warp,
                                           const FragmentSoftmax<>& softmax,
                                           float (&output)[kChunks][4]) {
  using T = typename P::T;
  const int lane = threadIdx.x % kWarpSize, width = work.value_dim();
  if (work.splits == 1) softmax.normalize(output);
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const Row row = work.row(job, 16 * warp + lane / 4 + 8 * lower);
    if (work.splits > 1) {
      float* share = work.partial(job.batch, row.head, row.query, job.split);
      store_share(share, width, row.exists, lower, softmax, output);
      continue;
    }
    if (work.levels) {
      const float level = level_of(softmax.reference[lower], warp_sum<4>(softmax.sum[lower]),
                                   Masks<P>::exponent_scale(work));
      if (row.exists && lane % 4 == 0)
        work.levels[work.row_index(job.batch, row.head, row.query)] = level;
    }
    // Neighbouring lanes trade half of what they hold, so that four of them fill a sector.
    const bool odd = lane % 2;
    const int first = odd ? 8 + 2 * (lane % 4 - 1) : 2 * (lane % 4);
    const int columns = row.exists ? width : 0;
    T* to = work.out.at(job.batch, row.head, row.query) + first;
#pragma unroll
    for (int j = 0; j < kChunks; j += 2) {
      const uint32_t left = pack_pair<T>(output[j][2 * lower], output[j][2 * lower + 1]);
      const uint32_t right = pack_pair<T>(output[j + 1][2 * lower], output[j + 1][2 * lower + 1]);
      const uint32_t traded = __shfl_xor_sync(kFullWarp, odd ? left : right, 1);
      const uint2 four{odd ? traded : left, odd ? right : traded};
      if (8 * j + first < columns) *reinterpret_cast<uint2*>(to + 8 * j) = four;
    }
  }
}

// One warp's shares, in shared memory.
template <typename P>
using TeamShares = float[16][P::kValueDim + 8];

// Stores a team's 16 rows. Its warps meet in `shares`, which may lie where their tiles did.
template <typename P, int kChunks>
__device__ __forceinline__ void store_team_rows(const Work<P>& work, Job job, TeamShares<P>* shares,
                                                const FragmentSoftmax<>& softmax,
                                                const float (&output)[kChunks][4]) {
  constexpr int kPieces = P::kValueDim / 4, kStride = sizeof(*shares) / sizeof(float);
  const int width = work.value_dim();
  const int rows = min(work.queries() - job.first_query, work.tile_queries) << work.packing;
  __syncthreads();
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const int index = threadIdx.x / 4 + 8 * lower;
    store_share(shares[threadIdx.y][index], width, index < rows, lower, softmax, output);
  }
  __syncthreads();

#pragma unroll 1
  for (int i = threadIdx.y * kWarpSize + threadIdx.x; i < rows * kPieces;
       i += work.team * kWarpSize) {
    const int index = i / kPieces, column = i % kPieces * 4;
    const Row row = work.row(job, index);
    if (!row.exists || column >= width) continue;
    const Piece piece =
        merged<P::kLargestTeam, 1>(work, shares[0][index], kStride, work.team, column);
    if (work.splits == 1) {
      store_piece(work, job.batch, row.head, row.query, column, piece);
    } else {
      float* share = work.partial(job.batch, row.head, row.query, job.split);
      store_pack(share + column, piece.output);
      if (column == 0) *reinterpret_cast<float2*>(share + width) = {piece.reference, piece.sum};
    }
  }
}

constexpr int kMostSplits = 32, kMergeWarps = 4;

// A warp takes 32 columns of a row. Eight lanes cover them, so it reads four shares at a time.
template <typename P>
__global__ void __launch_bounds__(kMergeWarps* kWarpSize)
    merge_kernel(const __grid_constant__ Work<P> work, unsigned spans, unsigned warps) {
  const unsigned warp = blockIdx.x * kMergeWarps + threadIdx.x / kWarpSize;
  const int lane = threadIdx.x % kWarpSize, column = warp % spans * 32 + lane % 8 * 4;
  const unsigned row = warp / spans, matrix = row / work.queries();
  const int batch = matrix / work.heads(), head = matrix % work.heads();
  const int query = row % work.queries(), width = work.value_dim();
  const int count = column < width ? work.splits : 0;
  allow_next_kernel();
  wait_for_previous_kernel();
  if (warp >= warps) return;

  const Piece piece =
      merged<kMostSplits, 4>(work, work.partial(batch, head, query, 0), width + 4, count, column);
  if (lane < 8 && count) store_piece(work, batch, head, query, column, piece);
}

template <typename P>
void merge_splits(const Work<P>& work, cudaStream_t stream) {
  if (work.splits == 1) return;
  const int spans = ceil_div(work.value_dim(), 32);
  const int64_t warps = int64_t(work.batches()) * work.heads() * work.queries() * spans;
  require(work.splits <= kMostSplits && warps < (1LL << 31), "too many splits of the keys");
  launch_overlapped(merge_kernel<P>, ceil_div(warps, kMergeWarps), kMergeWarps * kWarpSize, 0,
                    stream, work, unsigned(spans), unsigned(warps));
}

}  // namespace ladder::general_attention
