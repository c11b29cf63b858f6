// FP32 SwiGLU on FP16 tensor cores, from the parts that split_operands.cu makes:
//
//   x w = high(x) high(w) + high(x) low(w) + low(x) high(w)    (low low is 2^-22 of it: dropped)
//
// A tensor core does not round its running sum; it cuts it off, and over a long K that bias would
// cost more than the split saves. So each step of 64 starts from zero, takes the small products
// first, and is then added to a second accumulator by ordinary, rounded FP32 additions. While one
// warpgroup adds, the other has the tensor cores.
//
// 12 M K H FLOPs in FP16, for the 4 M K H that the mathematics needs.
#include <ladder/activations.cuh>
#include <ladder/bind.cuh>

#include "../gemm/hopper/persistent.cuh"
#include "split_format.cuh"

using namespace ladder;

struct SplitSwiglu {
  using Shape = TileShape<128, 128, 1, 2, 3>;
  static constexpr int kChunks = Shape::kColumns / 8;
  enum Part { kHigh, kLow };

  struct Stage {
    SwizzledTile<half, Shape::kRows, kStepK> x[2];
    SwizzledTile<half, kStepK, Shape::kColumns> weights[2];  // a panel of w, then one of v
  };
  struct Staging {};  // Pairs of FP32 fill whole sectors, so they leave straight from registers.

  CUtensorMap x;        // [M, 2 K]: high, low
  CUtensorMap weights;  // [K, 4 H]: high of w, high of v, low of w, low of v
  const int *row_exponents, *column_exponents;  // [M], [2 H]
  const float *b, *c;                           // [H], or null
  float* out;                                   // [M, H]
  float beta;
  int M, H, K;

  __device__ void prefetch_maps() const { prefetch_tensor_map(x), prefetch_tensor_map(weights); }

  // Past K's end, x's high part runs on into its low part, but meets zeros in the weights.
  __device__ __forceinline__ void load(Stage& stage, MBarrier& full, Corner corner, int k) const {
    const int rank = blockIdx.x % 2;  // The first block multicasts w, the second v.
#pragma unroll
    for (int part : {kHigh, kLow}) {
      tma_load(&stage.x[part], x, full, part * K + k, corner.row);
      tma_load_for_cluster<2>(stage.weights[part].panels[rank], weights, full,
                              (2 * part + rank) * H + corner.column / 2, k);
    }
  }

  template <typename Ring>
  __device__ __forceinline__ void compute(Ring& ring, typename Ring::Position& position, Staging&,
                                          Job job, Turn<Shape>) const {
    float totals[kChunks][4] = {};
    // BEGIN SOLUTION swiglu_split: For each of job.steps stages: the three products into a fresh
    //   accumulator, smallest first; wait for them; release the stage; add them to `totals`.
#pragma unroll 1
    for (int step = 0; step < job.steps; ++step, position.advance()) {
      Stage& stage = ring.wait_until_full(position);
      float sums[kChunks][4];
      const auto multiply = [&](Part of_x, Part of_weights, bool accumulate) {
        multiply_step<half, Major::kN>(sums, stage.x[of_x].panels[0][job.group_row],
                                       stage.weights[of_weights].panels[0][0], accumulate);
      };
      wgmma_begin();
      multiply(kLow, kHigh, false);
      multiply(kHigh, kLow, true);
      multiply(kHigh, kHigh, true);
      wgmma_commit();
      wgmma_wait<0>();
      pin_registers(sums);
      ring.release(position.stage);
#pragma unroll
      for (int i = 0; i < 4 * kChunks; ++i) totals[i / 4][i % 4] += sums[i / 4][i % 4];
    }
    // END SOLUTION
    store(totals, job);
  }

  __device__ __forceinline__ void store(const float (&totals)[kChunks][4], Job job) const {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int row = job.row + lane / 4 + 8 * lower;
      if (row >= M) continue;
      const int shift = row_exponents[row] - 2 * kSplitHeadroom;
#pragma unroll
      for (int j = 0; j < kChunks / 2; ++j) {
        const int column = job.column / 2 + 8 * j + lane % 4 * 2;
        if (column >= H) continue;
        Pack<float, 2> pair;
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const int n = column + i, at = 2 * lower + i;
          const float gate = ldexpf(totals[j][at], shift + __ldg(column_exponents + n));
          const float up =
              ldexpf(totals[kChunks / 2 + j][at], shift + __ldg(column_exponents + H + n));
          pair[i] =
              swish(gate + (b ? __ldg(b + n) : 0.0f), beta) * (up + (c ? __ldg(c + n) : 0.0f));
        }
        store_pack(out + int64_t(row) * H + column, pair);
      }
    }
  }
};

// K and H are multiples of 8.
void swiglu_split(const half* x_parts, const half* weight_parts, const int* row_exponents,
                  const int* column_exponents, const float* b, const float* c, float* out,
                  float beta, int M, int H, int K, cudaStream_t stream) {
  const SplitSwiglu problem{map_matrix(x_parts, M, 2 * K, SplitSwiglu::Shape::kRows),
                            map_matrix(weight_parts, K, 4 * H, kStepK),
                            row_exponents,
                            column_exponents,
                            b,
                            c,
                            out,
                            beta,
                            M,
                            H,
                            K};
  launch_persistent(problem, M, 2 * H, K, WarmUp{}, stream);
}

LADDER_BIND(swiglu_split)
