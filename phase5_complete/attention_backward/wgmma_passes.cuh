// What Hopper's backward pass is given, and the two small kernels before and after it.
//
// The first lays out each query's two numbers, its level and its delta, and clears the sums of dQ.
// Every block of keys then adds to those in FP32, and the last kernel scales and rounds them.
#pragma once

#include <ladder/bind.cuh>
#include <ladder/ptx.cuh>
#include <ladder/reduce.cuh>

namespace ladder::attention_backward {

// A step's queries and its dQ: 8,192 values, as eight patches of 16 x 64, one for each warp.
constexpr int kStepValues = 8192, kPatchValues = 16 * 64, kPatches = kStepValues / kPatchValues;

// The tensors are laid out as in ../flash_attention/problem.cuh.
template <typename T, int kHeadDim>
struct Gradients {
  static constexpr int kQueries = kStepValues / kHeadDim;

  View<const T> q, k, v, out, d_out;
  View<T> dq, dk, dv;
  View<const bool> key_mask;  // [B, Hkv, Nk] with contiguous rows, false where blocked; or null
  const float* levels;        // [B, H, Nq]: a weight is exp((product - level) * scale)
  float* statistics;          // [B, H, blocks of queries, 2, kQueries]: levels, then deltas
  float* dq_sums;             // [B, H, blocks of queries, kPatches, 8 chunks, 32 lanes, 4]
  float scale;
  int diagonal;  // query i sees no key past i + diagonal

  using Fields =
      Types<View<const T>, View<const T>, View<const T>, View<const T>, View<const T>, View<T>,
            View<T>, View<T>, View<const bool>, const float*, float*, float*, float, int>;

  __host__ __device__ int heads() const { return q.size[1]; }
  __host__ __device__ int queries() const { return q.size[2]; }
  __host__ __device__ int keys() const { return k.size[2]; }
  __host__ __device__ int blocks() const { return ceil_div(queries(), kQueries); }

  __host__ __device__ int64_t block_index(int64_t batch, int head, int block) const {
    return (batch * heads() + head) * blocks() + block;
  }
};

constexpr int kPassThreads = 256;

// blockIdx.x counts the blocks of queries of all heads. A thread takes 8 columns of a few rows.
template <typename T, int kHeadDim>
__global__ void __launch_bounds__(kPassThreads)
    prepare_kernel(const __grid_constant__ Gradients<T, kHeadDim> g) {
  constexpr int kLanes = kHeadDim / 8, kRowsAtOnce = kPassThreads / kLanes;
  constexpr int kQueries = Gradients<T, kHeadDim>::kQueries, kRows = kQueries / kRowsAtOnce;
  const unsigned matrix = blockIdx.x / g.blocks(), batch = matrix / g.heads();
  const int head = matrix % g.heads(), first_query = blockIdx.x % g.blocks() * kQueries;
  const int own_row = threadIdx.x / kLanes, column = threadIdx.x % kLanes * 8;
  allow_next_kernel();
  wait_for_previous_kernel();

  // A thread past the edge reads what lies inside. Behind a branch, its loads would go one by one.
  const int read_column = min(column, int(g.out.size[3]) - 8);
  Pack<T> out[kRows], d_out[kRows];
  float levels[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const int query = min(first_query + i * kRowsAtOnce + own_row, g.queries() - 1);
    levels[i] = g.levels[int64_t(matrix) * g.queries() + query];
    out[i] = load_pack(g.out.at(batch, head, query) + read_column);
    d_out[i] = load_pack(g.d_out.at(batch, head, query) + read_column);
  }
#pragma unroll
  for (int i = 0; i < kStepValues; i += 4 * kPassThreads) {
    store_pack(g.dq_sums + int64_t(blockIdx.x) * kStepValues + i + 4 * threadIdx.x, Pack<float>{});
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    float delta = 0.0f;
#pragma unroll
    for (int c = 0; c < 8; ++c) delta += to_float(out[i][c]) * to_float(d_out[i][c]);
    const int row = i * kRowsAtOnce + own_row;
    const bool exists = first_query + row < g.queries();
    delta = warp_sum<kLanes>(exists && column == read_column ? delta : 0.0f);
    // Past the last query, an infinite level makes every weight zero.
    float* to = g.statistics + int64_t(blockIdx.x) * 2 * kQueries + row;
    if (column == 0) to[0] = exists ? levels[i] : INFINITY, to[kQueries] = delta;
  }
}

// A thread takes what four lanes held of a chunk: 8 columns of two rows.
template <typename T, int kHeadDim>
__global__ void __launch_bounds__(kPassThreads)
    finish_kernel(const __grid_constant__ Gradients<T, kHeadDim> g) {
  constexpr int kQueries = Gradients<T, kHeadDim>::kQueries;
  const unsigned index = gridDim.x - 1 - blockIdx.x;  // the last to be written are still in L2
  const unsigned matrix = index / g.blocks();
  const int chunk = threadIdx.x % 8, row = threadIdx.x / 8 % 8;
  allow_next_kernel();
  wait_for_previous_kernel();

  Pack<float> sums[2][4];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int patch = i / 4 * 4 + threadIdx.x / 64, lane = 4 * row + i % 4;
    const float* from = g.dq_sums + int64_t(index) * kStepValues + patch * kPatchValues;
    sums[i / 4][i % 4] = load_pack(from + 4 * (chunk * kWarpSize + lane));
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int group = i / 2, lower = i % 2;  // the second warpgroup has later queries or columns
    const int down = threadIdx.x / 64 * 16 + 8 * lower + row + (kHeadDim == 64 ? 64 * group : 0);
    const int query = index % g.blocks() * kQueries + down;
    const int column = 8 * chunk + (kHeadDim == 64 ? 0 : 64 * group);
    Pack<T> rounded;
#pragma unroll
    for (int c = 0; c < 8; ++c) {
      rounded[c] = from_float<T>(sums[group][c / 2][2 * lower + c % 2] * g.scale);
    }
    if (query < g.queries() && column < g.dq.size[3]) {
      store_pack_to_global(g.dq.at(matrix / g.heads(), matrix % g.heads(), query) + column,
                           rounded);
    }
  }
}

}  // namespace ladder::attention_backward
