// out = gelu(x w1^T + b1) w2^T + b2 in one tensor-core kernel, for 512 features. Runs on a T4.
//
// A block keeps 32 rows of x in shared memory and their 32 x 512 sums in registers, 64 columns in
// each of its 8 warps. It makes the hidden layer 128 units at a time, 16 in each warp, and folds
// them into the sums at once, so they never reach global memory. Each weight serves one warp only,
// which therefore loads its fragments straight from global memory.
//
// Every block reads all of the weights, for 32 FLOPs a byte: the price of the fusion.
#include <ladder/activations.cuh>

#include "../gemm/epilogue.cuh"
#include "../gemm/fragments.cuh"
#include "../gemm/tile_copy.cuh"

using namespace ladder;

constexpr int kFeatures = 512;

// BEGIN SOLUTION mlp_wmma: Write the kernel. For each slice of the hidden layer: multiply, add b1,
//   apply gelu_tanh, round into shared memory, and add that slice's share to the output's sums.
constexpr int kRows = 32, kWarps = 8, kThreads = kWarps * kWarpSize;
constexpr int kSlice = kWarps * kFragment;
constexpr int kDown = kRows / kFragment, kAcross = kFeatures / kWarps / kFragment;

template <typename T>
struct MlpMemory {
  PaddedTile<T, kRows, kFeatures> x;
  PaddedTile<T, kRows, kSlice> hidden;
  Unpacker unpackers[kWarps];
};

// sums += tile weights^T, over the tile's whole width. `weights` has kWide fragments of rows.
template <typename T, int kDepth, int kWide>
__device__ __forceinline__ void multiply(Accumulator (&sums)[kWide][kDown],
                                         const PaddedTile<T, kRows, kDepth>& tile, const T* weights,
                                         int stride) {
#pragma unroll 4
  for (int k = 0; k < kDepth; k += kFragment) {
    FragmentA<T> a[kDown];
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      wmma::load_matrix_sync(a[i], &tile.values[i * kFragment][k], tile.kStride);
    }
#pragma unroll
    for (int j = 0; j < kWide; ++j) {
      FragmentB<T, wmma::col_major> b;
      wmma::load_matrix_sync(b, weights + int64_t(j) * kFragment * stride + k, stride);
#pragma unroll
      for (int i = 0; i < kDown; ++i) wmma::mma_sync(sums[j][i], a[i], b, sums[j][i]);
    }
  }
}

template <int kWide>
__device__ __forceinline__ void clear(Accumulator (&sums)[kWide][kDown]) {
#pragma unroll
  for (int i = 0; i < kWide * kDown; ++i) wmma::fill_fragment(sums[i / kDown][i % kDown], 0.0f);
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    mlp_wmma_kernel(const T* x,                // [M, 512]
                    const T* w1, const T* b1,  // [H, 512]; [H] or null
                    const T* w2, const T* b2,  // [512, H]; [512] or null
                    T* out,                    // [M, 512]
                    int M, int H) {
  extern __shared__ __align__(32) unsigned char shared[];
  auto& memory = *reinterpret_cast<MlpMemory<T>*>(shared);
  const int warp = threadIdx.x / kWarpSize, tile_row = blockIdx.x * kRows;
  const int own_unit = warp * kFragment, own_column = warp * kAcross * kFragment;
  float values[Unpacker::kValues];

  TileCopy<T, kRows, kFeatures, kThreads> x_copy;
  x_copy.fetch(x, M, kFeatures, tile_row, 0);
  x_copy.put(memory.x);
  __syncthreads();  // Every warp reads all of x.

  Accumulator sums[kAcross][kDown];
  clear(sums);
  for (int slice = 0; slice < H; slice += kSlice) {
    Accumulator hidden[1][kDown];
    clear(hidden);
    multiply(hidden, memory.x, w1 + int64_t(slice + own_unit) * kFeatures, kFeatures);

    __syncthreads();  // Everybody has finished with the last slice's activations.
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      const int unit = own_unit + Unpacker::column();
      memory.unpackers[warp].unpack(values, hidden[0][i]);
      if (b1) add_from(values, b1 + slice + unit);
#pragma unroll
      for (float& value : values) value = gelu_tanh<T>(value);
      store_rounded(&memory.hidden.values[i * kFragment + Unpacker::row()][unit], values);
    }
    __syncthreads();  // Every warp reads all of them.
    multiply(sums, memory.hidden, w2 + int64_t(own_column) * H + slice, H);
  }

#pragma unroll
  for (int i = 0; i < kAcross * kDown; ++i) {
    memory.unpackers[warp].unpack(values, sums[i / kDown][i % kDown]);
    const int64_t row = tile_row + i % kDown * kFragment + Unpacker::row();
    const int column = own_column + i / kDown * kFragment + Unpacker::column();
    if (b2) add_from(values, b2 + column);
    if (row < M) store_rounded(out + row * kFeatures + column, values);
  }
}
// END SOLUTION

// H is a multiple of 256, and the weights start at multiples of 32 bytes, as WMMA's loads need.
template <typename T>
void mlp_wmma(const T* x, const T* w1, const T* b1, const T* w2, const T* b2, T* out, int M, int H,
              cudaStream_t stream) {
  // BEGIN SOLUTION mlp_wmma: Launch one block for each group of rows, on `stream`. More than 48 KiB
  //   of shared memory must be dynamic, after allow_shared_memory(). Serve M up to 2^25, where x
  //   has over 2^32 elements, and H up to 2^20.
  const size_t bytes = sizeof(MlpMemory<T>);
  allow_shared_memory(mlp_wmma_kernel<T>, bytes);
  mlp_wmma_kernel<T><<<ceil_div(M, kRows), kThreads, bytes, stream>>>(x, w1, b1, w2, b2, out, M, H);
  // END SOLUTION
}

LADDER_BIND_HALVES(mlp_wmma)
