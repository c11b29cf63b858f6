// out = epilogue(x weight^T) on Hopper, for products too small to fill the card with large tiles.
//
// Such a kernel lasts as long as one multiprocessor needs to pull its operands from L2, so the aim
// is to spread the bytes: narrow tiles, one to a block, and K split over the kSplits blocks of a
// cluster. Each block then sends its partial sums straight into the shared memory of the block that
// owns their columns, which adds them in a fixed order. No atomics, no workspace, no second kernel.
//
// A block reads 2 (kRows + kColumns) K / kSplits bytes, for 2 kRows kColumns K / kSplits FLOPs.
#include <algorithm>

#include "epilogue.cuh"
#include "hopper/ring.cuh"

using namespace ladder;

template <int kTileRows, int kTileColumns, int kSplitCount, int kStageCount>
struct SplitShape {
  static constexpr int kRows = kTileRows, kColumns = kTileColumns;
  static constexpr int kSplits = kSplitCount, kStages = kStageCount;
  static constexpr int kConsumerWarps = kRows / kWarpRows, kConsumers = kConsumerWarps * kWarpSize;
  static constexpr int kChunks = kColumns / 8, kOwnChunks = kChunks / kSplits;
  static_assert(kChunks % kSplits == 0);
};

template <typename T, typename Shape>
struct SplitMemory {
  struct Stage {
    SwizzledTile<T, Shape::kRows, kStepK> x;
    SwizzledTile<T, Shape::kColumns, kStepK> weight;
  };
  Ring<Stage, Shape::kStages> ring;
  MBarrier delivered;
  float4 inbox[Shape::kSplits][Shape::kSplits > 1 ? Shape::kOwnChunks : 1][Shape::kConsumers];
};

// BEGIN SOLUTION gemm_split_k: Write a device function that turns each block's partial sums into
//   the totals of the chunks that it owns, through send_to_block, `inbox` and `delivered`.
// totals = the cluster's sum of the chunks that this block owns. Thread t talks to the others' t.
template <typename T, typename Shape>
__device__ __forceinline__ void exchange(SplitMemory<T, Shape>& memory, int rank,
                                         const float (&sums)[Shape::kChunks][4],
                                         float (&totals)[4 * Shape::kOwnChunks]) {
  if constexpr (Shape::kSplits == 1) {
#pragma unroll
    for (int i = 0; i < 4 * Shape::kChunks; ++i) totals[i] = sums[i / 4][i % 4];
  } else {
#pragma unroll
    for (int j = 0; j < Shape::kChunks; ++j) {
      send_to_block(j / Shape::kOwnChunks, &memory.inbox[rank][j % Shape::kOwnChunks][threadIdx.x],
                    memory.delivered, sums[j]);
    }
    memory.delivered.wait(0);
#pragma unroll
    for (int j = 0; j < Shape::kOwnChunks; ++j) {
      float4 total = memory.inbox[0][j][threadIdx.x];
#pragma unroll
      for (int from = 1; from < Shape::kSplits; ++from) {
        const float4 part = memory.inbox[from][j][threadIdx.x];
        total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
      }
      totals[4 * j] = total.x, totals[4 * j + 1] = total.y;
      totals[4 * j + 2] = total.z, totals[4 * j + 3] = total.w;
    }
  }
}
// END SOLUTION

// Each block takes `steps` steps of K. Those beyond K's end read zeros.
template <typename T, typename Shape>
__global__ void __launch_bounds__(Shape::kConsumers + kWarpSize)
    split_k_kernel(const __grid_constant__ CUtensorMap x,       // [M, K]
                   const __grid_constant__ CUtensorMap weight,  // [N, K]
                   T* out,                                      // [M, N]
                   Epilogue<T> epilogue, int M, int N, int steps, WarmUp weights) {
  extern __shared__ __align__(1024) unsigned char shared[];
  auto& memory = *reinterpret_cast<SplitMemory<T, Shape>*>(shared);
  const int warp = warp_index(), lane = threadIdx.x % kWarpSize;
  const int rank = blockIdx.x % Shape::kSplits, tile = blockIdx.x / Shape::kSplits;
  const int tiles_down = ceil_div(M, Shape::kRows);
  const int tile_row = tile % tiles_down * Shape::kRows;
  const int tile_column = tile / tiles_down * Shape::kColumns;
  RingPosition<Shape::kStages> position;

  if (warp == Shape::kConsumerWarps) {
    memory.ring.init(Shape::kConsumerWarps);
    if (elect_one()) {
      prefetch_tensor_map(x), prefetch_tensor_map(weight);
      memory.delivered.init(1);
      if (Shape::kSplits > 1) memory.delivered.arrive_expecting(sizeof(memory.inbox));
    }
  } else {
    weights.run(Shape::kConsumers);
  }
  publish_barriers<Shape::kSplits>();
  wait_for_previous_kernel();
  allow_next_kernel();

  // BEGIN SOLUTION gemm_split_k: One lane of the last warp produces this block's steps, and the
  //   other warps consume them. Exchange the sums, apply the epilogue to the chunks that this block
  //   owns, and store them in pairs straight from the registers.
  if (warp == Shape::kConsumerWarps) {
    if (elect_one()) {
      memory.ring.produce(position, steps, [&](auto& stage, MBarrier& full, int step) {
        const int k = (rank * steps + step) * kStepK;
        tma_load(&stage.x, x, full, k, tile_row);
        tma_load(&stage.weight, weight, full, k, tile_column);
      });
    }
    return;
  }

  // This thread stores pairs: pair p lies 8 (p % 2) rows and 8 (p / 2) columns from its first.
  constexpr int kPairs = 2 * Shape::kOwnChunks;
  const int row = tile_row + warp * kWarpRows + lane / 4;
  const int column = tile_column + rank * Shape::kOwnChunks * 8 + lane % 4 * 2;
  const auto inside = [&](int p) { return row + p % 2 * 8 < M && column + p / 2 * 8 < N; };
  const auto offset = [&](int p) { return int64_t(row + p % 2 * 8) * N + column + p / 2 * 8; };
  const auto pair_at = [](const T* from) { return *reinterpret_cast<const uint32_t*>(from); };

  uint32_t bias[kPairs / 2] = {}, residual[kPairs] = {};  // asked for now, needed at the end
#pragma unroll
  for (int p = 0; p < kPairs; ++p) {
    if (epilogue.bias && p % 2 == 0 && inside(p))
      bias[p / 2] = pair_at(epilogue.bias + column + 4 * p);
    if (epilogue.residual && inside(p)) residual[p] = pair_at(epilogue.residual + offset(p));
  }

  float sums[Shape::kChunks][4];
  memory.ring.consume(position, steps, [&](auto& stage, int step) {
    multiply_step(sums, stage.x.panels[0][warp / 4 * kWgmmaRows], stage.weight.panels[0][0],
                  step > 0);
  });
  pin_registers(sums);

  float totals[2 * kPairs];
  exchange(memory, rank, sums, totals);
#pragma unroll
  for (int p = 0; p < kPairs; ++p) {
    const float2 terms = unpack_pair<T>(bias[p / 2]);
    totals[2 * p] += terms.x, totals[2 * p + 1] += terms.y;
  }
  epilogue.activate(totals);
#pragma unroll
  for (int p = 0; p < kPairs; ++p) {
    const float2 terms = unpack_pair<T>(residual[p]);
    const uint32_t pair = pack_pair<T>(totals[2 * p] + terms.x, totals[2 * p + 1] + terms.y);
    if (inside(p)) *reinterpret_cast<uint32_t*>(out + offset(p)) = pair;
  }
  // END SOLUTION
}

// Rows, columns, splits, stages. tiles.py lists the same, and chooses.
using Shapes = Types<SplitShape<64, 32, 1, 8>, SplitShape<64, 32, 4, 8>>;

template <typename... Shape, typename Launch>
bool launch_matching(Types<Shape...>, const int (&wanted)[4], Launch launch) {
  const auto matches = [&](auto shape) {
    const int have[] = {shape.kRows, shape.kColumns, shape.kSplits, shape.kStages};
    return std::equal(have, have + 4, wanted);
  };
  return ((matches(Shape{}) && (launch(Shape{}), true)) || ...);
}

// N and K are multiples of 8.
template <typename T>
void gemm_split_k(const T* x, const T* weight, T* out, Epilogue<T> epilogue, int M, int N, int K,
                  int rows, int columns, int splits, int stages, cudaStream_t stream) {
  const auto launch = [&](auto shape) {
    using Shape = decltype(shape);
    const int tiles = ceil_div(M, Shape::kRows) * ceil_div(N, Shape::kColumns);
    launch_in_clusters(split_k_kernel<T, Shape>, tiles * Shape::kSplits, Shape::kSplits,
                       Shape::kConsumers + kWarpSize, sizeof(SplitMemory<T, Shape>), stream,
                       map_matrix(x, M, K, Shape::kRows), map_matrix(weight, N, K, Shape::kColumns),
                       out, epilogue, M, N, ceil_div(K, kStepK * Shape::kSplits),
                       WarmUp::of(weight, sizeof(T) * N * K));
  };
  require(launch_matching(Shapes{}, {rows, columns, splits, stages}, launch),
          "no kernel was built for this tile");
}

LADDER_BIND_HALVES(gemm_split_k)
