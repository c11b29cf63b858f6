// The ring of shared-memory stages between the thread that starts copies (the producer) and the
// warps that multiply (the consumers). A stage holds the operands of kStepK columns of K.
#pragma once

#include <ladder/hopper.cuh>
#include <ladder/hopper/clusters.cuh>
#include <ladder/tiles.cuh>

#include "setup.cuh"

namespace ladder {

constexpr int kStepK = kPanelColumns;
constexpr int kWgmmaRows = 64, kWgmmaK = 16;
constexpr int kWarpRows = 16;  // of a wgmma's 64

// The blocks of a cluster of kCluster copy into each other's stages, so a stage is free only when
// the consumers of all of them have left it.
template <typename Stage, int kStages, int kCluster = 1>
struct Ring {
  using Position = RingPosition<kStages>;

  Stage stages[kStages];
  Handoff handoffs[kStages];

  // A whole warp calls this. `readers` is the number of this block's warps that read one stage.
  __device__ void init(int readers) {
    if (!elect_one()) return;  // A stage for each lane would be slower: they go one by one, fenced.
#pragma unroll
    for (Handoff& handoff : handoffs) handoff.init(readers * kCluster);
  }

  // Calls load(stage, barrier, step) for each step, as soon as a stage is free. The copies that it
  // starts, with those from the cluster's other blocks, must bring exactly so many bytes.
  template <typename Load>
  __device__ __forceinline__ void produce(Position& at, int steps, Load load,
                                          int bytes = sizeof(Stage)) {
    for (int step = 0; step < steps; ++step, at.advance()) {
      handoffs[at.stage].begin_fill(at.parity, bytes);
      load(stages[at.stage], handoffs[at.stage].full, step);
    }
  }

  // The producer's last act: a block must not exit while another may still signal its barriers.
  __device__ __forceinline__ void drain(Position at) {
    if constexpr (kCluster > 1) {
      for (int i = 0; i < kStages; ++i, at.advance()) handoffs[at.stage].empty.wait(at.parity ^ 1);
    }
  }

  __device__ __forceinline__ Stage& wait_until_full(Position at) {
    handoffs[at.stage].full.wait(at.parity);
    return stages[at.stage];
  }

  // Each reading warp calls this once its products have finished with the stage.
  __device__ __forceinline__ void release(int stage) {
    const int lane = threadIdx.x % kWarpSize;
    if constexpr (kCluster > 1) {
      if (lane < kCluster) handoffs[stage].empty.arrive_in_block(lane);
    } else {
      if (lane == 0) handoffs[stage].empty.arrive();
    }
  }

  // Calls multiply(stage, step), which issues wgmmas, for each of steps >= 1 stages. One step's
  // products are queued before the last one's are awaited, so the tensor cores never run dry.
  // `all_issued()` runs while the last ones are still at work.
  template <typename Multiply, typename Signal>
  __device__ __forceinline__ void consume(Position& at, int steps, Multiply multiply,
                                          Signal all_issued) {
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, at.advance()) {
      Stage& stage = wait_until_full(at);
      wgmma_begin();
      multiply(stage, step);
      wgmma_commit();
      wgmma_wait<1>();
      if (step > 0) release(previous);
      previous = at.stage;
    }
    all_issued();
    wgmma_wait<0>();
    release(previous);
  }

  template <typename Multiply>
  __device__ __forceinline__ void consume(Position& at, int steps, Multiply multiply) {
    consume(at, steps, multiply, [] {});
  }

  // Moves past the steps of a tile that other warps consume.
  static __device__ __forceinline__ void skip(Position& at, int steps) {
    const unsigned ahead = at.stage + steps;
    at.stage = ahead % kStages;
    at.parity ^= ahead / kStages % 2;
  }
};

// sums (+)= a b over one step's kStepK columns of K. `a` is the first of 64 rows in a panel. `b` is
// a panel [N, kStepK], or for Major::kN the first of N / 64 panels [kStepK, 64].
template <typename T, Major kMajor = Major::kK, int kChunks>
__device__ __forceinline__ void multiply_step(float (&sums)[kChunks][4], const T* a, const T* b,
                                              bool accumulate) {
  constexpr int kAlongRow = kWgmmaK * sizeof(T), kDownRows = kWgmmaK * kPanelRowBytes;
  constexpr bool kRowsAreK = kMajor == Major::kN;
  const uint64_t a_panel = describe_panel(a);
  const uint64_t b_panel =
      kRowsAreK ? describe_panel(b, kStepK * kPanelRowBytes) : describe_panel(b);
#pragma unroll
  for (int k = 0; k < kStepK / kWgmmaK; ++k) {
    wgmma<T, kMajor>(sums, advance_panel(a_panel, k * kAlongRow),
                     advance_panel(b_panel, k * (kRowsAreK ? kDownRows : kAlongRow)),
                     accumulate || k > 0);
  }
}

// tma_load into the same place of every block of the cluster.
template <int kCluster>
__device__ __forceinline__ void tma_load_for_cluster(void* to, const CUtensorMap& map,
                                                     MBarrier& done, int column, int row) {
  if constexpr (kCluster > 1) {
    tma_load_multicast(to, map, done, (1 << kCluster) - 1, column, row);
  } else {
    tma_load(to, map, done, column, row);
  }
}

}  // namespace ladder
