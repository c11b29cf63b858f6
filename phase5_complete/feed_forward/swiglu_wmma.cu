// out = swish(x w + b) * (x v + c) in one tensor-core kernel. Runs on a T4.
//
// A block of 2 x 2 warps owns 128 rows and 64 hidden units. A warp keeps two sets of accumulators
// for the same 64 x 32 outputs, so each fragment of x serves both products, and neither product
// reaches global memory.
//
// 4 M K H FLOPs; M H values written, where cuBLAS and a gate kernel write 3 M H and read 2 M H
// back.
#include <ladder/activations.cuh>

#include "../gemm/epilogue.cuh"
#include "../gemm/fragments.cuh"
#include "../gemm/tile_copy.cuh"

using namespace ladder;

// BEGIN SOLUTION swiglu_wmma: Start from your WMMA GEMM. Stage tiles of w and of v, which are
//   [K, H] and so row_major; keep an accumulator for each; gate one by the other in the epilogue.
constexpr int kRows = 128, kColumns = 64, kStepK = 32;
constexpr int kThreads = 4 * kWarpSize;
constexpr int kDown = kRows / 2 / kFragment, kAcross = kColumns / 2 / kFragment;  // in one warp
enum Product { kGate, kUp };

template <typename T>
__global__ void __launch_bounds__(kThreads)
    swiglu_wmma_kernel(const T* x,              // [M, K]
                       const T* w, const T* v,  // [K, H]
                       const T* b, const T* c,  // [H], or null
                       T* out,                  // [M, H]
                       float beta, int M, int H, int K) {
  using InputTile = PaddedTile<T, kRows, kStepK>;
  using WeightTile = PaddedTile<T, kStepK, kColumns>;
  __shared__ InputTile x_tiles[2];
  __shared__ WeightTile weight_tiles[2][2];  // [stage][product]
  __shared__ Unpacker unpackers[kThreads / kWarpSize];

  const int tiles_across = ceil_div(H, kColumns), warp = threadIdx.x / kWarpSize;
  const int tile_row = blockIdx.x / tiles_across * kRows;
  const int tile_column = blockIdx.x % tiles_across * kColumns;
  const int warp_row = warp / 2 * (kRows / 2), warp_column = warp % 2 * (kColumns / 2);

  Accumulator sums[2][kDown * kAcross];
#pragma unroll
  for (int i = 0; i < kDown * kAcross; ++i) {
    wmma::fill_fragment(sums[kGate][i], 0.0f);
    wmma::fill_fragment(sums[kUp][i], 0.0f);
  }

  TileCopy<T, kRows, kStepK, kThreads> x_copy;
  TileCopy<T, kStepK, kColumns, kThreads> w_copy, v_copy;
  const auto fetch = [&](int k) {
    x_copy.fetch(x, M, K, tile_row, k);
    w_copy.fetch(w, K, H, k, tile_column);
    v_copy.fetch(v, K, H, k, tile_column);
  };
  fetch(0);

  for (int k = 0, stage = 0; k < K; k += kStepK, stage ^= 1) {
    x_copy.put(x_tiles[stage]);
    w_copy.put(weight_tiles[stage][kGate]);
    v_copy.put(weight_tiles[stage][kUp]);
    __syncthreads();  // This stage is whole, and everybody has left the other one.
    fetch(k + kStepK);

#pragma unroll
    for (int slice = 0; slice < kStepK; slice += kFragment) {
      FragmentA<T> inputs[kDown];
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        const T* first = &x_tiles[stage].values[warp_row + i * kFragment][slice];
        wmma::load_matrix_sync(inputs[i], first, InputTile::kStride);
      }
#pragma unroll
      for (int product = kGate; product <= kUp; ++product) {
#pragma unroll
        for (int j = 0; j < kAcross; ++j) {
          FragmentB<T, wmma::row_major> weights;
          const T* first = &weight_tiles[stage][product].values[slice][warp_column + j * kFragment];
          wmma::load_matrix_sync(weights, first, WeightTile::kStride);
#pragma unroll
          for (int i = 0; i < kDown; ++i) {
            Accumulator& sum = sums[product][i * kAcross + j];
            wmma::mma_sync(sum, inputs[i], weights, sum);
          }
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kDown * kAcross; ++i) {
    float gate[Unpacker::kValues], up[Unpacker::kValues];
    unpackers[warp].unpack(gate, sums[kGate][i]);
    unpackers[warp].unpack(up, sums[kUp][i]);
    const int row = tile_row + warp_row + i / kAcross * kFragment + Unpacker::row();
    const int column = tile_column + warp_column + i % kAcross * kFragment + Unpacker::column();
    if (row >= M || column >= H) continue;
    if (b) add_from(gate, b + column);
    if (c) add_from(up, c + column);
#pragma unroll
    for (int j = 0; j < Unpacker::kValues; ++j) up[j] *= swish(gate[j], beta);
    store_rounded(out + int64_t(row) * H + column, up);
  }
}
// END SOLUTION

// K and H are multiples of 8.
template <typename T>
void swiglu_wmma(const T* x, const T* w, const T* v, const T* b, const T* c, T* out, float beta,
                 int M, int H, int K, cudaStream_t stream) {
  // BEGIN SOLUTION swiglu_wmma: Launch one block for each tile of the output, on `stream`.
  //   Serve M to 131,000, H to 500,000 and K to 20,000; each matrix may pass 2^32 elements.
  const int tiles = ceil_div(M, kRows) * ceil_div(H, kColumns);
  swiglu_wmma_kernel<T><<<tiles, kThreads, 0, stream>>>(x, w, v, b, c, out, beta, M, H, K);
  // END SOLUTION
}

LADDER_BIND_HALVES(swiglu_wmma)
