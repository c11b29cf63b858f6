// Three ways to transpose a matrix. The counts show why each is faster than the one before:
//
//   ladder emulate --counts utils/emulator/examples/transpose.cu
#include <cuda_runtime.h>

#include <cstdio>
#include <numeric>
#include <vector>

constexpr int kSize = 256, kTile = 32;

// A warp reads a row, in 4 sectors, and writes a column, in 32.
__global__ void direct(const float* in, float* out) {
  const int x = blockIdx.x * kTile + threadIdx.x, y = blockIdx.y * kTile + threadIdx.y;
  out[x * kSize + y] = in[y * kSize + x];
}

template <int kPadding>
__device__ void through_tile(const float* in, float* out) {
  __shared__ float tile[kTile][kTile + kPadding];
  const int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = in[(blockIdx.y * kTile + y) * kSize + blockIdx.x * kTile + x];
  __syncthreads();  // the tile is whole before anyone reads a column of it
  out[(blockIdx.x * kTile + y) * kSize + blockIdx.y * kTile + x] = tile[x][y];
}

// Both sides coalesce, but a column of the tile lies in a single bank.
__global__ void tiled(const float* in, float* out) { through_tile<0>(in, out); }

// One spare float in each row spreads a column over all 32 banks.
__global__ void padded(const float* in, float* out) { through_tile<1>(in, out); }

int main() {
  std::vector<float> matrix(kSize * kSize), result(matrix.size());
  std::iota(matrix.begin(), matrix.end(), 0.0f);
  const size_t bytes = matrix.size() * sizeof(float);
  float *in, *out;
  cudaMalloc(&in, bytes);
  cudaMalloc(&out, bytes);
  cudaMemcpy(in, matrix.data(), bytes, cudaMemcpyHostToDevice);

  int wrong = 0;
  for (auto kernel : {direct, tiled, padded}) {
    cudaMemset(out, 0, bytes);
    kernel<<<dim3(kSize / kTile, kSize / kTile), dim3(kTile, kTile)>>>(in, out);
    cudaMemcpy(result.data(), out, bytes, cudaMemcpyDeviceToHost);
    for (int i = 0; i < kSize * kSize; ++i) {
      wrong += result[i] != matrix[i % kSize * kSize + i / kSize];
    }
  }
  cudaFree(in);
  cudaFree(out);
  printf("%d wrong elements\n", wrong);
  return wrong > 0;
}
