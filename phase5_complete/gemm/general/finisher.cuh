// How a tile of gemm_balanced.cu leaves: ../gemm_wgmma.cu's epilogue for any width, and for
// training.
//
// The activation is fixed when the kernel is built. A small product's time is mostly latency, and
// each jump over code that it does not need can cost a miss in the instruction cache.
#pragma once

#include "../../activations/slopes.cuh"
#include "../epilogue.cuh"
#include "../hopper/persistent.cuh"
#include "../hopper/staging.cuh"

namespace ladder {

// With z = sum + bias:
enum class Role {
  kPlain,       // out = activation(z) + residual
  kKeepsInput,  // the same, and z is stored too: `out` is [2, M, N]
  kTimesSlope,  // out = z * activation'(residual): that backward pass
};

template <typename T, typename Shape, Activation kActivation, Role kRole, int kRingBytes>
struct Finisher {
  static constexpr int kPanelsAcross = ceil_div(Shape::kColumns, kPanelColumns);
  static constexpr int kPanels = Shape::kSlabs * kPanelsAcross;  // that one warp stores
  static constexpr int kRoom = (LADDER_SHARED_LIMIT - kRingBytes - 1024) / Shape::kConsumerWarps;
  static constexpr int kWanted = kPanels * (kRole == Role::kKeepsInput ? 2 : 1);
  static constexpr int kBuffers = std::min<int>(kWanted, kRoom / sizeof(OutputPanel<T>));
  // A small tile is its block's only one, and the lanes' own stores end the kernel sooner.
  static constexpr bool kUsesTma = Shape::kRows * Shape::kColumns > 64 * 96;
  static_assert(kBuffers > 0, "the stages leave no room for the output");
  using Staging = OutputPanel<T>[kBuffers];

  struct Bias {
    PanelVector<T> panels[kPanelsAcross];
  };

  CUtensorMap maps[kRole == Role::kKeepsInput ? 2 : 1];  // of `out`, and of z
  T* out;
  const T *bias, *residual;
  int M, N;

  static Finisher of(T* out, Epilogue<T> epilogue, int M, int N) {
    require(epilogue.activation == kActivation, "this variant has another activation");
    require(kRole != Role::kKeepsInput || !epilogue.residual, "z leaves in the residual's place");
    Finisher made{{map_matrix(out, M, N, kWarpRows)}, out, epilogue.bias, epilogue.residual, M, N};
    if constexpr (kRole == Role::kKeepsInput)
      made.maps[1] = map_matrix(out + int64_t(M) * N, M, N, kWarpRows);
    return made;
  }

  __device__ void prefetch_maps() const {
    if (!kUsesTma) return;
    for (const CUtensorMap& map : maps) prefetch_tensor_map(map);
  }

  // Asks for the bias and the residual before the products, which hide their latency.
  __device__ __forceinline__ Bias start(Staging& staging, Job job) const {
    Bias loaded;
#pragma unroll
    for (int p = 0; p < kPanelsAcross; ++p) {
      loaded.panels[p].load(bias, job.column + p * kPanelColumns, N);
    }
    if (has_residual()) fetch_residual(staging, job, 0);
    return loaded;
  }

  template <int kChunks>
  __device__ __forceinline__ void finish(Staging& staging, Job job,
                                         const float (&sums)[Shape::kSlabs][kChunks][4],
                                         const Bias& loaded) const {
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      const int across = p % kPanelsAcross, turn = kRole == Role::kKeepsInput ? 2 * p : p;
      PanelValues values;
      loaded.panels[across].add_to(values, sums[p / kPanelsAcross], across * kPanelChunks);
      if constexpr (kRole == Role::kKeepsInput) {
        wait_for_buffer();
        send(staging[turn % kBuffers], values, 1, job, p);
      }
      if (kRole != Role::kTimesSlope) Epilogue<T>{nullptr, nullptr, kActivation}.activate(values);

      OutputPanel<T>& panel = staging[(turn + (kRole == Role::kKeepsInput)) % kBuffers];
      if (has_residual()) {
        if (p > 0 && p % kBuffers == 0) fetch_residual(staging, job, p);
        combine(values, panel);
      } else {
        wait_for_buffer();
      }
      send(panel, values, 0, job, p);
    }
  }

  // The same for two neighbouring sums of a split tile.
  __device__ __forceinline__ void store(float (&sums)[2], int row, int column) const {
    Epilogue<T>{bias, residual, kActivation}.store(out, sums, row, column, N);
  }

 private:
  __device__ bool has_residual() const {
    return kRole == Role::kTimesSlope || (kRole == Role::kPlain && residual);
  }

  // Buffers are used in turn. If their number does not divide a tile's, the turn starts over early.
  __device__ __forceinline__ static void wait_for_buffer() {
    wait_for_panels<kWanted % kBuffers ? kWanted % kBuffers - 1 : kBuffers - 1>();
  }

  __device__ __forceinline__ static Corner corner_of(Job job, int panel) {
    return {job.row + panel / kPanelsAcross * kWgmmaRows,
            job.column + panel % kPanelsAcross * kPanelColumns};
  }

  __device__ __forceinline__ void fetch_residual(Staging& staging, Job job, int first) const {
    wait_for_panels<0>();
#pragma unroll
    for (int p = first; p < first + kBuffers && p < kPanels; ++p) {
      const Corner at = corner_of(job, p);
      staging[p % kBuffers].fetch(residual, at.row, at.column, M, N);
    }
  }

  __device__ __forceinline__ static void combine(PanelValues& values, OutputPanel<T>& fetched) {
    if constexpr (kRole == Role::kTimesSlope) {
      PanelValues inputs = {};
      fetched.add_fetched(inputs);
#pragma unroll
      for (int i = 0; i < 4 * kPanelChunks; ++i) values[i] *= slope<T>(inputs[i], kActivation);
    } else {
      fetched.add_fetched(values);
    }
  }

  // TMA's box would carry a narrow last panel into the next tile, so the lanes copy that one.
  __device__ __forceinline__ void send(OutputPanel<T>& panel, const PanelValues& values, int which,
                                       Job job, int p) const {
    const Corner at = corner_of(job, p);
    const int width = Shape::kColumns - p % kPanelsAcross * kPanelColumns;
    if (kUsesTma && width >= kPanelColumns)
      return panel.store(values, maps[which], at.row, at.column);
    panel.write(values);
    __syncwarp();  // Other lanes wrote what this one reads.
    const int lane = threadIdx.x % kWarpSize, c = lane % 8 * 8;
#pragma unroll
    for (int r = lane / 8, i = 0; i < kWarpRows / 4; ++i, r += 4) {
      if (c >= width || at.row + r >= M || at.column + c >= N) continue;
      T* to = out + (int64_t(which) * M + at.row + r) * N + at.column + c;
      store_pack_to_global(to, load_pack(panel.tile.chunk(r, c)));
    }
    if (elect_one()) tma_store_commit();  // An empty group keeps wait_for_buffer()'s count right.
  }
};

}  // namespace ladder
