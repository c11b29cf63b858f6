// The frame of the Hopper GEMMs: one block on each multiprocessor, which walks over many tiles.
//
//   producer   one thread    | load tile 0 | load tile 1 | load tile 2 |
//   team 0     warpgroups      | multiply 0 | finish 0    | multiply 2 |
//   team 1     (ping-pong)                  | multiply 1  | finish 1   |
//
// What is loaded, multiplied and stored is up to a `Problem`, which has
//
//   Shape, Stage, Staging   a TileShape; one step's operands; one warp's room for its output
//   prefetch_maps()
//   load(stage, barrier, corner, k)             starts one step's copies; or see produce()
//   compute(ring, position, staging, job, turn) one consumer warp's part of one tile
//   compute_share(ring, position, job)          the same for a split tile, if it has any
#pragma once

#include <algorithm>

#include "ring.cuh"

namespace ladder {

// A team of kGroups warpgroups computes a tile, each warpgroup kSlabs slabs of 64 rows. Two teams
// take turns at the tensor cores. The kCluster blocks of a cluster take tiles below one another,
// and so need the same weights. In general/gemm_balanced.cu they may stand kAcross abreast, too.
template <int kTileRows, int kTileColumns, int kTeamCount, int kClusterSize, int kStageCount,
          int kAbreast = 1>
struct TileShape {
  static constexpr int kRows = kTileRows, kColumns = kTileColumns;
  static constexpr int kTeams = kTeamCount, kCluster = kClusterSize, kStages = kStageCount;
  static constexpr int kAcross = kAbreast, kDown = kCluster / kAcross;
  static constexpr int kKey[] = {kRows, kColumns, kTeams, kCluster, kStages};
  static constexpr int kGroups = kTeams > 1 ? 1 : kRows == 256 ? 2 : kRows / kWgmmaRows;
  static constexpr int kSlabs = kRows / kWgmmaRows / kGroups;
  static constexpr int kTeamWarps = 4 * kGroups, kConsumerWarps = kTeams * kTeamWarps;

  // Registers change hands by the warpgroup, so a producer that gives its own away has to be one.
  static constexpr bool kMovesRegisters = kConsumerWarps == 8
                                              ? kRows * kColumns * kTeams > 128 * 192
                                              : kConsumerWarps == 12 && kColumns > 128;
  static constexpr int kThreads = (kConsumerWarps + (kMovesRegisters ? 4 : 1)) * kWarpSize;
};

struct Corner {
  int row, column;
};

// What a block does at a time: a tile, or some of a tile's steps.
struct TilePiece {
  Corner corner;
  int first_step, steps;
  int share;  // where the sums of a split tile go; negative for a whole one
};

// Numbers the clusters' tiles down each column of a band of rows, then band after band. Tiles that
// are computed at the same time then form a square, and find each other's operands in L2.
// The tiles after the first `whole` are each split along K into `parts` (general/gemm_balanced.cu).
template <typename Shape>
struct TileOrder {
  static constexpr int kClusterRows = Shape::kRows * Shape::kDown;
  static constexpr int kClusterColumns = Shape::kColumns * Shape::kAcross;
  static constexpr int kBand = 2048 / kClusterRows;
  unsigned down, across, steps, whole, parts = 1;

  TileOrder(int M, int N, int K)
      : down(ceil_div(unsigned(M), kClusterRows)),
        across(ceil_div(unsigned(N), kClusterColumns)),
        steps(ceil_div(K, kStepK)),
        whole(down * across) {}

  __host__ __device__ unsigned split_tiles() const { return down * across - whole; }
  __host__ __device__ int count() const { return whole + split_tiles() * parts; }

  __device__ Corner corner(unsigned tile, int rank) const {
    const unsigned band = tile / (kBand * across), within = tile % (kBand * across);
    const unsigned height = min(kBand, down - band * kBand);
    const int cluster_row = (band * kBand + within % height) * kClusterRows;
    return {cluster_row + rank % Shape::kDown * Shape::kRows,
            int(within / height) * kClusterColumns + rank / Shape::kDown * Shape::kColumns};
  }

  __device__ TilePiece operator[](unsigned index) const {
    const int rank = blockIdx.x % Shape::kCluster;
    if (Shape::kTeams > 1 || index < whole) return {corner(index, rank), 0, int(steps), -1};
    const unsigned share = index - whole, part = share / split_tiles();
    const int first = part * steps / parts, end = (part + 1) * steps / parts;
    return {corner(whole + share % split_tiles(), rank), first, end - first,
            int(share) * Shape::kCluster + rank};
  }
};

// One consumer warp's share of a tile.
struct Job {
  int group_row;     // where its warpgroup's rows start within the tile
  int row;           // its own first row in the output; in each further slab, 64 more
  int column;        // the tile's first column
  int steps, share;  // as in its TilePiece
};

// A team multiplies between take() and pass(). With one team, both do nothing.
template <typename Shape>
struct Turn {
  int team;
  bool follows_another, precedes_another;

  __device__ void take() const {
    if (Shape::kTeams > 1 && follows_another) named_barrier_sync(1 + team, 2 * kWarpgroupSize);
  }
  __device__ void pass() const {
    if (Shape::kTeams > 1 && precedes_another) named_barrier_arrive(2 - team, 2 * kWarpgroupSize);
  }
};

// A problem with no load() overloads this.
template <typename Problem, typename Ring>
__device__ __forceinline__ void produce(const Problem& problem, Ring& ring,
                                        typename Ring::Position& position, TilePiece piece) {
  ring.produce(position, piece.steps, [&](auto& stage, MBarrier& full, int step) {
    problem.load(stage, full, piece.corner, (piece.first_step + step) * kStepK);
  });
}

template <typename Problem, typename Shape = typename Problem::Shape>
struct PersistentMemory {
  typename Problem::Staging staging[Shape::kConsumerWarps];
  Ring<typename Problem::Stage, Shape::kStages, Shape::kCluster> ring;
};

template <typename Problem, bool kSplitsTiles, typename Shape = typename Problem::Shape>
__global__ void __launch_bounds__(Shape::kThreads, 1)
    persistent_gemm(const __grid_constant__ Problem problem, TileOrder<Shape> order,
                    WarmUp weights) {
  constexpr int kProducerRegisters = Shape::kConsumerWarps == 12 ? 32 : 40;
  constexpr int kConsumerRegisters = Shape::kConsumerWarps == 12 ? 160 : 232;
  auto& memory = dynamic_shared<PersistentMemory<Problem>>();
  auto& ring = memory.ring;
  const int warp = warp_index();
  const int first = blockIdx.x / Shape::kCluster, stride = gridDim.x / Shape::kCluster;
  RingPosition<Shape::kStages> position;

  // A small product's time is mostly its start, so the producer finds its first tile while another
  // warp sets the barriers up. The empty asm keeps that work on this side of the block's barrier.
  if (warp == Shape::kConsumerWarps && elect_one()) problem.prefetch_maps();
  if (warp == 0) ring.init(Shape::kTeamWarps);
  TilePiece piece{};
  if (warp == Shape::kConsumerWarps) piece = order[first];
  asm volatile(""
               : "+r"(piece.corner.row), "+r"(piece.corner.column), "+r"(piece.steps),
                 "+r"(piece.first_step));
  publish_barriers<Shape::kCluster>();

  // In this order, nvcc lays the producer's code out first, where the instruction cache has it.
  if (warp < Shape::kConsumerWarps) {
    if constexpr (Shape::kMovesRegisters) grow_registers<kConsumerRegisters>();
    const int team = warp / Shape::kTeamWarps;
    const int group_row = warp % Shape::kTeamWarps / 4 * Shape::kSlabs * kWgmmaRows;
    weights.run(Shape::kConsumerWarps * kWarpSize);
    wait_for_previous_kernel();
    allow_next_kernel();

    const auto job_of = [&](int tile) {
      const auto [corner, first_step, steps, share] = order[tile];
      return Job{group_row, corner.row + group_row + warp % 4 * kWarpRows, corner.column, steps,
                 share};
    };
    if (team > 0) ring.skip(position, order.steps);
    int tile = first + team * stride;
    for (; tile < order.whole; tile += Shape::kTeams * stride) {
      const Turn<Shape> turn{team, tile != first, tile + stride < order.whole};
      problem.compute(ring, position, memory.staging[warp], job_of(tile), turn);
      if constexpr (Shape::kTeams > 1) ring.skip(position, order.steps);
    }
    if constexpr (kSplitsTiles) {
      for (; tile < order.count(); tile += stride) {
        problem.compute_share(ring, position, job_of(tile));
      }
    }
    tma_store_wait<0>();  // Shared memory must outlive the stores that read it.
  } else {
    if constexpr (Shape::kMovesRegisters) shrink_registers<kProducerRegisters>();
    if (warp == Shape::kConsumerWarps && elect_one()) {
      wait_for_previous_kernel();
      for (int tile = first;;) {
        produce(problem, ring, position, piece);
        if ((tile += stride) >= order.count()) break;
        piece = order[tile];
      }
      ring.drain(position);
    }
  }
}

template <bool kSplitsTiles, typename Problem, typename Shape>
void launch_pieces(const Problem& problem, TileOrder<Shape> order, int resident_clusters,
                   WarmUp weights, cudaStream_t stream) {
  static_assert(sizeof(PersistentMemory<Problem>) <= LADDER_SHARED_LIMIT);
  const int clusters = std::min(order.count(), resident_clusters);
  launch_in_clusters(persistent_gemm<Problem, kSplitsTiles>, clusters * Shape::kCluster,
                     Shape::kCluster, Shape::kThreads, sizeof(PersistentMemory<Problem>), stream,
                     problem, order, weights);
}

// Covers an M x N product with whole tiles, N counted in accumulator columns.
template <typename Problem>
void launch_persistent(const Problem& problem, int M, int N, int K, WarmUp weights,
                       cudaStream_t stream) {
  using Shape = typename Problem::Shape;
  launch_pieces<false>(problem, TileOrder<Shape>(M, N, K), multiprocessor_count() / Shape::kCluster,
                       weights, stream);
}

}  // namespace ladder
