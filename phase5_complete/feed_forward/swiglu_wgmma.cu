// out = swish(x w + b) * (x v + c) in one Hopper kernel: the GEMM with a gate as its epilogue.
//
// A stage holds columns of w and the same columns of v side by side, so one wgmma computes both
// products, and the thread that holds a gate's sum also holds the sum that it multiplies. Neither
// reaches global memory. The weights are [K, H], which wgmma reads as they are (Major::kN).
//
// 4 M K H FLOPs; x and the weights are read, and M H values written.
#include <ladder/activations.cuh>
#include <ladder/bind.cuh>

#include "../gemm/hopper/persistent.cuh"
#include "../gemm/hopper/staging.cuh"

using namespace ladder;

// sigmoid z = (1 + tanh(z / 2)) / 2 takes one special-function instruction where swish() takes two.
// The tensor cores idle during the epilogue, and the quick tanh is exact enough for 16 bits.
__device__ __forceinline__ float quick_swish(float x, float beta) {
  const float half_x = 0.5f * x;
  return half_x + half_x * fast_tanh(beta * half_x);
}

template <typename T>
struct Swiglu {
  using Shape = TileShape<128, 256, 1, 2, 4>;
  static constexpr int kPanels = Shape::kColumns / 2 / kPanelColumns;  // of w, of v, and of out
  static_assert(Shape::kCluster == 2 && Shape::kSlabs == 1);

  struct Stage {
    SwizzledTile<T, Shape::kRows, kStepK> x;
    SwizzledTile<T, kStepK, Shape::kColumns> weights;  // w's panels, then v's
  };
  using Staging = OutputPanel<T>[kPanels];

  CUtensorMap x, weights[2], out;  // [M, K]; w and v, [K, H]; [M, H]
  const T *b, *c;                  // [H], or null
  float beta;
  int H;

  __device__ void prefetch_maps() const {
    prefetch_tensor_map(x), prefetch_tensor_map(weights[blockIdx.x % 2]), prefetch_tensor_map(out);
  }

  // A tile's columns count both products, so its hidden units start at corner.column / 2.
  __device__ __forceinline__ void load(Stage& stage, MBarrier& full, Corner corner, int k) const {
    // BEGIN SOLUTION swiglu_wgmma: Load this block's rows of x. The cluster's first block
    //   multicasts the panels of w, the second those of v.
    const int rank = blockIdx.x % 2;
    tma_load(&stage.x, x, full, k, corner.row);
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      tma_load_for_cluster<2>(stage.weights.panels[rank * kPanels + p], weights[rank], full,
                              corner.column / 2 + p * kPanelColumns, k);
    }
    // END SOLUTION
  }

  template <typename Ring>
  __device__ __forceinline__ void compute(Ring& ring, typename Ring::Position& position,
                                          Staging& staging, Job job, Turn<Shape>) const {
    // BEGIN SOLUTION swiglu_wgmma: Consume job.steps stages into one accumulator. Then, for each
    //   panel, gate the second half's sums by the first half's and store them.
    PanelVector<T> gate_bias[kPanels], up_bias[kPanels];
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      gate_bias[p].load(b, job.column / 2 + p * kPanelColumns, H);
      up_bias[p].load(c, job.column / 2 + p * kPanelColumns, H);
    }

    float sums[Shape::kColumns / 8][4];
    ring.consume(position, job.steps, [&](Stage& stage, int step) {
      multiply_step<T, Major::kN>(sums, stage.x.panels[0][job.group_row],
                                  stage.weights.panels[0][0], step > 0);
    });
    pin_registers(sums);

    wait_for_panels<0>();
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      PanelValues gate, up;
      gate_bias[p].add_to(gate, sums, p * kPanelChunks);
      up_bias[p].add_to(up, sums, (kPanels + p) * kPanelChunks);
#pragma unroll
      for (int i = 0; i < 4 * kPanelChunks; ++i) up[i] *= quick_swish(gate[i], beta);
      staging[p].store(up, out, job.row, job.column / 2 + p * kPanelColumns);
    }
    // END SOLUTION
  }
};

// K and H are multiples of 8.
template <typename T>
void swiglu_wgmma(const T* x, const T* w, const T* v, const T* b, const T* c, T* out, float beta,
                  int M, int H, int K, cudaStream_t stream) {
  const Swiglu<T> problem{map_matrix(x, M, K, Swiglu<T>::Shape::kRows),
                          {map_matrix(w, K, H, kStepK), map_matrix(v, K, H, kStepK)},
                          map_matrix(out, M, H, kWarpRows),
                          b,
                          c,
                          beta,
                          H};
  launch_persistent(problem, M, 2 * H, K, WarmUp{}, stream);
}

LADDER_BIND_HALVES(swiglu_wgmma)
