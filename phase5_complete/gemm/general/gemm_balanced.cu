// out = epilogue(x weight^T) on Hopper, with a tile, a cluster and a last wave cut to the product.
//
// Tiles seldom come in a multiple of the multiprocessors: 133 take as long as 264. So a tile may
// have any width that is a multiple of 16, and the tiles that do not fill a wave may be split along
// K, into as many parts as do. A part leaves its FP32 sums, its share, in global memory, where they
// stay in L2. A second kernel adds a tile's shares in a fixed order and applies the epilogue.
//
// A share costs 8 bytes for each output that it covers: 4 written, and 4 read.
#include "../hopper/persistent.cuh"
#include "finisher.cuh"
#include "operands.cuh"

using namespace ladder;

#ifndef LADDER_VARIANT
#define LADDER_VARIANT \
  half, Activation::kNone, Role::kPlain, Major::kK, Major::kK, 128, 208, 1, 2, 4, 1
#endif

template <typename Element, Activation kActivation, Role kRole, Major kMajorOfX, Major kMajor,
          int... kShape>
struct Balanced {
  using T = Element;
  using Shape = TileShape<kShape...>;
  using X = Operand<T, Shape::kRows, Shape::kAcross, kMajorOfX>;
  using Weight = Operand<T, Shape::kColumns, Shape::kDown, kMajor>;
  using Sums = float[Shape::kSlabs][Shape::kColumns / 8][4];
  static constexpr int kEntries = Shape::kColumns / 4;
  static constexpr bool kSplitsTiles = Shape::kTeams == 1 && kRole == Role::kPlain;

  struct Stage {
    typename X::Tile x;
    typename Weight::Tile weight;
  };
  using Output = Finisher<T, Shape, kActivation, kRole, Shape::kStages * sizeof(Stage)>;
  using Staging = typename Output::Staging;

  X x;
  Weight weight;
  Output output;
  // [share][row][kEntries]. An entry is what a lane holds of one row in two neighbouring chunks:
  // the columns 16 (i / 4) + 2 (i % 4) and the next, then the two that lie 8 further.
  float4* shares;

  __device__ float4* share_row(int64_t share, int row) const {
    return shares + (share * Shape::kRows + row) * kEntries;
  }

  __device__ void prefetch_maps() const {
    x.prefetch_maps(), weight.prefetch_maps(), output.prefetch_maps();
  }

  // A cluster's ranks run down its first column of blocks, then down the next.
  template <typename Ring>
  __device__ friend void produce(const Balanced& problem, Ring& ring,
                                 typename Ring::Position& position, TilePiece piece) {
    constexpr int kFirstColumn = (1 << Shape::kDown) - 1;
    constexpr int kFirstRow = ((1 << Shape::kCluster) - 1) / kFirstColumn;
    const int down = blockIdx.x % Shape::kDown,
              across = blockIdx.x % Shape::kCluster / Shape::kDown;
    const auto x = problem.x.part(piece.corner.row, across, kFirstRow << down);
    const auto weight =
        problem.weight.part(piece.corner.column, down, kFirstColumn << across * Shape::kDown);
    const auto load = [&](Stage& stage, MBarrier& full, int step) {
      const int k = (piece.first_step + step) * kStepK;
      x.load(stage.x, full, k), weight.load(stage.weight, full, k);
    };
    ring.produce(position, piece.steps, load, x.tile_bytes + weight.tile_bytes);
  }

  template <typename Ring>
  __device__ __forceinline__ void multiply(Sums& sums, Ring& ring,
                                           typename Ring::Position& position, Job job,
                                           Turn<Shape> turn = {}) const {
    // A slab past the end of x was not copied, and takes the first one's rows.
    int slab_rows[Shape::kSlabs];
#pragma unroll
    for (int slab = 0; slab < Shape::kSlabs; ++slab) {
      const bool exists = (job.row / kWgmmaRows + slab) * kWgmmaRows < x.rows;
      slab_rows[slab] = exists ? job.group_row + slab * kWgmmaRows : 0;
    }
    const auto multiply_stage = [&](Stage& stage, int step) {
#pragma unroll
      for (int slab = 0; slab < Shape::kSlabs; ++slab) {
#pragma unroll
        for (int i = 0; i < kStepK / kWgmmaK; ++i) {
          wgmma<T, kMajor, kMajorOfX>(sums[slab], X::describe(stage.x, slab_rows[slab], i),
                                      Weight::describe(stage.weight, 0, i), step > 0 || i > 0);
        }
      }
    };
    turn.take();
    ring.consume(position, job.steps, multiply_stage, [&] { turn.pass(); });
#pragma unroll
    for (auto& slab : sums) pin_registers(slab);
  }

  template <typename Ring>
  __device__ __forceinline__ void compute(Ring& ring, typename Ring::Position& position,
                                          Staging& staging, Job job, Turn<Shape> turn) const {
    const auto bias = output.start(staging, job);
    Sums sums;
    multiply(sums, ring, position, job, turn);
    output.finish(staging, job, sums, bias);
  }

  template <typename Ring>
  __device__ __forceinline__ void compute_share(Ring& ring, typename Ring::Position& position,
                                                Job job) const {
    Sums sums = {};
    multiply(sums, ring, position, job);
    // BEGIN SOLUTION gemm_balanced: Store the sums of the rows below output.M in
    //   share_row(job.share, the row within the tile). Tiles start at multiples of Shape::kRows.
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int slab = 0; slab < Shape::kSlabs; ++slab) {
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const int row = job.row + slab * kWgmmaRows + lane / 4 + 4 * i;
        if (row >= output.M) continue;
        float4* to = share_row(job.share, row % Shape::kRows) + lane % 4;
#pragma unroll
        for (int j = 0; j < Shape::kColumns / 8; j += 2) {
          const auto &left = sums[slab][j], &right = sums[slab][j + 1];
          to[2 * j] = {left[i], left[i + 1], right[i], right[i + 1]};
        }
      }
    }
    // END SOLUTION
  }
};

using Problem = Balanced<LADDER_VARIANT>;
using Shape = Problem::Shape;
using T = Problem::T;
constexpr int kAddingThreads = 256;

// blockIdx.x counts the split tiles, and a thread takes one entry of each of its tile's shares.
__global__ void __launch_bounds__(kAddingThreads)
    add_shares_kernel(const __grid_constant__ Problem problem, TileOrder<Shape> order) {
  const Corner corner =
      order.corner(order.whole + blockIdx.x / Shape::kCluster, blockIdx.x % Shape::kCluster);
  const auto& output = problem.output;
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION gemm_balanced: Part p of this tile is share p * gridDim.x + blockIdx.x. Add the
  //   order.parts parts in order, and hand each pair of sums to output.store().
  const int entry = blockIdx.y * kAddingThreads + threadIdx.x;
  const int down = entry / Problem::kEntries, across = entry % Problem::kEntries;
  const int row = corner.row + down, column = corner.column + across / 4 * 16 + across % 4 * 2;
  if (down >= Shape::kRows || row >= output.M || column >= output.N) return;
  float left[2] = {}, right[2] = {};
#pragma unroll 8
  for (unsigned part = 0; part < order.parts; ++part) {
    const float4 sums = problem.share_row(part * gridDim.x + blockIdx.x, down)[across];
    left[0] += sums.x, left[1] += sums.y, right[0] += sums.z, right[1] += sums.w;
  }
  output.store(left, row, column);
  if (column + 8 < output.N) output.store(right, row, column + 8);
  // END SOLUTION
}

// Rows of all three matrices are multiples of 8 long. `clusters` run at a time, and the last
// `split_tiles` of their tiles have `parts` parts each.
void gemm_balanced(const T* x, const T* weight, T* out, Epilogue<T> epilogue, int M, int N, int K,
                   int clusters, int split_tiles, int parts, float* shares, cudaStream_t stream) {
  const Problem problem{Problem::X::of(x, M, K), Problem::Weight::of(weight, N, K),
                        Problem::Output::of(out, epilogue, M, N),
                        reinterpret_cast<float4*>(shares)};
  TileOrder<Shape> order(M, N, K);
  require(split_tiles == 0 || (Problem::kSplitsTiles && parts <= order.steps), "cannot split so");
  order.whole -= split_tiles, order.parts = parts;
  launch_pieces<Problem::kSplitsTiles>(problem, order, clusters, WarmUp{}, stream);
  if (split_tiles == 0) return;
  const int entries = std::min(M, Shape::kRows) * Problem::kEntries;
  const dim3 grid(split_tiles * Shape::kCluster, ceil_div(entries, kAddingThreads));
  launch_overlapped(add_shares_kernel, grid, kAddingThreads, 0, stream, problem, order);
}

LADDER_BIND(gemm_balanced)
