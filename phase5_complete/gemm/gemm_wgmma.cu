// out = epilogue(x weight^T) on Hopper: TMA loads, wgmma products, a persistent grid.
//
// hopper/persistent.cuh hands out the tiles and the roles. This file says what a step loads, what
// it multiplies, and how a tile leaves. A warp owns 16 rows of each of its warpgroup's slabs,
// across the tile's whole width.
//
// A step of a 128 x 256 tile does 4.2 MFLOP on 48 KiB. In a cluster of two, each block reads half
// of the weights and multicasts them, which leaves 32 KiB a block for L2 to deliver.
#include "epilogue.cuh"
#include "hopper/persistent.cuh"
#include "hopper/staging.cuh"

using namespace ladder;

template <typename T, typename Tile>
struct Linear {
  using Shape = Tile;
  static constexpr int kWeightRows = Shape::kColumns / Shape::kCluster;  // that one block reads
  static constexpr int kPanelsAcross = Shape::kColumns / kPanelColumns;
  static constexpr int kPanels = Shape::kSlabs * kPanelsAcross;  // that one warp stores

  struct Stage {
    SwizzledTile<T, Shape::kRows, kStepK> x;
    SwizzledTile<T, Shape::kColumns, kStepK> weight;
  };

  // Room for all of a warp's panels if the stages leave it, or else for two at a time.
  static constexpr int kSpareBytes = LADDER_SHARED_LIMIT - Shape::kStages * sizeof(Stage);
  static constexpr int kBuffers =
      Shape::kConsumerWarps * kPanels * sizeof(OutputPanel<T>) < kSpareBytes ? kPanels : 2;
  static_assert(kPanels % kBuffers == 0);
  using Staging = OutputPanel<T>[kBuffers];

  CUtensorMap x, weight, out;  // [M, K], [N, K], [M, N]
  Epilogue<T> epilogue;
  int M, N;

  __device__ void prefetch_maps() const {
    prefetch_tensor_map(x), prefetch_tensor_map(weight), prefetch_tensor_map(out);
  }

  __device__ __forceinline__ void load(Stage& stage, MBarrier& full, Corner corner, int k) const {
    // BEGIN SOLUTION gemm_wgmma: Start the copies of one step: this block's rows of x, and its
    //   share (kWeightRows rows, by its rank blockIdx.x % kCluster) of the cluster's weights.
    const int share = blockIdx.x % Shape::kCluster * kWeightRows;
    tma_load(&stage.x, x, full, k, corner.row);
    tma_load_for_cluster<Shape::kCluster>(stage.weight.panels[0][share], weight, full, k,
                                          corner.column + share);
    // END SOLUTION
  }

  // Starts fetching the residual of kBuffers panels, into the buffers that they will leave from.
  __device__ __forceinline__ void fetch_residual(Staging& staging, Job job, int first) const {
    wait_for_panels<0>();
#pragma unroll
    for (int p = first; p < first + kBuffers; ++p) {
      const Corner at = panel_corner(job, p);
      staging[p % kBuffers].fetch(epilogue.residual, at.row, at.column, M, N);
    }
  }

  static __device__ __forceinline__ Corner panel_corner(Job job, int panel) {
    return {job.row + panel / kPanelsAcross * kWgmmaRows,
            job.column + panel % kPanelsAcross * kPanelColumns};
  }

  template <typename Ring>
  __device__ __forceinline__ void compute(Ring& ring, typename Ring::Position& position,
                                          Staging& staging, Job job, Turn<Shape> turn) const {
    // BEGIN SOLUTION gemm_wgmma: Take the turn, consume job.steps stages into one accumulator a
    //   slab, and pass the turn on. Then, panel by panel: bias, activation, residual, store. Ask
    //   for the bias and the residual before the products, which hide their latency.
    PanelVector<T> bias[kPanelsAcross];
#pragma unroll
    for (int p = 0; p < kPanelsAcross; ++p) {
      bias[p].load(epilogue.bias, job.column + p * kPanelColumns, N);
    }
    if (epilogue.residual) fetch_residual(staging, job, 0);

    float sums[Shape::kSlabs][Shape::kColumns / 8][4];
    const auto multiply = [&](Stage& stage, int step) {
#pragma unroll
      for (int slab = 0; slab < Shape::kSlabs; ++slab) {
        multiply_step(sums[slab], stage.x.panels[0][job.group_row + slab * kWgmmaRows],
                      stage.weight.panels[0][0], step > 0);
      }
    };
    turn.take();
    ring.consume(position, job.steps, multiply, [&] { turn.pass(); });
#pragma unroll
    for (auto& slab : sums) pin_registers(slab);

#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      OutputPanel<T>& panel = staging[p % kBuffers];
      const int across = p % kPanelsAcross;
      PanelValues values;
      bias[across].add_to(values, sums[p / kPanelsAcross], across * kPanelChunks);
      epilogue.activate(values);
      if (epilogue.residual) {
        if (p > 0 && p % kBuffers == 0) fetch_residual(staging, job, p);
        panel.add_fetched(values);
      } else {
        wait_for_panels<kBuffers - 1>();
      }
      const Corner at = panel_corner(job, p);
      panel.store(values, out, at.row, at.column);
    }
    // END SOLUTION
  }
};

// Rows, columns, teams, blocks in a cluster, stages. tiles.py lists the same, and chooses.
using Shapes =
    Types<TileShape<64, 64, 1, 1, 8>, TileShape<64, 128, 1, 1, 8>, TileShape<64, 192, 1, 1, 6>,
          TileShape<128, 128, 1, 1, 6>, TileShape<128, 192, 1, 1, 4>, TileShape<128, 128, 2, 1, 5>,
          TileShape<128, 256, 1, 2, 4>>;

// N and K are multiples of 8, since TMA wants rows that start at multiples of 16 bytes.
template <typename T>
void gemm_wgmma(const T* x, const T* weight, T* out, Epilogue<T> epilogue, int M, int N, int K,
                int rows, int columns, int teams, int cluster, int stages, cudaStream_t stream) {
  with_shape(Shapes{}, {rows, columns, teams, cluster, stages}, [&](auto shape) {
    using Problem = Linear<T, decltype(shape)>;
    const Problem problem{map_matrix(x, M, K, shape.kRows),
                          map_matrix(weight, N, K, Problem::kWeightRows),
                          map_matrix(out, M, N, kWarpRows),
                          epilogue,
                          M,
                          N};
    launch_persistent(problem, M, N, K, WarmUp::of(weight, sizeof(T) * N * K), stream);
  });
}

LADDER_BIND_HALVES(gemm_wgmma)
