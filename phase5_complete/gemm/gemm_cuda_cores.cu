// out = epilogue(x weight^T) on CUDA cores: for FP32, and for BF16 on a T4.
//
// A block of 16 x 16 threads owns a square tile of the output, and walks along K with a slice of x
// and of weight in shared memory. A thread owns squares of 4 x 4 sums, 64 rows and columns apart,
// so that a warp's 16-byte reads of shared memory lie side by side.
//
// A step of a 128 x 128 tile does 0.5 MFLOP on 16 KiB of FP32 from global memory.
#include "epilogue.cuh"

using namespace ladder;

// BEGIN SOLUTION gemm_cuda_cores: Write the kernel: phase 3's register-blocked product, for any T
//   (to_float), with the sums handed to epilogue.store() while they are still in registers.
constexpr int kStepK = 16;
constexpr int kSide = 16, kThreads = kSide * kSide;
constexpr int kRun = 4;              // neighbouring values that one instruction moves
constexpr int kSpan = kSide * kRun;  // the rows or columns that one run of every thread covers

// A thread's part of one operand's slice, on its way from global to shared memory.
template <typename T, int kRuns>
struct SliceCopy {
  using Slice = float[kStepK][kRuns * kSpan + kRun];  // K first: a thread reads along the rows
  Pack<T, kRun> packs[kRuns];

  static __device__ int row(int i) { return i * kSpan + threadIdx.x / (kStepK / kRun); }
  static __device__ int depth() { return threadIdx.x % (kStepK / kRun) * kRun; }

  __device__ __forceinline__ void fetch(const T* matrix, int rows, int K, int first_row, int k) {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      const int64_t r = first_row + row(i);
      const bool inside = r < rows && k + depth() < K;
      packs[i] = inside ? load_pack<T, kRun>(matrix + r * K + k + depth()) : Pack<T, kRun>{};
    }
  }

  __device__ __forceinline__ void put(Slice& slice) const {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
#pragma unroll
      for (int j = 0; j < kRun; ++j) slice[depth() + j][row(i)] = to_float(packs[i][j]);
    }
  }
};

template <typename T, int kRuns>
__global__ void __launch_bounds__(kThreads, kRuns == 1 ? 2 : 1)
    cuda_cores_kernel(const T* x,       // [M, K]
                      const T* weight,  // [N, K]
                      T* out,           // [M, N]
                      Epilogue<T> epilogue, int M, int N, int K) {
  constexpr int kTile = kRuns * kSpan;
  using Copy = SliceCopy<T, kRuns>;
  using Slice = typename Copy::Slice;
  __shared__ __align__(16) Slice x_slices[2];
  __shared__ __align__(16) Slice weight_slices[2];

  const int tiles_across = ceil_div(N, kTile);
  const int tile_row = blockIdx.x / tiles_across * kTile;
  const int tile_column = blockIdx.x % tiles_across * kTile;
  const int own_row = threadIdx.x / kSide * kRun, own_column = threadIdx.x % kSide * kRun;

  float sums[kRuns * kRun][kRuns][kRun] = {};
  Copy x_copy, weight_copy;
  x_copy.fetch(x, M, K, tile_row, 0);
  weight_copy.fetch(weight, N, K, tile_column, 0);

  for (int k = 0, stage = 0; k < K; k += kStepK, stage ^= 1) {
    x_copy.put(x_slices[stage]);
    weight_copy.put(weight_slices[stage]);
    __syncthreads();  // This stage is whole, and everybody has left the other one.
    x_copy.fetch(x, M, K, tile_row, k + kStepK);
    weight_copy.fetch(weight, N, K, tile_column, k + kStepK);

#pragma unroll
    for (int depth = 0; depth < kStepK; ++depth) {
      Pack<float, kRun> a[kRuns], b[kRuns];
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
        a[i] = load_pack(&x_slices[stage][depth][i * kSpan + own_row]);
        b[i] = load_pack(&weight_slices[stage][depth][i * kSpan + own_column]);
      }
#pragma unroll
      for (int i = 0; i < kRuns * kRun; ++i) {
#pragma unroll
        for (int j = 0; j < kRuns * kRun; ++j) {
          sums[i][j / kRun][j % kRun] += a[i / kRun][i % kRun] * b[j / kRun][j % kRun];
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kRuns * kRun; ++i) {
#pragma unroll
    for (int j = 0; j < kRuns; ++j) {
      const int row = tile_row + i / kRun * kSpan + own_row + i % kRun;
      const int column = tile_column + j * kSpan + own_column;
      if (row < M && column < N) epilogue.store(out, sums[i][j], row, column, N);
    }
  }
}
// END SOLUTION

// N and K are multiples of 8.
template <typename T>
void gemm_cuda_cores(const T* x, const T* weight, T* out, Epilogue<T> epilogue, int M, int N, int K,
                     cudaStream_t stream) {
  // BEGIN SOLUTION gemm_cuda_cores: Launch one block for each tile of the output, on `stream`.
  //   Serve M to 131,000, N to 500,000 and K to 20,000; each matrix may pass 2^32 elements.
  const auto tiles = [&](int runs) {
    return ceil_div(M, runs * kSpan) * ceil_div(N, runs * kSpan);
  };
  constexpr int kMostRuns = sizeof(T) == 4 ? 2 : 1;  // 16-bit types seldom come here
  if (tiles(kMostRuns) >= multiprocessor_count()) {
    cuda_cores_kernel<T, kMostRuns>
        <<<tiles(kMostRuns), kThreads, 0, stream>>>(x, weight, out, epilogue, M, N, K);
  } else {
    cuda_cores_kernel<T, 1><<<tiles(1), kThreads, 0, stream>>>(x, weight, out, epilogue, M, N, K);
  }
  // END SOLUTION
}

LADDER_BIND_FLOATS(gemm_cuda_cores)
