// out = epilogue(x weight^T) for up to 16 rows of x, where all that counts is reading the weights.
//
// Each weight is used once, so it goes from global memory straight into the tensor cores' operand
// registers, with no tile in shared memory and no barrier on the way. A sum's terms may come in any
// order: a lane loads eight neighbouring values, and the instruction takes them for the places that
// it expects, in x and in the weights alike. A block owns 8 kGroups columns of the output. Its
// warps take turns along K, and add up at the end.
//
// 2 N K bytes of weights, for 2 M N K FLOPs.
#include <ladder/ptx.cuh>

#include "../epilogue.cuh"

using namespace ladder;

constexpr int kMostRows = 16, kMostWarps = 16;
constexpr int kSlice = 32;  // the values of K that a warp loads with one instruction

// sums += x weights over a slice. `upper` is from row lane / 4 of x, and `lower` from 8 rows down.
template <typename T>
__device__ __forceinline__ void multiply_slice(float (&sums)[4], uint4 upper, uint4 lower,
                                               uint4 weights) {
#if LADDER_ARCH >= 80
  mma_16x8x16<T>(sums, {upper.x, lower.x, upper.y, lower.y}, weights.x, weights.y);
  mma_16x8x16<T>(sums, {upper.z, lower.z, upper.w, lower.w}, weights.z, weights.w);
#else
  mma_16x8x8(sums, upper.x, lower.x, weights.x), mma_16x8x8(sums, upper.y, lower.y, weights.y);
  mma_16x8x8(sums, upper.z, lower.z, weights.z), mma_16x8x8(sums, upper.w, lower.w, weights.w);
#endif
}

// Reads what is not needed again, without pushing x out of L1.
__device__ __forceinline__ uint4 load_once(const void* from) {
  uint4 x;
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
               : "l"(from)
               : "memory");
  return x;
}

template <typename T, int kGroups>
__global__ void __launch_bounds__(kMostWarps* kWarpSize, 1)
    few_rows_kernel(const T* x,       // [M, K]
                    const T* weight,  // [N, K]
                    T* out,           // [M, N]
                    Epilogue<T> epilogue, int M, int N, int K) {
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION gemm_few_rows: Lane l loads 16 bytes at 8 (l % 4) into the slice, from row l / 4
  //   of each group of weights and of x. Start several slices' loads before you use the first. Add
  //   the warps' sums through shared memory, in a fixed order. The weights may pass 2^32 elements.
  constexpr int kSlices = kGroups < 4 ? 4 : 2;  // in flight
  __shared__ float2 partial[kMostWarps][kGroups][kMostRows][4];
  const int warp = threadIdx.x / kWarpSize, warps = blockDim.x / kWarpSize;
  const int lane = threadIdx.x % kWarpSize, row = lane / 4, first_column = blockIdx.x * 8 * kGroups;
  if (epilogue.bias && threadIdx.x == 0) prefetch_to_l2(epilogue.bias + first_column);

  float sums[kGroups][4] = {};
  for (int first = warp * kSlices * kSlice; first < K; first += warps * kSlices * kSlice) {
    uint4 weights[kSlices][kGroups] = {}, rows[kSlices][2] = {};
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      const int k = first + s * kSlice + lane % 4 * 8;
#pragma unroll
      for (int g = 0; g < kGroups; ++g) {
        const int64_t n = first_column + 8 * g + row;
        if (k < K && n < N) weights[s][g] = load_once(weight + n * K + k);
      }
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const int64_t m = row + 8 * lower;
        if (k < K && m < M) rows[s][lower] = *reinterpret_cast<const uint4*>(x + m * K + k);
      }
    }
#pragma unroll
    for (int i = 0; i < kSlices * kGroups; ++i) {
      const int s = i / kGroups, g = i % kGroups;
      multiply_slice<T>(sums[g], rows[s][0], rows[s][1], weights[s][g]);
    }
  }

#pragma unroll
  for (int g = 0; g < kGroups; ++g) {
    partial[warp][g][row][lane % 4] = {sums[g][0], sums[g][1]};
    partial[warp][g][row + 8][lane % 4] = {sums[g][2], sums[g][3]};
  }
  __syncthreads();  // a thread now adds one pair of columns over all the warps
  for (int i = threadIdx.x; i < M * kGroups * 4; i += blockDim.x) {
    const int m = i / (kGroups * 4), pair = i % (kGroups * 4);
    float total[2] = {};
#pragma unroll 4
    for (int w = 0; w < warps; ++w) {
      const float2 part = partial[w][pair / 4][m][pair % 4];
      total[0] += part.x, total[1] += part.y;
    }
    if (first_column + 2 * pair < N) epilogue.store(out, total, m, first_column + 2 * pair, N);
  }
  // END SOLUTION
}

// N and K are multiples of 8. schedule.py chooses a block's groups of columns, 1 or 4, and its
// warps.
template <typename T>
void gemm_few_rows(const T* x, const T* weight, T* out, Epilogue<T> epilogue, int M, int N, int K,
                   int groups, int warps, cudaStream_t stream) {
  require(M <= kMostRows && warps <= kMostWarps, "too many rows or warps");
  const auto kernel = groups == 1 ? few_rows_kernel<T, 1> : few_rows_kernel<T, 4>;
  launch_overlapped(kernel, ceil_div(N, 8 * groups), warps * kWarpSize, 0, stream, x, weight, out,
                    epilogue, M, N, K);
}

LADDER_BIND_HALVES(gemm_few_rows)
