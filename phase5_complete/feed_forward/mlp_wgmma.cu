// out = gelu(x w1^T + b1) w2^T + b2 in one Hopper kernel, for 512 features.
//
// The plan is mlp_wmma.cu's: a block keeps 64 rows of x in shared memory and their 64 x 512 sums in
// registers, and makes the hidden layer 256 units at a time. Both weights stream through one ring,
// in panels of 256 rows, of which each of the two warpgroups takes half.
//
// Every block needs all of the weights: 64 FLOPs a byte, which multicast doubles for L2.
#include <ladder/activations.cuh>
#include <ladder/bind.cuh>

#include "../gemm/hopper/staging.cuh"

using namespace ladder;

constexpr int kFeatures = 512, kRows = kWgmmaRows;
constexpr int kSlice = 256;  // hidden units at a time, and rows of weights in a stage
constexpr int kGroups = 2, kGroupColumns = kSlice / kGroups, kHalves = kFeatures / kSlice;
constexpr int kGroupPanels = kGroupColumns / kPanelColumns;
constexpr int kConsumerWarps = 4 * kGroups, kConsumers = kConsumerWarps * kWarpSize;
constexpr int kCluster = 2, kStages = 4, kShare = kSlice / kCluster;
constexpr int kUpSteps = kFeatures / kStepK, kDownSteps = kSlice / kStepK;

template <typename T>
struct MlpMemory {
  using Stage = SwizzledTile<T, kSlice, kStepK>;
  SwizzledTile<T, kRows, kFeatures> x;
  OutputPanel<T> hidden[kDownSteps][kRows / kWarpRows];  // a SwizzledTile, in each warp's pieces
  Ring<Stage, kStages, kCluster> ring;
  MBarrier x_loaded;
};

struct MlpMaps {
  CUtensorMap x, w1, w2, out;  // [M, 512], [H, 512], [512, H], [M, 512]
};

// Feeds the ring with, for each slice: w1's kUpSteps panels, then kDownSteps for each half of w2.
template <typename T>
__device__ __forceinline__ void load_operands(MlpMemory<T>& memory, const MlpMaps& maps, int H) {
  memory.x_loaded.arrive_expecting(sizeof(memory.x));
  for (int p = 0; p < kUpSteps; ++p) {
    tma_load(memory.x.panels[p], maps.x, memory.x_loaded, p * kStepK, blockIdx.x * kRows);
  }
  RingPosition<kStages> position;
  const int share = blockIdx.x % kCluster * kShare;
  const auto stream_panels = [&](const CUtensorMap& map, int row, int column, int steps) {
    memory.ring.produce(position, steps, [&](auto& stage, MBarrier& full, int step) {
      tma_load_for_cluster<kCluster>(stage.panels[0][share], map, full, column + step * kStepK,
                                     row + share);
    });
  };
  for (int slice = 0; slice < H; slice += kSlice) {
    stream_panels(maps.w1, slice, 0, kUpSteps);
    for (int half = 0; half < kHalves; ++half)
      stream_panels(maps.w2, half * kSlice, slice, kDownSteps);
  }
  memory.ring.drain(position);
}

template <typename T>
__device__ __forceinline__ void compute_rows(MlpMemory<T>& memory, const MlpMaps& maps, const T* b1,
                                             const T* b2, int H, int warp) {
  // BEGIN SOLUTION mlp_wgmma: Wait for x. For each slice, consume w1's panels, put this warp's part
  //   of the activations into `hidden` between two barriers of the consumers, and consume w2's
  //   panels into the output's sums. Add b2 and store.
  const int group = warp / 4, group_column = group * kGroupColumns;
  const auto consumers_sync = [] { named_barrier_sync(1, kConsumers); };
  const auto own_panel = [&](int p) -> auto& {
    return memory.hidden[group * kGroupPanels + p][warp % 4];
  };
  RingPosition<kStages> position;
  PanelVector<T> bias[kGroupPanels];
  const auto load_bias = [&](const T* vector, int first, int size) {
#pragma unroll
    for (int p = 0; p < kGroupPanels; ++p) {
      bias[p].load(vector, first + group_column + p * kPanelColumns, size);
    }
  };

  float sums[kHalves][kGroupColumns / 8][4];
  memory.x_loaded.wait(0);
  for (int slice = 0; slice < H; slice += kSlice) {
    load_bias(b1, slice, H);
    float hidden[kGroupColumns / 8][4];
    memory.ring.consume(position, kUpSteps, [&](auto& stage, int step) {
      multiply_step(hidden, memory.x.panels[step][0], stage.panels[0][group_column], step > 0);
    });
    pin_registers(hidden);

    consumers_sync();  // Both warpgroups have finished with the last slice's activations.
#pragma unroll
    for (int p = 0; p < kGroupPanels; ++p) {
      PanelValues values;
      bias[p].add_to(values, hidden, p * kPanelChunks);
#pragma unroll
      for (float& value : values) value = gelu_tanh<T>(value);
      own_panel(p).write(values);
    }
    consumers_sync();  // Each needs the other's half of them.

#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      memory.ring.consume(position, kDownSteps, [&](auto& stage, int step) {
        multiply_step(sums[half], memory.hidden[step][0].tile.panels[0][0],
                      stage.panels[0][group_column], slice > 0 || step > 0);
      });
      pin_registers(sums[half]);
    }
  }

  consumers_sync();  // The activations' panels now carry the output.
#pragma unroll
  for (int half = 0; half < kHalves; ++half) {
    load_bias(b2, half * kSlice, kFeatures);
#pragma unroll
    for (int p = 0; p < kGroupPanels; ++p) {
      PanelValues values;
      bias[p].add_to(values, sums[half], p * kPanelChunks);
      own_panel(p).store(values, maps.out, blockIdx.x * kRows + warp % 4 * kWarpRows,
                         half * kSlice + group_column + p * kPanelColumns);
    }
    wait_for_panels<0>();
  }
  // END SOLUTION
}

template <typename T>
__global__ void __launch_bounds__(kConsumers + kWarpgroupSize, 1)
    mlp_wgmma_kernel(const __grid_constant__ MlpMaps maps, const T* b1, const T* b2, int H) {
  auto& memory = dynamic_shared<MlpMemory<T>>();
  const int warp = warp_index();
  if (warp == kConsumerWarps) {
    memory.ring.init(kConsumerWarps);
    if (elect_one()) memory.x_loaded.init(1);
  }
  publish_barriers<kCluster>();
  wait_for_previous_kernel();
  allow_next_kernel();

  if (warp >= kConsumerWarps) {
    shrink_registers<24>();
    if (warp == kConsumerWarps && elect_one()) load_operands(memory, maps, H);
  } else {
    grow_registers<240>();
    compute_rows(memory, maps, b1, b2, H, warp);
  }
}

// H is a multiple of kSlice.
template <typename T>
void mlp_wgmma(const T* x, const T* w1, const T* b1, const T* w2, const T* b2, T* out, int M, int H,
               cudaStream_t stream) {
  const MlpMaps maps{map_matrix(x, M, kFeatures, kRows), map_matrix(w1, H, kFeatures, kShare),
                     map_matrix(w2, kFeatures, H, kShare),
                     map_matrix(out, M, kFeatures, kWarpRows)};
  launch_in_clusters(mlp_wgmma_kernel<T>, ceil_div(M, kRows * kCluster) * kCluster, kCluster,
                     kConsumers + kWarpgroupSize, sizeof(MlpMemory<T>), stream, maps, b1, b2, H);
}

LADDER_BIND_HALVES(mlp_wgmma)
