// out = epilogue(x weight^T) on Hopper, for an output too small to give each multiprocessor a tile.
//
// Such a kernel lasts as long as one multiprocessor needs to pull its operands from L2, so the aim
// is to spread the bytes: the kSplits blocks of a cluster share one tile, and each takes a part of
// K. A warp then sends its partial sums straight into the shared memory of the block that owns
// those rows, which adds them in a fixed order. No atomics, no workspace, no second kernel.
//
// A block reads 2 (64 + kColumns) K / kSplits bytes, for 128 kColumns K / kSplits FLOPs.
#include "epilogue.cuh"
#include "hopper/ring.cuh"

using namespace ladder;

constexpr int kRows = kWgmmaRows;
constexpr int kConsumerWarps = 4, kConsumers = kWarpgroupSize;

template <int kTileColumns, int kSplitCount, int kStageCount>
struct SplitShape {
  static constexpr int kColumns = kTileColumns, kSplits = kSplitCount, kStages = kStageCount;
  static constexpr int kKey[] = {kColumns, kSplits, kStages};
  static constexpr int kOwnRows = kRows / kSplits;  // whole warps' rows
  static_assert(kOwnRows % kWarpRows == 0);
};

template <typename T, typename Shape>
struct SplitMemory {
  struct Stage {
    SwizzledTile<T, kRows, kStepK> x;
    SwizzledTile<T, Shape::kColumns, kStepK> weight;
  };
  Ring<Stage, Shape::kStages> ring;
  // [sender][pair of rows][pair of columns]. An entry is one accumulator chunk's four values in one
  // lane, so its two rows are 8 apart.
  float4 inbox[Shape::kSplits][Shape::kOwnRows / 2][Shape::kColumns / 2];
  MBarrier delivered;  // counts the inbox's bytes
};

// Each block takes `steps` steps of K. Those beyond K's end read zeros.
template <typename T, typename Shape>
__global__ void __launch_bounds__(kConsumers + kWarpSize)
    split_k_kernel(const __grid_constant__ CUtensorMap x,       // [M, K]
                   const __grid_constant__ CUtensorMap weight,  // [N, K]
                   T* out,                                      // [M, N]
                   Epilogue<T> epilogue, int M, int N, int steps, WarmUp weights) {
  auto& memory = dynamic_shared<SplitMemory<T, Shape>>();
  const int warp = warp_index(), lane = threadIdx.x % kWarpSize;
  const int rank = blockIdx.x % Shape::kSplits;
  const int tile_row = blockIdx.x / Shape::kSplits * kRows;
  const int tile_column = blockIdx.y * Shape::kColumns;
  RingPosition<Shape::kStages> position;

  if (warp == kConsumerWarps) {
    memory.ring.init(kConsumerWarps);
    if (elect_one()) {
      prefetch_tensor_map(x), prefetch_tensor_map(weight);
      memory.delivered.init(1);
    }
  } else {
    weights.run(kConsumers);
  }
  publish_barriers<Shape::kSplits>();
  if (threadIdx.x == 0) memory.delivered.arrive_expecting(sizeof(memory.inbox));
  wait_for_previous_kernel();
  allow_next_kernel();

  // BEGIN SOLUTION gemm_split_k: One lane of the last warp produces this block's steps, and the
  //   other warps consume them. Send each chunk of sums to its owner's inbox (send_to_block), wait
  //   for `delivered`, add up this block's entries, and pass them to epilogue.store().
  if (warp == kConsumerWarps) {
    if (elect_one()) {
      memory.ring.produce(position, steps, [&](auto& stage, MBarrier& full, int step) {
        const int k = (rank * steps + step) * kStepK;
        tma_load(&stage.x, x, full, k, tile_row);
        tma_load(&stage.weight, weight, full, k, tile_column);
      });
    }
    return;
  }

  // A thread finishes one pair of columns. Its bias arrives while the operands do.
  constexpr int kPairsAcross = Shape::kColumns / 2, kPairsDown = kConsumers / kPairsAcross;
  const int own_pair = threadIdx.x % kPairsAcross, column = tile_column + 2 * own_pair;
  float bias[2] = {};
  if (epilogue.bias && column < N) add_from(bias, epilogue.bias + column);
  epilogue.bias = nullptr;

  float sums[Shape::kColumns / 8][4];
  memory.ring.consume(position, steps, [&](auto& stage, int step) {
    multiply_step(sums, stage.x.panels[0][0], stage.weight.panels[0][0], step > 0);
  });
  pin_registers(sums);

  const int owner = warp * kWarpRows / Shape::kOwnRows;
  float4* entries = memory.inbox[rank][warp * kWarpRows % Shape::kOwnRows / 2 + lane / 4];
#pragma unroll
  for (int j = 0; j < Shape::kColumns / 8; ++j) {
    send_to_block(owner, entries + 4 * j + lane % 4, memory.delivered, sums[j]);
  }
  memory.delivered.wait(0);
  if (column >= N) return;

#pragma unroll
  for (int i = 0; i < Shape::kOwnRows / 2 / kPairsDown; ++i) {
    const int rows = i * kPairsDown + threadIdx.x / kPairsAcross;
    float upper[2] = {bias[0], bias[1]}, lower[2] = {bias[0], bias[1]};
#pragma unroll
    for (int sender = 0; sender < Shape::kSplits; ++sender) {
      const float4 part = memory.inbox[sender][rows][own_pair];
      upper[0] += part.x, upper[1] += part.y, lower[0] += part.z, lower[1] += part.w;
    }
    const int row = tile_row + rank * Shape::kOwnRows + rows / 8 * kWarpRows + rows % 8;
    if (row < M) epilogue.store(out, upper, row, column, N);
    if (row + 8 < M) epilogue.store(out, lower, row + 8, column, N);
  }
  // END SOLUTION
}

// Columns, splits, stages. tiles.py lists the same, and chooses.
using Shapes = Types<SplitShape<64, 2, 8>, SplitShape<64, 4, 8>>;

// N and K are multiples of 8.
template <typename T>
void gemm_split_k(const T* x, const T* weight, T* out, Epilogue<T> epilogue, int M, int N, int K,
                  int columns, int splits, int stages, cudaStream_t stream) {
  with_shape(Shapes{}, {columns, splits, stages}, [&](auto shape) {
    using Shape = decltype(shape);
    const dim3 grid(ceil_div(M, kRows) * Shape::kSplits, ceil_div(N, Shape::kColumns));
    launch_in_clusters(split_k_kernel<T, Shape>, grid, Shape::kSplits, kConsumers + kWarpSize,
                       sizeof(SplitMemory<T, Shape>), stream, map_matrix(x, M, K, kRows),
                       map_matrix(weight, N, K, Shape::kColumns), out, epilogue, M, N,
                       ceil_div(K, kStepK * Shape::kSplits), WarmUp::of(weight, sizeof(T) * N * K));
  });
}

LADDER_BIND_HALVES(gemm_split_k)
