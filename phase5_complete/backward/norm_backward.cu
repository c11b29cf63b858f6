// The gradients of LayerNorm and of RMSNorm, in one pass over x and dy.
//
// With n = (x - mean) * scale and g = dy * weight, and means taken along the row:
//
//   dx = scale * (g - mean(g) - n * mean(g * n))
//   d_weight = sum of dy * n
//   d_bias = sum of dy
//
// RMSNorm has no mean(x), and so no mean(g). The mean and the scale are computed anew from x.
// A team of warps owns a row at a time, and a thread the same few columns of each. So the two sums
// over the rows stay in its registers, and leave once for each block. A mean costs each thread the
// same however many values it has, so teams are small: up to 1,024 halves, a team is one warp.
//
// Three values cross memory for each of x's, and one more each for a residual and a skip.
#include <ladder/reduce.cuh>

#include "../activations/slopes.cuh"
#include "column_sums.cuh"

using namespace ladder;

#ifndef LADDER_VARIANT
#define LADDER_VARIANT half, 3, 1, 4, false, false, true
#endif

// A thread has kPackCount packs of a row. The flags say which of the optional inputs there are.
template <typename Element, int kPackCount, int kWarpsOfATeam, int kTeamCount, bool kResidual,
          bool kActivation, bool kSkip>
struct Variant {
  using T = Element;
  static constexpr int kPacks = kPackCount, kTeamWarps = kWarpsOfATeam, kTeams = kTeamCount;
  static constexpr bool kHasResidual = kResidual, kHasActivation = kActivation, kHasSkip = kSkip;
};
using V = Variant<LADDER_VARIANT>;
using T = V::T;
constexpr int N = kPackSize<T>, kPacks = V::kPacks;
constexpr int kTeams = V::kTeams, kTeamSize = V::kTeamWarps * kWarpSize;

// y = activation(normalise(x + residual) * weight + bias), for each row.
struct Gradients {
  const T *dy, *x, *residual;  // [count, pitch]
  const T *weight, *bias;      // [pitch]; the bias may be null without an activation
  const T* d_skip;             // [count, pitch]: what x gets from its other use, to be added
  T* dx;                       // [count, pitch]
  float* partials;             // [blocks, 2, pitch]: each block's d_weight and d_bias
  int64_t count;
  int width, pitch;  // rows are filled up with zeros to the pitch, a multiple of N
  float eps;
  bool centres;  // false for RMSNorm
  Activation activation;
  using Fields = Types<const T*, const T*, const T*, const T*, const T*, const T*, T*, float*,
                       int64_t, int, int, float, bool, Activation>;
};

// A pack that waits in registers. As a Pack<T>, the compiler would shuffle its halves about.
struct Held {
  uint4 bits;

  __device__ static Held from(const T* pack) { return {*reinterpret_cast<const uint4*>(pack)}; }
  __device__ float operator[](int i) const { return widen(bit_cast<Pack<T>>(bits))[i]; }
};

// A thread's part of a row. Past the last row or column it is zeros. The registers hold too few
// rows to keep the memory busy, so a load also asks L2 for the team's row after this one.
struct Inputs {
  Held dy[kPacks], x[kPacks], residual[kPacks], d_skip[kPacks];

  __device__ __forceinline__ void load(const Gradients& g, int64_t row) {
    const int64_t later = row + gridDim.x * kTeams;
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      const bool inside = row < g.count && column_of(p) < g.pitch;
      const auto from = [&](const T* matrix) {
        return inside ? Held::from(matrix + row * g.pitch + column_of(p)) : Held{};
      };
      dy[p] = from(g.dy), x[p] = from(g.x);
      if (V::kHasResidual) residual[p] = from(g.residual);
      if (V::kHasSkip) d_skip[p] = from(g.d_skip);
      if (later >= g.count || column_of(p) >= g.pitch) continue;
      const int64_t at = later * g.pitch + column_of(p);
      prefetch_to_l2(g.dy + at), prefetch_to_l2(g.x + at);
      if (V::kHasResidual) prefetch_to_l2(g.residual + at);
      if (V::kHasSkip) prefetch_to_l2(g.d_skip + at);
    }
  }

  __device__ static int column_of(int p) { return (p * kTeamSize + threadIdx.x) * N; }
};

// Replaces each value by its mean along the row. Every thread of the block calls it. `kTurn` must
// differ from the last call's, so that one barrier is enough.
template <int kTurn, int kCount>
__device__ __forceinline__ void to_row_means(float (&values)[kCount], int width) {
  for (float& value : values) value = warp_sum(value);
  if constexpr (V::kTeamWarps > 1) {
    __shared__ __align__(16) float of_warps[kTeams][kCount][V::kTeamWarps];
    auto& own = of_warps[threadIdx.y];
    for (int i = 0; i < kCount; ++i) {
      if (threadIdx.x % kWarpSize == 0) own[i][threadIdx.x / kWarpSize] = values[i];
    }
    __syncthreads();  // every warp of the team has left its sums
    for (int i = 0; i < kCount; ++i) {
      values[i] = 0.0f;
      for (const float sum : own[i]) values[i] += sum;
    }
  }
  const float share = 1.0f / width;
  for (float& value : values) value *= share;
}

// blockDim.x is a team, and blockDim.y counts the teams.
__global__ void __launch_bounds__(kTeams* kTeamSize) norm_backward_kernel(const Gradients g) {
  Pack<float, N> sums[2][kPacks] = {};  // d_weight, d_bias
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION norm_backward: A team's rows start at blockIdx.x * kTeams + threadIdx.y, and lie
  //   gridDim.x * kTeams apart. Load the next one's Inputs before you work on this one's. Store dx,
  //   and add to `sums`. Columns past the width must stay out of the variance, and a row's mean may
  //   dwarf its deviation. All teams must go round equally often, and x may pass 2^32 values.
  Held weight[kPacks] = {}, bias[kPacks] = {};
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    if (Inputs::column_of(p) >= g.pitch) continue;
    weight[p] = Held::from(g.weight + Inputs::column_of(p));
    if (V::kHasActivation) bias[p] = Held::from(g.bias + Inputs::column_of(p));
  }
  const auto for_each = [](auto visit) {
#pragma unroll
    for (int i = 0; i < kPacks * N; ++i) visit(i / N, i % N);
  };

  const int stride = gridDim.x * kTeams;
  Inputs next;
  next.load(g, blockIdx.x * kTeams + threadIdx.y);
  for (int64_t first = blockIdx.x * kTeams; first < g.count; first += stride) {
    const int64_t row = first + threadIdx.y;
    const Inputs in = next;
    next.load(g, row + stride);

    // Centre the row.
    float x[kPacks][N], dy[kPacks][N], mean[1] = {};
    for_each([&](int p, int i) {
      x[p][i] = in.x[p][i];
      if (V::kHasResidual) x[p][i] += in.residual[p][i];
      dy[p][i] = in.dy[p][i];
      mean[0] += x[p][i];
    });
    to_row_means<0>(mean, g.width);
    const int centred_columns = g.centres ? g.width : 0;
    for_each([&](int p, int i) {
      if (i < centred_columns - Inputs::column_of(p)) x[p][i] -= mean[0];
    });

    // Take the means of x^2, g and g x. An activation's slope needs the first before the others.
    if constexpr (V::kHasActivation) {
      float variance[1] = {};
      for_each([&](int p, int i) { variance[0] += x[p][i] * x[p][i]; });
      to_row_means<1>(variance, g.width);
      for_each([&](int p, int i) {
        const float normalised = x[p][i] * rsqrtf(variance[0] + g.eps);
        dy[p][i] *= slope<T>(normalised * weight[p][i] + bias[p][i], g.activation);
      });
    }
    float moments[3] = {};
    for_each([&](int p, int i) {
      const float gradient = dy[p][i] * weight[p][i];
      moments[0] += x[p][i] * x[p][i];
      moments[1] += gradient;
      moments[2] += gradient * x[p][i];
    });
    to_row_means<2>(moments, g.width);

    // Store dx. `shift` is mean(g), and `tilt` is mean(g * n).
    const float scale = rsqrtf(moments[0] + g.eps);
    const float shift = g.centres ? moments[1] : 0.0f, tilt = moments[2] * scale;
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (row >= g.count || Inputs::column_of(p) >= g.pitch) continue;
      Pack<float, N> dx;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const float normalised = x[p][i] * scale;
        dx[i] = scale * (dy[p][i] * weight[p][i] - shift - normalised * tilt);
        if (V::kHasSkip) dx[i] += in.d_skip[p][i];
        sums[0][p][i] += dy[p][i] * normalised;
        sums[1][p][i] += dy[p][i];
      }
      store_pack(g.dx + row * g.pitch + Inputs::column_of(p), narrow<T>(dx));
    }
  }
  // END SOLUTION

  // The first team collects the others' sums.
  __shared__ float passed[N][kTeams][kTeamSize];
#pragma unroll
  for (int s = 0; s < 2 * kPacks; ++s) {
    Pack<float, N>& own = sums[s / kPacks][s % kPacks];
    __syncthreads();  // the last ones have been collected
    for (int i = 0; i < N; ++i) passed[i][threadIdx.y][threadIdx.x] = own[i];
    __syncthreads();  // every team has passed its own
    const int column = Inputs::column_of(s % kPacks);
    if (threadIdx.y > 0 || column >= g.pitch) continue;
    for (int team = 1; team < kTeams; ++team) {
      for (int i = 0; i < N; ++i) own[i] += passed[i][team][threadIdx.x];
    }
    float* to = g.partials + (int64_t(blockIdx.x) * 2 + s / kPacks) * g.pitch + column;
    for (int i = 0; i < N; i += 4)
      store_pack(to + i, Pack<float>{{own[i], own[i + 1], own[i + 2], own[i + 3]}});
  }
}

// `d_affine` is [2, pitch]. `partials` has room for `most_blocks`.
void norm_backward(Gradients g, T* d_affine, int most_blocks, cudaStream_t stream) {
  int resident;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, norm_backward_kernel,
                                                      kTeams * kTeamSize, 0));
  const int64_t wanted = ceil_div(g.count, kTeams);
  const int blocks = min(wanted, int64_t(min(most_blocks, resident * multiprocessor_count())));
  launch_overlapped(norm_backward_kernel, blocks, dim3(kTeamSize, kTeams), 0, stream, g);
  sum_bands(g.partials, d_affine, blocks, 2 * g.pitch, 1, stream);
}

LADDER_BIND(norm_backward)
