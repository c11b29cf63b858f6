// Each kernel is one warp that runs one instruction and shows what every lane then holds.
#include <mma.h>

#include <ladder/bind.cuh>
#include <ladder/ptx.cuh>

using namespace ladder;
using namespace nvcuda;

// matrices: [4, 8, 8]; held: [32 lanes, 4 registers]
__global__ void ldmatrix_kernel(const uint4* matrices, bool transposed, uint32_t* held) {
  __shared__ uint4 rows[kWarpSize];
  const int lane = threadIdx.x;
  rows[lane] = matrices[lane];
  __syncwarp();
  uint32_t registers[4];
  transposed ? ldmatrix_x4_transposed(registers, &rows[lane]) : ldmatrix_x4(registers, &rows[lane]);
  for (int i = 0; i < 4; ++i) held[4 * lane + i] = registers[i];
}

void ldmatrix(const void* matrices, bool transposed, void* held, cudaStream_t stream) {
  ldmatrix_kernel<<<1, kWarpSize, 0, stream>>>((const uint4*)matrices, transposed, (uint32_t*)held);
}

// a: [32, 4 registers]; b: [32, 2 registers]; c: [32, 4]
template <typename T>
__global__ void mma_kernel(const uint32_t* a, const uint32_t* b, float* c, int k) {
  const int lane = threadIdx.x;
  const uint32_t left[4] = {a[4 * lane], a[4 * lane + 1], a[4 * lane + 2], a[4 * lane + 3]};
  float sums[4];
  for (int i = 0; i < 4; ++i) sums[i] = c[4 * lane + i];
  if (k == 8) {
    mma_16x8x8(sums, left[0], left[1], b[2 * lane]);
  } else {
    mma_16x8x16<T>(sums, left, b[2 * lane], b[2 * lane + 1]);
  }
  for (int i = 0; i < 4; ++i) c[4 * lane + i] = sums[i];
}

template <typename T>
void mma(const T* a, const T* b, float* c, int k, cudaStream_t stream) {
  mma_kernel<T><<<1, kWarpSize, 0, stream>>>((const uint32_t*)a, (const uint32_t*)b, c, k);
}

// Two groups of copies. Odd lanes of the second fill with zeros. from, to: [2, 32] of 16 bytes
__global__ void cp_async_kernel(const uint4* from, uint4* to) {
  __shared__ uint4 stages[2][kWarpSize];
  const int lane = threadIdx.x, opposite = kWarpSize - 1 - lane;
  cp_async_16(&stages[0][lane], from + lane);
  cp_async_commit();
  cp_async_16(&stages[1][lane], from + kWarpSize + lane, lane % 2 == 0);
  cp_async_commit();
  cp_async_wait<1>();
  __syncwarp();
  to[opposite] = stages[0][opposite];
  cp_async_wait<0>();
  to[kWarpSize + lane] = stages[1][lane];
}

void cp_async(const float* from, float* to, cudaStream_t stream) {
  cp_async_kernel<<<1, kWarpSize, 0, stream>>>((const uint4*)from, (uint4*)to);
}

__global__ void approximate_kernel(const float* x, float* y) {
  const int lane = threadIdx.x;
  const float value = load_read_only(x + lane);
  prefetch_to_l2(y);
  y[lane] = fast_exp2(value);
  y[kWarpSize + lane] = fast_reciprocal(value);
  y[2 * kWarpSize + lane] = fast_tanh(value);
  y[3 * kWarpSize + lane] = fused_multiply_add(value, value, -1.0f);
}

void approximate(const float* x, float* y, cudaStream_t stream) {
  approximate_kernel<<<1, kWarpSize, 0, stream>>>(x, y);
}

template <typename Fragment>
__device__ void show(const Fragment& fragment, float* held) {
  for (int i = 0; i < fragment.num_elements; ++i) held[16 * threadIdx.x + i] = fragment.x[i];
}

// c += a b^T, with c stored by rows or by columns. held: [a, b and c as loaded, 32, 16]
template <typename Precision, int M, int N, int K, typename T, typename C>
__global__ void wmma_kernel(const T* a, const T* b, C* c, bool by_rows, float* held) {
  wmma::fragment<wmma::matrix_a, M, N, K, Precision, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, M, N, K, Precision, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, M, N, K, C> sums;
  const wmma::layout_t layout = by_rows ? wmma::mem_row_major : wmma::mem_col_major;
  wmma::load_matrix_sync(left, a, K);
  wmma::load_matrix_sync(right, b, K);
  wmma::load_matrix_sync(sums, c, by_rows ? N : M, layout);
  show(left, held);
  show(right, held + 16 * kWarpSize);
  show(sums, held + 32 * kWarpSize);
  wmma::mma_sync(sums, left, right, sums);
  wmma::store_matrix_sync(c, sums, by_rows ? N : M, layout);
}

template <typename T, typename C>
void wmma_product(const T* a, const T* b, C* c, int m, bool by_rows, float* held,
                  cudaStream_t stream) {
  if constexpr (std::is_same_v<T, float>) {
    wmma_kernel<wmma::precision::tf32, 16, 16, 8>
        <<<1, kWarpSize, 0, stream>>>(a, b, c, by_rows, held);
  } else {
    auto kernel = wmma_kernel<T, 16, 16, 16, T, C>;
    if (m == 32) kernel = wmma_kernel<T, 32, 8, 16, T, C>;
    if (m == 8) kernel = wmma_kernel<T, 8, 32, 16, T, C>;
    kernel<<<1, kWarpSize, 0, stream>>>(a, b, c, by_rows, held);
  }
}

LADDER_BIND(ldmatrix)
LADDER_BIND_HALVES(mma)
LADDER_BIND(cp_async)
LADDER_BIND(approximate)
LADDER_BIND_AS(wmma_product, &wmma_product<half, float>, &wmma_product<half, half>,
               &wmma_product<bfloat16, float>, &wmma_product<float, float>)
