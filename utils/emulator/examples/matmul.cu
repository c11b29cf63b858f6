// The emulator's yardstick: a tiled matrix product, 256 x 256 x 256 unless a size is given.
#include <cstdlib>
#include <vector>

constexpr int kTile = 16;

__global__ void matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float a_tile[kTile][kTile], b_tile[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int first = 0; first < n; first += kTile) {
    a_tile[y][x] = a[row * n + first + x];
    b_tile[y][x] = b[(first + y) * n + column];
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

int main(int count, char** arguments) {
  const int n = count > 1 ? atoi(arguments[1]) : 256;
  float *a, *b, *c;
  for (float** matrix : {&a, &b, &c}) cudaMallocManaged(matrix, sizeof(float) * n * n);
  for (int i = 0; i < n * n; ++i) a[i] = rand() % 8, b[i] = rand() % 8;
  matmul<<<dim3(n / kTile, n / kTile), dim3(kTile, kTile)>>>(a, b, c, n);
  cudaDeviceSynchronize();

  // Each row of c must sum to a's row times the sums of b's rows.
  std::vector<double> b_sums(n), errors(n);
  for (int i = 0; i < n * n; ++i) b_sums[i / n] += b[i];
  for (int i = 0; i < n * n; ++i) errors[i / n] += c[i] - a[i] * b_sums[i % n];
  return errors != std::vector<double>(n);
}
