// out = epilogue(x weight^T) on tensor cores, through WMMA. Runs on a T4.
//
// The tiling is that of gemm_cuda_cores.cu, one level up: where a thread kept a square of sums, a
// warp keeps a square of 16 x 16 fragments. A block is 2 x 2 warps. Two shared-memory stages let
// the next step's loads fly during this step's products, with one barrier a step.
//
// A step of a 128 x 128 tile does 1 MFLOP on 16 KiB from global memory.
#include "epilogue.cuh"
#include "fragments.cuh"
#include "tile_copy.cuh"

using namespace ladder;

// BEGIN SOLUTION gemm_wmma: Write the kernel. Stage tiles of x and weight in shared memory
//   (TileCopy), multiply them as fragments into FP32 accumulators, and hand each lane's eight
//   values (Unpacker) to epilogue.store().
constexpr int kStepK = 32;
constexpr int kThreads = 4 * kWarpSize;

template <typename T, int kTile>
__global__ void __launch_bounds__(kThreads) wmma_kernel(const T* x,       // [M, K]
                                                        const T* weight,  // [N, K]
                                                        T* out,           // [M, N]
                                                        Epilogue<T> epilogue, int M, int N, int K) {
  constexpr int kWarpTile = kTile / 2, kSide = kWarpTile / kFragment;
  using Tile = PaddedTile<T, kTile, kStepK>;
  __shared__ Tile x_tiles[2];
  __shared__ Tile weight_tiles[2];
  __shared__ Unpacker unpackers[kThreads / kWarpSize];

  const int tiles_across = ceil_div(N, kTile), warp = threadIdx.x / kWarpSize;
  const int tile_row = blockIdx.x / tiles_across * kTile;
  const int tile_column = blockIdx.x % tiles_across * kTile;
  const int warp_row = warp / 2 * kWarpTile, warp_column = warp % 2 * kWarpTile;

  Accumulator sums[kSide][kSide];
#pragma unroll
  for (int i = 0; i < kSide * kSide; ++i) wmma::fill_fragment(sums[i / kSide][i % kSide], 0.0f);

  TileCopy<T, kTile, kStepK, kThreads> x_copy, weight_copy;
  x_copy.fetch(x, M, K, tile_row, 0);
  weight_copy.fetch(weight, N, K, tile_column, 0);

  for (int k = 0, stage = 0; k < K; k += kStepK, stage ^= 1) {
    x_copy.put(x_tiles[stage]);
    weight_copy.put(weight_tiles[stage]);
    __syncthreads();  // This stage is whole, and everybody has left the other one.
    x_copy.fetch(x, M, K, tile_row, k + kStepK);
    weight_copy.fetch(weight, N, K, tile_column, k + kStepK);

#pragma unroll
    for (int slice = 0; slice < kStepK; slice += kFragment) {
      FragmentA<T> a[kSide];
      FragmentB<T, wmma::col_major> b[kSide];
#pragma unroll
      for (int i = 0; i < kSide; ++i) {
        const int row = warp_row + i * kFragment, column = warp_column + i * kFragment;
        wmma::load_matrix_sync(a[i], &x_tiles[stage].values[row][slice], Tile::kStride);
        wmma::load_matrix_sync(b[i], &weight_tiles[stage].values[column][slice], Tile::kStride);
      }
#pragma unroll
      for (int i = 0; i < kSide; ++i) {
#pragma unroll
        for (int j = 0; j < kSide; ++j) wmma::mma_sync(sums[i][j], a[i], b[j], sums[i][j]);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kSide * kSide; ++i) {
    float values[Unpacker::kValues];
    unpackers[warp].unpack(values, sums[i / kSide][i % kSide]);
    const int row = tile_row + warp_row + i / kSide * kFragment + Unpacker::row();
    const int column = tile_column + warp_column + i % kSide * kFragment + Unpacker::column();
    if (row < M && column < N) epilogue.store(out, values, row, column, N);
  }
}
// END SOLUTION

// N and K are multiples of 8, so a row is whole 16-byte vectors.
template <typename T>
void gemm_wmma(const T* x, const T* weight, T* out, Epilogue<T> epilogue, int M, int N, int K,
               cudaStream_t stream) {
  // BEGIN SOLUTION gemm_wmma: Launch one block for each tile of the output, on `stream`.
  //   Serve M to 131,000, N to 500,000 and K to 20,000; each matrix may pass 2^32 elements.
  constexpr int kLarge = 128, kSmall = 64;
  const auto tiles = [&](int side) { return ceil_div(M, side) * ceil_div(N, side); };
  if (tiles(kLarge) >= multiprocessor_count()) {
    wmma_kernel<T, kLarge>
        <<<tiles(kLarge), kThreads, 0, stream>>>(x, weight, out, epilogue, M, N, K);
  } else {
    wmma_kernel<T, kSmall>
        <<<tiles(kSmall), kThreads, 0, stream>>>(x, weight, out, epilogue, M, N, K);
  }
  // END SOLUTION
}

LADDER_BIND_HALVES(gemm_wmma)
